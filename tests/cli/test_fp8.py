"""Scaled FP8 checkpoints, both ways, against the formula in NumPy."""

import numpy as np
import pytest
from cli import files
from cli.files import BF16, FP8, assert_same, assert_same_tensors, listing, load, normal, save

SCALE_NAMES = {"tensor": "_scale", "row": "_scale", "block": "_scale_inv"}
LINEAR = [
    f"model.layers.0.{name}.weight"
    for name in ("self_attn.q_proj", "self_attn.k_proj", "mlp.gate_proj")
]
LEFT = ["model.embed_tokens", "model.layers.0.mlp.gate"]
MODEL = {
    **{name: normal(256, 128, dtype=BF16, seed=i) for i, name in enumerate(LINEAR)},
    **{f"{module}.weight": normal(10, 128, dtype=BF16) for module in LEFT},
    "model.norm.weight": normal(128, dtype=BF16),
    "model.layers.0.self_attn.q_proj.bias": normal(256, dtype=BF16),
}


def spread(scales, shape, tile):
    return scales.repeat(tile[0], 0).repeat(tile[1], 1)[: shape[0], : shape[1]]


def quantized(matrix, kind):
    """The FP8 values, their scales as stored, and the values that they stand for."""
    matrix = matrix.astype(np.float32)
    rows, columns = matrix.shape
    tile = {"tensor": (rows, columns), "row": (1, columns), "block": (128, 128)}[kind]
    largest = np.maximum.reduceat(abs(matrix), range(0, rows, tile[0]), 0)
    largest = np.maximum.reduceat(largest, range(0, columns, tile[1]), 1)
    scales = np.where(largest == 0, np.float32(1), largest / np.float32(448))
    each = spread(scales, matrix.shape, tile)
    values = np.clip(matrix / each, -448, 448).astype(FP8)
    return values, scales.ravel() if kind == "tensor" else scales, values.astype(np.float32) * each


@pytest.mark.parametrize("kind", SCALE_NAMES)
@pytest.mark.parametrize("shape", [(3, 5), (1300, 1001)])
def test_a_matrix(run, kind, shape):
    matrix = normal(*shape) * np.arange(shape[0], dtype=np.float32)[:, None]
    np.save("in.npy", matrix)
    values, scales, restored = quantized(matrix, kind)
    run(f"submit convert --to e4m3fn --scale {kind} in.npy -o out.safetensors")
    expected = {"weight": values, "weight" + SCALE_NAMES[kind]: scales}
    assert_same_tensors(load("out.safetensors"), expected)
    run("submit convert --to f32 out.safetensors:weight -o back.npy")
    assert_same(np.load("back.npy"), restored)


@pytest.mark.parametrize("kind", SCALE_NAMES)
def test_a_model_there_and_back(run, kind):
    files.save_model("in", MODEL, {"model_type": "llama", "dtype": "bfloat16"})
    done = run(f"submit convert --to e4m3fn --scale {kind} in -o fp8")
    assert "outside the blocks): model.embed_tokens.weight" in done.stderr
    there, back = dict(MODEL), dict(MODEL)
    for name in LINEAR:
        there[name], there[name + SCALE_NAMES[kind]], restored = quantized(MODEL[name], kind)
        back[name] = restored.astype(BF16)
    assert_same_tensors(load("fp8"), there)
    assert files.read_json("fp8/model.safetensors.index.json")["weight_map"].keys() == there.keys()

    config = files.read_json("fp8/config.json")["quantization_config"]
    if kind == "block":
        assert (config["quant_method"], config["weight_block_size"]) == ("fp8", [128, 128])
        assert config["modules_to_not_convert"][:-1] == config["ignored_layers"]
    else:
        strategy = config["config_groups"]["group_0"]["weights"]["strategy"]
        assert strategy == {"row": "channel", "tensor": "tensor"}[kind]
    assert set(config.get("ignore") or config["ignored_layers"]) == {*LEFT, "lm_head"}

    run("submit convert --to bf16 fp8 -o back")
    assert_same_tensors(load("back"), back)
    assert files.read_json("back/config.json") == files.read_json("in/config.json")


def test_scales_in_another_shard_type_and_block_size(run, refusal):
    values, scales = normal(6, 8, dtype=FP8), abs(normal(3, 2, dtype=BF16))
    tensors = {"a.weight": values, "a.weight_scale_inv": scales, "a.input_scale": normal(1)}
    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [2, 4]}}
    files.save_model("in", {**tensors, "norm.weight": normal(4, dtype=BF16)}, config)
    run("submit convert --to f32 in -o out")
    restored = values.astype(np.float32) * spread(scales, (6, 8), (2, 4)).astype(np.float32)
    assert_same_tensors(load("out"), {"a.weight": restored, "norm.weight": normal(4, dtype=BF16)})
    shard = "in/model-00001-of-00002.safetensors"
    assert "scales are missing" in refusal(f"submit convert --to f32 {shard} -o out.safetensors")
    assert "already quantized" in refusal("submit convert --to e4m3fn --scale row in -o again")


def test_a_shard_of_only_scales_goes_with_them(run):
    tensors = {"a.weight": normal(6, 8, dtype=FP8), "a.weight_scale": abs(normal(1))}
    files.save_model("in", tensors)
    run("submit convert --to f32 in -o out")
    run("compare in out --tolerance 0")


@pytest.mark.parametrize(
    "scales",
    [
        {"a.weight_scale": normal(6, 2)},
        {"a.weight_scale_inv": normal(2, 1)},
        {"a.weight_scale": normal(6, 1, dtype=np.float64)},
        {"a.scales": normal(1)},
    ],
)
def test_unknown_layouts(refusal, scales):
    save("in.safetensors", {"a.weight": normal(6, 8, dtype=FP8), **scales})
    message = refusal("submit convert --to f32 in.safetensors -o out.safetensors")
    assert "not a known layout" in message


def test_other_quantized_models_are_not_cast(refusal):
    files.save_model(
        "in", {"a.scales": normal(2)}, {"quantization_config": {"quant_method": "awq"}}, shards=1
    )
    assert "awq" in refusal("submit convert --to bf16 in -o out")


def test_a_cast_never_silently_goes_without_scales(run, refusal):
    save("in.safetensors", tensors := {"a.weight": normal(2, 2), "b.weight": normal(2, 2)})
    for source in ("in.safetensors", "in.safetensors:a.weight"):
        assert "--scale" in refusal(f"submit convert --to e4m3fn {source} -o out.safetensors", 2)
    run("submit convert --to e4m3fn --scale none in.safetensors -o out.safetensors")
    assert_same(load("out.safetensors")["a.weight"], tensors["a.weight"].astype(FP8))


@pytest.mark.parametrize(
    ("extra", "options", "cause"),
    [
        (
            {"model.layers.0.mlp.down_proj.weight": normal(128, 576)},
            "--scale block",
            "use --scale row",
        ),
        (
            {"model.layers.0.mlp.up_proj.weight": normal(2, 2, dtype=float)},
            "--scale row",
            "not f64",
        ),
        ({}, "--scale row --except '*k_proj*'", "vLLM fuses"),
        ({}, "--scale row --only '*norm*'", "nothing would change"),
    ],
)
def test_what_would_load_wrongly_is_refused(refusal, extra, options, cause):
    files.save_model("in", MODEL | extra)
    assert cause in refusal(f"submit convert --to e4m3fn {options} in -o out")
    assert listing() == ["in"]


@pytest.mark.parametrize("kind", SCALE_NAMES)
def test_nan_fails_with_its_index(refusal, kind):
    matrix = normal(1000, 1000)
    matrix[900, 7] = np.nan
    np.save("in.npy", matrix)
    message = refusal(f"submit convert --to e4m3fn --scale {kind} in.npy -o out.safetensors")
    assert "1 value is NaN or infinite" in message and "index 900007" in message
