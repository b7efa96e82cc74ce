"""PyTorch's activations as the library's, each of which is the JSON that a document has for it."""

import json
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F


def _activation(mode: str, **parameters: float) -> str:
    numbers = {key: str(v) if math.isinf(v) else v for key, v in parameters.items()}
    return json.dumps({"mode": mode} | numbers)


IDENTITY = _activation("identity")
RELU = _activation("relu")

# Past this, PyTorch's softplus switches to its input with no difference in float32.
_LEAST_THRESHOLD = 15

_MODULES: dict[type[nn.Module], Callable[[Any], str | None]] = {
    nn.Identity: lambda _: IDENTITY,
    nn.ReLU: lambda _: RELU,
    nn.ReLU6: lambda m: _activation("relu", lower=m.min_val, upper=m.max_val),
    nn.Hardtanh: lambda m: _activation("relu", lower=m.min_val, upper=m.max_val),
    nn.LeakyReLU: lambda m: _activation("relu", slope=m.negative_slope),
    nn.ELU: lambda m: _activation("elu", alpha=m.alpha),
    nn.Softplus: lambda m: (
        _activation("softplus", beta=m.beta) if m.threshold >= _LEAST_THRESHOLD else None
    ),
    nn.SiLU: lambda _: _activation("swish"),
    nn.Sigmoid: lambda _: _activation("sigmoid"),
    nn.Tanh: lambda _: _activation("tanh"),
    nn.GELU: lambda m: _activation("gelu" if m.approximate == "none" else "gelu_tanh"),
    nn.Hardswish: lambda _: _activation("hard_swish"),
}

# Functions, and the names of tensors' methods. Each takes the arguments of its module.
FUNCTIONS: dict[object, type[nn.Module]] = {
    **dict.fromkeys((F.relu, torch.relu, torch.relu_, "relu", "relu_"), nn.ReLU),
    **dict.fromkeys((torch.sigmoid, "sigmoid", "sigmoid_"), nn.Sigmoid),
    **dict.fromkeys((torch.tanh, "tanh", "tanh_"), nn.Tanh),
    F.relu6: nn.ReLU6,
    F.hardtanh: nn.Hardtanh,
    F.leaky_relu: nn.LeakyReLU,
    F.elu: nn.ELU,
    F.softplus: nn.Softplus,
    F.silu: nn.SiLU,
    F.gelu: nn.GELU,
    F.hardswish: nn.Hardswish,
}


def activation_of(module: nn.Module) -> str | None:
    """None where the library has no equal. A subclass may compute anything, so it has none."""
    describe = _MODULES.get(type(module))
    return None if describe is None else describe(module)


def known_modules() -> str:
    names = ", ".join(f"nn.{kind.__name__}" for kind in _MODULES)
    return f"{names}, and nn.Softplus needs a threshold of {_LEAST_THRESHOLD} or more"
