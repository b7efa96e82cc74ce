"""Says what `fuse` does with each batchnorm, from a dry run of the Fuser that needs no input."""

import inspect
import linecache
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn
from torch.jit import ScriptModule

from .._activations import IDENTITY, Activation, activation_of
from .._batchnorm import DTYPES
from .._hooks import has_hooks, plain_forward
from .._library import DEVICE_TYPE
from .._module import BatchNormAct
from .copies import NotRewritable, rewrite
from .entry import can_install
from .fuser import MARK, Args, Deferred, Fuser, Kwargs
from .interpreter import UNKNOWN, Interpreter, call_builtin, items_of
from .layers import is_batchnorm, layer_of
from .source import Source


class Fusion(NamedTuple):
    """What one batchnorm runs with."""

    name: str
    # "add", the activation's name, both or neither.
    fused_with: tuple[str, ...]
    # Why it is fused with nothing. Empty otherwise.
    reason: str

    def __str__(self) -> str:
        outcome = " + ".join(self.fused_with) or f"nothing, as {self.reason}"
        return f"{self.name or '(the model)'}: {outcome}"


class _Report(list[Fusion]):
    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "The model has no batchnorm."


def _obstacle_to_call(module: nn.Module) -> str | None:
    """Completes a sentence about a module whose call stays as it was written."""
    if has_hooks(module):
        return "has hooks"
    if not plain_forward(module):
        return "has a patched or static forward, or its own __call__"
    if module._compiled_call_impl not in (None, vars(module).get(MARK)):
        return "is compiled"
    return None


def _obstacle_to_kernels(norm: nn.Module) -> str | None:
    for tensor in (*norm.parameters(recurse=False), *norm.buffers(recurse=False)):
        if tensor.device.type != DEVICE_TYPE:
            return f"it is on {tensor.device}, and the kernels were built for {DEVICE_TYPE}"
        if tensor.is_floating_point() and tensor.dtype not in DTYPES:
            return f"there are no kernels for {tensor.dtype}"
    return None


class _DryRun(Fuser):
    """The arguments of its Deferreds are their batchnorm modules."""

    def __init__(self) -> None:
        super().__init__()
        self.outcomes: dict[nn.Module, tuple[tuple[str, ...], str]] = {}
        self.entered: set[nn.Module] = set()
        self.unfollowed: dict[nn.Module, str] = {}
        self._sources: dict[tuple[Any, type], Source] = {}
        self._calls: list[tuple[Any, nn.Module]] = []
        self._frames: list[tuple[str, Interpreter]] = []
        self._reason = ""

    def start(self, module: nn.Module, reason: str) -> None:
        """`reason` is for a batchnorm that is still held when the module returns."""
        self.enter(plain_forward(module), module, (UNKNOWN,), {})
        self.flush_because(reason)

    def flush_because(self, reason: str) -> None:
        self._reason = reason
        self.flush()
        self._reason = ""

    def enter(self, method: Any, module: nn.Module, args: Args, kwargs: Kwargs) -> Any:
        if (method, module) in self._calls:
            return self._call_as_written(method, args, kwargs)
        self.entered.add(module)
        self._calls.append((method, module))
        result = super().enter(method, module, args, kwargs)
        self._calls.pop()
        return result

    def iterate(self, iterable: Any) -> Iterator[Any]:
        items = items_of(iterable)
        if not isinstance(iterable, nn.Sequential | nn.ModuleList):
            iterable = [UNKNOWN] if items is None else items
        yield from super().iterate(iterable)

    def _begin(self, begin: Callable[..., Any], args: Args, kwargs: Kwargs) -> nn.Module | None:
        _, module = self._calls[-1]
        if obstacle := _obstacle_to_kernels(module):
            self.outcomes[module] = (), obstacle
            return None
        return module

    def _needs_gradient(self, held: Deferred) -> bool:
        return False

    def _can_add(self, held: Deferred, residual: Any) -> bool:
        return residual is UNKNOWN

    def _run_operator(self, arguments: Any, residual: Any, activation: Activation) -> Any:
        fused_with = ("add",) * (residual is not None) + (activation.name_in_pytorch(),) * (
            activation != IDENTITY
        )
        if arguments not in self.outcomes or fused_with > self.outcomes[arguments][0]:
            self.outcomes[arguments] = (
                fused_with,
                "" if fused_with else self._reason or self._next_step(),
            )
        return UNKNOWN

    def _next_step(self) -> str:
        file, frame = self._frames[-1]
        line = linecache.getline(file, frame.line).strip()
        return f"what comes next is `{line}` ({Path(file).name}:{frame.line})"

    def _run_copy(self, method: Any, module: nn.Module, args: Args, kwargs: Kwargs) -> Any:
        key = method, type(module)
        try:
            source = self._sources[key] = self._sources.get(key) or rewrite(*key)
        except NotRewritable as obstacle:
            name = getattr(method, "__name__", "forward")
            self.unfollowed[module] = f"has a {name} that {obstacle}"
            self.flush_because(
                f"a {type(module).__name__} comes next, which {self.unfollowed[module]}"
            )
            return UNKNOWN
        try:
            bound = inspect.signature(method, follow_wrapped=False).bind_partial(
                module, *args, **kwargs
            )
        except TypeError:
            return self._call_as_written(method, args, kwargs)
        bound.apply_defaults()
        frame = Interpreter(method, self, dict(bound.arguments))
        self._frames.append((method.__code__.co_filename, frame))
        result = frame.run(source.definition)
        self._frames.pop()
        return result

    def _call_as_written(self, callee: Any, args: Args, kwargs: Kwargs) -> Any:
        if isinstance(callee, nn.Module):
            obstacle = _obstacle_to_call(callee)
            reason = f"a {type(callee).__name__} comes next"
            self.flush_because(f"{reason}, which {obstacle}" if obstacle else reason)
        elif layer_of(self._calls[-1][0]):
            self.flush_because(f"{getattr(callee, '__name__', 'a function')} comes next")
        self.flush()
        self.share_all(args)
        return call_builtin(callee, args)


def _class_name(module: nn.Module) -> str:
    return module.original_name if isinstance(module, ScriptModule) else type(module).__name__


def _placed_by_hand(layer: BatchNormAct) -> tuple[tuple[str, ...], str]:
    if not isinstance(layer.norm, nn.BatchNorm2d | nn.SyncBatchNorm):
        return (), f"its norm is now a {type(layer.norm).__name__}"
    for child in (layer.norm, layer.activation):
        if obstacle := _obstacle_to_call(child):
            return (), f"its {type(child).__name__} {obstacle}"
    if obstacle := _obstacle_to_kernels(layer.norm):
        return (), obstacle
    activation = activation_of(layer.activation)
    if activation is None or activation == IDENTITY:
        return (), f"its activation is {layer.activation}"
    return (activation.name_in_pytorch(),), ""


def fusion_report(model: nn.Module) -> list[Fusion]:
    """Lists each batchnorm, with what it is fused with now, or else why it is not. Print it.

    It runs none of the model's code, and assumes inputs that the kernels take, and the default of
    each optional argument.
    """
    modules = dict(model.named_modules())
    run = _DryRun()

    def obstacle_to(module: nn.Module) -> str | None:
        if not can_install(module):
            return "is a script module, or pickles itself"
        unmarked = None if MARK in vars(module) else "has not been through `fuse`"
        return _obstacle_to_call(module) or run.unfollowed.get(module) or unmarked

    def why_its_caller_is_unknown(name: str) -> str:
        if not name:
            return "it gives the model's output"
        while name:
            name = name.rpartition(".")[0]
            if obstacle := obstacle_to(modules[name]):
                return f"{name or 'the model'} {obstacle}"
        return "the report cannot find its call without running the model"

    # Parents come first, so a module starts a run of its own only if none of them has entered it.
    for name, module in modules.items():
        if module not in run.entered and obstacle_to(module) is None:
            run.start(module, why_its_caller_is_unknown(name))

    report = _Report()
    inner = {layer.norm for layer in modules.values() if isinstance(layer, BatchNormAct)}
    for name, module in modules.items():
        if isinstance(module, BatchNormAct):
            report.append(Fusion(name, *_placed_by_hand(module)))
        elif module not in inner and (is_batchnorm(module) or "BatchNorm" in _class_name(module)):
            is_known = is_batchnorm(module) or not can_install(module)
            obstacle = obstacle_to(module) if is_known else None
            unknown = (), f"it {obstacle or 'does not call F.batch_norm'}"
            report.append(Fusion(name, *run.outcomes.get(module, unknown)))
    return report
