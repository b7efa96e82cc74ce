import copy
from unittest import mock

import torch
from support import assert_same, randn, scrambled
from torch import distributed as dist
from torch import multiprocessing, nn

from libkernels.torch import BatchNormAct, fuse

# The samples of the first process, out of 7.
SPLITS = (2, 0, 7)


def step(model, x, residual, dy):
    x, residual = x.clone().requires_grad_(), residual.clone().requires_grad_()
    model.zero_grad()
    y = model(x, residual)
    y.backward(dy)
    return {"y": y, "dx": x.grad, "dresidual": residual.grad}


def matches_one_process(rank, activation):
    whole = scrambled(BatchNormAct(5, activation=activation))
    part = copy.deepcopy(whole)
    part.process_group = dist.group.WORLD
    for split in SPLITS:
        batch = [randn(7, 5, 3, 2) + 1 for _ in range(3)]
        mine = slice(split, None) if rank else slice(split)
        expected = {name: tensor[mine] for name, tensor in step(whole, *batch).items()}
        with (
            mock.patch.object(dist, "all_gather", wraps=dist.all_gather) as gather,
            mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as add,
        ):
            assert_same(step(part, *(tensor[mine] for tensor in batch)), expected)
        assert (gather.call_count, add.call_count) == (1, 1)
        assert_same(part.state_dict(), whole.state_dict())
        for name, parameter in part.named_parameters():
            dist.all_reduce(parameter.grad)
            assert_same({name: parameter.grad}, {name: whole.get_parameter(name).grad})


def trains_data_parallel(rank):
    whole = scrambled(nn.Sequential(nn.Conv1d(3, 4, 1, bias=False), nn.BatchNorm1d(4), nn.SiLU()))
    part = fuse(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)))
    part = copy.deepcopy(part)
    parallel = nn.parallel.DistributedDataParallel(part)
    x = randn(6, 3, 5)
    whole(x).square().mean().backward()
    parallel(x.chunk(2)[rank]).square().mean().backward()
    gradients = ({name: p.grad for name, p in m.named_parameters()} for m in (part, whole))
    assert_same(*gradients, 1e-4)
    assert_same(part.state_dict(), whole.state_dict())


def process(rank, meeting):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    dist.init_process_group("gloo", meeting, rank=rank, world_size=2)
    for activation in (nn.ReLU(), nn.SiLU(), nn.Identity()):
        matches_one_process(rank, activation)
    trains_data_parallel(rank)
    dist.barrier()
    dist.destroy_process_group()


def test_two_processes_match_one(tmp_path):
    multiprocessing.spawn(process, ((tmp_path / "meeting").as_uri(),), nprocs=2)
