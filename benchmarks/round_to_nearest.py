"""compressed-tensors' own rounding to nearest, as a peer of kernels-driver on a model folder."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import (
    QuantizationConfig,
    apply_quantization_config,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from torch import Tensor
from transformers import AutoModelForCausalLM

PRESETS = {
    "fp8_per_row": "FP8_DYNAMIC",
    "fp8_128x128": "FP8_BLOCK",
    "mxfp8": "MXFP8",
    "mxfp4": "MXFP4A16",
    "nvfp4": "NVFP4A16",
}


def block_amax(weight: Tensor, scales: Tensor) -> Tensor:
    rows, columns = scales.shape if scales.dim() == 2 else (1, 1)
    blocks = weight.abs().view(rows, weight.shape[0] // rows, columns, -1)
    return blocks.amax((1, 3)).view(scales.shape)


def fused_name(name: str) -> str:
    return re.sub("(gate|up)_proj$", "gate_up", re.sub("[qkv]_proj$", "qkv", name))


@torch.no_grad()
def round_to_nearest(source: Path, target: Path, preset: str, ignore: Sequence[str]) -> None:
    model: Any = AutoModelForCausalLM.from_pretrained(source)
    groups = {"group_0": preset_name_to_scheme(preset, ["Linear"])}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=list(ignore)))
    layers = {n: layer for n, layer in model.named_modules() if hasattr(layer, "weight_scale")}
    for name, layer in layers.items():
        global_scale = None
        if hasattr(layer, "weight_global_scale"):
            fused = [other for n, other in layers.items() if fused_name(n) == fused_name(name)]
            amax = torch.stack([other.weight.abs().max() for other in fused]).max()
            global_scale = layer.weight_global_scale.copy_(generate_gparam(-amax, amax))
        amax = block_amax(layer.weight, layer.weight_scale)
        weights = layer.quantization_scheme.weights
        layer.weight_scale.copy_(calculate_qparams(-amax, amax, weights, global_scale)[0])
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(target)
    compressor.update_config(str(target))
