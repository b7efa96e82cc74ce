"""PyTorch's activations as the library's. Each description is None where it has no equal."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._hooks import is_unpatched


class Activation(NamedTuple):
    """csrc/batchnorm.hpp says what the coefficients of each mode are."""

    mode: str
    coefficients: tuple[float, ...] = ()

    def name_in_pytorch(self) -> str:
        match self:
            case "relu", (0, 6, 0):
                return "relu6"
            case "relu", (_, _, slope):
                return "leaky_relu" if slope else "hardtanh"
        return {"swish": "silu", "hard_swish": "hardswish", "gelu_tanh": "gelu"}.get(
            self.mode, self.mode
        )


IDENTITY = Activation("identity")
RELU = Activation("relu")
_SWISH = Activation("swish")
_SIGMOID = Activation("sigmoid")
_TANH = Activation("tanh")
_HARD_SWISH = Activation("hard_swish")
_GELUS = {"none": Activation("gelu"), "tanh": Activation("gelu_tanh")}

# Past this, PyTorch's softplus switches to its input with no difference in float32.
_LEAST_THRESHOLD = 15
_FLOAT32 = torch.finfo(torch.float32)


def _fits(number: object) -> bool:
    return isinstance(number, (int, float)) and abs(number) <= _FLOAT32.max


def _hardtanh(min_val: float = -1, max_val: float = 1, inplace: bool = False) -> Activation | None:
    valid = _fits(min_val) and (_fits(max_val) or max_val == math.inf) and min_val < max_val
    return Activation("relu", (min_val, max_val, 0)) if valid else None


def _leaky_relu(negative_slope: float = 0.01, inplace: bool = False) -> Activation | None:
    return Activation("relu", (0, math.inf, negative_slope)) if _fits(negative_slope) else None


def _elu(alpha: float = 1, inplace: bool = False) -> Activation | None:
    return Activation("elu", (alpha,)) if _fits(alpha) else None


def _softplus(beta: float = 1, threshold: float = 20) -> Activation | None:
    valid = _fits(beta) and abs(beta) >= _FLOAT32.tiny and threshold >= _LEAST_THRESHOLD
    return Activation("softplus", (beta,)) if valid else None


def _gelu(*, approximate: str = "none") -> Activation | None:
    return _GELUS.get(approximate)


# Each describes a call by the arguments that follow the tensor.
_DESCRIPTIONS: dict[object, Callable[..., Activation | None]] = {
    **dict.fromkeys((torch.relu, torch.relu_, Tensor.relu, Tensor.relu_), lambda: RELU),
    **dict.fromkeys((F.sigmoid, torch.sigmoid, Tensor.sigmoid, Tensor.sigmoid_), lambda: _SIGMOID),
    **dict.fromkeys((F.tanh, torch.tanh, Tensor.tanh, Tensor.tanh_), lambda: _TANH),
    F.relu: lambda inplace=False: RELU,
    F.relu6: lambda inplace=False: _hardtanh(0, 6),
    F.hardtanh: _hardtanh,
    F.leaky_relu: _leaky_relu,
    F.elu: _elu,
    F.softplus: _softplus,
    F.silu: lambda inplace=False: _SWISH,
    F.gelu: _gelu,
    F.hardswish: lambda inplace=False: _HARD_SWISH,
}
FUNCTIONS = {
    function: describe for function, describe in _DESCRIPTIONS.items() if is_unpatched(function)
}
METHODS = frozenset({"relu", "relu_", "sigmoid", "sigmoid_", "tanh", "tanh_"})

_MODULES: dict[type[nn.Module], Callable[[Any], Activation | None]] = {
    nn.Identity: lambda _: IDENTITY,
    nn.ReLU: lambda _: RELU,
    nn.ReLU6: lambda m: _hardtanh(m.min_val, m.max_val),
    nn.Hardtanh: lambda m: _hardtanh(m.min_val, m.max_val),
    nn.LeakyReLU: lambda m: _leaky_relu(m.negative_slope),
    nn.ELU: lambda m: _elu(m.alpha),
    nn.Softplus: lambda m: _softplus(m.beta, m.threshold),
    nn.SiLU: lambda _: _SWISH,
    nn.Sigmoid: lambda _: _SIGMOID,
    nn.Tanh: lambda _: _TANH,
    nn.GELU: lambda m: _gelu(approximate=m.approximate),
    nn.Hardswish: lambda _: _HARD_SWISH,
}


def activation_of(module: nn.Module) -> Activation | None:
    """A subclass may compute anything, so it has none."""
    describe = _MODULES.get(type(module))
    return None if describe is None else describe(module)


# The commonest modules, with the function of F that each calls.
_FUNCTION_NAMES: dict[type[nn.Module], str] = {
    nn.ReLU: "relu",
    nn.ReLU6: "hardtanh",
    nn.LeakyReLU: "leaky_relu",
    nn.SiLU: "silu",
    nn.Hardswish: "hardswish",
}
_FORWARDS = {
    (kind, kind.forward): (name, getattr(F, name))
    for kind, name in _FUNCTION_NAMES.items()
    if is_unpatched(kind.forward, nn.modules.activation) and is_unpatched(getattr(F, name))
}
_IDENTITY_FORWARD = (
    nn.Identity.forward if is_unpatched(nn.Identity.forward, nn.modules.linear) else None
)


def activation_run_by(forward: Any, module: nn.Module) -> Activation | None:
    """For the commonest modules, if nothing is patched. It is quicker than following `forward`."""
    if forward is _IDENTITY_FORWARD:
        return IDENTITY
    name, function = _FORWARDS.get((type(module), forward), ("", None))
    return activation_of(module) if name and getattr(F, name) is function else None


def known_modules() -> str:
    names = ", ".join(f"nn.{kind.__name__}" for kind in _MODULES)
    return f"{names}, and nn.Softplus needs a threshold of {_LEAST_THRESHOLD} or more"
