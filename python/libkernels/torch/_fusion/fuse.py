"""Marks the modules of a model for fusion, and takes the marks away."""

import sys
from typing import TypeVar

from torch import distributed as dist
from torch import nn
from torch.jit import ScriptModule
from torch.nn.modules.batchnorm import _BatchNorm

from .._batchnorm import synchronize
from .._module import BatchNormAct
from . import entry
from .layers import is_batchnorm

_Model = TypeVar("_Model", bound=nn.Module)


def _synchronized_class(name: str, norm: nn.Module) -> type[nn.Module]:
    if isinstance(norm, nn.SyncBatchNorm):
        return type(norm)
    if type(norm) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d):
        return nn.SyncBatchNorm
    timm = sys.modules.get("timm.layers.norm_act")
    if timm is not None and type(norm) is timm.BatchNormAct2d:
        kind: type[nn.Module] = timm.SyncBatchNormAct
        return kind
    raise TypeError(
        f"{name or 'the model'} is a {type(norm).__name__}, which would lose its own behaviour as a"
        " SyncBatchNorm: convert the model yourself, and call fuse without a process_group"
    )


def _synchronize_all(model: nn.Module, group: "dist.ProcessGroup") -> None:
    norms = [(name, m) for name, m in model.named_modules() if isinstance(m, _BatchNorm)]
    # One that is refused leaves them all as they were.
    classes = [_synchronized_class(name, norm) for name, norm in norms]
    for (_, norm), kind in zip(norms, classes, strict=True):
        synchronize(norm, kind, group)


def _mark(module: nn.Module) -> bool:
    """Marks the batchnorms and the modules above them. Returns whether it found any."""
    if isinstance(module, BatchNormAct | ScriptModule):
        return False
    found = any([_mark(child) for child in module.children()]) or is_batchnorm(module)
    if found and entry.can_install(module):
        entry.install(module)
    return found


def fuse(model: _Model, process_group: "dist.ProcessGroup | None" = None) -> _Model:
    """Makes the model run each batchnorm as one kernel with the add and the activation after it.

    The model changes in place and is returned. Apart from speed and rounding, it does all that it
    did. With a `process_group`, its batchnorms also become `nn.SyncBatchNorm` over that group.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be an nn.Module")
    if process_group is not None:
        _synchronize_all(model, process_group)
    _mark(model)
    return model


def unfuse(model: _Model) -> _Model:
    """Undoes `fuse` in place, and returns the model. Synchronized batchnorms stay so."""
    for module in model.modules():
        entry.uninstall(module)
    return model
