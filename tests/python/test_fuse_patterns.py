"""The code that `fuse` joins into one operator, and the code that it must leave as it is."""

import ast
import collections
import contextlib
import importlib
import linecache
import random
import sys
import warnings

import numpy
import pytest
import torch
from blocks import Parts, adds_in, block, compare, operator_counts, pair, two_inputs
from support import assert_same, error
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from libkernels.torch import fuse, fusion_report

FUSED = {}
LEFT = []


def fuses(*expected):
    """Registers a forward in which each batchnorm takes one of the `expected` with it."""
    return lambda forward: FUSED.setdefault(forward, sorted(expected)) and forward


def is_left(forward):
    """Registers a forward in which PyTorch must run a ReLU."""
    LEFT.append(forward)
    return forward


@fuses("", "add relu")
def with_a_shortcut(self, x, y):
    z = self.skip(self.a(self.conv(x)))
    z += self.b(y)
    return self.relu(z)


@fuses("add")
def adding_to_a_childs_result(self, x, y):
    return y + self.branch(x) if self.gain > 1 else x


@fuses("silu")
def through_a_list(self, x, y):
    for layer in self.more:
        x = layer(x)
    return x * y


@fuses("relu")
def through_an_enumeration(self, x, y):
    for index, layer in enumerate(self.more):
        x = F.relu(layer(x)) if index == 0 else x
    return x * y


@fuses("leaky_relu")
def with_optional_layers(self, x, y, z=None):
    x = self.a(x)
    if self.mask is not None or z is not None or getattr(self, "extra", False):
        x = x * self.mask
    if hasattr(self, "leaky") and not self.gain < 0:
        x = self.leaky(x)
    return x * y


@fuses("gelu", "sigmoid")
def with_functions_and_methods(self, x, y):
    return nn.functional.gelu(self.a(x), approximate="tanh") * self.b(y).sigmoid()


@fuses("add relu")
def with_torch_add(self, x, y):
    return torch.add(y, self.a(x)).relu()


@fuses("leaky_relu")
def within_a_larger_expression(self, x, y):
    z = self.a(x)
    self.seen = self.conv(F.leaky_relu(z, -0.3)).flatten(1)[:, 1:].shape
    return torch.stack([x, y])


@fuses("relu")
def past_a_dropout_that_does_nothing(self, x, y):
    return self.relu(F.dropout(self.a(x), 0.0, self.training)) * y


@fuses("relu")
def under_a_context(self, x, y):
    with torch.no_grad():
        y = y * 2
    with contextlib.nullcontext():
        return F.relu(self.a(x)) * y


@fuses("relu")
def with_side_effects(self, x, y):
    self.calls += 1
    self.seen.append(1)
    self.state.step += 1
    self.a.eval()
    gain = len(self.seen) * self.state.step * random.random() * numpy.random.rand()
    return F.relu(self.a(x)) * (y if x.sum() > 0 else -y) * gain * float(torch.rand(()))


@fuses("relu")
def with_annotations_and_indices(self, x, y):
    for index in range(len(self.more) - 1):
        z: torch.Tensor = self.more[index - 2](x)
        y = F.relu(z) * y
    return y


@fuses("relu")
def changing_an_alias(self, x, y):
    alias = y
    y *= 2
    return F.relu(self.a(x)) * alias


@pytest.mark.parametrize("forward", FUSED)
def test_fuses(forward):
    ours, theirs = pair(forward)
    compare(ours, theirs)
    for training in (True, False):
        assert operator_counts(ours.train(training), *two_inputs()) == {
            "fused": len(FUSED[forward])
        }
        assert adds_in(ours, *two_inputs()) == 0


@pytest.mark.parametrize("forward", FUSED)
def test_the_report_foresees_it(forward):
    found = [" ".join(row.fused_with) for row in fusion_report(fuse(block(forward)))]
    assert sorted(filter(None, found)) == list(filter(None, FUSED[forward]))


@is_left
def using_z_twice(self, x, y):
    z = self.a(x)
    return F.relu(z) + z * y


@is_left
def using_z_in_the_next_turn(self, x, y):
    z = self.a(x)
    for _ in self.more:
        y = F.relu(z) * y
    return y


@is_left
def using_z_after_a_break(self, x, y):
    z = x
    for _ in self.more:
        z = self.a(x)
        y = y * F.relu(z) if self.gain < 0 else F.relu(z) * y
        if self.gain:
            break
        z = x
    return z * y


@is_left
def using_z_in_a_handler(self, x, y):
    z = self.a(x)
    try:
        z = self.conv(F.relu(z), "one too many")
    except TypeError:
        return z * y


@is_left
def using_z_in_a_closure(self, x, y):
    def later():
        return z * y

    z = self.a(x)
    return F.relu(z) * later()


@is_left
def using_z_in_a_comprehension(self, x, y):
    z = self.a(x)
    return F.relu(z) * sum([z * y * i for i in range(3)])


@is_left
def using_z_through_locals(self, x, y):
    z = self.a(x)
    y = F.relu(z) * y
    return locals()["z"] * y


@is_left
def using_z_in_its_own_sum(self, x, y):
    z = self.a(x)
    z += F.relu(z)
    return z * y


@is_left
def keeping_an_alias_of_z(self, x, y):
    z = self.a(x)
    alias = z
    z = self.relu(z)
    return z * alias * y


@is_left
def activating_in_a_statement(self, x, y):
    z = self.a(x)
    z.relu_()
    return z * y


@is_left
def adding_into_the_residual(self, x, y):
    alias = y
    y += self.a(x)
    return F.relu(y) * alias


@is_left
def adding_into_a_result_that_was_seen(self, x, y):
    z = self.a(x)
    alias = z
    z += self.b(y)
    return F.relu(z) * alias


@is_left
def calling_twice_before_relu(self, x, y):
    first = self.a(x)
    second = self.a(y)
    return F.relu(first) * second


@is_left
def changing_the_residual_later(self, x, y):
    z = self.a(x) + y
    y.mul_(2)
    return F.relu(z) * y


@is_left
def reading_the_statistics_between(self, x, y):
    z = self.a(x)
    gain = self.a.running_mean.sum()
    return F.relu(z) * y * gain


@is_left
def reading_them_in_a_generator(self, x, y):
    def gains():
        yield 1
        yield self.a.running_mean.sum()

    z = x
    for gain in gains():
        y = F.relu(z) * y * gain
        z = self.a(x)
    return y


@is_left
def changing_the_grad_mode_between(self, x, y):
    z = self.a(x)
    with torch.no_grad():
        y = F.relu(y)
    return F.relu(z) * y


@is_left
def scaling_the_residual(self, x, y):
    return F.relu(torch.add(self.a(x), y, alpha=2))


@is_left
def broadcasting_the_residual(self, x, y):
    y = y.mean(0)
    return F.relu(self.a(x) + y + 1)


@is_left
def with_a_dropout_between(self, x, y):
    return F.relu(F.dropout(self.a(x), 0.5)) * y


@is_left
def checkpointing(self, x, y):
    return checkpoint(lambda t: F.relu(self.a(t)) * t, x, use_reentrant=False) * y


@pytest.mark.parametrize("forward", LEFT)
def test_leaves_what_it_would_change(forward):
    ours, theirs = pair(forward)
    compare(ours, theirs)
    counts, unfused = (operator_counts(model.train(), *two_inputs()) for model in (ours, theirs))
    assert (counts["relu"], counts["fused"]) == (unfused["relu"], unfused["batch_norm"])
    assert not any("relu" in row.fused_with for row in fusion_report(ours))


def test_a_property_sees_the_new_statistics():
    class Model(Parts):
        @property
        def slope(self):
            return self.a.num_batches_tracked.item() + self.a.running_mean.sum().item()

        def forward(self, x, y):
            return F.leaky_relu(self.a(x), self.slope) * y

    compare(*pair(Model()))


def test_an_error_comes_after_the_statistics_have_moved():
    def forward(self, x, y):
        z = self.a(x)
        return self.missing(z)

    ours, theirs = pair(forward)
    inputs = two_inputs()
    for model in (ours, theirs):
        with pytest.raises(AttributeError, match="missing") as raised:
            model(*inputs)
        (entry,) = [entry for entry in raised.traceback if entry.name == "forward"]
        assert "self.missing(z)" in str(entry.statement)
    assert_same(ours.state_dict(), theirs.state_dict())


def test_a_warning_names_the_users_line():
    def forward(self, x, y):
        warnings.warn("mine", stacklevel=1)
        return self.relu(self.a(x))

    with pytest.warns(UserWarning, match="mine") as caught:
        pair(forward)[0](*two_inputs())
    assert (caught[0].filename, caught[0].lineno) == (__file__, forward.__code__.co_firstlineno + 1)


def test_keeps_super_private_names_closures_and_defaults():
    gain = 3

    class Base(Parts):
        def forward(self, x, *rest, shift=1.0, **others):
            return self.a(x * shift * len(rest) * len(others))

    class Model(Base):
        __slope = 0.25

        def forward(self, x, y):
            z = self.activate(super().forward(x, y, more=y), self.b(y))
            return z * gain

        def activate(self, z, *others):
            return F.leaky_relu(z, self.__slope) * others[0]

    ours, theirs = pair(Model())
    gain = 5
    compare(ours, theirs)


def test_returns_the_users_own_containers():
    def forward(self, x, y):
        return collections.OrderedDict(z=self.a(x), rest=[self.b(y)])

    found = pair(forward)[0](*two_inputs())
    assert type(found) is collections.OrderedDict
    assert type(found["z"]) is type(found["rest"][0]) is torch.Tensor


SOURCE = """
from blocks import Parts
from torch.nn import functional as F

class Model(Parts):
    def forward(self, x, y):
        return F.relu(self.a(x)) * y * 2
"""


def test_runs_the_code_that_was_imported_and_not_the_file_as_it_is_now(tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    model = importlib.import_module("edited").Model()
    del sys.modules["edited"]
    (tmp_path / "edited.py").write_text(SOURCE.replace("2", "3"))
    ours, theirs = pair(model)
    compare(ours, theirs)
    assert operator_counts(ours, *two_inputs()) == {"fused": 1, "relu": 1}
    assert "the model has a forward that has no source" in fusion_report(ours)[0].reason


def test_fuses_a_notebooks_cell(monkeypatch):
    # IPython keeps a cell's text in linecache, and compiles each of its statements by itself.
    entry = (len(SOURCE), None, SOURCE.splitlines(keepends=True), "<cell>")
    monkeypatch.setitem(linecache.cache, "<cell>", entry)
    names = {}
    for statement in ast.parse(SOURCE).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), names)
    assert operator_counts(pair(names["Model"]())[0], *two_inputs()) == {"fused": 1}


def adding_in_place(self, x, y):
    z = self.a(x)
    z += y
    return z


@torch.no_grad()
def test_an_add_keeps_its_type_and_its_layout():
    x, y = two_inputs()
    ours, theirs = pair(adding_in_place)
    assert ours(x.bfloat16(), y).dtype == torch.bfloat16
    assert error(ours(x, y=3), theirs(x, y=3)) < 1e-5
    ours, theirs = pair(adding_to_a_childs_result)
    y = y.contiguous(memory_format=torch.channels_last)
    assert ours(x, y).stride() == theirs(x, y).stride()


@pytest.mark.parametrize("activation", [nn.Identity(), nn.ReLU(), nn.SiLU()], ids=repr)
def test_a_residual_may_change_afterwards(activation):
    def forward(self, x, y):
        z = self.last(self.a(x) + y)
        y.mul_(2)
        return z * y

    model = block(forward)
    model.last = activation
    compare(*pair(model))
