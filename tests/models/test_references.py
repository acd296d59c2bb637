"""The block formats' bytes beside those of compressed-tensors and transformers."""

import importlib
import json
from pathlib import Path

import pytest
from models import tiny
from models.tiny import torch, transformers

TARGETS = ["nvfp4", "mxfp4", "mxfp8", "w4a16", "w8a8"]
MODULE = "model.layers.0.mlp.down_proj"


def assert_same_bits(actual, expected, name):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    assert torch.equal(*(each.flatten().view(torch.uint8) for each in (actual, expected))), name


def layer_in(folder):
    tensors = importlib.import_module("safetensors.torch").load_file(f"{folder}/model.safetensors")
    return {name.removeprefix(f"{MODULE}."): tensor for name, tensor in tensors.items()}


def quantize(run, weight, target, options=""):
    """Returns compressed-tensors' scheme and compressor for the result's config."""
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationConfig
    from safetensors.torch import save_file

    Path("in").mkdir()
    save_file({f"{MODULE}.weight": weight}, "in/model.safetensors")
    Path("in/config.json").write_text('{"model_type": "llama"}')
    run(f"submit convert --to {target} {options} in -o out")
    config = json.loads(Path("out/config.json").read_text())["quantization_config"]
    scheme = QuantizationConfig.model_validate(config).config_groups["group_0"]
    return scheme, BaseCompressor.get_value_from_registry(config["format"])


def random_weight(dtype):
    torch.manual_seed(0)
    weight = torch.randn(300, 512) * 2.0 ** torch.randint(-12, 2, (300, 1))
    weight[::3] = (weight[::3] * 4).round() / 4 + 0.0
    weight[1, :128] = 0
    return weight.to(dtype)


@pytest.mark.parametrize("target", TARGETS)
def test_no_search_gives_compressed_tensors_bytes(run, target):
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    weight = random_weight(torch.float32)
    scheme, compressor = quantize(run, weight, target, "--no-search")
    state = {"weight": weight}
    if target == "nvfp4":
        state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    blocks = weight.view(len(weight), -1, scheme.weights.group_size or weight.shape[1])
    state["weight_scale"], _ = calculate_qparams(
        blocks.amin(-1), blocks.amax(-1), scheme.weights, state.get("weight_global_scale")
    )
    expected, actual = compressor.compress(state, scheme), layer_in("out")
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_same_bits(actual[name], expected[name], name)


@pytest.mark.parametrize("target", TARGETS)
def test_reading_gives_compressed_tensors_bits(run, target):
    scheme, compressor = quantize(run, random_weight(torch.bfloat16), target)
    run("submit convert --to bf16 out -o back")
    expected = compressor.decompress(layer_in("out"), scheme)["weight"]
    assert_same_bits(layer_in("back")["weight"], expected, target)


def test_gpt_oss_reads_as_in_transformers(run):
    from safetensors.torch import load_file, save_file

    tiny.build("GptOssForCausalLM", tiny.make_config("gpt_oss")).bfloat16().save_pretrained("in")
    tensors = load_file("in/model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, columns, rows = tensors.pop(name).shape
        grid = experts, rows, columns // 32
        tensors[f"{name}_blocks"] = torch.randint(256, (*grid, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(118, 124, grid, dtype=torch.uint8)
    save_file(tensors, "in/model.safetensors", {"format": "pt"})
    config = json.loads(Path("in/config.json").read_text())
    config["quantization_config"] = {"quant_method": "mxfp4", "dequantize": True}
    Path("in/config.json").write_text(json.dumps(config))
    run("submit convert --to bf16 in -o out")
    theirs, ours = (transformers.GptOssForCausalLM.from_pretrained(name) for name in ("in", "out"))
    for name, weight in theirs.state_dict().items():
        assert torch.equal(ours.state_dict()[name], weight), name
