import copy

import numpy
import pytest
import torch
from support import DEVICE, assert_same, needs_gpu, randn, results, scrambled
from torch import nn

from libkernels.torch import BatchNormAct

ACTIVATIONS = [
    nn.Identity(),
    nn.ReLU(),
    nn.ReLU6(),
    nn.Hardtanh(-0.5, float("inf")),
    nn.LeakyReLU(0.2),
    nn.ELU(0.7),
    nn.Softplus(2),
    nn.SiLU(),
    nn.Sigmoid(),
    nn.Tanh(),
    nn.GELU(),
    nn.GELU("tanh"),
    nn.Hardswish(),
]


class Unfused(nn.BatchNorm2d):
    def _check_input_dim(self, x):
        pass

    def forward(self, x, residual=0):
        return self.activation(super().forward(x) + residual)


def pair(activation=ACTIVATIONS[1], **options):
    theirs = scrambled(Unfused(6, **options))
    theirs.activation = activation
    ours = BatchNormAct(6, activation=activation, device=DEVICE, **options)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def compare(ours, theirs, *inputs, tolerance=1e-5):
    """In two steps of training and one of evaluation, against float64."""
    exact = [x.double() for x in inputs]
    theirs.double()
    for training in (True, True, False):
        assert_same(
            results(ours.train(training), *inputs),
            results(theirs.train(training), *exact),
            tolerance,
        )
        # Statistics that are kept in 16 bits would give the next step other inputs.
        theirs.load_state_dict(getattr(ours, "_orig_mod", ours).state_dict())


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=repr)
@pytest.mark.parametrize("count", [1, 2], ids=["alone", "residual"])
def test_every_activation(activation, count):
    compare(*pair(activation), *(2 * randn(4, 6, 5, 3) for _ in range(count)))


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.ReLU6(), nn.Hardtanh(0, 1)], ids=repr)
@pytest.mark.parametrize("training", [True, False], ids=["training", "frozen"])
@pytest.mark.parametrize("count", [1, 2], ids=["alone", "residual"])
def test_an_infinite_gradient_stops_at_a_flat_part(activation, training, count):
    inputs = [randn(9, 6, requires_grad=True) for _ in range(count)]
    ours, theirs = (
        torch.autograd.grad(model.train(training)(*inputs).sqrt().sum(), inputs)
        for model in pair(activation)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)


def test_a_value_that_rounds_to_zero_has_no_gradient():
    ours = BatchNormAct(1, device=DEVICE).eval()
    ours.weight.data.fill_(1e-3)
    x = torch.tensor([[1e-6], [1.0]], dtype=torch.float16, device=DEVICE, requires_grad=True)
    y = ours(x)
    y.sqrt().sum().backward()
    assert y[0].item() == x.grad[0].item() == 0
    assert ours.weight.grad.isfinite().all()


@pytest.mark.parametrize(
    "options",
    [
        {"affine": False},
        {"momentum": None},
        {"track_running_stats": False},
        {"eps": numpy.float32(0.3)},
    ],
)
def test_every_option(options):
    compare(*pair(**options), randn(4, 6, 5, 3))


@pytest.mark.parametrize("shape", [(9, 6), (4, 6, 7), (2, 6, 3, 4, 5)])
def test_every_rank(shape):
    compare(*pair(), randn(*shape), randn(*shape))


def test_keeps_the_layout_and_takes_any_other():
    x = randn(4, 6, 5, 3).contiguous(memory_format=torch.channels_last)
    ours, theirs = pair()
    compare(ours, theirs, x, randn(4, 6, 5, 3))
    compare(ours, theirs, x, x.flip(0))
    assert ours(x).stride() == x.stride()


@pytest.mark.parametrize("shapes", [[(4, 6, 5, 3), (6, 1, 1)], [(4, 6, 1, 1), (4, 6, 5, 3)]])
def test_a_residual_broadcasts(shapes):
    compare(*pair(nn.SiLU()), *(randn(*shape) for shape in shapes))


def test_autocast_keeps_the_types_that_pytorch_does():
    ours, theirs = pair()
    x = randn(4, 6, 5, 3, dtype=torch.bfloat16)
    with torch.autocast(DEVICE, torch.bfloat16):
        assert ours(x, x).dtype == theirs(x, x).dtype == torch.bfloat16
        assert ours(x, x.float()).dtype == theirs(x, x.float()).dtype == torch.float32
        compare(*pair(), x, x.flip(0), tolerance=2**-8)


def test_a_model_in_16_bits():
    ours, theirs = (module.half() for module in pair())
    compare(ours, theirs, randn(4, 6, 5, 3, dtype=torch.float16), tolerance=2**-10)
    assert ours.running_var.dtype == torch.float16


def test_a_tensor_that_cannot_be_borrowed_is_named():
    with pytest.raises(RuntimeError, match="^scale is on meta, but x is on"):
        BatchNormAct(6, device="meta")(randn(4, 6))
    with pytest.raises(TypeError, match="^residual is torch.sparse_coo"):
        BatchNormAct(6, device=DEVICE)(randn(4, 6), randn(4, 6).to_sparse())


def test_an_empty_batch_changes_no_statistics():
    ours, _ = pair()
    before = ours.running_var.clone()
    found = results(ours, randn(0, 6, 5, 3))
    assert found["y"].shape == (0, 6, 5, 3)
    assert not found["weight"].any()
    assert torch.equal(ours.running_var, before)


def test_bad_input_is_named_and_changes_nothing():
    ours, _ = pair()
    before = copy.deepcopy(ours.state_dict())
    with pytest.raises(ValueError, match=r"\[4, 5, 2\].*6 channels"):
        ours(randn(4, 5, 2))
    with pytest.raises(ValueError, match="one element"):
        ours(randn(1, 6))
    with pytest.raises(NotImplementedError, match="f64"):
        ours(randn(4, 6).double())
    for name in ("eps", "momentum"):
        with pytest.raises(ValueError, match=f"{name} is nan"):
            BatchNormAct(6, device=DEVICE, **{name: float("nan")})(randn(4, 6))
    with pytest.raises(ValueError, match="Mish.*nn.SiLU"):
        BatchNormAct(6, activation=nn.Mish())
    assert_same(ours.state_dict(), before, 0)


def test_compiles_as_one_graph():
    ours, theirs = pair()
    compare(torch.compile(ours, fullgraph=True), theirs, randn(4, 6, 5, 3), randn(4, 6, 5, 3))


@needs_gpu
def test_a_graph_replays_with_new_inputs():
    ours, theirs = pair()
    x, dy = randn(64, 6, 50, 30, requires_grad=True), randn(64, 6, 50, 30)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        (dx,) = torch.autograd.grad(ours(x), x, dy)
    for _ in range(2):
        x.detach().normal_()
        graph.replay()
        (expected,) = torch.autograd.grad(theirs(x), x, dy)
        assert_same(ours.state_dict() | {"dx": dx}, theirs.state_dict() | {"dx": expected})


def test_a_negated_view_counts_as_its_values():
    ours, theirs = pair()
    x = torch.randn(9, 6, dtype=torch.complex64, device=DEVICE).conj().imag.requires_grad_()
    assert x.is_neg()
    found = [(y := model(x, x), *torch.autograd.grad(y, x, x)) for model in (ours, theirs)]
    torch.testing.assert_close(*found)


def test_works_out_shapes_without_data():
    y = BatchNormAct(6, device="meta")(torch.empty(4, 6, 3, device="meta"))
    assert (y.shape, y.device.type) == ((4, 6, 3), "meta")


def test_may_have_no_bias():
    assert "bias" not in BatchNormAct(6, bias=False).state_dict()


def test_a_second_derivative_is_an_error():
    ours, _ = pair()
    x = randn(9, 6, requires_grad=True)
    (dx,) = torch.autograd.grad(ours(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="batchnorm_backward.*autograd"):
        (dx + x).sum().backward()
