"""Finds batchnorm [+ add] [+ activation] in a graph, and makes one call of each."""

import operator

import torch
from torch import fx, nn

from ._activations import FUNCTIONS, IDENTITY, activation_of
from ._module import BatchNormAct

_ADDS = (operator.add, torch.add, "add")
_ADDS_IN_PLACE = (operator.iadd, "add_")


def has_hooks(module: nn.Module) -> bool:
    """Whether something watches its calls, which must then stay as they are."""
    forward = module._forward_hooks or module._forward_pre_hooks
    return bool(forward or module._backward_hooks or module._backward_pre_hooks)


def _module_of(node: fx.Node, owner: nn.Module) -> nn.Module | None:
    """What a node calls with one argument."""
    if node.op != "call_module" or len(node.args) != 1 or node.kwargs:
        return None
    module = owner.get_submodule(str(node.target))
    return None if has_hooks(module) or "forward" in vars(module) else module


def _activation_at(node: fx.Node, owner: nn.Module) -> str | None:
    if node.op == "call_module":
        module = _module_of(node, owner)
    elif node.op.startswith("call_") and node.target in FUNCTIONS:
        if node.all_input_nodes != list(node.args[:1]):
            return None
        module = FUNCTIONS[node.target](*node.args[1:], **node.kwargs)
    else:
        return None
    return None if module is None else activation_of(module)


def _addend_at(node: fx.Node, z: fx.Node) -> fx.Node | None:
    """What the node adds to z, if it changes nothing else."""
    if node.op == "call_module" or node.kwargs or len(node.args) != 2:
        return None
    left, right = node.args
    if node.target not in _ADDS and (node.target not in _ADDS_IN_PLACE or left is not z):
        return None
    other = right if left is z else left
    return other if isinstance(other, fx.Node) and other is not z else None


def _is_undisturbed(first: fx.Node, last: fx.Node, value: fx.Node, chain: list[fx.Node]) -> bool:
    """Whether `first` can read the value as late as `last`: any call between might change it."""
    return not any(first < user < last and user not in chain for user in value.users)


def _fuse_at(norm: fx.Node, owner: nn.Module) -> bool:
    (x,) = norm.all_input_nodes
    chain, activation = [norm], IDENTITY
    add: tuple[fx.Node, fx.Node] | None = None
    while activation == IDENTITY and len(chain[-1].users) == 1:
        (user,) = chain[-1].users
        # Two calls of one batchnorm must update its statistics in their order.
        again = any(n.target == norm.target and norm < n < user for n in norm.graph.nodes)
        if again or not _is_undisturbed(norm, user, x, chain):
            break
        if add is not None and not _is_undisturbed(add[0], user, add[1], chain):
            break
        if (found := _activation_at(user, owner)) is not None:
            activation = found
        elif add is None and (residual := _addend_at(user, chain[-1])) is not None:
            add = (user, residual)
        else:
            break
        chain.append(user)
    if add is None and activation == IDENTITY:
        return False

    graph = norm.graph
    with graph.inserting_after(chain[-1]):
        arguments = (x,) if add is None else (x, add[1])
        call = graph.call_module(str(norm.target), arguments, {"_activation": activation})
    chain[-1].replace_all_uses_with(call)
    for node in reversed(chain):
        graph.erase_node(node)
    return True


def fuse_patterns(graph: fx.Graph, owner: nn.Module) -> bool:
    """Rewrites the graph of the owner's forward. Returns whether it found any."""
    found = False
    for node in list(graph.nodes):
        module = _module_of(node, owner)
        if type(module) is BatchNormAct and module._activation == IDENTITY:
            found |= _fuse_at(node, owner)
    return found
