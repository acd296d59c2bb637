"""Every row of the table of architectures, and a user's choices among its layers."""

import json
import re

import pytest
from models import tiny
from models.loading import MODEL_TYPES, REFUSED, SCHEMES, Original
from models.tiny import transformers
from support.build import ROOT

# What may stay wide inside a block, so that a mistyped row cannot pass by converting less.
WIDE = re.compile(
    r"router|\.gate(\.wg)?\.weight|shared_expert_gate|indexer|in_proj_(a|b|ba)\.|hyper_connection"
    r"|self_attn\.(gate|g|dt)_proj|altup|laurel|per_layer|mamba|\.wo\.|relative_attention_bias"
)
ONLY_WIDE_STACKS = {"gpt_oss", "qwen3_vl_moe", "gemma4", "gemma4_text", "mistral4"}


def left_for(report, reason):
    return [name for key, names in report["left"].items() if reason in key for name in names]


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_a_row(run, model_type):
    original = Original(run, model_type)
    report = original.check("row")
    assert not [name for name in left_for(report, "routers") if not WIDE.search(name)]
    stays = model_type in ONLY_WIDE_STACKS or model_type.startswith("granitemoe")
    assert bool(left_for(report, "stacked experts")) == stays
    merges = "llama4" not in model_type and any(".experts." in name for name in report["converted"])
    for scheme in [scheme for scheme in SCHEMES if scheme != "row"]:
        if (model_type, scheme) in REFUSED or (merges and scheme in ("nvfp4", "mxfp8", "w8a8")):
            assert "wrongly after" in original.convert(scheme, status=1).stderr
        else:
            original.check(scheme)
    if any(name.endswith("experts.down_proj") for name in original.model.state_dict()):
        original = Original(run, model_type, stacked=True)
        original.check("row")
        original.check("w4a16")
        if (model_type, "block") not in REFUSED:
            original.check("block")


def test_the_docs_list_every_row():
    page = (ROOT / "docs/checkpoints.md").read_text()
    listed = page[page.index("## Known models") :]
    assert sorted(re.findall(r"`([\w-]+)`", listed.split("\n\n", 2)[2])) == sorted(MODEL_TYPES)


@pytest.mark.parametrize("scheme", ["row", "block"])
@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("gemma3", "--except '*vision_tower*'"),
        ("llava", "--except '*vision_tower*' --except '*layers.0.mlp*'"),
        ("qwen3_moe", "--except '*layers.1.*experts*'"),
        ("mixtral", "--only '*self_attn*'"),
        ("t5", "--except 'encoder.block.0.*'"),
        ("mistral", "--only '*o_proj*' --only lm_head.weight"),
    ],
)
def test_a_choice_of_layers(run, model_type, options, scheme):
    Original(run, model_type).check(scheme, options)


@pytest.mark.parametrize("scheme", ["row", "block"])
@pytest.mark.parametrize(
    ("model_type", "pattern"), [("xlnet", "*.ff.layer_?.weight"), ("fnet", "*.layer.*.weight")]
)
def test_a_model_that_is_not_known(run, model_type, pattern, scheme):
    original = Original(run, model_type)
    message = original.convert(scheme, status=1).stderr
    assert f'"{model_type}" has not been tested' in message and "--only" in message
    assert len(original.check(scheme, f"--only '{pattern}'")["converted"]) == 2 * tiny.LAYERS


@pytest.mark.parametrize("scheme", ["row", "block"])
def test_the_text_model_of_a_multimodal_one_decides(run, scheme):
    original = Original(run, "internvl", text_config=tiny.make_config("qwen3_moe"))
    assert any("experts" in name for name in original.check(scheme)["converted"])


def test_deepseeks_own_sizes_by_block(run):
    """Its kv_a_proj_with_mqa has 576 rows."""
    original = Original(run, "deepseek_v3", kv_lora_rank=512)
    assert len(left_for(original.check("block"), "128 does not divide")) == 2 * tiny.LAYERS


@pytest.mark.parametrize("scheme", ["row", "block"])
@pytest.mark.parametrize("model_type", ["bert", "modernbert", "llama"])
def test_a_model_loads_without_its_head(run, model_type, scheme):
    original = Original(run, model_type)
    original.convert(scheme)
    wide, quantized = (transformers.AutoModel.from_pretrained(name) for name in ("in", "out"))
    expected = tiny.outputs(wide)
    assert (tiny.outputs(quantized) - expected).norm() < 0.25 * expected.norm()


def test_a_wrong_model_is_noticed(run):
    original = Original(run, "llama")
    original.convert("block")
    with open("out/config.json") as file:
        config = json.load(file)
    config["quantization_config"]["modules_to_not_convert"].append("down_proj")
    with open("out/config.json", "w") as file:
        json.dump(config, file)
    with pytest.raises((AssertionError, RuntimeError)):
        original.check_loads("block")
