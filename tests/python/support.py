import re

import pytest
import torch

from libkernels.torch._library import DEVICE_TYPE as DEVICE

needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="This test needs a GPU.")


def randn(*shape, dtype=torch.float32, requires_grad=False):
    return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_(requires_grad)


def error(actual, expected):
    assert actual.shape == expected.shape
    difference = (actual.detach().double() - expected.detach().double()).norm()
    return float(difference / expected.detach().double().norm()) if difference != 0 else 0


def results(model, *inputs):
    """All that a forward and a backward pass give or change, by name."""
    inputs = [x.detach().clone().requires_grad_() for x in inputs]
    model.zero_grad()
    y = model(*(x.clone() for x in inputs))
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    y.backward(weights.bfloat16().to(y))
    found = {"y": y} | {f"input {i}": x.grad for i, x in enumerate(inputs)}
    found |= {name: p.grad for name, p in model.named_parameters()}
    found |= {name: buffer.clone() for name, buffer in model.named_buffers()}
    # torch.compile wraps its module, and so does BatchNormAct.
    return {
        re.sub(r"^(_orig_mod\.)?(norm\.)?", "", k): v for k, v in found.items() if v is not None
    }


def assert_same(actual, expected, tolerance=1e-5):
    assert actual.keys() == expected.keys()
    errors = {name: error(actual[name], expected[name]) for name in expected}
    assert {name: e for name, e in errors.items() if not e <= tolerance} == {}


def scrambled(model):
    """With parameters and statistics that differ from their first values."""
    for tensor in model.state_dict().values():
        if tensor.is_floating_point() and tensor.dim() == 1:
            tensor.uniform_(0.5, 1.5)
    return model.to(DEVICE)


def operators_in(work, outermost=False):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        work()
    events = [event for event in profile.events() if not (outermost and event.cpu_parent)]
    # A call that is handed back to PyTorch runs nothing.
    return [e.name for e in events if e.cpu_children or e.name != "libkernels::batch_norm_act"]
