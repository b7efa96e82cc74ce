"""The two collectives of a batch that is spread over processes, which csrc/autograd.cpp calls.

They send what nn.SyncBatchNorm sends. So one process may run PyTorch's layer, as it does under a
hook, while the others run ours.
"""

import torch
from torch import Tensor
from torch import distributed as dist


def _group(name: str) -> "dist.ProcessGroup":
    return dist.distributed_c10d._resolve_process_group(name)  # type: ignore[attr-defined,arg-type]


@torch.library.custom_op("libkernels::all_gather_statistics", mutates_args=())
def all_gather_statistics(statistics: Tensor, eps: float, group_name: str) -> Tensor:
    """Stacks each process's count, mean and sum of squared deviations."""
    group = _group(group_name)
    count, mean, squares = statistics
    # An empty batch sends zeros.
    inv_std = (squares / count + eps).rsqrt().where(count > 0, 0)
    mine = torch.cat([mean, inv_std, count[:1]]).float()
    received = mine.new_empty(group.size(), len(mine))
    if dist.get_backend(group) == "gloo":
        dist.all_gather(list(received), mine, group)
    else:
        dist.all_gather_into_tensor(received.view(-1), mine, group)
    means, inv_stds, counts = torch.split(received.double(), len(mean), dim=1)
    squares = ((inv_stds**-2 - eps).clamp(min=0) * counts).where(counts > 0, 0)
    return torch.stack([counts.expand_as(means), means, squares], dim=1)


@all_gather_statistics.register_fake
def _(statistics: Tensor, eps: float, group_name: str) -> Tensor:
    return statistics.new_empty(_group(group_name).size(), *statistics.shape)


@torch.library.custom_op("libkernels::all_reduce_sums", mutates_args=())
def all_reduce_sums(sums: Tensor, inv_std: Tensor, parts: Tensor, group_name: str) -> Tensor:
    """Adds up each process's count, sum(g) and sum(g * h). `parts` is what was gathered."""
    # PyTorch's second sum is of g * (x - mean).
    sent = torch.stack([sums[1], sums[2] / inv_std]).float()
    dist.all_reduce(sent.view(-1), group=_group(group_name))
    return torch.stack([parts[:, 0].sum(0), sent[0], sent[1] * inv_std])


@all_reduce_sums.register_fake
def _(sums: Tensor, inv_std: Tensor, parts: Tensor, group_name: str) -> Tensor:
    return torch.empty_like(sums)
