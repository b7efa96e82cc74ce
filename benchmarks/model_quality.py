"""Prints, as CSV, what quantized weights cost a language model, beside compressed-tensors' own.

The text is the part of Python's documentation that comes with it, as pydoc_data.topics. The weights
are restored as transformers does it, and the model then runs in float32 on unquantized activations.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from huggingface_hub import snapshot_download
from round_to_nearest import PRESETS, round_to_nearest
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, CompressedTensorsConfig

WINDOW = 1024


def windows_of_text(folder: Path, tokens: int) -> Tensor:
    text = "\n".join(topics[name] for name in sorted(topics))
    ids: Tensor = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids[0]
    return ids[: tokens // WINDOW * WINDOW].view(-1, WINDOW)


@torch.no_grad()
def log_probabilities(folder: Path, windows: Tensor, **options: Any) -> list[Tensor]:
    model: Any = AutoModelForCausalLM.from_pretrained(folder, **options)
    model = model.float().to(windows.device)
    return [model(window[None]).logits[0, :-1].log_softmax(-1) for window in windows]


def quality(predicted: list[Tensor], original: list[Tensor], windows: Tensor) -> str:
    """The perplexity, and the mean KL divergence from the original."""
    losses, divergences = [], []
    for q, p, window in zip(predicted, original, windows, strict=True):
        losses.append(torch.nn.functional.nll_loss(q, window[1:]))
        divergences.append((p.exp() * (p - q)).sum(-1).mean())
    return f"{torch.stack(losses).mean().exp():.3f},{torch.stack(divergences).mean():.5f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="the path of kernels-driver")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=16 * WINDOW)
    parser.add_argument("--formats", nargs="+", choices=PRESETS, default=list(PRESETS))
    options = parser.parse_args()
    source = Path(options.model)
    if not source.is_dir():
        patterns = ["*.json", "*.safetensors", "*.txt"]
        source = Path(snapshot_download(options.model, allow_patterns=patterns))

    device = "cuda" if torch.cuda.is_available() else "cpu"
    windows = windows_of_text(source, options.tokens).to(device)
    original = log_probabilities(source, windows)
    print("format,quantizer,perplexity,kl")
    print(f"none,none,{quality(original, original, windows)}", flush=True)
    for format in options.formats:
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs = Path(scratch, "ours"), Path(scratch, "compressed-tensors")
            command = ["quantize", "--format", format, "--input", source, "--output", ours]
            # The driver says why a model does not take a format.
            if subprocess.run([options.driver, *command], stdout=sys.stderr).returncode != 0:
                continue
            config = json.loads((ours / "config.json").read_text())["quantization_config"]
            round_to_nearest(source, theirs, PRESETS[format], config["ignore"])
            for folder in (ours, theirs):
                restoring = CompressedTensorsConfig(dequantize=True)
                predicted = log_probabilities(folder, windows, quantization_config=restoring)
                print(
                    format, folder.name, quality(predicted, original, windows), sep=",", flush=True
                )


if __name__ == "__main__":
    main()
