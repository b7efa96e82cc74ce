"""Compilers, tracers and exporters meet the unfused model."""

import copy

import pytest
import torch
import torchvision
from blocks import Parts, Residual, compare, operator_counts, pair, two_inputs
from onnx.reference import ReferenceEvaluator
from support import randn
from torch import nn
from torch.testing import assert_close
from torchvision.models.feature_extraction import create_feature_extractor
from torchvision.models.resnet import BasicBlock

from libkernels.torch import fuse


@pytest.fixture
def graphs():
    """A backend for torch.compile, and the list of each graph's operators."""

    class Graphs(list):
        def __call__(self, module, _):
            self.append([node.target for node in module.graph.nodes if node.op.startswith("call")])
            return module

        __name__ = "graphs"

    torch.compiler.reset()
    return Graphs()


def blocks(count=2):
    return pair(nn.Sequential(*(BasicBlock(4, 4) for _ in range(count))))


def test_compiles_to_the_same_graph(graphs):
    x = randn(3, 4, 5, 2)
    found = [torch.compile(m, fullgraph=True, backend=graphs)(x) for m in blocks()]
    assert_close(*found)
    assert graphs[0] == graphs[-1]


def test_twelve_equal_blocks_share_one_graph(graphs):
    ours, theirs = blocks(12)
    for block in ours:
        block.compile(backend=graphs, fullgraph=True)
    x = randn(3, 4, 5, 2, requires_grad=True)
    assert_close(ours(x), theirs(x))
    assert len(graphs) == 1


def test_a_block_that_was_compiled_before_stays_so(graphs):
    model = nn.Sequential(BasicBlock(4, 4), BasicBlock(4, 4))
    model[0].compile(backend=graphs)
    x = randn(3, 4, 5, 2)
    counts = operator_counts(fuse(model.to(x.device)), x)
    assert (len(graphs), counts["fused"]) == (1, 2)


def test_many_classes_do_not_use_up_one_limit_of_recompilations(graphs):
    x = randn(9, 4)
    for index in range(12):
        names = {"nn": nn}
        exec(
            f"class M{index}(nn.Sequential):\n  def forward(self, x): return self[0](x) + 1", names
        )
        model = fuse(names[f"M{index}"](nn.BatchNorm1d(4)).to(x.device))
        torch.compile(model, backend=graphs, fullgraph=True)(x)
    assert len(graphs) == 12


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_module_that_took_anothers_attributes_is_compiled_as_itself(graphs, fullgraph):
    class Adopter(nn.Module):
        def __init__(self, other):
            vars(self).update(vars(other))

        def forward(self, x, y):
            return self.a(x) * y + 100

    models, inputs = pair(Residual()), two_inputs()
    compiled = [torch.compile(Adopter(m), backend=graphs, fullgraph=fullgraph) for m in models]
    assert_close(*(model(*inputs) for model in compiled))


class Breaking(Residual):
    def forward(self, x, y):
        x = self.relu(self.a(x))
        torch._dynamo.graph_break()
        return super().forward(x, y)


def test_a_graph_break_gives_the_same_graphs(graphs):
    inputs, seen = two_inputs(), []
    for model in pair(nn.ModuleList([Breaking()])):
        torch.compiler.reset()
        graphs.clear()
        seen.append((torch.compile(model[0], backend=graphs)(*inputs), list(graphs)))
    assert_close(seen[0][0], seen[1][0])
    assert seen[0][1] == seen[1][1]


def test_trains_compiled_and_then_eagerly():
    ours, theirs = pair(Residual())
    compare(torch.compile(ours, backend="aot_eager"), theirs)
    compare(ours, theirs)
    assert operator_counts(ours, *two_inputs()) == {"fused": 2}


class KnowsExport(Parts):
    def forward(self, x, y):
        z = self.relu(self.a(x))
        return z + y if torch.compiler.is_exporting() else z - y


@pytest.mark.parametrize("strict", [False, True])
def test_exports_to_the_same_program(strict):
    ours, theirs = pair(KnowsExport())
    compare(ours, theirs)
    inputs = two_inputs()
    programs = [torch.export.export(m.train(), inputs, strict=strict) for m in (ours, theirs)]
    operators = [[n.target for n in p.graph.nodes if n.op == "call_function"] for p in programs]
    assert operators[0] == operators[1]
    assert_close(*(program.module()(*inputs) for program in programs))
    assert programs[0].state_dict.keys() == programs[1].state_dict.keys()
    assert programs[0].graph_signature.parameters == programs[1].graph_signature.parameters


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.filterwarnings("ignore")
def test_onnx(dynamo, tmp_path):
    ours, theirs = blocks()
    x, path = randn(3, 4, 5, 2), str(tmp_path / "model.onnx")
    torch.onnx.export(ours.eval(), (x,), path, input_names=["x"], dynamo=dynamo)
    (y,) = ReferenceEvaluator(path).run(None, {"x": x.cpu().numpy()})
    assert_close(torch.from_numpy(y), theirs.eval()(x).cpu(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "convert",
    [
        lambda model, _: torch.fx.symbolic_trace(model),
        lambda model, _: torch.jit.script(model),
        lambda model, x: torch.jit.trace(model, x),
        lambda model, x: torch.fx.experimental.proxy_tensor.make_fx(model)(x),
    ],
    ids=["fx", "script", "trace", "make_fx"],
)
@pytest.mark.filterwarnings("ignore")
def test_tracing_gives_the_same_code(convert):
    x = randn(3, 4, 5, 2)
    converted = [convert(model.eval(), x) for model in blocks()]
    assert_close(*(model(x) for model in converted))
    assert converted[0].code == converted[1].code
    assert "libkernels" not in str(getattr(converted[0], "inlined_graph", ""))


def test_a_feature_extractor_before_or_after():
    ours, theirs = pair(torchvision.models.resnet18().eval())
    x, nodes = randn(2, 3, 8, 8), ["bn1", "layer1.0.relu_1"]
    expected = create_feature_extractor(theirs, nodes)
    for model in (create_feature_extractor(ours, nodes), fuse(copy.deepcopy(expected))):
        assert_close(copy.deepcopy(model).eval()(x), expected(x), rtol=1e-4, atol=1e-4)
