import functools

import pytest
import timm
from blocks import Parts, Residual, pair
from support import DEVICE
from torch import nn
from torch.nn import functional as F

from libkernels.torch import fuse, fusion_report


def test_prints_a_line_for_each_batchnorm():
    layers = nn.BatchNorm1d(4), nn.SiLU(), nn.BatchNorm1d(4), nn.Linear(4, 4), nn.BatchNorm1d(4)
    assert str(fusion_report(fuse(nn.Sequential(*layers).to(DEVICE)))).splitlines() == [
        "0: silu",
        "2: nothing, as a Linear comes next",
        "4: nothing, as it gives the model's output",
    ]
    assert str(fusion_report(nn.Linear(4, 4))) == "The model has no batchnorm."


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.a.register_forward_hook(print), "it has hooks"),
        (lambda m: m.leaky.register_forward_hook(print), "a LeakyReLU comes next, which has hooks"),
        (lambda m: m.register_forward_hook(print), "the model has hooks"),
        (lambda m: setattr(m, "forward", print), "the model has a patched"),
        (lambda m: m.compile(), "the model is compiled"),
        (lambda m: m.to("meta"), "it is on meta"),
        (lambda m: setattr(m, "leaky", nn.Mish()), "what comes next is `return F.mish("),
    ],
)
def test_says_why_not(change, reason):
    model = pair(Residual())[0]
    assert fusion_report(model)[:2] == [("a", ("leaky_relu",), ""), ("b", ("add", "relu"), "")]
    change(model)
    first = fusion_report(model)[0]
    assert first.fused_with == ()
    assert first.reason.startswith(reason)


def test_names_a_model_that_is_not_fused():
    assert fusion_report(pair(Residual())[1])[0].reason == "it has not been through `fuse`"


def test_runs_none_of_the_models_code():
    class Config:
        def __getattr__(self, name):
            raise KeyError(name)

    class Model(Parts):
        @property
        def counted(self):
            self.seen.append("property")

        @functools.cached_property
        def cached(self):
            self.seen.append("cached property")

        def forward(self, x):
            self.seen.append("forward")
            for first, second, *_ in [(self.cached,)]:
                x = x * first * second * self.config.gain
            z = self.a(x)
            z = z * self.counted
            return self.relu(z)

    model = pair(Model())[0]
    model.config = Config()
    assert "`z = z * self.counted` (test_fusion_report.py:" in fusion_report(model)[0].reason
    assert (model.seen, model.a.num_batches_tracked) == ([], 0)


def test_the_report_names_a_function_in_timms_layer():
    layer = timm.layers.BatchNormAct2d(4)
    del layer.act
    layer.act = F.mish
    assert str(fusion_report(fuse(layer.to(DEVICE)))) == "(the model): nothing, as mish comes next"
