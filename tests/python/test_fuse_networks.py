"""Whole networks from torchvision, timm and transformers."""

import copy

import pytest
import timm
import torch
import torchvision
import transformers
from blocks import adds_in, compare, operator_counts, pair
from support import DEVICE, assert_same, error, randn, results
from torch import nn
from torch.nn import functional as F

from libkernels.torch import fuse, fusion_report


class Features(nn.Sequential):
    """Takes the one tensor that a network's output holds first."""

    def forward(self, x):
        return next(iter(self[0](x).values()))


def faster_r_cnn():
    norm = torchvision.ops.FrozenBatchNorm2d
    backbones = torchvision.models.detection.backbone_utils
    return Features(
        backbones.resnet_fpn_backbone(backbone_name="resnet50", weights=None, norm_layer=norm)
    )


def from_transformers(name):
    return Features(transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name)))


# Each network, with its counts of batchnorms, of the activations and of the adds that they take.
NETWORKS = {
    "resnet18": (torchvision.models.resnet18, 20, 17, 8),
    "resnet50": (torchvision.models.resnet50, 53, 49, 16),
    "mobilenet_v2": (torchvision.models.mobilenet_v2, 52, 35, 10),
    "mobilenet_v3": (torchvision.models.mobilenet_v3_small, 34, 23, 6),
    "efficientnet": (torchvision.models.efficientnet_b0, 49, 33, 9),
    "regnet": (torchvision.models.regnet_y_400mf, 53, 49, 16),
    "densenet": (torchvision.models.densenet121, 121, 121, 0),
    # Between the stem's batchnorm and its ReLU, this one looks whether to return the former.
    "faster_r_cnn": (faster_r_cnn, 53, 48, 16),
    "timm_resnet": (lambda: timm.create_model("resnet50"), 53, 49, 16),
    "timm_efficientnet": (lambda: timm.create_model("efficientnet_b0"), 49, 33, 9),
    "timm_mobilenet_v3": (lambda: timm.create_model("mobilenetv3_small_100"), 34, 23, 6),
    "timm_regnet": (lambda: timm.create_model("regnety_002"), 44, 40, 13),
    "timm_densenet": (lambda: timm.create_model("densenet121"), 121, 121, 0),
    "timm_cspdarknet": (lambda: timm.create_model("cspdarknet53"), 67, 67, 0),
    "transformers_mobilenet_v2": (lambda: from_transformers("mobilenet_v2"), 52, 35, 10),
    "transformers_resnet": (lambda: from_transformers("resnet"), 53, 49, 16),
}


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_fuses_the_activations_and_the_adds(name):
    make, norms, activations, adds = NETWORKS[name]
    theirs, x = make().to(DEVICE), randn(4, 3, 33, 33)
    # Statistics that suit the input keep the values from vanishing.
    torch.optim.swa_utils.update_bn([x], theirs)
    ours = fuse(copy.deepcopy(theirs.eval()))
    report = [row.fused_with for row in fusion_report(ours)]
    assert error(ours(x), theirs(x)) < 2e-3

    x = x[:1]
    counts, unfused = operator_counts(ours, x), operator_counts(theirs, x)
    assert (counts.pop("fused"), counts.get("batch_norm")) == (norms, None)
    unfused.pop("batch_norm", None)
    assert sum(unfused.values()) - sum(counts.values()) == activations
    if name != "faster_r_cnn":  # Its batchnorm has adds of its own.
        assert adds_in(theirs, x) - adds_in(ours, x) == adds

    assert len(report) == norms
    assert sum(bool(set(row) - {"add"}) for row in report) == activations
    assert sum("add" in row for row in report) == adds


def test_resnet18_with_its_real_weights():
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True).to(DEVICE)
    ours = fuse(copy.deepcopy(theirs))
    x = F.interpolate(randn(4, 3, 16, 16), size=96, mode="bilinear")
    for training in (False, True, False):
        assert_same(results(ours.train(training), x), results(theirs.train(training), x), 1e-4)
    assert operator_counts(ours.train(), x) == {"fused": 20}


def test_timms_layer_trains_and_freezes():
    layer = timm.layers.BatchNormAct2d(4, act_layer=nn.SiLU)
    ours, theirs = pair(nn.Sequential(layer))
    x = randn(3, 4, 5, 2)
    for change in (id, timm.layers.convert_sync_batchnorm, timm.utils.freeze):
        change(ours)
        change(theirs)
        compare(ours, theirs, x)
        assert operator_counts(copy.deepcopy(ours), x) == {"fused": 1}
