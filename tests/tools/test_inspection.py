"""Each rule of the inspection must fail on a kernel that breaks it, and on no other."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tools/amd"))

from budget import faults_of_path, measure  # noqa: E402
from code_objects import Llvm, targets_in  # noqa: E402
from common_path import Program, Signature, loads_in_flight  # noqa: E402
from rules import WIDE_LOAD, faults_of, faults_of_kernel  # noqa: E402
from samples import Sample, wide  # noqa: E402

ROCM = Path(os.environ["ROCM_PATH"])
LLVM = Llvm(ROCM / "llvm/bin")

PRELUDE = """
#include <hip/hip_runtime.h>
using Pack = float __attribute__((ext_vector_type(4)));
struct e4m3; struct e4m3_fnuz; struct e2m1;
"""
COPY = "y[threadIdx.x] = x[threadIdx.x];"
FP8 = COPY + "y[999].x = __builtin_amdgcn_cvt_pk_fp8_f32(x[1].x, x[2].x, 0, false);"


def clobbers(kind, numbers):
    return 'asm volatile("" ::: ' + ", ".join(f'"{kind}{n}"' for n in numbers) + ");"


@pytest.fixture
def build(tmp_path):
    def build(body, name="reduce", element="float", target="gfx942", before="", bounds="256"):
        (tmp_path / "k.hip").write_text(f"""{PRELUDE}{before}
            template <class, class>
            __global__ void __launch_bounds__({bounds}) {name}(const Pack* x, Pack* y, int n) {{
              {body}
            }}
            template __global__ void {name}<float, {element}>(const Pack*, Pack*, int);""")
        flags = ["-x", "hip", "-O3", "-w", f"--offload-arch={target}", "-isystem", ROCM / "include"]
        compiler = [os.environ["KERNELS_HIP_COMPILER"], f"--rocm-path={ROCM}"]
        subprocess.run([*compiler, *flags, "-c", "k.hip"], cwd=tmp_path, check=True)
        return next(targets_in(tmp_path / "k.o", LLVM, [target]))

    return build


def test_a_sound_kernel_passes(build):
    assert list(faults_of(build(COPY))) == []
    assert list(faults_of(build(FP8, "quantize_rows", "e4m3_fnuz"))) == []


@pytest.mark.parametrize(
    ("fault", "body", "more"),
    [
        ("scratch", "volatile float a[99]; a[n] = 1; y[n].x = a[n / 2];" + COPY, {}),
        (
            "vector registers",
            "Pack p = x[threadIdx.x];" + clobbers("v", range(128)) + clobbers("a", [0]) + "*y = p;",
            {"bounds": "256, 4"},
        ),
        ("scalar registers", clobbers("s", range(102)) + COPY, {}),
        ("no 16-byte global load", "y->x = ((float*)x)[threadIdx.x];", {}),
        ("no 16-byte global store", "y[threadIdx.x].x = n;", {"name": "dequantize_rows"}),
        ("has 3 waves", clobbers("v", [130]) + COPY, {}),
        ("has 3 waves", "__shared__ Pack s[1100]; s[n] = *x; *y = s[threadIdx.x];" + COPY, {}),
        ("lacks the native", COPY, {"name": "quantize_rows", "element": "e4m3_fnuz"}),
        (
            "lacks the native",
            COPY,
            {"name": "quantize_rows", "element": "e2m1", "target": "gfx950"},
        ),
        ("writes another format", FP8, {"name": "quantize_rows", "element": "e2m1"}),
        ("sign of a zero", COPY + 'asm volatile("v_fma_mixlo_f16 v9, v1, v2, 0" ::: "v9");', {}),
        ("bytes of code", COPY, {"before": "__device__ char filler[16'000'000] = {1};"}),
    ],
)
def test_a_broken_rule_fails(build, fault, body, more):
    assert any(fault in found for found in faults_of(build(body, **more)))


def test_an_older_compiler_may_spill_a_few_scalar_registers_alone(build):
    def faults(**fields):
        return list(faults_of_kernel(dataclasses.replace(kernel, **fields)))

    (kernel,) = build(COPY).kernels
    compiler = [os.environ["KERNELS_HIP_COMPILER"], "--version"]
    assert f"clang version {kernel.llvm_version}." in subprocess.check_output(compiler, text=True)
    assert faults(llvm_version=19, scalar_spills=16) == []
    assert faults(llvm_version=19, scalar_spills=17) == ["spills 17 scalar registers"]
    assert faults(llvm_version=22, scalar_spills=1) == ["spills 1 scalar registers"]
    assert faults(llvm_version=19, vector_spills=1) == ["spills 1 vector registers"]


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1201"])
def test_a_wait_between_loads_shows(build, target):
    def in_flight(second):
        body = f"Pack a = x[threadIdx.x]; y[threadIdx.x] = a + x[{second}];"
        path = Program(build(body, target=target).kernels[0].code).common_path(wide(2, 1), False)
        return loads_in_flight(path, WIDE_LOAD)

    assert in_flight("threadIdx.x + n") == 2
    assert in_flight("int(a.x)") == 1


def test_the_budget_counts_the_common_path_alone(build):
    def faults(body):
        signature = Signature(wide(1, 1).exact, avoids="v_sqrt")
        target = build(f"Pack p = x[threadIdx.x]; {body} y[threadIdx.x] = p;")
        sample = Sample("Sample", "reduce<float, float>", signature, 4, 8)
        return list(faults_of_path(measure(sample, target)))

    # 60% of the budget of 32 bytes is 148 instructions.
    def work(count):
        return 'asm volatile("v_add_f32 %0, %0, %0" : "+v"(p.x));' * count

    assert faults(work(130)) == []
    assert "of the instruction budget, but may take 60%" in faults(work(150))[0]
    assert faults(f"if (p.y < 0) {{ {work(150)} }}") != []
    assert faults(f"if (p.y < 0) {{ {work(150)} p.z = __builtin_amdgcn_sqrtf(p.x); }}") == []


def test_a_missing_target_is_named(build, tmp_path):
    build(COPY)
    with pytest.raises(LookupError, match="no code for gfx950"):
        next(targets_in(tmp_path / "k.o", LLVM, ["gfx942", "gfx950"]))
