"""Model folders, as transformers and compressed-tensors read and write them."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from round_to_nearest import PRESETS, round_to_nearest
from safetensors.torch import load_file, save_file
from tiny_models import FORMATS, convert, drive, is_near, load, load_restored, save_tiny


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return save_tiny("llama", tmp_path_factory.mktemp("llama"))


def tensors_in(folder):
    return {k: v for shard in folder.glob("*.safetensors") for k, v in load_file(shard).items()}


def json_in(file):
    return json.loads(file.read_text())


def assert_restores_as_transformers_does(folder, target, relative_error=0):
    ours = load("llama", convert("dequantize --check all", folder, target))
    assert not hasattr(ours.config, "quantization_config")
    # It calls the scales of activations unexpected, which load_restored would not let pass.
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=transformers.CompressedTensorsConfig(dequantize=True)
    ).state_dict()
    for name, weight in ours.state_dict().items():
        assert weight.dtype == theirs[name].dtype
        assert is_near(weight, theirs[name], relative_error), name


@pytest.mark.parametrize("format", FORMATS)
def test_a_sharded_model_loads_and_generates(format, llama, tmp_path):
    folder = convert(f"quantize --format {format} --check all", llama, tmp_path / "small")
    assert len(list(folder.glob("*.safetensors"))) > 3
    tokens = load("llama", folder).generate(
        torch.tensor([[5, 6, 7]]), min_new_tokens=4, max_new_tokens=4
    )
    assert tokens.shape == (1, 7)

    restored = load_restored("llama", folder).state_dict()
    for name, original in tensors_in(llama).items():
        assert torch.equal(restored[name], original) != name.endswith("_proj.weight"), name
        assert is_near(restored[name], original, 0.15 if "fp4" in format else 0.03), name


@pytest.mark.parametrize("format", FORMATS)
def test_names_types_and_shapes_are_those_of_compressed_tensors(format, llama, tmp_path):
    ours = tensors_in(convert(f"quantize --format {format}", llama, tmp_path / "ours"))
    round_to_nearest(llama, tmp_path / "theirs", PRESETS[format], ["lm_head"])
    theirs = tensors_in(tmp_path / "theirs")
    assert ours.keys() == theirs.keys()
    for name, tensor in ours.items():
        if format.startswith("fp8") and name.endswith("weight_scale"):
            assert torch.equal(tensor, tensor.bfloat16()), name
            tensor = tensor.bfloat16()
        assert (tensor.dtype, tensor.shape) == (theirs[name].dtype, theirs[name].shape), name


@pytest.mark.parametrize("format", FORMATS)
def test_the_config_names_exactly_what_was_quantized(format, llama, tmp_path):
    skips = "--skip model.layers.1.* --skip model.layers.2.self_attn.k_proj --skip *.down_proj"
    folder = convert(f"quantize --format {format} {skips}", llama, tmp_path / "small")
    with_scales = {name.removesuffix(".weight_scale") for name in tensors_in(folder)}
    model = load("llama", folder)
    linear = {n: m for n, m in model.named_modules() if isinstance(m, torch.nn.Linear)}
    declared = {name for name, layer in linear.items() if hasattr(layer, "quantization_scheme")}
    assert declared == with_scales & linear.keys()
    # Of 4 blocks of 7, one is skipped, and in the others a down_proj each and one q, k and v.
    assert len(declared) == 28 - 7 - 3 - 3


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("format", FORMATS)
def test_a_model_of_another_type_runs(format, dtype, tmp_path):
    plain = save_tiny("llama", tmp_path / "plain", dtype)
    folder = convert(f"quantize --format {format}", plain, tmp_path / "small")
    tokens = torch.arange(3, 19)[None]
    assert is_near(load("llama", folder)(tokens).logits, load("llama", plain)(tokens).logits, 0.3)


def test_a_new_head_is_not_taken_for_quantized(llama, tmp_path):
    folder = convert("quantize --format fp8_per_row", llama, tmp_path / "small")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    assert model.score.weight.dtype == torch.bfloat16


@pytest.mark.parametrize("format", ["fp8_per_row", "fp8_128x128"])
def test_a_float16_model_keeps_tiny_weights(format, tmp_path):
    model = load("llama", save_tiny("llama", tmp_path / "usual", torch.float16))
    weight = model.model.layers[0].mlp.down_proj.weight.detach().mul_(1e-3)
    model.save_pretrained(tmp_path / "tiny")
    folder = convert(f"quantize --format {format}", tmp_path / "tiny", tmp_path / "small")
    assert is_near(
        load_restored("llama", folder).model.layers[0].mlp.down_proj.weight, weight, 0.03
    )


@pytest.mark.parametrize("preset", [*PRESETS.values(), "FP8", "W8A8", "NVFP4"])
def test_dequantize_reads_what_compressed_tensors_wrote(preset, llama, tmp_path):
    round_to_nearest(llama, tmp_path / "theirs", preset, ["lm_head"])
    # compressed-tensors rounds the product of NVFP4's two scales to bfloat16.
    error = 2**-8 if preset.startswith("NVFP4") else 0
    assert_restores_as_transformers_does(tmp_path / "theirs", tmp_path / "plain", error)


@pytest.mark.parametrize("format", FORMATS)
def test_dequantize_reads_what_quantize_wrote(format, llama, tmp_path):
    folder = convert(f"quantize --format {format}", llama, tmp_path / "small")
    assert_restores_as_transformers_does(folder, tmp_path / "plain", 2**-8 * (format == "nvfp4"))
    assert json_in(tmp_path / "plain/config.json") == json_in(llama / "config.json")


@pytest.mark.parametrize("preset", ["W4A16", "W8A16"])
def test_dequantize_refuses_packed_integers(preset, llama, tmp_path):
    round_to_nearest(llama, tmp_path / "theirs", preset, ["lm_head"])
    run = drive("dequantize", tmp_path / "theirs", tmp_path / "plain")
    assert run.returncode == 2
    assert "pack-quantized" in run.stderr


def test_dequantize_reads_weight_scale_inv_as_transformers_does(llama, tmp_path):
    torch.manual_seed(0)
    tensors = tensors_in(llama)
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        rows, columns = tensors[name].shape
        tensors[name] = (100 * torch.randn(rows, columns)).clamp(-448, 448).to(torch.float8_e4m3fn)
        tensors[name + "_scale_inv"] = torch.rand(rows // 128, columns // 128) / 1000
    folder = tmp_path / "theirs"
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    fp8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
    config = json_in(llama / "config.json") | {"quantization_config": fp8}
    (folder / "config.json").write_text(json.dumps(config))

    ours = load("llama", convert("dequantize", folder, tmp_path / "plain")).state_dict()
    for name, weight in load("llama", folder).state_dict().items():
        assert torch.equal(ours[name], weight.bfloat16()), name


@pytest.mark.parametrize("format", ["fp8_per_row", "mxfp8", "mxfp4", "nvfp4"])
def test_smollm2_answers(format, tmp_path):
    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors", "*.txt"]
    )
    folder = convert(f"quantize --format {format}", Path(source), tmp_path / "small")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(
        question, add_generation_prompt=True, return_tensors="pt"
    )
    answer = load("llama", folder).generate(**prompt, max_new_tokens=10, do_sample=False)
    assert "Paris" in tokenizer.decode(answer[0])
