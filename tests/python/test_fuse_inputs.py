"""Inputs that the kernels do not serve. Each must go as it does without `fuse`."""

import pytest
import torch
from blocks import Parts, compare, operator_counts, pair, two_inputs
from support import DEVICE, assert_same, randn
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close


@pytest.mark.parametrize(
    "x",
    [
        lambda: randn(1, 4),
        lambda: randn(3, 5),
        lambda: randn(3, 4, 5, 2),
        lambda: randn(3, 4).long(),
        lambda: randn(3, 4).double(),
        lambda: [1, 2],
    ],
    ids=["one element", "channels", "rank", "integers", "mixed types", "no tensor"],
)
def test_bad_input_gives_the_same_error(x):
    errors = []
    models = pair(nn.Sequential(nn.BatchNorm1d(4), nn.ReLU()))
    for model in models:
        with pytest.raises((ValueError, RuntimeError, AttributeError)) as raised:
            model(x())
        errors.append((raised.type, str(raised.value)))
    assert errors[0] == errors[1]
    states = [model.state_dict() for model in models]
    # On a GPU, PyTorch itself leaves rubbish in the statistics when the types are mixed.
    if DEVICE == "cuda" and getattr(x(), "dtype", None) is torch.float64:
        for state in states:
            del state["0.running_mean"], state["0.running_var"]
    assert_same(*states)


@pytest.mark.parametrize(
    "x",
    [
        lambda: randn(0, 4, 3),
        lambda: randn(3, 5, 4).transpose(1, 2),
        lambda: randn(3, 4, 9)[..., ::2],
        lambda: randn(3, 4, 1).expand(3, 4, 5),
    ],
    ids=["empty", "transposed", "sliced", "expanded"],
)
def test_odd_input_gives_the_same_strides(x):
    x = x()
    models = pair(nn.Sequential(nn.BatchNorm1d(4), nn.ReLU()))
    assert_close(*(model(x) for model in models), check_stride=True)
    assert_same(*(model.state_dict() for model in models))


@pytest.mark.parametrize("inplace", [False, True])
def test_one_channel_keeps_its_memory_format(inplace):
    layers = nn.BatchNorm2d(1), nn.ReLU(inplace), nn.Conv2d(1, 4, 1)
    x = randn(2, 5, 5, 1).permute(0, 3, 1, 2)
    assert_close(*(model(x) for model in pair(nn.Sequential(*layers))), check_stride=True)


@pytest.mark.parametrize(
    ("shape", "dims"), [((4, 1, 3), (1, 2)), ((3, 1, 2, 2), (0, 1)), ((2, 3, 1, 4), (2, 3))]
)
def test_an_odd_stride_in_a_dim_of_one_gives_the_same_strides(shape, dims):
    x = randn(*shape).transpose(*dims)
    norm = nn.BatchNorm1d(3) if x.dim() == 3 else nn.BatchNorm2d(3)
    assert_close(*(model(x) for model in pair(nn.Sequential(norm, nn.ReLU()))), check_stride=True)


class EveryAdd(Parts):
    def forward(self, x, y):
        x = self.relu(y + self.a(x))
        z = self.b(x)
        z += self.branch(y)
        x = self.more[0](z)
        x += y
        return torch.add(self.skip(self.a(F.silu(x))), z)


@pytest.mark.parametrize(
    ("dtype", "transposed"), [(torch.float64, False), (torch.float32, True)], ids=str
)
def test_calls_that_the_kernels_hand_back_are_made_as_written(dtype, transposed):
    inputs = [x.to(dtype).mT if transposed else x.to(dtype) for x in two_inputs()]
    ours, theirs = pair(EveryAdd().to(dtype))
    compare(ours, theirs, *inputs)
    assert ours(*inputs).stride() == theirs(*inputs).stride()
    if dtype is torch.float64:
        assert operator_counts(ours, *inputs) == operator_counts(theirs, *inputs)
