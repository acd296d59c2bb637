"""Which layers are quantized, and how the config names them. tests/models loads the results."""

import re
from pathlib import Path

import numpy as np
import pytest
from cli import files
from cli.files import BF16, assert_same_tensors, listing, load, normal, save, save_model

BY_ROW = "submit convert --to e4m3fn --scale row"


def weights(*modules):
    return {f"{module}.weight": normal(8, 8, seed=i) for i, module in enumerate(modules)}


def quantized_in(folder):
    return {name.removesuffix(".weight_scale") for name in load(folder) if name.endswith("_scale")}


def is_target(folder, module):
    config = files.read_json(f"{folder}/config.json")["quantization_config"]
    targets = config["config_groups"]["group_0"]["targets"]
    return any(re.match(target.removeprefix("re:"), module) for target in targets)


# A model_type; modules that are quantized; modules that stay wide; and the names that vLLM 0.36 and
# SGLang 1.0 give the quantized ones.
@pytest.mark.parametrize(
    ("config", "chosen", "wide", "served"),
    [
        (
            {"model_type": "deepseek_v3"},
            "model.layers.1.self_attn.q_a_proj model.layers.1.mlp.experts.0.up_proj",
            "model.layers.61.eh_proj model.layers.61.shared_head.head model.layers.1.mlp.gate "
            "model.layers.1.self_attn.indexer.weights_proj",
            "model.layers.1.self_attn.fused_qkv_a_proj model.layers.1.mlp.experts.0.gate_proj "
            "model.layers.1.self_attn.fused_qkv_a_proj_with_mqa",
        ),
        (
            {"model_type": "internvl", "text_config": {"model_type": "qwen2"}},
            "language_model.model.layers.0.mlp.up_proj",
            "mlp1.1 multi_modal_projector.linear vision_tower.encoder.layers.0.mlp.up_proj",
            "language_model.model.layers.0.mlp.gate_up_proj model.layers.0.mlp.gate_up_proj",
        ),
        (
            {"model_type": "minimax_m2"},
            "model.layers.0.block_sparse_moe.experts.0.w1",
            "model.layers.0.block_sparse_moe.gate",
            "model.layers.0.mlp.experts.0.w1 model.layers.0.block_sparse_moe.experts.0.down_proj",
        ),
        (
            {"model_type": "bert"},
            "encoder.layer.0.attention.self.query",
            "pooler.dense",
            "model.encoder.layer.0.attention.output.qkv_proj",
        ),
        (
            {"model_type": "whisper"},
            "model.decoder.layers.0.fc1 model.decoder.layers.0.encoder_attn.k_proj",
            "proj_out",
            "model.decoder.layers.0.mlp.fc1 model.decoder.layers.0.encoder_attn.kv_proj",
        ),
    ],
    ids=lambda value: value["model_type"] if isinstance(value, dict) else "",
)
def test_the_config_names_what_was_quantized(run, config, chosen, wide, served):
    save_model("in", weights(*chosen.split(), *wide.split()), config, shards=1)
    run(f"{BY_ROW} in -o out")
    assert quantized_in("out") == set(chosen.split())
    assert all(is_target("out", module) for module in f"{chosen} {served}".split())
    assert not any(is_target("out", module) for module in [*wide.split(), "lm_head"])
    ignored = files.read_json("out/config.json")["quantization_config"]["ignore"]
    assert set(ignored) == {*wide.split(), "lm_head"}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "new"}, '"new" has not been tested'),
        ({"model_type": "llava", "text_config": {"model_type": "new"}}, '"new" has not been'),
        ({"name": "x"}, "no config.json gives its model_type"),
    ],
)
def test_only_names_the_layers_of_other_models(run, refusal, config, cause):
    save_model("in", weights("net.b+.1.fc", "net.b+.11.fc", "net.b+.1.fc2", "head"), config)
    message = refusal(f"{BY_ROW} in -o out")
    assert cause in message and "--only" in message
    assert "test the result" in run(f"{BY_ROW} --only '*.1.fc.weight' in -o out").stderr
    assert quantized_in("out") == {"net.b+.1.fc"}
    names = ["net.b+.1.fc", "b+.1.fc", "net.b+.11.fc", "net.b+.1.fc2", "net.bb.1.fc", "head"]
    assert [is_target("out", name) for name in names] == [True, True, False, False, False, False]


def test_models_that_no_choice_helps(refusal):
    save_model("in", weights("h.0.c_attn", "h.0.c_proj"), {"model_type": "gpt2"})
    assert "GPT-2" in refusal(f"{BY_ROW} --only '*' in -o out")
    Path("lora").mkdir()
    save("lora/adapter_model.safetensors", weights("q_proj.lora_A", "q_proj.lora_B"))
    assert "PEFT adapter" in refusal(f"{BY_ROW} --only '*' lora -o out")
    assert listing() == ["in", "lora"]


@pytest.mark.parametrize("kind", ["tensor", "row", "block"])
@pytest.mark.parametrize("transposed", [False, True])
def test_stacked_experts_become_the_same_as_separate_ones(run, kind, transposed):
    """Each matrix is larger than what goes to the daemon at once."""
    gate, up = (normal(2, 1280, 1408, dtype=BF16, seed=seed) for seed in (1, 2))
    down, parent = normal(2, 1408, 1280, dtype=BF16), "model.layers.0.mlp.experts"
    stacks = {f"{parent}.gate_up_proj": np.concatenate([gate, up], 1), f"{parent}.down_proj": down}
    stacks = {name: stack.swapaxes(1, 2) if transposed else stack for name, stack in stacks.items()}
    separate = {
        f"{parent}.{expert}.{name}_proj.weight": stack[expert]
        for name, stack in {"gate": gate, "up": up, "down": down}.items()
        for expert in range(2)
    }
    for name, tensors in {"stacks": stacks, "separate": separate}.items():
        save_model(name, tensors, {"model_type": "qwen3_moe"})
        run(f"submit convert --to e4m3fn --scale {kind} {name} -o {name}-fp8")
    assert_same_tensors(load("stacks-fp8"), load("separate-fp8"))
    assert files.read_json("stacks-fp8/config.json") == files.read_json("separate-fp8/config.json")


@pytest.mark.parametrize(
    ("model_type", "gate_up", "down"),
    [
        ("qwen3_vl_moe", "experts.gate_up_proj", "experts.down_proj"),
        ("granitemoe", "input_linear.weight", "output_linear.weight"),
    ],
)
def test_experts_that_only_servers_read_split(run, model_type, gate_up, down):
    tensors = {f"layers.0.moe.{gate_up}": normal(1, 8, 6), f"layers.0.moe.{down}": normal(1, 6, 4)}
    save_model("in", tensors | weights("layers.0.self_attn.o_proj"), {"model_type": model_type})
    advice = re.search(r"SGLang add (.*?)\)", run(f"{BY_ROW} in -o wide").stderr)[1]
    assert quantized_in("wide") == {"layers.0.self_attn.o_proj"}
    assert "will not load in transformers" in run(f"{BY_ROW} {advice} in -o out").stderr
    assert len(quantized_in("out")) == 4 and is_target("out", "layers.0.moe.experts.0.up_proj")


def test_experts_go_together(refusal):
    stacks = {"layers.0.moe.experts.gate_up_proj": normal(1, 6, 8)}
    stacks["layers.0.moe.experts.down_proj"] = normal(1, 4, 6)
    save_model("llama4", stacks | weights("layers.0.self_attn.o_proj"), {"model_type": "llama4"})
    assert "choose them too" in refusal(f"{BY_ROW} --except '*experts*' llama4 -o out")
    save_model("in", stacks, {"model_type": "qwen3_moe"})
    assert "vLLM fuses" in refusal(f"{BY_ROW} --except '*down_proj' in -o out")
    shard = "in/model-00001-of-00002.safetensors"
    assert "lack the other projections" in refusal(f"{BY_ROW} {shard} -o out.safetensors")
