"""What a graph took from its module's attributes, and so holds only as long as they stay."""

import contextlib
import enum
import types
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import fx, nn

_MISSING = object()
_BOOKKEEPING = set(vars(nn.Module())) - {"training"}
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, type)
_CONSTANTS = (int, float, str, type(None), enum.Enum, torch.dtype, torch.device, *_FUNCTIONS)


def has_hooks(module: nn.Module) -> bool:
    """Whether something watches its calls, which must then stay as they are."""
    forward = module._forward_hooks or module._forward_pre_hooks
    return bool(forward or module._backward_hooks or module._backward_pre_hooks)


def _children(module: nn.Module) -> tuple[tuple[str, type], ...]:
    return tuple([(name, type(child)) for name, child in module._modules.items()])


def _below(root: nn.Module, path: tuple[str, ...]) -> Any:
    module: Any = root
    for name in path:
        module = module._modules[name]
    return module


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, _CONSTANTS)


class Assumptions(NamedTuple):
    """Each is about the module at a path of names. Parents come before their children."""

    children: list[tuple[tuple[str, ...], tuple[tuple[str, type], ...]]]
    attributes: list[tuple[tuple[str, ...], str, object]]
    unhooked: list[tuple[str, ...]]

    def hold(self, root: nn.Module) -> bool:
        for path, children in self.children:
            if _children(_below(root, path)) != children:
                return False
        for path, name, then in self.attributes:
            now = getattr(_below(root, path), name, _MISSING)
            if type(now) is not type(then) or now != then:
                return False
        return not any([has_hooks(_below(root, path)) for path in self.unhooked])


class GuardRecorder:
    """Stands between the code and the attributes of a module and of those below it."""

    def __init__(self, root: nn.Module, training: bool) -> None:
        self._root, self._training = root, training
        self._paths = {id(m): tuple(filter(None, n.split("."))) for n, m in root.named_modules()}
        self._read: dict[tuple[tuple[str, ...], str], object] = {}
        self._reached: set[tuple[str, ...]] = set()

    def _get(self, module: nn.Module, name: str) -> object:
        own = object.__getattribute__(module, "__dict__")
        path = self._paths.get(id(module))
        if path is None or name in _BOOKKEEPING or name.startswith("__"):
            pass
        elif name in own:
            value = self._training if name == "training" else own[name]
            if not _is_constant(value):
                raise fx.proxy.TraceError(f"{name} can change unseen")
            self._read[path, name] = value
            return value
        elif (child := own["_modules"].get(name)) is not None:
            self._reached.add(self._paths[id(child)])
        else:
            tensor = (own["_parameters"] | own["_buffers"]).get(name, _MISSING)
            value = getattr(type(module), name, tensor)
            # A graph reads tensors afresh, and methods and properties are traced themselves.
            if value is _MISSING or (_is_constant(value) and not callable(value)):
                self._read[path, name] = value
        return object.__getattribute__(module, name)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Meanwhile the modules seem to be in the recorder's mode, and refuse any change."""
        store = nn.Module.__setattr__

        def get(module: nn.Module, name: str) -> object:
            return self._get(module, name)

        def refuse(module: nn.Module, name: str, value: Any) -> None:
            if id(module) in self._paths:
                raise fx.proxy.TraceError(f"the code sets {name}")
            store(module, name, value)

        with mock.patch.multiple(nn.Module, create=True, __getattribute__=get, __setattr__=refuse):
            yield

    def assumptions(self, called: set[str], absorbed: set[str]) -> Assumptions:
        """For a graph that `called` some modules, of which it has now `absorbed` some."""
        calls = {tuple(target.split(".")) for target in called}
        used = calls | self._reached | {(*path, name) for path, name in self._read}
        holders = {path[:depth] for path in used for depth in range(len(path))}
        return Assumptions(
            [
                (p, _children(_below(self._root, p)))
                for p in sorted(holders | self._reached - calls)
            ],
            [(path, name, value) for (path, name), value in self._read.items()],
            [tuple(target.split(".")) for target in sorted(absorbed)],
        )
