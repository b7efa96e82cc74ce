"""The kinds of batchnorm that `fuse` takes, and what each counts and saves."""

import pytest
import timm
import torch
import torchvision
from blocks import block, compare, operator_counts, pair
from support import DEVICE, operators_in, randn
from torch import nn
from torch.nn import functional as F


def test_a_frozen_batchnorms_input_may_change_afterwards():
    def forward(self, x, y):
        x += F.silu(self.a(x))
        return x * y

    model = block(forward)
    model.a = torchvision.ops.FrozenBatchNorm2d(4)
    compare(*pair(model))


class CallsTheFunction(nn.BatchNorm2d):
    def forward(self, x):
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x, *statistics) + self.normalize(x)

    def normalize(self, x):
        return F.silu(F.batch_norm(x, None, None, self.weight, bias=self.bias, training=True))


@pytest.mark.parametrize(
    ("dtype", "counts"),
    [(torch.float32, {"batch_norm": 1, "fused": 1}), (torch.float64, {"batch_norm": 2, "silu": 1})],
    ids=["float32", "float64"],
)
def test_a_subclass_that_calls_the_function(dtype, counts):
    ours, theirs = pair(CallsTheFunction(4).to(dtype))
    x = randn(3, 4, 5, 2).to(dtype)
    compare(ours, theirs, x)
    assert operator_counts(ours, x) == counts


def test_timms_frozen_layer_activates_once_without_the_kernels():
    layer = timm.layers.FrozenBatchNormAct2d(4, act_layer=nn.SiLU)
    ours, theirs = (model.double() for model in pair(nn.Sequential(layer)))
    x = randn(3, 4, 5, 2)
    assert torch.equal(ours(x), theirs(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("options", [{}, {"momentum": None}, {"track_running_stats": False}])
def test_timms_layer(dtype, options):
    layer = timm.layers.BatchNormAct2d(4, act_layer=nn.SiLU, drop_layer=nn.Dropout2d, **options)
    ours, theirs = pair(nn.Sequential(layer).to(dtype))
    compare(ours, theirs, randn(3, 4, 5, 2).to(dtype))
    with pytest.raises(AssertionError, match="expected 4D input"):
        ours(randn(3, 4))


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32], ids=str)
def test_the_kernel_counts_the_batch_if_it_can(dtype):
    norm = nn.BatchNorm2d(4, momentum=None)
    norm.num_batches_tracked = torch.tensor(2, dtype=dtype)
    ours, theirs = pair(nn.Sequential(norm, nn.ReLU()))
    x = randn(3, 4, 5, 2)
    compare(ours, theirs, x)
    found = operators_in(lambda: ours.train()(x))
    assert "libkernels::batchnorm_training" in found
    assert ("aten::add_" in found) == (dtype is not torch.int64)


def saved_tensors(model, *inputs):
    """In units of an input's size."""
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(*inputs)
    return sum(storage.nbytes() for storage in storages.values()) // inputs[0].nbytes


def test_saves_no_more_than_pytorch():
    def forward(self, x, y):
        x = self.conv(F.silu(self.a(self.conv(x))))
        return self.conv(F.relu(self.b(x) + y))

    inputs = [randn(30, 4, 5, 8, requires_grad=True) for _ in range(2)]
    ours, theirs = pair(forward)
    assert (saved_tensors(ours, *inputs), saved_tensors(theirs, *inputs)) == (5, 6)


@pytest.mark.parametrize("last", [nn.Identity(), nn.ReLU()], ids=repr)
def test_a_frozen_batchnorm_does_not_save_its_input(last):
    layers = nn.Conv2d(4, 4, 1), torchvision.ops.FrozenBatchNorm2d(4), last, nn.Conv2d(4, 4, 1)
    ours, theirs = pair(nn.Sequential(*layers))
    x = randn(30, 4, 5, 8, requires_grad=True)
    compare(ours, theirs, x)
    assert operator_counts(ours, x) == {"fused": 1}
    assert saved_tensors(ours, x) == saved_tensors(theirs, x) == 2
    with torch.autocast(DEVICE, torch.bfloat16):
        torch.testing.assert_close(ours[:3](x), theirs[:3](x))
