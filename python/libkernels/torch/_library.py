"""Loads the compiled operators, which only the PyTorch that they were built against can run."""

import json
from pathlib import Path

import torch

_PACKAGE = Path(__file__).parents[1]
_BUILD = json.loads((_PACKAGE / "build.json").read_text())

if _BUILD["torch"] != str(torch.__version__):
    raise ImportError(
        f"libkernels was built against PyTorch {_BUILD['torch']}, but this is {torch.__version__}."
        " Build it again, from its folder or its git URL:\n"
        "  pip install --force-reinstall --no-cache-dir FOLDER_OR_URL"
    )
torch.ops.load_library(str(_PACKAGE / "libkernels_torch.so"))  # type: ignore[no-untyped-call]

ops = torch.ops.libkernels
PLATFORM: str = _BUILD["platform"]
ON_GPU = PLATFORM != "host"
DEVICE_TYPE = "cuda" if ON_GPU else "cpu"
