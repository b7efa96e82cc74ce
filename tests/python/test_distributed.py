import copy
from unittest import mock

import pytest
import timm
import torch
from blocks import operator_counts
from support import DEVICE, assert_same, randn, scrambled
from torch import distributed as dist
from torch import multiprocessing, nn

from libkernels.torch import BatchNormAct, fuse

# The samples of the first process, out of 7.
SPLITS = (2, 0, 7)


def step(model, dy, *inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    model.zero_grad()
    y = model(*inputs)
    y.backward(dy)
    return {"y": y} | {f"input {i}": x.grad for i, x in enumerate(inputs)}


def matches_one_process(rank, part, whole, input_count=1, layers=1, layout=torch.clone):
    for split in SPLITS:
        batch = [layout(randn(7, 5, 3, 2) + 1) for _ in range(1 + input_count)]
        mine = slice(split, None) if rank else slice(split)
        expected = {name: tensor[mine] for name, tensor in step(whole, *batch).items()}
        with (
            mock.patch.object(dist, "all_gather", wraps=dist.all_gather) as gather,
            mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as add,
        ):
            assert_same(step(part, *(tensor[mine] for tensor in batch)), expected, 1e-4)
        assert gather.call_count == layers
        assert add.call_count == layers
        assert_same(part.state_dict(), whole.state_dict())
        for name, parameter in part.named_parameters():
            parameter.grad = (
                torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            )
            dist.all_reduce(parameter.grad)
            assert_same({name: parameter.grad}, {name: whole.get_parameter(name).grad}, 1e-3)


def a_layer_placed_by_hand(rank):
    for activation in (nn.ReLU(), nn.SiLU(), nn.Identity()):
        whole = scrambled(BatchNormAct(5, activation=activation))
        part = BatchNormAct(5, activation=activation, process_group=dist.group.WORLD, device=DEVICE)
        part.load_state_dict(whole.state_dict())
        matches_one_process(rank, copy.deepcopy(part), copy.deepcopy(whole), input_count=2)
        converted = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole))
        matches_one_process(rank, converted, whole, input_count=2)


def a_group_that_is_given_later(rank):
    layers = nn.BatchNorm2d(5), nn.SiLU(), BatchNormAct(5), timm.layers.BatchNormAct2d(5)
    whole = scrambled(nn.Sequential(*layers))
    part = fuse(fuse(copy.deepcopy(whole)), dist.group.WORLD)
    assert type(part[0]) is nn.SyncBatchNorm
    matches_one_process(rank, copy.deepcopy(part), whole, layers=3)
    assert operator_counts(part.eval(), randn(7, 5, 3, 2)) == {"fused": 3}


def converted_before_or_after(rank):
    whole = scrambled(nn.Sequential(nn.BatchNorm2d(5), nn.Tanh()))
    convert = nn.SyncBatchNorm.convert_sync_batchnorm
    for part in (fuse(convert(copy.deepcopy(whole))), convert(fuse(copy.deepcopy(whole)))):
        matches_one_process(rank, part, copy.deepcopy(whole), layout=lambda x: x.mT.contiguous().mT)


def beside_pytorchs_own_layer(rank):
    """A hook on one process alone sends it through PyTorch's kernels, which need a GPU."""
    whole = scrambled(nn.Sequential(nn.BatchNorm2d(5), nn.ReLU()))
    part = fuse(copy.deepcopy(whole), dist.group.WORLD)
    if rank == 0:
        part[0].register_forward_hook(lambda *_: None)
    x, dy = randn(7, 5, 3, 2), randn(7, 5, 3, 2)
    mine = slice(2, None) if rank else slice(2)
    expected = {name: tensor[mine] for name, tensor in step(whole, dy, x).items()}
    assert_same(step(part, dy[mine], x[mine]), expected)
    assert_same(part.state_dict(), whole.state_dict())
    # Neither waits for the other going backward, where x needs no gradient.
    part(x[mine]).sum().backward()


def trains_data_parallel(rank):
    whole = scrambled(nn.Sequential(nn.Conv1d(3, 4, 1, bias=False), nn.BatchNorm1d(4), nn.SiLU()))
    # DistributedDataParallel refuses a SyncBatchNorm on the CPU, so there each has the whole batch.
    synchronized = DEVICE != "cpu"
    part = fuse(copy.deepcopy(whole), dist.group.WORLD if synchronized else None)
    parallel = nn.parallel.DistributedDataParallel(part)
    x = randn(6, 3, 5)
    whole(x).square().mean().backward()
    parallel(x.chunk(2)[rank] if synchronized else x).square().mean().backward()
    gradients = ({name: p.grad for name, p in m.named_parameters()} for m in (part, whole))
    assert_same(*gradients, 1e-4)
    assert_same(part.state_dict(), whole.state_dict())


def process(rank, meeting):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    dist.init_process_group("gloo", meeting, rank=rank, world_size=2)
    a_layer_placed_by_hand(rank)
    a_group_that_is_given_later(rank)
    converted_before_or_after(rank)
    if DEVICE != "cpu":
        beside_pytorchs_own_layer(rank)
    trains_data_parallel(rank)
    dist.barrier()
    dist.destroy_process_group()


def test_two_processes_match_one(tmp_path):
    multiprocessing.spawn(process, ((tmp_path / "meeting").as_uri(),), nprocs=2)


def test_a_subclass_that_a_group_would_spoil_is_refused():
    class Mine(nn.BatchNorm2d):
        pass

    model = nn.Sequential(nn.BatchNorm2d(4), Mine(4))
    with pytest.raises(TypeError, match="^1 is a Mine"):
        fuse(model, process_group=object())
    assert type(model[0]) is nn.BatchNorm2d
