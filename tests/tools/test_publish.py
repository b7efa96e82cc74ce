"""The docs' tables and chart, from the kept run and from altered copies of it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def publish(root, *options):
    command = [sys.executable, "-B", ROOT / "tools/publish.py", "--root", root, *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def project(tmp_path):
    for folder in ("docs", "benchmarks/results"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


def contents(project):
    return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}


def change_row(project, name, change):
    path = project / "benchmarks/results/benchmarks.json"
    run = json.loads(path.read_text())
    (row,) = [row for row in run["benchmarks"] if row["name"].startswith(f"{name}/iterations")]
    change(row)
    path.write_text(json.dumps(run))


def replace(path, pattern, text):
    changed, count = re.subn(pattern, text, path.read_text(), count=1, flags=re.M)
    assert count == 1
    path.write_text(changed)


def test_the_docs_show_the_kept_run():
    result = publish(ROOT, "--check")
    assert result.returncode == 0, result.stdout + result.stderr


def test_folders_are_set_against_the_copy_and_the_peer(project):
    results = project / "benchmarks/results"
    replace(results / "folders.csv", ",cp,[^,]*", ",cp,8")
    replace(results / "folders.csv", ",mxfp4,[^,]*", ",mxfp4,12")
    replace(results / "quality.csv", "^mxfp4,ours,.*", "mxfp4,ours,15,0.3")
    replace(results / "quality.csv", "^(mxfp4,compressed-tensors),.*", r"\1,14,0.2")
    assert publish(project).returncode == 0
    page = (project / "docs/performance.md").read_text()
    assert "| mxfp4 | 12 | 1.50 |" in page
    assert "| mxfp4 | 15 | 14 | 0.3 | 0.2 | 1.50 |" in page


def test_a_loss_shows_in_the_table_the_summary_and_the_chart(project):
    change_row(project, "mxfp4_rows", lambda r: r.update(real_time=800, copy_us=100, copy_ratio=8))
    # This copy is half as fast, so the peers take 1,200 and 400 microseconds.
    replace(project / "benchmarks/results/peers.csv", "^mxfp4_rows,.*", "mxfp4_rows,200,4,6,2,,")
    before = contents(project)
    assert publish(project, "--check").returncode == 1
    assert contents(project) == before

    assert publish(project).returncode == 0
    after = contents(project)
    changed = {path.name for path in after if after[path] != before.get(path)}
    assert changed == {"README.md", "performance.md", "copy-ratios.svg"}
    page = (project / "docs/performance.md").read_text()
    assert "| mxfp4_rows | bf16 16384x7168 | 800.0 | 8.00 | 12 | **4.00** |" in page
    summary = (
        r"\| Quantization \(31\) \| [\d.]+ \| [\d.]+ \| 8.00 \| [\d.]+ \| \d+, by up to 100.0% \|"
    )
    assert re.search(summary, (project / "README.md").read_text())
    assert publish(project, "--check").returncode == 0


@pytest.mark.parametrize(
    ("file", "pattern", "text", "words"),
    [
        ("benchmarks/results/peers.csv", "^(pool_nchw,.*)", r"\1eager", "pool_nchw: .*disagree"),
        ("benchmarks/results/peers.csv", "^pool_nchw,.*\n", "", "90 of the 91"),
        ("benchmarks/results/peers.csv", "^pool_nchw,.*", "pool_nchw,3", "cut short"),
        ("benchmarks/results/peers.csv", "^pool_nchw", "pool", "lacks pool$"),
        ("benchmarks/results/networks.csv", "^.*,fused,.*\n", "", "no 'ResNet-50,128,fused'"),
        ("docs/performance.md", "table: Reduction", "table: Sorting", "'Sorting'"),
        ("docs/performance.md", "^<!-- end -->", "A remark.\n<!-- end -->", "more than a table"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(project, file, pattern, text, words):
    change_row(project, "pool_nhwc", lambda row: row.update(copy_ratio=9))
    replace(project / file, pattern, text)
    before = contents(project)
    result = publish(project)
    assert result.returncode == 2
    assert re.search(words, result.stderr)
    assert contents(project) == before


def test_a_workload_that_failed_is_not_left_out(project):
    change_row(project, "bias_grad", lambda row: row.pop("copy_ratio"))
    result = publish(project)
    assert result.returncode == 2
    assert re.search("bias_grad.* was not timed", result.stderr)


def test_a_peer_that_failed_says_so_in_its_cell(project):
    def fail(row):
        del row["copy_ratio"]
        row["error_message"] = "out of memory"

    change_row(project, "pool_nchw/cudnn", fail)
    assert publish(project).returncode == 0
    page = (project / "docs/performance.md").read_text()
    assert re.search(r"\| pool_nchw \|.*\| out of memory \|", page)
