"""Checkpoints in the block formats, both ways, against the formulas in NumPy."""

import gpujob
import ml_dtypes
import numpy as np
import pytest
from cli import files
from cli.files import BF16, assert_same, assert_same_tensors, listing, load, normal, save_model
from conformance import block_oracle as oracle

FORMATS = {"nvfp4": "nvfp4", "mxfp4": "mxfp4", "mxfp8": "mxfp8", "w4a16": "int4", "w8a8": "int8"}
LAYERS = ["self_attn.q_proj", "self_attn.k_proj", "mlp.down_proj"]
LINEAR = {
    f"model.layers.0.{name}.weight": (normal(6, 256, seed=i) * (i + 1)).astype(BF16)
    for i, name in enumerate(LAYERS)
}
WIDE = {"model.norm.weight": normal(8, dtype=BF16)}
QUANTIZED = {"quantization_config": {"quant_method": "compressed-tensors"}}


def stored(name, matrix, format, fused=()):
    """The tensors that stand for a weight, and its values."""
    largest = max(abs(each.astype(np.float32)).max() for each in (matrix, *fused))
    scale = gpujob.global_scale(largest) if format == "nvfp4" else None
    scales = oracle.first_scales(matrix, format, oracle.BLOCKS[format] or matrix.shape[1], scale)
    codes = oracle.codes_for(matrix, scales, format, scale)
    tensors = {name + "_scale": scales}
    if format in ("int4", "int8_packed"):
        tensors |= {name + "_packed": codes.view(np.int32), name + "_shape": np.array(matrix.shape)}
    else:
        tensors[name + "_packed" * format.endswith("fp4")] = codes
    if scale:
        tensors[name + "_global_scale"] = np.array([scale], np.float32)
    return tensors, oracle.values_of(codes, scales, format, scale)


@pytest.mark.parametrize("target", FORMATS)
def test_a_model_there_and_back(run, target):
    save_model("in", LINEAR | WIDE, {"model_type": "llama", "dtype": "bfloat16"})
    assert (
        f"3 tensors to {target}" in run(f"submit convert --to {target} --no-search in -o q").stderr
    )
    there, back = dict(WIDE), dict(WIDE)
    for name, matrix in LINEAR.items():
        fused = [other for key, other in LINEAR.items() if "attn" in key and "attn" in name]
        tensors, values = stored(name, matrix, FORMATS[target], fused)
        there |= tensors
        back[name] = values.astype(BF16)
    assert_same_tensors(load("q"), there)
    run("submit convert --to bf16 q -o back")
    assert_same_tensors(load("back"), back)
    assert files.read_json("back/config.json") == files.read_json("in/config.json")


@pytest.mark.parametrize(("target", "most"), [("nvfp4", 0.76), ("mxfp4", 0.999), ("w4a16", 0.92)])
def test_the_search_lowers_the_error(run, target, most):
    np.save("in.npy", matrix := normal(700, 1024))
    errors = []
    for option in ("", "--no-search"):
        run(f"submit convert --to {target} {option} in.npy -o q.safetensors")
        run("submit convert --to f32 q.safetensors:weight_packed -o back.npy")
        errors.append(((np.load("back.npy") - matrix) ** 2).sum())
    assert errors[0] < most * errors[1]


def test_an_experts_gate_and_up_share_a_global_scale(run, refusal):
    gate_up, down = normal(2, 32, 48), normal(2, 48, 16)
    parent = "model.layers.0.mlp.experts"
    stacks = {f"{parent}.gate_up_proj": gate_up, f"{parent}.down_proj": down}
    save_model("in", stacks, {"model_type": "qwen3_moe"})
    message = refusal("submit convert --to nvfp4 in -o q")
    run(f"submit convert --to nvfp4 {message[message.index('--only') :]} in -o q")
    for expert in range(2):
        for name, stack in {"gate": gate_up, "up": gate_up, "down": down}.items():
            (scale,) = load("q")[f"{parent}.{expert}.{name}_proj.weight_global_scale"]
            assert scale == gpujob.global_scale(abs(stack[expert]).max())


def test_a_checkpoint_that_mixes_formats(run):
    tensors, expected = {"a.weight": normal(2, 2, dtype=files.FP8)}, {}
    tensors["a.weight_scale"] = np.ones(1, np.float32)
    expected["a.weight"] = tensors["a.weight"].astype(np.float32)
    for format in oracle.BLOCKS:
        name = f"{format}.weight"
        more, expected[name] = stored(name, normal(3, 256, dtype=np.float16), format)
        tensors |= more | {f"{format}.input_global_scale": np.ones(1, np.float32)}
    save_model("in", tensors, QUANTIZED)
    run("submit convert --to f32 in -o out")
    assert_same_tensors(load("out"), expected)


def random_bytes(*shape, low=0, high=256):
    return np.random.default_rng(shape).integers(low, high, shape, np.uint8)


def test_modelopts_nvfp4(run, refusal):
    codes, scales = random_bytes(5, 16), random_bytes(5, 2, high=127).view(files.FP8)
    tensors = {"a.weight": codes, "a.weight_scale": scales, "a.input_scale": normal(1)}
    save_model("in", tensors | {"a.weight_scale_2": np.array(0.3, np.float32)})
    assert "use the tool that made it" in refusal("submit convert --to f32 in -o out")
    with open("in/hf_quant_config.json", "w") as file:
        file.write('{"quantization": {"quant_algo": "NVFP4"}}')
    run("submit convert --to f32 in -o out")
    expected = oracle.values_of(codes, scales, "nvfp4_modelopt", 0.3)
    assert_same_tensors(load("out"), {"a.weight": expected})
    assert "hf_quant_config.json" not in listing("out")


def test_gpt_oss(run):
    codes, scales = random_bytes(2, 1100, 40, 16), random_bytes(2, 1100, 40, low=110, high=130)
    tensors = {"experts.down_proj_blocks": codes, "experts.down_proj_scales": scales}
    save_model("in", tensors, {"quantization_config": {"quant_method": "mxfp4"}})
    run("submit convert --to bf16 in -o out")
    values = oracle.values_of(codes.reshape(2200, -1), scales.reshape(2200, -1), "mxfp4")
    expected = values.reshape(2, 1100, 1280).swapaxes(1, 2).astype(BF16)
    assert_same_tensors(load("out"), {"experts.down_proj": expected})


def test_deepseeks_fp4_experts(run):
    codes, scales = random_bytes(4, 32), random_bytes(4, 2, low=110, high=130)
    tensors = {"w1.weight": codes.view(np.int8), "w1.scale": scales.view(ml_dtypes.float8_e8m0fnu)}
    save_model("in", tensors, {"quantization_config": {"quant_method": "fp8"}})
    run("submit convert --to f32 in -o out")
    assert_same(load("out")["w1.weight"], oracle.values_of(codes, scales, "mxfp4"))


@pytest.mark.parametrize(
    ("format", "change", "cause"),
    [
        ("int4", {"a.weight_zero_point": random_bytes(3, 2)}, "weight_zero_point"),
        ("int4", {"a.weight_g_idx": np.arange(256)}, "weight_g_idx"),
        ("int4", {"a.weight_shape": np.array([3, 341])}, "not a known layout"),
        ("int4", {"a.weight_scale": normal(2, 3)}, "not a known layout"),
        ("mxfp4", {"a.weight_scale": random_bytes(3, 4)}, "not a known layout"),
        ("nvfp4", {"a.weight_global_scale": normal(2)}, "not a known layout"),
        ("nvfp4", {"a.weight_global_scale": np.array([np.nan], np.float32)}, "global scale"),
    ],
)
def test_what_cannot_be_read_is_refused(refusal, format, change, cause):
    save_model("in", stored("a.weight", normal(3, 256), format)[0] | change, QUANTIZED)
    message = refusal("submit convert --to f32 in -o out", status=None)
    assert cause in message and "a.weight" in message and listing() == ["in"]


@pytest.mark.parametrize(
    ("format", "bad"),
    [("mxfp4", 255), ("mxfp8", 255), ("nvfp4", np.nan), ("int4", -np.inf), ("int8", np.nan)],
)
def test_a_scale_that_is_not_finite_is_refused(refusal, format, bad):
    tensors = stored("a.weight", normal(3, 256), format)[0]
    tensors["a.weight_scale"][-1, -1] = bad
    save_model("in", tensors, QUANTIZED)
    for command in ("submit convert --to f32 --overflow ieee in -o out", "compare in in"):
        assert "a.weight_scale: a scale is NaN or infinite" in refusal(command)
    assert listing() == ["in"]


@pytest.mark.parametrize("bad", [0, -1, np.inf])
@pytest.mark.parametrize(
    ("codes", "name"), [("weight_packed", "weight_global_scale"), ("weight", "weight_scale_2")]
)
def test_a_global_scale_must_be_positive(refusal, codes, name, bad):
    tensors = {
        f"a.{codes}": random_bytes(5, 16),
        "a.weight_scale": np.ones((5, 2), files.FP8),
        f"a.{name}": np.array([bad], np.float32),
    }
    save_model("in", tensors, QUANTIZED)
    message = refusal("submit convert --to f32 in -o out")
    assert f"a.{name}: the global scale is {bad:g}" in message and listing() == ["in"]


@pytest.mark.parametrize("format", ["nvfp4", "nvfp4_modelopt"])
def test_a_job_refuses_a_global_scale_of_zero(client, format):
    with pytest.raises(gpujob.InvalidError, match="global scale"):
        client.dequantize_blocks(
            random_bytes(5, 16), np.ones((5, 2), files.FP8), format, global_scale=0
        )


@pytest.mark.parametrize("target", FORMATS)
def test_errors_name_the_tensor(refusal, target):
    name, bad = "model.layers.1.mlp.down_proj.weight", normal(4, 128)
    save_model("ragged", LINEAR | {name: normal(4, 136)})
    assert f"{name}: --to {target} needs rows" in refusal(
        f"submit convert --to {target} ragged -o q"
    )
    bad[2, 5] = np.nan
    save_model("nan", LINEAR | {name: bad})
    message = refusal(f"submit convert --to {target} nan -o q")
    assert f"{name}: 1 value is NaN" in message and "index 261" in message


def test_options_that_do_not_apply(refusal):
    assert "takes no --scale" in refusal("submit convert --to nvfp4 --scale row in -o q", 2)
    assert "block formats" in refusal("submit convert --to bf16 --no-search in -o q", 2)
    assert "nvfp4" in refusal("submit convert --to fp4 in -o q", 2)
