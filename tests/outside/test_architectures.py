"""A folder of any architecture is refused, or else transformers loads it right.

KERNELS_ALL_ARCHITECTURES=1 takes every language model that transformers has, for half an hour.
"""

import os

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


@pytest.mark.parametrize("model_type", sorted(ARCHITECTURES))
def test_a_folder_is_refused_or_loads_right(model_type, tmp_path):
    try:
        original = saved_original(model_type, tmp_path / "plain")
    except Exception as error:
        if model_type in TAKEN_FORMATS:
            raise
        pytest.skip(f"there is no small model of it: {error!r:.100}")

    taken = []
    for format in FORMATS:
        run = drive(f"quantize --format {format}", tmp_path / "plain", tmp_path / format)
        assert run.returncode in (0, 2), run.stderr
        if run.returncode == 2:
            continue
        taken.append(format)
        assert_near(load_restored(model_type, tmp_path / format), original, format)
        model = load(model_type, tmp_path / format)
        # The first call restores the weights.
        if runs(original):
            assert logits_of(model).isfinite().all()
            assert_near(model, original, format)
    assert tuple(taken) == TAKEN_FORMATS.get(model_type, tuple(taken))
