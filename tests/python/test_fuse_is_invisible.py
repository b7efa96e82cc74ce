"""Things that people do to models. Each must go as it does without `fuse`."""

import copy
import gc
import inspect
import io
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from blocks import Parts, Residual, compare, operator_counts, pair, two_inputs
from support import DEVICE, assert_same, operators_in, randn, results, scrambled
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from libkernels.torch import BatchNormAct, fuse, fusion_report, unfuse

GAIN = 2
ALL_FUSED = {"fused": 2}


class Config:
    gain = 2


@pytest.fixture
def models():
    """The fused one has run, so that anything that it could remember is remembered."""
    ours, theirs = pair(Residual())
    compare(ours, theirs)
    assert operator_counts(copy.deepcopy(ours), *two_inputs()) == ALL_FUSED
    return ours.train(), theirs.train()


class Scaled(Parts):
    def schedule(self):
        return self.state.step + 1

    def forward(self, x, y):
        z = self.leaky(self.a(x)) * GAIN * Config.gain * self.schedule() * self.gain
        z = z * getattr(self, "extra", 1) + self.function(y)
        if self.skip(y) is None:
            z = -z
        if not self.a.weight.requires_grad:
            z = z * 3
        return z.to(next(self.parameters()).dtype).sum(self.dims) * len(self.more)


class Nothing(nn.Module):
    def forward(self, x):
        return None


@pytest.mark.parametrize(
    "change",
    [
        lambda m, patch: patch.setitem(globals(), "GAIN", 7),
        lambda m, patch: patch.setattr(Config, "gain", 7),
        lambda m, patch: patch.setattr(Scaled, "schedule", lambda self: 9),
        lambda m, _: setattr(m.state, "step", 4),
        lambda m, _: setattr(m, "gain", 5),
        lambda m, _: setattr(m, "extra", 3),
        lambda m, _: setattr(m, "dims", (1,)),
        lambda m, _: setattr(m, "function", torch.cos),
        lambda m, _: setattr(m, "skip", Nothing()),
        lambda m, _: setattr(m, "leaky", nn.Mish()),
        lambda m, _: setattr(m.leaky, "negative_slope", 0.9),
        lambda m, _: setattr(m.a, "momentum", None),
        lambda m, _: setattr(m.a, "eps", 0.5),
        lambda m, _: setattr(m.a, "track_running_stats", False),
        lambda m, _: setattr(m, "a", nn.GroupNorm(2, 4).to(DEVICE)),
        lambda m, _: m.more.append(nn.Identity()),
        lambda m, _: m.a.requires_grad_(False),
        lambda m, _: prune.l1_unstructured(m.a, "weight", 0.5),
        lambda m, _: parametrize.register_parametrization(m.a, "weight", nn.Softplus()),
        lambda m, _: torch.func.replace_all_batch_norm_modules_(m),
    ],
)
def test_follows_a_later_change(change, monkeypatch):
    ours, theirs = pair(Scaled())
    compare(ours, theirs)
    assert operator_counts(ours, *two_inputs()) == {"fused": 1}
    for model in (ours, theirs):
        change(model, monkeypatch)
    compare(ours, theirs)


@pytest.mark.parametrize(
    ("target", "name"),
    [
        (lambda m: m.leaky, "forward"),
        (lambda m: m.a, "forward"),
        (lambda m: m, "forward"),
        (lambda _: nn.LeakyReLU, "forward"),
        (lambda _: nn.BatchNorm2d, "forward"),
        (lambda _: nn.BatchNorm2d, "__call__"),
        (lambda _: Residual, "forward"),
        (lambda _: F, "relu"),
        (lambda _: F, "leaky_relu"),
        (lambda _: F, "batch_norm"),
    ],
)
def test_follows_a_patch(models, target, name, monkeypatch):
    for owner in {target(model) for model in models}:
        old = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, old=old, **k: old(*a, **k) * 3 - 1)
    compare(*models)


def test_casts_to_the_type_that_its_parameters_have_now():
    ours, theirs = pair(Scaled())
    compare(ours, theirs)
    inputs = two_inputs(dtype=torch.bfloat16)
    assert ours.bfloat16()(*inputs).dtype == torch.bfloat16
    compare(
        ours.double(), theirs.bfloat16().double(), *two_inputs(dtype=torch.float64), tolerance=0.1
    )


def test_every_module_keeps_its_type_and_its_looks(models):
    for ours, theirs in zip(*(model.modules() for model in models), strict=True):
        assert type(ours) is type(theirs)
        assert repr(ours) == repr(theirs)
        assert inspect.signature(ours.forward) == inspect.signature(theirs.forward)
    assert list(models[0].state_dict()) == list(models[1].state_dict())


def test_other_instances_of_the_class_stay_unfused(models):
    assert operator_counts(models[1], *two_inputs()) == {
        "batch_norm": 2,
        "leaky_relu": 1,
        "relu": 1,
    }


def test_unfuse_leaves_no_trace(models):
    ours, theirs = models
    assert unfuse(fuse(fuse(ours))) is ours
    assert [set(vars(m)) for m in ours.modules()] == [set(vars(m)) for m in theirs.modules()]
    assert b"libkernels" not in pickle.dumps(ours)
    assert "fused" not in operator_counts(ours, *two_inputs())


def freeze_by_type(model):
    for module in model.modules():
        if type(module) is nn.BatchNorm2d:
            module.eval()


def freeze_synchronized(model):
    for module in nn.SyncBatchNorm.convert_sync_batchnorm(model).modules():
        if isinstance(module, nn.SyncBatchNorm):
            module.eval()


@pytest.mark.parametrize("freeze", [timm.utils.freeze, freeze_by_type, freeze_synchronized])
@pytest.mark.parametrize("first", [False, True], ids=["after fuse", "before it"])
def test_frozen_statistics_stay(models, freeze, first):
    ours, theirs = models
    freeze(unfuse(ours) if first else ours)
    freeze(theirs)
    ours = fuse(ours) if first else ours
    before, inputs = ours.a.running_mean.clone(), two_inputs()
    assert_same(results(ours, *inputs), results(theirs, *inputs))
    assert torch.equal(ours.a.running_mean, before)
    assert operator_counts(ours, *inputs) == ALL_FUSED


@pytest.mark.parametrize(
    "register",
    [
        lambda m, hook: m.a.register_forward_hook(hook),
        lambda m, hook: m.leaky.register_forward_pre_hook(hook),
        lambda m, hook: m.register_forward_hook(hook),
        lambda m, hook: m.a.register_full_backward_hook(hook),
        lambda m, hook: m.leaky.register_full_backward_pre_hook(hook),
        lambda _, hook: nn.modules.module.register_module_forward_hook(hook),
        lambda _, hook: nn.modules.module.register_module_forward_pre_hook(hook),
    ],
)
def test_a_hook_sees_the_same_values(models, register):
    inputs, seen = two_inputs(), []
    for model in models:
        seen.append([])
        with register(model, lambda _, *values: seen[-1].append(copy_of(values))):
            results(model, *inputs)
    assert seen[0]
    assert_close(*seen, rtol=1e-4, atol=1e-4)
    assert operator_counts(models[0], *inputs) == ALL_FUSED


def copy_of(values):
    return [t.detach().clone() for t in torch.utils._pytree.tree_leaves(values)]


def test_a_hook_may_change_a_result(models):
    for model in models:
        model.a.register_forward_hook(lambda _, x, z: z - 1)
    compare(*models)


class Checkpointed(nn.Sequential):
    reentrant = False

    def forward(self, x, y):
        return checkpoint(self[0], x, y, use_reentrant=self.reentrant)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant, monkeypatch):
    monkeypatch.setattr(Checkpointed, "reentrant", reentrant)
    ours, theirs = pair(Checkpointed(Residual()))
    for _ in range(3):
        inputs = two_inputs()
        assert_same(results(ours, *inputs), results(theirs, *inputs))
    assert ours[0].a.num_batches_tracked == ours[0].b.num_batches_tracked == 6


def through_torch_save(model):
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, through_torch_save, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_is_fused_and_its_own(models, duplicate):
    ours, theirs = models
    clone = duplicate(duplicate(ours))
    scrambled(ours)
    compare(clone, theirs)
    assert operator_counts(clone, *two_inputs()) == ALL_FUSED


def by_hand(model):
    clone = object.__new__(type(model))
    vars(clone).update(vars(model))
    return clone


def as_data_parallel_does(model):
    return model._replicate_for_data_parallel()


@pytest.mark.parametrize("duplicate", [copy.copy, by_hand, as_data_parallel_does])
def test_a_shallow_copy_reads_its_own_attributes(duplicate):
    clones = [duplicate(model) for model in pair(Scaled())]
    for clone in clones:
        clone.gain = 11
    compare(*clones)


def test_a_deleted_model_is_freed_at_once():
    model = pair(Residual())[0]
    model(*two_inputs())
    weight = weakref.ref(model.a.weight)
    gc.disable()
    try:
        del model
        assert weight() is None
    finally:
        gc.enable()


def test_an_activation_is_freed_as_soon_as_it_was():
    def forward(self, x, y):
        z = self.conv(x)
        convolved = weakref.ref(z)
        z = self.a(z)
        z = self.relu(z)
        return convolved() is None

    with torch.no_grad():
        assert [model(*two_inputs()) for model in pair(forward)] == [True, True]


def test_parts_are_called_by_themselves(models):
    x, y = two_inputs()
    for call in (
        lambda m: m.a(input=x),
        lambda m: m.a.forward(x),
        lambda m: m.forward(x, y),
        lambda m: m(y=y, x=x),
        lambda m: m.branch[1:](x),
    ):
        assert_close(*(call(model) for model in models))


def test_float64(models):
    compare(*(m.double() for m in models), *two_inputs(dtype=torch.float64), tolerance=1e-5)
    assert "no kernels for torch.float64" in fusion_report(models[0])[0].reason


def test_bfloat16_and_autocast(models):
    inputs = two_inputs(dtype=torch.bfloat16)
    with torch.autocast(DEVICE, torch.bfloat16):
        assert_close(*(model(*inputs) for model in models), rtol=0.05, atol=0.05)
        assert operator_counts(copy.deepcopy(models[0]), *inputs) == ALL_FUSED
    assert_close(*(model.bfloat16()(*inputs) for model in models), rtol=0.05, atol=0.05)


def test_softplus_under_autocast_keeps_its_type():
    ours, theirs = pair(nn.Sequential(nn.BatchNorm1d(4), nn.Softplus()))
    with torch.autocast(DEVICE, torch.bfloat16):
        x = randn(9, 4, dtype=torch.bfloat16)
        assert ours(x).dtype == theirs(x).dtype


def test_a_model_that_is_fused_on_meta_and_then_loaded():
    theirs = scrambled(Residual())
    with torch.device("meta"):
        ours = fuse(Residual())
        assert ours(torch.empty(3, 4, 5, 2), torch.empty(3, 4, 5, 2)).is_meta
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()), assign=True)
    compare(ours, theirs)
    with torch.device(DEVICE):
        found = operators_in(lambda: ours(*two_inputs()))
    assert found.count("libkernels::batch_norm_act") == 2


def test_a_lazy_batchnorm():
    ours, theirs = (nn.Sequential(nn.LazyBatchNorm1d(device=DEVICE), nn.ReLU()) for _ in range(2))
    compare(fuse(ours), theirs, randn(9, 4))
    assert operator_counts(ours, randn(9, 4)) == {"fused": 1}


def test_a_tensor_subclass_and_a_function_mode_see_every_call(models):
    seen = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function)
            return super().__torch_function__(function, types, args, kwargs)

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    ours, inputs = models[0], two_inputs()
    assert type(ours(*(x.as_subclass(Watched) for x in inputs))) is Watched
    with Watching():
        ours(*inputs)
    assert [seen.count(function) for function in (F.batch_norm, F.relu, F.leaky_relu)] == [4, 2, 2]


def test_counting_flops(models):
    counts = []
    for model in models:
        with FlopCounterMode(display=False) as counter:
            results(model, *two_inputs())
        counts.append(counter.get_flop_counts())
    assert counts[0] == counts[1]


def gradient_penalty(model, x, y):
    x = x.clone().requires_grad_()
    (dx,) = torch.autograd.grad(model(x, y).sin().sum(), x, create_graph=True)
    return torch.autograd.grad(dx.square().sum(), [model.a.weight, model.conv.weight])


def twice_backward(model, x, y):
    loss = model(x, y).square().sum()
    return [torch.autograd.grad(loss, model.a.bias, retain_graph=True) for _ in range(2)]


def two_forwards_then_backward(model, x, y):
    return torch.autograd.grad((model(x, y) * model(y, x)).sum(), model.a.weight)


def training_between_an_evaluation_and_its_backward(model, x, y):
    model.leaky = nn.ReLU()
    loss = model.eval()(x, y).sum()
    model.train()(x * 9 + 9, y)
    return torch.autograd.grad(loss, model.b.bias)


def passing_no_gradient_back(model, x, y):
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda _, z: z.clone())
        backward = staticmethod(lambda *_: None)

    Stop.apply(model(x, y)).sum().backward()
    return model.a.weight.grad is None


def vectorized_jacobian(model, x, y):
    return torch.autograd.functional.jacobian(model, (x, y), vectorize=True)


def per_sample_gradients(model, x, y):
    def loss(parameters, x, y):
        return torch.func.functional_call(model, parameters, (x[None], y[None])).square().sum()

    parameters = dict(model.eval().named_parameters())
    return torch.func.vmap(torch.func.grad(loss), (None, 0, 0))(parameters, x, y)


def other_parameters(model, x, y):
    return torch.func.functional_call(model, {"a.weight": model.b.bias * 3}, (x, y))


def forward_mode(model, x, y):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, y), y)).tangent


def in_inference_mode(model, x, y):
    with torch.inference_mode():
        return model(x, y), model.eval()(x, y)


def offloading(model, x, y):
    with torch.autograd.graph.save_on_cpu():
        return results(model, x, y)


def averaging(model, x, y):
    average = torch.optim.swa_utils.AveragedModel(model.branch)
    torch.optim.swa_utils.update_bn([x, y], average)
    return average.state_dict()


def training_with_an_optimizer(model, x, y):
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad()
        model(x, y).square().mean().backward()
        optimizer.step()
    return model.state_dict()


def serving_from_threads(model, x, y):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(model.eval(), [x * i for i in range(16)], [y] * 16))


def folding_into_the_convolution(model, x, y):
    folded = torch.ao.quantization.fuse_modules(model.eval(), [["conv", "a"]])
    return folded(x, y)


@pytest.mark.parametrize(
    "use",
    [
        gradient_penalty,
        twice_backward,
        two_forwards_then_backward,
        training_between_an_evaluation_and_its_backward,
        passing_no_gradient_back,
        vectorized_jacobian,
        per_sample_gradients,
        other_parameters,
        forward_mode,
        in_inference_mode,
        offloading,
        averaging,
        training_with_an_optimizer,
        serving_from_threads,
        folding_into_the_convolution,
    ],
)
def test_gives_the_same(models, use):
    inputs = two_inputs()
    assert_close(*(use(model, *inputs) for model in models), rtol=1e-3, atol=1e-4)


def test_an_evaluations_gradient_keeps_the_statistics_that_it_had():
    ours, theirs = pair(nn.Sequential(nn.BatchNorm1d(4), nn.SiLU()))
    x = randn(9, 4)
    losses = [model.eval()(x).sum() for model in (ours, theirs)]
    ours.train()(x * 9 + 9)
    assert_close(
        *(
            torch.autograd.grad(loss, m[0].bias)
            for loss, m in zip(losses, (ours, theirs), strict=True)
        )
    )


class StaticSiLU(nn.Module):
    @staticmethod
    def forward(x):
        return x * torch.sigmoid(x)


class BuiltinReLU(nn.Module):
    forward = torch.relu


@pytest.mark.parametrize(
    "make",
    [
        StaticSiLU,
        BuiltinReLU,
        lambda: torch.jit.script(nn.ReLU()),
        lambda: torch.jit.trace(nn.Sequential(nn.Tanh()), randn(9, 4)),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_forward_that_is_no_plain_method(make):
    ours, theirs = pair(nn.Sequential(nn.BatchNorm1d(4), make()))
    compare(ours, theirs, randn(9, 4))
    assert fusion_report(ours)[0].fused_with == ()


def test_a_batchnorm_that_two_parents_share():
    norm = nn.BatchNorm1d(4)
    branches = nn.Sequential(norm, nn.Tanh()), nn.Sequential(norm), nn.Sequential(norm, nn.ELU())
    compare(*pair(nn.Sequential(*branches)), randn(9, 4), tolerance=1e-4)


def test_a_layer_placed_by_hand_stays_as_it_is():
    layers = BatchNormAct(4), nn.BatchNorm1d(4), nn.Tanh(), BatchNormAct(4, activation=nn.SiLU())
    ours, theirs = pair(nn.Sequential(*layers))
    compare(ours, theirs, randn(9, 4), tolerance=1e-3)
    assert [row.fused_with for row in fusion_report(ours)] == [("relu",), ("tanh",), ("silu",)]


def test_a_recomputation_that_stops_early_still_counts_the_batch():
    norm = nn.BatchNorm2d(4)
    norm.running_mean = norm.running_var = None
    models = pair(nn.Sequential(norm, nn.ReLU()))
    for model in models:
        checkpoint(model, randn(3, 4, 5, 2), use_reentrant=False).sum().backward()
    assert [model[0].num_batches_tracked.item() for model in models] == [2, 2]
