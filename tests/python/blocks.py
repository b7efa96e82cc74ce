"""Small models for the tests of `fuse`, and ways to compare them with their unfused selves."""

import collections
import copy
import random
import types

import numpy
import torch
from support import assert_same, operators_in, randn, results, scrambled
from torch import nn

from libkernels.torch import fuse

ACTIVATIONS = ("relu", "silu", "leaky_relu", "gelu", "hardtanh", "hardswish", "sigmoid", "tanh")


class Parts(nn.Module):
    """A subclass gives it a forward of x and y."""

    def __init__(self):
        super().__init__()
        self.a, self.b = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
        self.more = nn.ModuleList([nn.BatchNorm2d(4), nn.SiLU()])
        self.branch = nn.Sequential(nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4))
        self.relu, self.skip = nn.ReLU(inplace=True), nn.Identity()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("mask", None)
        self.conv, self.leaky = nn.Conv2d(4, 4, 1, bias=False), nn.LeakyReLU(0.1)
        self.gain, self.seen, self.order = 2, [], [self.a]
        self.state = types.SimpleNamespace(step=0)
        self.dims, self.function = (0, 2), torch.sin


class Residual(Parts):
    def forward(self, x, y):
        x = self.leaky(self.a(self.conv(x)))
        return self.relu(self.b(x) + y)


def block(forward):
    return scrambled(type("Block", (Parts,), {"forward": forward})())


def pair(model):
    """A fused copy of a model, or of a block with this forward, and then the model itself."""
    theirs = scrambled(model) if isinstance(model, nn.Module) else block(model)
    return fuse(copy.deepcopy(theirs)), theirs


def two_inputs(**options):
    return randn(3, 4, 5, 2, **options), randn(3, 4, 5, 2, **options)


def operator_counts(model, *inputs):
    """Of ours, as "fused", and of those of PyTorch's that it can replace."""
    names = {"libkernels::batch_norm_act": "fused", "aten::batch_norm": "batch_norm"}
    names |= {f"aten::{name}{suffix}": name for name in ACTIVATIONS for suffix in ("", "_")}
    found = operators_in(lambda: model(*(x.clone() for x in inputs)), outermost=True)
    counts = collections.Counter(names[name] for name in found if name in names)
    return dict(counts)


def adds_in(model, *inputs):
    """Those of PyTorch on more than a batchnorm's count."""
    with torch.profiler.profile(record_shapes=True) as profile:
        model(*(x.clone() for x in inputs))
    adds = [event for event in profile.events() if event.name in ("aten::add", "aten::add_")]
    return sum(len(event.input_shapes[0]) > 1 for event in adds)


def compare(ours, theirs, *inputs, tolerance=2e-5):
    """In two steps of training and one of evaluation."""
    inputs = inputs or two_inputs()
    for seed, training in enumerate((True, True, False)):
        found = []
        for model in (ours, theirs):
            random.seed(seed)
            numpy.random.seed(seed)
            torch.manual_seed(seed)
            found.append(results(model.train(training), *inputs))
        assert_same(*found, tolerance)
