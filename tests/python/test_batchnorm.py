import copy
import io

import numpy
import pytest
import timm
import torch
from support import DEVICE, assert_same, needs_gpu, operators_in, randn, results, scrambled
from torch import nn

from libkernels.torch import BatchNormAct, fusion_report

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
    ours = BatchNormAct(6, activation=copy.deepcopy(activation), device=DEVICE, **options)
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


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "head",
    [
        lambda y: y.sum((2, 3)),
        lambda y: nn.functional.adaptive_avg_pool2d(y, 1),
        lambda y: y.flatten(1),
        lambda y: torch.cat([y, y.square()], 1),
    ],
    ids=["sum", "pool", "flatten", "cat"],
)
def test_takes_the_gradients_that_autograd_hands_over(memory_format, head):
    x = randn(4, 6, 40, 30).contiguous(memory_format=memory_format)
    ours, theirs = pair()
    for layer in (ours, theirs):
        layer.register_forward_hook(lambda _module, _inputs, y: head(y))
    compare(ours, theirs, x, tolerance=1e-4)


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


def test_float64_runs_in_pytorch():
    ours, theirs = pair(nn.SiLU())
    compare(
        ours.double(), theirs, randn(4, 6, 5).double(), randn(4, 6, 5).double(), tolerance=1e-12
    )


@needs_gpu
def test_another_device_runs_in_pytorch():
    ours, theirs = (module.cpu() for module in pair())
    compare(ours, theirs, torch.randn(9, 6))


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


def penalized(model, *inputs):
    inputs = [x.detach().clone().requires_grad_() for x in inputs]
    wanted = [*inputs, *model.parameters()]
    first = torch.autograd.grad(model(*inputs).sin().sum(), wanted, create_graph=True)
    second = torch.autograd.grad(sum(g.square().sum() for g in first), wanted)
    return dict(enumerate(first + second))


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=repr)
@pytest.mark.parametrize("training", [True, False], ids=["training", "frozen"])
@pytest.mark.parametrize("count", [1, 2], ids=["alone", "residual"])
def test_a_second_derivative(activation, training, count):
    inputs = [randn(4, 6, 5) for _ in range(count)]
    assert_same(*(penalized(model.train(training), *inputs) for model in pair(activation)), 1e-4)


@pytest.mark.parametrize("training", [True, False], ids=["training", "frozen"])
def test_a_second_derivative_without_parameters(training):
    x = randn(4, 6, 5)
    assert_same(*(penalized(model.train(training), x) for model in pair(affine=False)), 1e-4)


def test_a_second_derivative_of_a_layer_that_is_called_twice():
    class Twice(nn.Sequential):
        def forward(self, x):
            return self[0](self[0](x), x)

    x = randn(4, 6, 5)
    assert_same(*(penalized(Twice(model), x) for model in pair(nn.Tanh())), 1e-4)


def test_has_the_names_of_a_plain_batchnorm():
    ours, theirs = (nn.Sequential(model) for model in pair())
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert ours.get_parameter("0.weight") is ours[0].norm.weight
    ours.load_state_dict(dict(ours.named_parameters()) | dict(ours.named_buffers()))
    state = copy.deepcopy(theirs.state_dict())
    state["0.other"] = state.pop("0.bias")
    assert ours.load_state_dict(state, strict=False) == (["0.bias"], ["0.other"])


def test_follows_tensors_and_settings_that_are_replaced():
    ours, theirs = pair()
    ours.load_state_dict(scrambled(theirs).state_dict(), assign=True)
    ours = copy.deepcopy(ours)
    for model in (ours, theirs):
        model.eps, model.momentum = 0.5, 0.7
        model.weight = nn.Parameter(torch.arange(6.0, device=DEVICE))
    compare(ours, theirs, randn(9, 6))


@pytest.mark.parametrize("name", ["weight", "norm.weight"])
def test_a_functional_call_leaves_its_parameters(name):
    ours, theirs = pair()
    weight, other, x = ours.weight, randn(6), randn(9, 6)
    found = torch.func.functional_call(ours, {name: other}, x)
    torch.testing.assert_close(found, torch.func.functional_call(theirs, {"weight": other}, x))
    assert ours.weight is weight


def test_is_pickled_whole():
    ours, theirs = pair(nn.ELU(0.3))
    torch.save(ours, file := io.BytesIO())
    file.seek(0)
    compare(torch.load(file, weights_only=False), theirs, randn(9, 6))


def test_update_bn_finds_it():
    batches = [randn(9, 6) + shift for shift in range(3)]
    ours, theirs = pair()
    for model in (ours, theirs):
        torch.optim.swa_utils.update_bn(batches, model)
    assert_same(ours.state_dict(), theirs.state_dict())
    assert ours.num_batches_tracked == 3


def test_convert_sync_batchnorm_keeps_the_activation():
    ours, theirs = pair(nn.SiLU())
    ours = nn.SyncBatchNorm.convert_sync_batchnorm(ours)
    assert type(ours.norm) is nn.SyncBatchNorm
    compare(ours, theirs, randn(9, 6))
    assert "libkernels::batch_norm_act" in operators_in(lambda: ours(randn(9, 6)))


def freeze_by_type(model):
    for module in model.modules():
        if type(module) is nn.BatchNorm2d:
            module.eval()


@pytest.mark.parametrize("freeze", [timm.utils.freeze, freeze_by_type])
@pytest.mark.parametrize("shape", [(9, 6), (4, 6, 5, 3)])
def test_freezing_tools_find_it(freeze, shape):
    ours, theirs = pair()
    before = {name: ours.state_dict()[name].clone() for name in ("running_mean", "running_var")}
    freeze(nn.Sequential(ours.train()))
    x = randn(*shape)
    torch.testing.assert_close(ours(x), theirs.eval()(x))
    assert_same({name: ours.state_dict()[name] for name in before}, before, 0)
    assert ours.weight is ours.norm.weight


def test_hooks_on_its_children_run():
    ours, theirs = pair()
    seen = []
    for child in (ours.norm, ours.activation):
        hook = child.register_forward_hook(lambda _, x, y: seen.append(y.min().item() < 0))
        x = randn(4, 6, 5)
        torch.testing.assert_close(ours(x, x), theirs(x, x))
        assert "has hooks" in fusion_report(ours)[0].reason
        hook.remove()
    assert seen == [True, False]
    assert fusion_report(ours) == [("", ("relu",), "")]


@pytest.mark.parametrize("strict", [False, True])
def test_exports_as_pytorchs_operators(strict):
    ours, theirs = pair()
    x = randn(4, 6, 5, 3)
    program = torch.export.export(ours.eval(), (x,), strict=strict)
    assert "libkernels" not in program.graph_module.code
    torch.testing.assert_close(program.module()(x), theirs.eval()(x))


def test_compiles_to_our_operators_for_any_batch():
    ours, theirs = pair(nn.LeakyReLU(0.2))
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    compare(compiled, theirs, randn(4, 6, 5))
    with torch.compiler.set_stance("fail_on_recompile"):
        found = operators_in(lambda: compare(compiled, theirs, randn(7, 6, 9)))
    assert {"libkernels::batchnorm_training", "libkernels::batchnorm_backward"} <= set(found)
