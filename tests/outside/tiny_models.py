"""Small random models of transformers' architectures, and what the driver makes of them."""

import os
import subprocess

import torch
import transformers
from transformers.models.auto import modeling_auto

FORMATS = ("fp8_per_row", "fp8_128x128", "mxfp8", "mxfp4", "nvfp4")

AUTO_CLASSES = {
    **dict.fromkeys(modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES, "AutoModelForMaskedLM"),
    **dict.fromkeys(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "AutoModelForCausalLM"),
    **dict.fromkeys(
        modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, "AutoModelForSeq2SeqLM"
    ),
    **dict.fromkeys(
        modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES, "AutoModelForSpeechSeq2Seq"
    ),
    **dict.fromkeys(
        modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES, "AutoModelForImageTextToText"
    ),
}

# What an architecture's default sizes are cut to, by the ends of their names. The first counts.
LIMITS = {
    ("mamba_n_heads", "index_topk"): 1024,
    ("layers", "n_layer", "depth"): 4,
    ("intermediate_size", "ffn_dim", "d_ff", "ffn_hidden_size", "n_inner"): 256,
    ("hidden_size", "d_model", "n_embd", "embed_dim", "emb_dim", "_lora_rank", "hidden_dim"): 128,
    ("_heads", "n_head"): 2,
    ("experts",): 4,
    ("experts_per_tok", "topk", "top_k"): 2,
    ("n_group", "topk_group", "first_k_dense_replace"): 1,
    ("vocab_size", "vocab_size_per_layer_input", "codebook_size"): 512,
}

# For the sizes that an architecture has no default for.
SIZES = {
    "head_dim": 64,
    "mamba_d_head": 2,
    "moe_intermediate_size": 256,
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "num_key_value_heads": 2,
    "vocab_size": 512,
}


def shrink(config, keeps_depth):
    layers = {v for k, v in vars(config).items() if k.endswith("layers") and type(v) is int}
    for key, value in list(vars(config).items()):
        if isinstance(value, transformers.PreTrainedConfig):
            shrink(value, keeps_depth)
        elif key in SIZES and (
            value is None or key == "mamba_d_head" and "mamba_n_heads" in vars(config)
        ):
            setattr(config, key, SIZES[key])
        elif keeps_depth and (key.endswith("layers") or type(value) is list):
            continue
        elif type(value) is list and len(value) in layers and len(value) > 4:
            setattr(config, key, value[:3] + value[-1:])
        elif type(value) is int and key.endswith("token_id") and value >= 512:
            setattr(config, key, 500)
        elif type(value) is int:
            limit = next((limit for ends, limit in LIMITS.items() if key.endswith(ends)), value)
            setattr(config, key, min(value, limit))


def auto_class(model_type):
    return getattr(transformers, AUTO_CLASSES[model_type])


def save_tiny(model_type, folder, dtype=torch.bfloat16, keeps_depth=False):
    """In several shards."""
    config = transformers.AutoConfig.for_model(model_type)
    shrink(config, keeps_depth)
    with torch.device("meta"):
        parameters = auto_class(model_type).from_config(config).num_parameters()
    assert parameters < 100e6, "the architecture has sizes that LIMITS does not know"
    torch.manual_seed(0)
    model = auto_class(model_type).from_config(config).to(dtype)
    model.save_pretrained(folder, max_shard_size=max(parameters // 8, 100_000))
    return folder


def load(model_type, folder, **options):
    """Fails on any key that is missing or left over."""
    model, report = auto_class(model_type).from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not any(report.values()), report
    return model


def load_restored(model_type, folder):
    restoring = transformers.CompressedTensorsConfig(dequantize=True)
    return load(model_type, folder, quantization_config=restoring)


def drive(command, source, target):
    files = ["--input", source, "--output", target]
    words = [os.environ["KERNELS_DRIVER"], *command.split(), *files]
    return subprocess.run(words, capture_output=True, text=True)


def convert(command, source, target):
    run = drive(command, source, target)
    assert run.returncode == 0, run.stderr
    return target


def is_near(actual, expected, relative_error):
    return (actual.float() - expected.float()).norm() <= relative_error * expected.float().norm()
