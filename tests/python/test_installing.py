"""The ways in which a build or an import meets the wrong PyTorch."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import torch

import libkernels

PROJECT = Path(__file__).parents[2] / "python"


def configure(tmp_path, python, *options, **variables):
    environment = os.environ | {"KERNELS_PLATFORM": "", "PYTHONPATH": ""} | variables
    command = ["cmake", "-S", PROJECT, "-B", tmp_path / "build", f"-DPython_EXECUTABLE={python}"]
    done = subprocess.run([*command, *options], env=environment, capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


def test_without_pytorch_the_build_stops_with_the_command(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    code, words = configure(tmp_path, tmp_path / "bare/bin/python")
    assert code != 0
    assert "pip install --no-build-isolation ." in words


def test_the_build_finds_pytorch_through_pips_isolation_and_refuses_another_platform(tmp_path):
    # pip hides the installed packages with a sitecustomize on PYTHONPATH.
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    other = "nvidia" if torch.version.hip else "amd"
    option = f"-DKERNELS_PLATFORM={other}"
    code, words = configure(tmp_path, sys.executable, option, PYTHONPATH=str(tmp_path))
    assert code != 0
    assert (
        f"KERNELS_PLATFORM is '{other}', but the GPU platform of PyTorch {torch.__version__}"
        in words
    )


def test_another_version_of_pytorch_says_how_to_rebuild(tmp_path):
    package = shutil.copytree(Path(libkernels.__file__).parent, tmp_path / "libkernels")
    (package / "build.json").write_text(json.dumps({"platform": "host", "torch": "2.0.0"}))
    command = [sys.executable, "-c", "import libkernels.torch"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"against PyTorch 2.0.0, but this is {torch.__version__}" in done.stderr
    assert "pip install --force-reinstall" in done.stderr
