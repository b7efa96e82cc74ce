"""Runs rewritten methods, and joins each batchnorm with the add and the activation after it.

A batchnorm is not launched when it is called, but becomes a `Deferred`. If the next thing that
happens is an add or an activation of that, they all run as one operator. Before any other code
runs, the batchnorm is launched by itself. So at most one is held back, and nothing can see it.

All this is decided anew on every call, from the objects that the user's own code passes.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

import torch
from torch import Tensor, nn

from .. import _batchnorm
from .._activations import FUNCTIONS, IDENTITY, RELU, Activation, activation_run_by
from .._hooks import plain_forward
from . import layers
from .copies import rewritten_copy
from .rewrite import FUSER

# The attribute that `fuse` gives to each batchnorm, and to each module above one.
MARK = "_libkernels_entry"

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Call = tuple[Any, Args, Kwargs]

_FUNCTION_TYPES = (FunctionType, BuiltinFunctionType, MethodDescriptorType)
SCALAR_TYPES = frozenset({bool, int, float, str, type(None)})
_CONTAINER_ITERATORS = (nn.Sequential.__iter__, nn.ModuleList.__iter__)
_ADD = torch.add


def _is_fused(module: nn.Module) -> bool:
    """A batchnorm needs no mark, as tools that freeze or convert one put another in its place."""
    return MARK in module.__dict__ or "running_mean" in module._buffers


def _are_scalars(args: Args, kwargs: Kwargs) -> bool:
    return SCALAR_TYPES.issuperset(map(type, (*args, *kwargs.values())))


class Deferred:
    """The result of a batchnorm, and perhaps of an add after it."""

    __slots__ = ("arguments", "calls", "is_shared", "residual", "takes_only_relu", "tensor")

    def __init__(self, arguments: Any, call: Call) -> None:
        self.arguments = arguments
        # The original calls, which are replayed if the operator gives None.
        self.calls: tuple[Call, ...] = (call,)
        self.residual: Any = None
        # Backward, any other activation needs x and the residual. This is set where PyTorch would
        # not have saved one of them, so that the user may yet change it.
        self.takes_only_relu = False
        # Once it is launched.
        self.tensor: Any = None
        # Whether any code has had the tensor, and so could see it change in place.
        self.is_shared = False


class Fuser:
    """It lasts for one outermost call. rewrite.py shows how the public methods are called."""

    __slots__ = ("_held",)

    def __init__(self) -> None:
        self._held: Deferred | None = None

    def flush(self) -> None:
        """Launches the batchnorm that is held back, if there is one."""
        if self._held is not None:
            self._launch(self._held, IDENTITY)

    def share(self, value: Any) -> Any:
        """Gives the tensor of a Deferred, and any other value as it is. Another may stay held."""
        if type(value) is not Deferred:
            return value
        if value is self._held:
            self.flush()
        value.is_shared = True
        return value.tensor

    def share_all(self, values: Args) -> Args:
        return tuple(map(self.share, values)) if Deferred in map(type, values) else values

    def finish(self, value: Any) -> Any:
        """`share`, for a value that goes to code which is not followed. Nothing stays held."""
        self.flush()
        return self.share(value)

    def scalar(self, value: Any) -> Any:
        """For a condition, which would run the code of any other object."""
        return value if type(value) in SCALAR_TYPES else self.finish(value)

    def iterate(self, iterable: Iterable[Any]) -> Iterable[Any]:
        is_inert = getattr(type(iterable), "__iter__", None) in _CONTAINER_ITERATORS
        return iterable if is_inert else self._flush_between(iterable)

    def _flush_between(self, iterable: Iterable[Any]) -> Iterator[Any]:
        self.flush()
        for item in iterable:
            yield item
            self.flush()

    def add(self, left: Any, right: Any) -> Any:
        call: Call = operator.add, (left, right), {}
        return (
            self._absorb(left, right, call)
            or self._absorb(right, left, call)
            or self._call_as_written(*call)
        )

    def add_in_place(self, left: Any, right: Any) -> Any:
        call: Call = operator.iadd, (left, right), {}
        # If nothing else has the left tensor, nothing can tell that it did not change.
        is_private = type(left) is Deferred and not left.is_shared
        return (
            self._absorb(left, right, call)
            or (is_private and self._absorb(right, left, call))
            or self._call_as_written(*call)
        )

    def call_method(self, value: Any, name: str) -> Any:
        if type(value) is Deferred:
            return self.call(getattr(Tensor, name), value)
        return self._call_as_written(operator.methodcaller(name), (value,), {})

    def call(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(callee)
        if issubclass(kind, nn.Module):
            if self._may_enter(callee) and (forward := plain_forward(callee)):
                return self._call_module(forward, callee, args, kwargs)
        elif kind is MethodType:
            owner = callee.__self__
            if isinstance(owner, nn.Module) and _is_fused(owner):
                return self.enter(callee.__func__, owner, args, kwargs)
        elif kind in _FUNCTION_TYPES:
            result = self._call_function(callee, args, kwargs)
            if result is not None:
                return result
        return self._call_as_written(callee, args, kwargs)

    def enter(self, method: Any, module: nn.Module, args: Args, kwargs: Kwargs) -> Any:
        """Calls a method of a module. The arguments and the result may be Deferred."""
        layer = layers.layer_of(method)
        if layer is None:
            return self._run_copy(method, module, args, kwargs)
        result = None
        if len(args) == 1 and not kwargs:
            result = self._hold(layer.begin, layer.normalize or method, (module, *args), kwargs)
        if result is None:
            return self._call_as_written(method, (module, *args), kwargs)
        result.takes_only_relu = not layer.saves_input and self._needs_gradient(result)
        for name in layer.then:
            result = self.call(getattr(module, name), result)
        return result

    def _may_enter(self, module: nn.Module) -> bool:
        attributes = module.__dict__
        # One without parameters or children may be an activation, or do nothing.
        if not _is_fused(module) and (self._held is None or module._parameters or module._modules):
            return False
        compiled = attributes.get("_compiled_call_impl")
        return compiled is None or compiled is attributes.get(MARK)

    def _call_module(self, forward: Any, module: nn.Module, args: Args, kwargs: Kwargs) -> Any:
        held = self._held
        if held is not None and len(args) == 1 and args[0] is held and not kwargs:
            activation = activation_run_by(forward, module)
            if activation is IDENTITY:
                return held
            if (result := self._activate(held, activation)) is not None:
                return result
        return self.enter(forward, module, args, kwargs)

    def _call_function(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """None where the function has to be called."""
        held = self._held
        if function is layers.BATCH_NORM:
            return self._hold(layers.begin_functional, function, args, kwargs)
        if held is None or not args:
            return None
        if function is _ADD and len(args) == 2 and not kwargs:
            left, right = args
            call = function, args, kwargs
            return self._absorb(left, right, call) or self._absorb(right, left, call)
        if args[0] is not held or not _are_scalars(args[1:], kwargs):
            return None
        describe = FUNCTIONS.get(function)
        try:
            if describe is None:
                return held if layers.is_no_op(function, args[1:], kwargs) else None
            activation = describe(*args[1:], **kwargs)
        except TypeError:
            return None  # The function itself says what is wrong with its arguments.
        return self._activate(held, activation)

    def _hold(
        self, begin: Callable[..., Any], original: Any, args: Args, kwargs: Kwargs
    ) -> Deferred | None:
        self.flush()
        args = self.share_all(args)
        arguments = self._begin(begin, args, kwargs)
        if arguments is not None:
            self._held = Deferred(arguments, (original, args, kwargs))
        return self._held

    def _absorb(self, value: Any, other: Any, add: Call) -> Deferred | None:
        """Makes `other` the residual of `value`, if that is the held batchnorm and can take it."""
        held = self._held
        if held is None or value is not held or held.residual is not None:
            return None
        residual = other.tensor if type(other) is Deferred else other
        if not self._can_add(held, residual):
            return None
        held.residual, held.takes_only_relu = residual, True
        held.calls += (add,)
        return held

    def _activate(self, held: Deferred, activation: Activation | None) -> Any:
        """Launches the batchnorm with the activation. None where that is still to be called."""
        if activation is None or (held.takes_only_relu and activation is not RELU):
            return None
        # Autocast gives softplus a float32 result.
        if activation.mode == "softplus" and torch.is_autocast_enabled("cuda"):
            return None
        return self._launch(held, activation)

    def _launch(self, held: Deferred, activation: Activation) -> Any:
        """None where the activation is still to be called."""
        arguments, residual, calls = held.arguments, held.residual, held.calls
        self._held = held.arguments = held.residual = None
        held.calls = ()
        result = self._run_operator(arguments, residual, activation)
        if result is None:
            for call in calls:
                held.tensor = self._call_as_written(*call)
        elif activation is IDENTITY:
            held.tensor = result
        return result

    # The rest touch tensors or run the user's code. The dry run of report.py replaces them.

    def _begin(self, begin: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
        return begin(*args, **kwargs)

    def _needs_gradient(self, held: Deferred) -> bool:
        return torch.is_grad_enabled() and bool(held.arguments.input.requires_grad)

    def _can_add(self, held: Deferred, residual: Any) -> bool:
        # With two memory formats, the sum's would depend on the order of the operands.
        x = held.arguments.input
        return _batchnorm.can_add(residual, x) and (
            residual.stride() == x.stride() or (residual.is_contiguous() and x.is_contiguous())
        )

    def _run_operator(self, arguments: Any, residual: Any, activation: Activation) -> Any:
        return _batchnorm.run(arguments, residual, activation, must_match_pytorch=True)

    def _run_copy(self, method: Any, module: nn.Module, args: Args, kwargs: Kwargs) -> Any:
        copy = rewritten_copy(method, type(module))
        if copy is None:
            return self._call_as_written(MethodType(method, module), args, kwargs)
        try:
            return copy(module, *args, **kwargs, **{FUSER: self})
        except BaseException:
            # The original would have updated the running statistics by now.
            self.flush()
            raise

    def _call_as_written(self, callee: Any, args: Args, kwargs: Kwargs) -> Any:
        self.flush()
        return callee(*self.share_all(args), **kwargs)
