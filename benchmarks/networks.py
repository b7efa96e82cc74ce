"""Times training steps of image networks on a GPU, with and without `fuse`. Prints CSV.

The variants start from the same weights, and see the same batches: channels last, under bf16
autocast. They take turns, so that a host whose speed drifts slows them all alike.
"""

import argparse
import copy
import functools
import gc
import itertools
import statistics
import time
from collections.abc import Callable, Sequence

import timm
import torch
import torchvision
from torch import Tensor, nn

from libkernels.torch import fuse

# The first steps compile, and let cuDNN choose its convolutions.
WARM_STEPS = 5
TURNS = 9
STEPS_IN_A_TURN = 8
BATCHES = 4

NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "ResNet-50": torchvision.models.resnet50,
    "MobileNetV2": torchvision.models.mobilenet_v2,
    "DenseNet-121": torchvision.models.densenet121,
    "EfficientNet-B0": functools.partial(timm.create_model, "efficientnet_b0"),
    "RegNetY-016": functools.partial(timm.create_model, "regnety_016"),
}
VARIANTS: dict[str, Callable[[nn.Module], Callable[[Tensor], Tensor]]] = {
    "eager": lambda model: model,
    "fused": fuse,
    "compiled": torch.compile,
    "fused_compiled": lambda model: torch.compile(fuse(model)),
}

Batch = tuple[Tensor, Tensor]


def batch_of(size: int) -> Batch:
    """Noise on a colour that gives the label away, so that there is something to learn."""
    labels = torch.randint(27, (size,), device="cuda")
    colours = torch.stack([labels // 9, labels // 3 % 3, labels % 3], 1) - 1
    images = torch.randn(size, 3, 224, 224, device="cuda") + colours[..., None, None] / 4
    return images.contiguous(memory_format=torch.channels_last), labels


class Training:
    def __init__(self, model: nn.Module, variant: str, batches: Sequence[Batch]) -> None:
        self._optimizer = torch.optim.SGD(model.parameters(), lr=0.002, momentum=0.9)
        self._forward = VARIANTS[variant](model)
        self._batches = itertools.cycle(batches)
        self.milliseconds: list[float] = []
        # Above what lasts from one step to the next.
        self.peak_bytes = 0
        # Dropout draws the same masks in each variant.
        torch.manual_seed(0)
        self.losses = [self._step() for _ in range(WARM_STEPS)]

    def _step(self) -> Tensor:
        images, labels = next(self._batches)
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(self._forward(images), labels)
        torch.autograd.backward(loss)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.detach()

    def take_turn(self, seed: int) -> None:
        torch.manual_seed(seed)
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        lasting, start = torch.cuda.memory_allocated(), time.perf_counter()
        self.losses += [self._step() for _ in range(STEPS_IN_A_TURN)]
        torch.cuda.synchronize()
        self.milliseconds.append((time.perf_counter() - start) * 1e3 / STEPS_IN_A_TURN)
        self.peak_bytes = torch.cuda.max_memory_allocated() - lasting


def measure(network: str, batch_size: int, variants: Sequence[str]) -> None:
    torch.manual_seed(0)
    batches = [batch_of(batch_size) for _ in range(BATCHES)]
    model = NETWORKS[network]().cuda()
    model.to(memory_format=torch.channels_last)
    runs = {variant: Training(copy.deepcopy(model), variant, batches) for variant in variants}
    for turn in range(TURNS):
        for run in runs.values():
            run.take_turn(turn)
    for variant, run in runs.items():
        milliseconds, peak = statistics.median(run.milliseconds), run.peak_bytes / 2**20
        losses = f"{run.losses[0]:.3f}", f"{torch.stack(run.losses[-BATCHES:]).mean():.3f}"
        print(
            network,
            batch_size,
            variant,
            f"{milliseconds:.2f}",
            f"{peak:.0f}",
            *losses,
            sep=",",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--batches", nargs="+", type=int, default=[128, 32])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["eager", "fused"])
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    torch.backends.cudnn.benchmark = True

    print("network,batch,variant,step_ms,peak_mib,first_loss,last_loss")
    for network, batch_size in itertools.product(arguments.networks, arguments.batches):
        measure(network, batch_size, arguments.variants)
        gc.collect()
        torch.compiler.reset()


if __name__ == "__main__":
    main()
