import math

import pytest
import torch
from support import DEVICE, error, operators_in, randn
from torch.autograd import forward_ad

from libkernels.torch import reduce


def product(x, dims):
    dims = (dims,) if isinstance(dims, int) else dims
    return x.movedim(dims, tuple(range(len(dims)))).flatten(0, len(dims) - 1).prod(0)


REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "prod": product,
    "mul_no_zeros": lambda x, dims: product(torch.where(x == 0, 1, x), dims),
    "min": torch.amin,
    "max": torch.amax,
    "amax": lambda x, dims: x.abs().amax(dims),
    "norm1": lambda x, dims: torch.linalg.vector_norm(x, 1, dims),
    "norm2": lambda x, dims: torch.linalg.vector_norm(x, 2, dims),
    "sum_squares": lambda x, dims: x.square().sum(dims),
    "logsumexp": torch.logsumexp,
    "variance": torch.var,
}
DIMS = [0, -1, (2, 0), (0, 1, 2)]


def gradient(function, x):
    """For a dy that is the same on every call, and differs from output to output."""
    x = x.detach().requires_grad_()
    y = function(x)
    dy = torch.arange(1, y.numel() + 1, device=DEVICE).view(y.shape).to(y.dtype)
    return torch.autograd.grad(y, x, dy)[0]


def with_ties_and_zeros(*shape):
    x = randn(*shape, dtype=torch.float64).round()
    x[0] = 0
    return x


@pytest.mark.parametrize("mode", REDUCTIONS)
@pytest.mark.parametrize("dims", DIMS)
def test_reduces_a_view(mode, dims):
    x = randn(9, 40, 7).permute(2, 0, 1)[:, 1:, ::3]
    if mode in ("prod", "mul_no_zeros"):
        x = x.mul_(0.01).exp_()
    assert error(reduce(x, mode, dims), REDUCTIONS[mode](x.double(), dims)) < 1e-6


@pytest.mark.parametrize(("ours", "theirs"), [("add", "sum"), ("avg", "mean"), ("mul", "prod")])
def test_takes_the_librarys_names_and_pytorchs(ours, theirs):
    x = randn(3, 5)
    assert torch.equal(reduce(x, ours, 1), reduce(x, theirs, 1))


def test_options():
    x = torch.tensor([[1, 7, 7], [9, 0, 2]], dtype=torch.int8, device=DEVICE)
    values, indices = reduce(x, "max", 1, return_indices=True)
    assert (values.tolist(), indices.tolist()) == ([7, 9], [1, 0])
    assert reduce(x, "mul_no_zeros", dtype=torch.int64).item() == 882
    assert reduce(x, "mul", 0, keepdim=True).tolist() == [[9, 0, 14]]
    assert reduce(x[:, :0], "add", 1).tolist() == [0, 0]
    assert reduce(x[:1].expand(5, 3), "add", 0).tolist() == [5, 35, 35]


@pytest.mark.parametrize("mode", REDUCTIONS)
@pytest.mark.parametrize("dims", [None, 0, -1, ()])
def test_rank_0_is_one_element(mode, dims):
    x = torch.tensor(-3.0, device=DEVICE)
    options = {"correction": 0} if mode == "variance" else {}

    def ours(x):
        return reduce(x, mode, dims, keepdim=True, **options)

    def theirs(x):
        return REDUCTIONS[mode](x.view(1), 0, **options)

    torch.testing.assert_close(ours(x), theirs(x))
    torch.testing.assert_close(gradient(ours, x), gradient(theirs, x))


@pytest.mark.parametrize("correction", [0, 1, 1.5])
def test_variance_and_mean_far_from_zero(correction):
    x = randn(5, 3000) + 1e4
    ours = reduce(x, "variance", 1, correction=correction, return_mean=True)
    theirs = torch.var_mean(x.double(), 1, correction=correction)
    assert max(map(error, ours, theirs)) < 1e-6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"correction": 0}, "correction"),
        ({"return_mean": True}, "mean is asked for"),
        ({"return_mean": True, "return_indices": True}, "both"),
    ],
)
def test_options_of_the_variance_are_refused_elsewhere(options, words):
    with pytest.raises(ValueError, match=words):
        reduce(randn(4), "max", **options)


@pytest.mark.parametrize(
    ("values", "dtype", "mode", "expected", "widened"),
    [
        ([100] * 100, torch.int8, "add", 10_000, torch.int64),
        ([2**30] * 4, torch.int32, "add", 2**32, torch.int64),
        ([-128, 1], torch.int8, "amax", 128, torch.int64),
        ([100, 100], torch.int8, "mul", 10_000, torch.int64),
        ([0, 1, 0, 1], torch.int32, "avg", 0.5, torch.float64),
        ([100] * 100, torch.int8, "norm2", 1000, torch.float64),
        ([-128, 1], torch.int8, "min", -128, torch.int8),
        ([255, 255], torch.uint8, "sum_squares", 130_050, torch.int64),
        ([1, 3], torch.int64, "variance", 2, torch.float64),
        ([0, 0], torch.uint8, "logsumexp", math.log(2), torch.float64),
        ([True, False, True], torch.bool, "sum", 2, torch.int64),
        ([True, False], torch.bool, "max", True, torch.bool),
        ([True, False], torch.bool, "min", False, torch.bool),
    ],
)
def test_integer_results_widen(values, dtype, mode, expected, widened):
    y = reduce(torch.tensor(values, dtype=dtype, device=DEVICE), mode)
    assert (y.item(), y.dtype) == (pytest.approx(expected, rel=1e-15), widened)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64])
@pytest.mark.parametrize("dim", [0, 1])
def test_integers_equal_pytorchs_past_64_bits_too(dtype, dim):
    limits = torch.iinfo(dtype)
    # Odd factors never wrap to 0.
    x = torch.randint(limits.min, limits.max, (70, 333), dtype=dtype, device=DEVICE) | 1
    wide = x.long()
    for mode, expected in {
        "sum": x.sum(dim),
        "prod": x.prod(dim),
        "max": x.amax(dim),
        "min": x.amin(dim),
        "norm1": wide.abs().sum(dim),
        "sum_squares": wide.square().sum(dim),
    }.items():
        torch.testing.assert_close(reduce(x, mode, dim), expected, rtol=0, atol=0)


def test_a_narrow_type_that_is_asked_for_saturates():
    x = torch.full((100,), 100, dtype=torch.int8, device=DEVICE)
    assert reduce(x, "add", dtype=torch.int8).item() == 127


def test_takes_a_tensor_where_it_lies():
    x = randn(6, 64, requires_grad=True)
    operators = operators_in(lambda: reduce(x.t()[1:], "add", 0))
    assert "libkernels::reduce" in operators
    assert "aten::copy_" not in operators


@pytest.mark.parametrize("mode", REDUCTIONS)
@pytest.mark.parametrize("dims", DIMS)
@pytest.mark.parametrize("keepdim", [False, True])
def test_gradients_equal_pytorchs(mode, dims, keepdim):
    for x in randn(3, 4, 5, dtype=torch.float64), with_ties_and_zeros(5, 4, 3).permute(2, 1, 0):
        torch.testing.assert_close(
            gradient(lambda x: reduce(x, mode, dims, keepdim=keepdim), x),
            gradient(lambda x: REDUCTIONS[mode](x, dims), x),
        )


@pytest.mark.parametrize("mode", ["sum", "mean", "prod", "norm2", "logsumexp"])
@pytest.mark.parametrize("dims", [0, 1])
def test_gradients_of_an_empty_tensor(mode, dims):
    assert gradient(lambda x: reduce(x, mode, dims), randn(0, 3)).shape == (0, 3)


@pytest.mark.parametrize("mode", ["min", "max", "amax"])
def test_with_indices_the_first_of_equals_takes_the_gradient(mode):
    def theirs(x):
        rows = x.movedim(1, 0).flatten(1)
        return (rows.abs() if mode == "amax" else -rows if mode == "min" else rows).max(1).values

    x = with_ties_and_zeros(3, 4, 5)
    ours = gradient(lambda x: reduce(x, mode, (2, 0), return_indices=True)[0], x)
    assert torch.equal(ours, gradient(theirs, x) * (-1 if mode == "min" else 1))


@pytest.mark.parametrize("use", [lambda v, m: v, lambda v, m: m, lambda v, m: m / v])
def test_gradients_of_the_variance_and_its_mean(use):
    x = randn(4, 6, dtype=torch.float64)
    torch.testing.assert_close(
        gradient(lambda x: use(*reduce(x, "variance", 1, correction=2, return_mean=True)), x),
        gradient(lambda x: use(*torch.var_mean(x, 1, correction=2)), x),
    )


@pytest.mark.parametrize("mode", REDUCTIONS)
@pytest.mark.parametrize(
    ("given", "dtype"),
    [(torch.bfloat16, None), (torch.bfloat16, torch.float32), (torch.float32, torch.bfloat16)],
)
def test_gradients_in_other_types(mode, given, dtype):
    x = randn(4, 9, dtype=given)
    ours = gradient(lambda x: reduce(x, mode, 1, dtype=dtype), x)
    assert ours.dtype == given
    assert error(ours, gradient(lambda x: REDUCTIONS[mode](x, 1), x.double())) < 2**-6


def test_a_wider_dtype_reaches_the_variances_gradient():
    x = torch.tensor([256, 258], dtype=torch.bfloat16, device=DEVICE)
    assert gradient(lambda x: reduce(x, "variance", dtype=torch.float32), x).tolist() == [-2, 2]


@pytest.mark.parametrize("mode", REDUCTIONS)
def test_second_derivatives(mode):
    x = randn(3, 4, dtype=torch.float64)
    if mode == "prod":
        x[0, :2] = x[1, 0] = 0
    assert torch.autograd.gradgradcheck(lambda x: reduce(x, mode, 1), x.requires_grad_())


def test_a_sum_lets_its_input_and_its_output_change_in_place():
    x = randn(3, 4, requires_grad=True)
    doubled = x * 2
    y = reduce(doubled, "sum", 1)
    doubled.zero_()
    y.add_(1).sum().backward()
    assert torch.equal(x.grad, torch.full_like(x, 2))


def test_a_forward_mode_tangent_is_refused():
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="jvp"):
        reduce(forward_ad.make_dual(randn(3), randn(3)), "sum")


def test_gradients_compile_once_for_any_shape():
    def work(x):
        variance, mean = reduce(x, "variance", 1, return_mean=True)
        best, _ = reduce(x, "max", 1, return_indices=True)
        return variance + mean + best + sum(reduce(x, mode, 1) for mode in REDUCTIONS)

    compiled = torch.compile(work, fullgraph=True, dynamic=True, backend="aot_eager")
    for turn, shape in enumerate(((4, 7), (6, 9))):
        x = randn(*shape)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            torch.testing.assert_close(gradient(compiled, x), gradient(work, x))
