"""Runs ONNX's node tests of Reduce*, ArgMax and ArgMin through the C API, as a back end would.

`./dev check outside` runs it on the host platform, whose device memory is ordinary memory.
"""

import ctypes
import json
import os
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

MODES = {
    "ArgMax": "max",
    "ArgMin": "min",
    "ReduceL1": "norm1",
    "ReduceL2": "norm2",
    "ReduceLogSum": "add",
    "ReduceLogSumExp": "logsumexp",
    "ReduceMax": "max",
    "ReduceMean": "avg",
    "ReduceMin": "min",
    "ReduceProd": "mul",
    "ReduceSum": "add",
    "ReduceSumSquare": "sum_squares",
}

TYPES = {
    "bool": "bool",
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "int8": "i8",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
}

library = ctypes.CDLL(os.environ["KERNELS_C_LIBRARY"])
library.kernels_last_error.restype = ctypes.c_char_p


def call(name, *arguments):
    assert getattr(library, f"kernels_{name}")(*arguments) == 0, library.kernels_last_error()


def execute(settings, **arrays):
    """Runs a reduction on contiguous arrays, which are given by their fields' names."""
    tensors = [
        {"uid": uid, "data_type": TYPES[array.dtype.name], "dims": array.shape}
        for uid, array in enumerate(arrays.values())
    ]
    operands = {"y": {}} | {name: uid for uid, name in enumerate(arrays)}
    operation = {"kind": "reduction"} | settings | operands
    document = {"kernels_format": 2, "tensors": tensors, "operations": [operation]}
    descriptor, plan, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
    call("descriptor_from_json", json.dumps(document).encode(), ctypes.byref(descriptor))
    call("plan_create", descriptor, None, ctypes.byref(plan))
    call("plan_workspace_bytes", plan, ctypes.byref(size))
    count = len(arrays)
    uids = (ctypes.c_int64 * count)(*range(count))
    pointers = (ctypes.c_void_p * count)(*(array.ctypes.data for array in arrays.values()))
    workspace = ctypes.create_string_buffer(size.value)
    call("plan_execute", plan, ctypes.c_size_t(count), uids, pointers, workspace, size, None)
    library.kernels_plan_destroy(plan)
    library.kernels_descriptor_destroy(descriptor)


def attributes_of(node):
    return {field.name: onnx.helper.get_attribute_value(field) for field in node.attribute}


def run_node(node, x, axes=None):
    attributes = attributes_of(node)
    finds_indices = node.op_type.startswith("Arg")
    if axes is None:
        axes = [attributes.get("axis", 0)] if finds_indices else attributes.get("axes", [])
    if len(axes) == 0 and not attributes.get("noop_with_empty_axes"):
        axes = range(x.ndim)
    axes = [int(axis) % x.ndim for axis in axes]
    kept = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    output = np.empty(kept, np.int64 if finds_indices else x.dtype)

    # A last axis of extent 1 serves rank 0, and a reduction over no axis.
    settings = {"mode": MODES[node.op_type], "axes": [*axes, -1], "indices_only": finds_indices}
    outputs = {"indices" if finds_indices else "y": output[..., None]}
    execute(settings, x=x[..., None].copy(), **outputs)

    if node.op_type == "ReduceLogSum":
        with np.errstate(divide="ignore"):
            output = np.log(output)
    return output if attributes.get("keepdims", 1) else output.squeeze(tuple(axes))


def node_tests():
    with warnings.catch_warnings():
        # Other operators' cases overflow on purpose.
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        node, *others = case.model.graph.node
        # An expanded case tests the operators that its function is written in.
        if others or "_expanded" in case.name or not node.op_type.startswith(("Reduce", "Arg")):
            continue
        if not attributes_of(node).get("select_last_index"):
            yield case


CASES = list(node_tests())


def test_each_operator_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(MODES)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    assert case.data_sets
    for inputs, (expected,) in case.data_sets:
        actual = run_node(case.model.graph.node[0], *map(np.asarray, inputs))
        np.testing.assert_allclose(actual, expected, case.rtol, case.atol, strict=True)
