"""One problem, in our operators and in PyTorch's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Function = Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class Workload:
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    ours: Function
    eager: Function
    # What torch.compile does best with, if that is not the eager code.
    compilable: Function | None = None
    # Gives a call's arguments from a random x.
    arguments: Callable[[Tensor], Sequence[Tensor]] = lambda x: (x,)
    # The arguments that any implementation must read. The rest are small, or PyTorch's own need.
    least_reads: int = 1
    channels_last: bool = False
    # A peer's quotient can be a last place off, which changes a code that lies on a tie.
    most_other_bytes: float = 0.01
