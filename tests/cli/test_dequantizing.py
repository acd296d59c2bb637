"""A quantized checkpoint goes back to a wide type whole, or is refused."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from cli import files
from cli.files import BF16, FP8, assert_same, assert_same_tensors, listing, load, normal, save
from support.build import ROOT

BACK = "submit convert --to f32 in -o out"
CODES, ONE = normal(200, 136, dtype=FP8), np.array(0.5, np.float32)
SCALED = {"a.weight": CODES, "a.weight_scale": ONE}
BY_BLOCK = {"quant_method": "fp8", "weight_block_size": [128, 128]}
EXPONENTS = np.array([[120, 0], [127, 130]], np.uint8)


def grouped(**weights):
    return {"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": weights}}}


def times_scales(codes, scales, tile):
    """`tile` covers the last axes."""
    scales = scales.view(ml_dtypes.float8_e8m0fnu) if scales.dtype == np.uint8 else scales
    scales = scales.astype(np.float32)
    scales = scales.reshape(scales.shape + (1,) * (codes.ndim - scales.ndim))
    for axis, size in zip((-2, -1), tile, strict=True):
        scales = scales.repeat(size, axis)
    return codes.astype(np.float32) * scales[..., : codes.shape[-2], : codes.shape[-1]]


@pytest.mark.parametrize(
    ("name", "scales", "tile", "config"),
    [
        ("weight_scale_inv", ONE, (200, 136), {"quant_method": "fp8", "weight_block_size": None}),
        ("weight_scale", normal(200), (1, 136), {"quant_method": "fbgemm_fp8"}),
        ("weight_scale", normal(2, 2, dtype=BF16), (128, 128), grouped(block_structure=[128, 128])),
        ("weight_scale", normal(2, 2), (100, 70), grouped(block_structure=[100, 70])),
        ("weight_scale", normal(200, 17), (1, 8), grouped(group_size=8)),
        ("scale", EXPONENTS.view(ml_dtypes.float8_e8m0fnu), (128, 128), BY_BLOCK),
        ("weight_scale_inv", EXPONENTS, (128, 128), BY_BLOCK),
        ("scale_weight", ONE, (200, 136), None),
    ],
)
def test_layouts_of_a_matrix(run, name, scales, tile, config):
    tensors = {"a.weight": CODES, f"a.{name}": scales, "a.activation_scale": ONE}
    files.save_model("in", tensors, {"quantization_config": config})
    run(BACK)
    assert_same_tensors(load("out"), {"a.weight": times_scales(CODES, scales, tile)})


@pytest.mark.parametrize(
    ("grid", "tile"),
    [((), (200, 136)), ((2, 2), (128, 128)), ((200, 1), (1, 136)), ((1, 136), (200, 1))],
)
def test_stacked_experts(run, named, grid, tile):
    codes, scales = normal(3, 200, 136, dtype=FP8), normal(3, *grid)
    tensors = {"experts.down_proj": codes, "experts.down_proj_scale_inv": scales}
    files.save_model("in", tensors, {"quantization_config": BY_BLOCK})
    run(BACK)
    assert_same_tensors(load("out"), {"experts.down_proj": times_scales(codes, scales, tile)})
    run("submit convert --to f32 in:experts.down_proj -o one.npy")
    assert_same(np.load("one.npy"), times_scales(codes, scales, tile))
    named("experts", "--type f32 --shape 3,200,136")
    run("submit convert in:experts.down_proj -o @experts")
    run("submit convert @experts -o named.npy")
    assert_same(np.load("named.npy"), times_scales(codes, scales, tile))


@pytest.mark.parametrize("scales", [EXPONENTS | 255, np.array(np.nan, BF16), ONE * np.inf])
def test_fp8_scales_that_are_not_finite(refusal, scales):
    save("in.safetensors", {"a.weight": CODES, "a.weight_scale": scales})
    assert "a scale is NaN or infinite" in refusal(
        "submit convert --to f32 in.safetensors:a.weight"
    )


def test_nothing_of_the_quantization_remains(run):
    extra = {"attn.k_scale": ONE, "a.comfy_quant": np.zeros(3, np.uint8), "a.input_scale": ONE}
    config = {"compression_config": grouped(), "text_config": {"quantization_config": BY_BLOCK}}
    config["decoder"] = {"quantization_config": BY_BLOCK}
    files.save_model("in", SCALED | extra, config)
    before = listing("in")
    before.remove("model-00002-of-00002.safetensors")  # it holds only what must go
    Path("in/hf_quant_config.json").write_text('{"quantization": {"quant_algo": "FP8"}}')
    Path("in/recipe.yaml").write_text("")
    Path("in/params.json").write_text('{"dim": 8, "quantization": {"qformat_weight": "fp8"}}')
    run(BACK)
    assert list(load("out")) == ["a.weight"] and listing("out") == [*before, "params.json"]
    assert files.read_json("out/config.json") == {"text_config": {}, "decoder": {}}
    assert files.read_json("out/params.json") == {"dim": 8}


@pytest.mark.parametrize("source", ["in.safetensors", "in.safetensors:a.weight"])
def test_markers_leave_the_metadata(run, source):
    save("in.safetensors", SCALED, {"_quantization_metadata": "{}", "author": "x"})
    run(f"submit convert --to f32 {source} -o out.safetensors")
    with safetensors.safe_open("out.safetensors", "numpy") as file:
        assert file.metadata() == {"author": "x"}


def codes(dtype):
    return np.ones((4, 8), dtype)


GPTQ = {"b.qweight": codes(np.int32), "b.scales": normal(1, 8)}
ASYMMETRIC = {"b.weight": codes(np.int8), "b.weight_scale": ONE, "b.weight_zero_point": ONE}
NF4 = {"b.weight": codes(np.uint8), "b.weight.absmax": normal(4), "b.weight.quant_map": normal(16)}
MLX = {"b.weight": codes(np.uint32), "b.scales": normal(4, 1), "b.biases": normal(4, 1)}
LLM_INT8 = {"b.weight": codes(np.int8), "b.SCB": normal(4)}
AQLM = {"b.codes": codes(np.int16), "b.codebooks": normal(4, 8), "b.scales": normal(4)}


@pytest.mark.parametrize("mixed", [{}, SCALED], ids=["alone", "mixed"])
@pytest.mark.parametrize("layer", [GPTQ, ASYMMETRIC, NF4, MLX, LLM_INT8, AQLM])
def test_other_quantizations_are_refused(refusal, layer, mixed):
    save("in.safetensors", layer | mixed)
    for options in ("", "--only '*'"):
        message = refusal(f"submit convert --to bf16 {options} in.safetensors -o out.safetensors")
        assert "in.safetensors:b." in message and "use the tool that made it" in message


@pytest.mark.parametrize(
    ("tensors", "config", "cause"),
    [
        (SCALED, {"quantization_config": {"transform_config": {"groups": 1}}}, "rotates"),
        (SCALED | {"a.pre_quant_scale": normal(136)}, {"model_type": "llama"}, "pre_quant_scale"),
        (SCALED | {"a.input_quantizer._pre_quant_scale": normal(136)}, None, "pre_quant_scale"),
        ({"a.weight": CODES, "a.weight.scale": ONE}, None, "not read"),
        ({"a.w13": CODES, "a.w13_scales": ONE}, None, "not read"),
        (SCALED, {"decoder": {"quantization_config": {"quant_method": "awq"}}}, "awq"),
        (SCALED, {"quantization_config": {"quant_method": "quark"}}, "quark"),
        (GPTQ, {"text_config": {"quantization_config": {"quant_method": "gptq"}}}, "gptq"),
        ({"a.weight": CODES}, {"quantization_config": BY_BLOCK}, "scales are missing"),
    ],
)
def test_what_cannot_be_undone_is_refused(refusal, tensors, config, cause):
    files.save_model("in", tensors, config, shards=1)
    assert cause in refusal(BACK)
    assert listing() == ["in"]


def test_only_casts_around_a_quantization(run):
    config = {"quantization_config": {"quant_method": "gptq"}}
    files.save_model("in", GPTQ | {"norm.weight": normal(2)}, config)
    run("submit convert --to bf16 --only 'norm*' in -o out")
    assert_same_tensors(load("out"), GPTQ | {"norm.weight": normal(2, dtype=BF16)})
    assert files.read_json("out/config.json") == config


@pytest.fixture
def cases():
    folder = ROOT.parent / "shared" / "cases"
    if not folder.is_dir():
        pytest.skip(f"no sample files in {folder}")
    return folder


@pytest.mark.parametrize("name", ["pertensor_inv", "ct_block", "stacked", "dot_scale_e8m0"])
def test_sample_folders(run, cases, name):
    run(f"submit convert --to bf16 {cases / name} -o out")
    before = load(cases / name)
    ((key, after),) = load("out").items()
    (scales,) = (v for k, v in before.items() if k != key and "activation" not in k)
    assert_same(after, times_scales(before[key], scales, (128, 128)).astype(BF16))
    assert "quantization_config" not in files.read_json("out/config.json")


def test_sample_files(run, refusal, cases):
    cast = f"submit convert --to bf16 {cases}/{{}}.safetensors -o out.safetensors --json".format
    assert "quantized in a layout that is not read" in refusal(cast("nf4_file"))
    assert len(json.loads(run(cast("comfy_new")).stdout)["removed"]) == 2
    assert b"quant" not in Path("out.safetensors").read_bytes()
    run(cast("complex_buf"))
    before = load(cases / "complex_buf.safetensors")
    assert_same(load("out.safetensors")["freqs_cis"], before["freqs_cis"])
    run(f"submit convert --to bf16 {cases}/diff -o diff")
    assert load("diff/unet")["a.weight"].dtype == BF16
