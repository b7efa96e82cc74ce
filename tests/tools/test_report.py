"""The report, from the host build."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/host"
sys.path.insert(0, str(ROOT / "tools"))

import report  # noqa: E402
import tuning  # noqa: E402

AS_MI300X = {**os.environ, "KERNELS_HOST_DEVICE": "gfx942"}


def run(output, tests, benchmarks):
    options = ["--build", BUILD, "--output", output, "--tests", tests, "--benchmarks", benchmarks]
    command = [sys.executable, ROOT / "tools/report.py", *options]
    return subprocess.run(command, env=AS_MI300X, capture_output=True, text=True, check=False)


def test_it_has_versions_results_and_ratios(tmp_path):
    chosen = "^(bn_training_s2_nchw_bf16|pool_nchw|mxfp8_decode|reduce_sweep/00[01])"
    result = run(tmp_path / "r.md", r"^(Executor.AMissing|BatchnormWaitingGpu.Two).*h100", chosen)
    assert result.returncode == 0, result.stderr
    text = (tmp_path / "r.md").read_text()
    assert text.startswith("# kernels on the host executor as gfx942")
    assert "1 passed, 0 failed, 1 skipped." in text
    assert re.search(r"\| Compiler \| .*\d+\.\d+", text)
    assert re.search(
        r"\| KERNELS_BATCHNORM_TUNING \| blocks_may_wait=1 \| 1( \| [\d.]+){3} \|", text
    )
    assert re.search(r"\| bn_training_s2_nchw_bf16 \| bf16 [\dx]+( \| [\d.]+){2} \|", text)
    assert re.search(
        r"### Quantization\n\n.*\n.*\n\| mxfp8_decode \| bf16 [\dx]+( \| [\d.]+){2} \|", text
    )
    assert "| reduce_sweep | 2 of 2 |" in text


def test_the_advice_is_the_best_value_of_each_setting_that_gains(monkeypatch):
    def row(name, time, label="", **more):
        return {
            "name": f"{name}/iterations:1",
            "real_time": time,
            "label": label,
            "copy_ratio": 1,
            **more,
        }

    rows = [
        row("a", 10),
        row("b", 100),
        row("a/trial:steps=2", 9, "ONE"),
        row("a/trial:steps=8", 8, "ONE"),
        row("a/trial:mixed=1", 8, "ONE"),
        row("b/trial:mixed=1", 130, "ONE"),
        row("b/trial:waits=1", 90, "ONE"),
        row("b/trial:noise=1", 99, "TWO"),
        row("a/trial:wrong=1", 1, "TWO"),
        row("b/trial:wrong=1", 0, error_message="wrong result"),
    ]
    trials = tuning.trials_in(rows)
    assert tuning.advice_from(trials) == ["export ONE=steps=8,waits=1"]
    monkeypatch.setenv("ONE", "a=1 b=2")
    assert tuning.advice_from(trials) == ["export ONE='a=1 b=2,steps=8,waits=1'"]
    assert "export" in "".join(tuning.tuning_section(trials, has_failures=False))
    assert "export" not in "".join(tuning.tuning_section(trials, has_failures=True))


def test_what_did_not_run_is_a_failure(tmp_path):
    assert run(tmp_path / "r.md", "no such test", "no such <b>").returncode == 1
    text = (tmp_path / "r.md").read_text()
    assert "- No test ran." in text
    assert r"- Benchmarks no such \<b\>" in text


def test_an_output_that_cannot_be_written_is_refused_first(tmp_path):
    result = run(tmp_path / "absent/r.md", "Executor", "pool")
    assert result.returncode == 2
    assert "absent/r.md cannot be written" in result.stderr


def test_the_groups_take_each_timed_workload_once():
    def listed(group):
        command = [BUILD / "bin/kernels-benchmarks", "--benchmark_list_tests"]
        command.append(f"--benchmark_filter={group}")
        done = subprocess.run(command, env=AS_MI300X, capture_output=True, text=True, check=False)
        return done.stdout.split()

    grouped = [name for group in report.GROUPS for name in listed(group)]
    assert len(grouped) > 500
    assert sorted(grouped) == sorted(listed("-^(miopen_|bn_new_shapes)"))
