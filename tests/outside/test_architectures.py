"""A folder of any architecture is refused, or else transformers loads it right.

KERNELS_ALL_ARCHITECTURES=1 takes every language model that transformers has, in about 20 minutes.
"""

import json
import os
import re
import shutil

import pytest
import torch
from tiny_models import (
    AUTO_CLASSES,
    FORMATS,
    drive,
    is_near,
    load,
    load_restored,
    save_tiny,
)

WITH_EXPERTS = ("fp8_per_row", "mxfp4")
TAKEN_FORMATS = {
    "bert": FORMATS,
    "deepseek_v3": WITH_EXPERTS,
    "gpt2": (),
    "gpt_neox": FORMATS,
    "gpt_oss": FORMATS,
    "electra": FORMATS,
    "llama4_text": (),
    "llava": FORMATS,
    "mixtral": WITH_EXPERTS,
    "phimoe": WITH_EXPERTS,
    "starcoder2": FORMATS,
    "t5": ("fp8_per_row", "fp8_128x128", "mxfp8"),
}
ARCHITECTURES = AUTO_CLASSES if os.environ.get("KERNELS_ALL_ARCHITECTURES") else TAKEN_FORMATS


@torch.no_grad()
def logits_of(model):
    tokens = torch.arange(3, 19)[None]
    others = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    return model(input_ids=tokens, **others).logits


def assert_near(model, original, format):
    weights = dict(model.named_parameters())
    for name, expected in original.named_parameters():
        assert is_near(weights[name], expected, 0.15 if "fp4" in format else 0.04), name


def runs(model):
    try:
        return logits_of(model).isfinite().all()
    except Exception:
        return False


def saved_original(model_type, folder):
    try:
        return load(model_type, save_tiny(model_type, folder))
    except Exception:
        return load(model_type, save_tiny(model_type, folder, keeps_depth=True))


@pytest.fixture(scope="module", params=sorted(ARCHITECTURES))
def architecture(request, tmp_path_factory):
    """Its type, the folder of a small model, and that model."""
    model_type, folder = request.param, tmp_path_factory.mktemp("plain")
    try:
        original = saved_original(model_type, folder)
    except Exception as error:
        if model_type in TAKEN_FORMATS:
            raise
        pytest.skip(f"there is no small model of it: {error!r:.100}")
    yield model_type, folder, original
    shutil.rmtree(folder)


def is_taken(flags, source, target):
    run = drive(f"quantize {flags}", source, target)
    assert run.returncode in (0, 2), run.stderr
    return run.returncode == 0


def test_a_folder_is_refused_or_loads_right(architecture, tmp_path):
    model_type, plain, original = architecture
    taken = tuple(f for f in FORMATS if is_taken(f"--format {f}", plain, tmp_path / f))
    assert taken == TAKEN_FORMATS.get(model_type, taken)
    for format in taken:
        assert_near(load_restored(model_type, tmp_path / format), original, format)
        model = load(model_type, tmp_path / format)
        # The first call restores the weights.
        if runs(original):
            assert logits_of(model).isfinite().all()
            assert_near(model, original, format)


def test_skipped_blocks_are_refused_or_load_right(architecture, tmp_path):
    model_type, plain, _ = architecture
    names = json.loads((plain / "model.safetensors.index.json").read_text())["weight_map"]
    blocks = sorted({block[0] for name in names if (block := re.match(r".*?\.\d+(?=\.)", name))})
    # Every other one, as the kinds of block often alternate.
    for half in (0, 1):
        skips = " ".join(f"--skip {block}" for block in blocks[half::2])
        folder = tmp_path / str(half)
        taken = is_taken(f"--format fp8_per_row {skips}", plain, folder)
        assert taken or not TAKEN_FORMATS.get(model_type)
        if taken:
            assert load(model_type, folder).config.quantization_config
