"""Times us, PyTorch, torch.compile and SGLang in one process, and checks that the outputs agree.

Prints CSV: a copy's microseconds, and each one's copy ratio. docs/performance.md has the method.
"""

import argparse
import importlib
import math
import re
import statistics
import sys
import time
import timeit
from collections.abc import Sequence

import torch
from torch import Tensor
from torch_workloads import WORKLOADS
from workload import Function, Workload

from libkernels.torch._library import DEVICE_TYPE as DEVICE
from libkernels.torch._library import ON_GPU

# The peers round their partial results otherwise, which 16-bit outputs show in their last place.
MOST_ERROR = 2**-7


def random_x(workload: Workload) -> Tensor:
    shape = list(workload.shape)
    while not ON_GPU and math.prod(shape) > 1 << 18:
        longest = shape.index(max(shape))
        shape[longest] = 1 << (shape[longest] - 1).bit_length() - 1
    if workload.channels_last:
        shape.append(shape.pop(1))
    x = torch.randn(shape, dtype=workload.dtype, device=DEVICE)
    return x.movedim(-1, 1) if workload.channels_last else x


def count_of_sets(input_bytes: int) -> int:
    """So many that no call finds its input in the cache."""
    if not ON_GPU:
        return 1
    cache: int = torch.cuda.get_device_properties().L2_cache_size
    # On AMD's GPUs, a cache of up to 256 MiB lies behind that one.
    cache = 256 << 20 if torch.version.hip else cache
    return min(max(math.ceil(4 * cache / input_bytes), 4), 512)


def microseconds(function: Function, sets: Sequence[Sequence[Tensor]]) -> float:
    if not ON_GPU:
        return timeit.timeit(lambda: function(*sets[0]), number=1) * 1e6
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # Outputs that were freed would share their memory, and stay in the cache.
        outputs = [function(*arguments) for arguments in sets]
    # A capture frees memory, and calls soon after that were seen to take a sixth longer.
    settled = time.monotonic() + 0.1
    while time.monotonic() < settled:
        graph.replay()
        torch.cuda.synchronize()
    times = []
    for _ in range(15):
        start, stop = torch.Event(enable_timing=True), torch.Event(enable_timing=True)
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3 / len(outputs))
    return statistics.median(times)


def copy_microseconds(moved: int) -> float:
    count = moved // 8
    sets = [(torch.randn(count, device=DEVICE),) for _ in range(count_of_sets(4 * count))]
    # A clone would be the runtime's own copy, and no kernel.
    return microseconds(lambda x: (-x,), sets)


def agree(workload: Workload, ours: Tensor, theirs: Tensor) -> bool:
    if ours.shape != theirs.shape:
        return False
    if ours.itemsize == 1:
        differing = ours.view(torch.uint8) != theirs.view(torch.uint8)
        return bool(differing.count_nonzero() <= workload.most_other_bytes * ours.numel())
    if not ours.is_floating_point():
        return torch.equal(ours, theirs)
    return bool(torch.dist(ours.float(), theirs.float()) <= MOST_ERROR * torch.norm(ours.float()))


def measure(workload: Workload, sglang: Function | None = None) -> bool:
    """Prints its row, and returns whether the peers agree with us."""
    sets = [workload.arguments(random_x(workload))]
    read = workload.least_reads * sets[0][0].nbytes
    sets += [workload.arguments(random_x(workload)) for _ in range(count_of_sets(read) - 1)]
    expected = workload.ours(*sets[0])
    copy = copy_microseconds(read + sum(output.nbytes for output in expected))

    torch.compiler.reset()
    compiled = torch.compile(workload.compilable or workload.eager, dynamic=False)
    functions = {
        "ours": workload.ours,
        "eager": workload.eager,
        "compiled": compiled,
        "sglang": sglang,
    }
    wrong, ratios = [], []
    for name, function in functions.items():
        if function is None:
            ratios.append("")
            continue
        pairs = zip(expected, function(*sets[0]), strict=True)
        if not all(agree(workload, *pair) for pair in pairs):
            wrong.append(name)
        ratios.append(f"{microseconds(function, sets) / copy:.3f}")
    print(workload.name, f"{copy:.3f}", *ratios, " ".join(wrong), sep=",", flush=True)
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--sglang", action="store_true", help="also time SGLang's quantizers")
    options = parser.parse_args()
    pattern = options.filter
    try:
        chosen = [workload for workload in WORKLOADS if re.search(pattern, workload.name)]
    except re.error as error:
        parser.error(f"the filter is no regular expression: {error}")
    if not chosen:
        parser.error(f"no workload matches {pattern!r}")
    if not ON_GPU:
        print("On the CPU, sizes are small, and times mean nothing for a GPU.", file=sys.stderr)
    torch.manual_seed(0)
    peer_for = (
        importlib.import_module("sglang_peers").peer_for if options.sglang else lambda _: None
    )
    print("workload,copy_us,ours,eager,compiled,sglang,disagreeing")
    return 0 if all([measure(workload, peer_for(workload.name)) for workload in chosen]) else 1


if __name__ == "__main__":
    sys.exit(main())
