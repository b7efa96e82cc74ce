"""Times what a call costs the host, beside torch.sum. Prints CSV.

The tensors are so small that the GPU keeps up. The calls take turns, and each gives its median.
"""

import statistics
import sys
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from libkernels.torch import quantize, reduce

TURNS = 21
CALLS_IN_A_TURN = 200

CALLS: dict[str, Callable[[Tensor], object]] = {
    "torch.sum": lambda x: torch.sum(x, 1),
    "reduce": lambda x: reduce(x, "add", 1),
    "quantize": lambda x: quantize(x, "mxfp8"),
}


def microseconds(call: Callable[[Tensor], object], inputs: Sequence[Tensor]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for x in inputs:
        call(x)
    return (time.perf_counter() - start) * 1e6 / len(inputs)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    x = torch.randn(CALLS_IN_A_TURN + 16, 32 * TURNS + 256, device="cuda", dtype=torch.bfloat16)
    repeated = [x[:64, :512].contiguous()] * CALLS_IN_A_TURN
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in CALLS}
    for turn in range(TURNS):
        new = [x[: 16 + i, : 256 + 32 * turn].contiguous() for i in range(CALLS_IN_A_TURN)]
        for name, call in CALLS.items():
            times[name].append((microseconds(call, repeated), microseconds(call, new)))

    print("call,repeated_us,new_shape_us")
    for name, turns in times.items():
        print(name, *(f"{statistics.median(t):.2f}" for t in zip(*turns, strict=True)), sep=",")


if __name__ == "__main__":
    main()
