"""Tiny random models of transformers' architectures, and their outputs."""

import copy
import importlib
import inspect

import pytest

NEEDS = "the model tests have their own Python: run `make setup test-models`"
transformers = pytest.importorskip("transformers", reason=NEEDS)
torch = pytest.importorskip("torch", reason=NEEDS)

WIDTH, VOCABULARY, EXPERTS, LAYERS = 128, 128, 2, 2

# Each size, by the names that configs give it. Every expert is used, so that no rounding error can
# change a token's route.
SIZE_OF = {
    name: size
    for size, names in [
        (WIDTH, "hidden_size d_model n_embd dim embed_dim embedding_size out_hidden_size"),
        (WIDTH, "q_lora_rank kv_lora_rank word_embed_proj_dim pooler_hidden_size projection_dim"),
        (WIDTH, "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size"),
        (WIDTH, "hidden_size_per_layer_input projector_input_dim projector_output_dim"),
        (WIDTH, "vision_output_dim cross_attention_hidden_size input_embedding_size"),
        (WIDTH, "output_embedding_size entity_emb_size"),
        (2 * WIDTH, "intermediate_size ffn_dim d_ff encoder_ffn_dim decoder_ffn_dim hidden_dim"),
        (2 * WIDTH, "n_inner ffn_hidden_size intermediate_size_mlp d_inner"),
        (WIDTH // 2, "head_dim d_kv d_head v_head_dim qk_nope_head_dim qk_rope_head_dim"),
        (WIDTH // 2, "linear_key_head_dim linear_value_head_dim mamba_d_head mamba_head_dim"),
        (WIDTH // 2, "global_head_dim index_head_dim"),
        (WIDTH, "qk_head_dim"),
        (WIDTH // 4, "rotary_dim mamba_d_state ssm_state_size mamba_chunk_size chunk_size"),
        (2, "num_attention_heads num_key_value_heads n_head n_heads num_heads num_kv_heads"),
        (2, "encoder_attention_heads decoder_attention_heads index_n_heads"),
        (2, "linear_num_key_heads linear_num_value_heads num_global_key_value_heads"),
        (4, "mamba_n_heads mamba_num_heads"),
        (1, "n_group topk_group first_k_dense_replace num_dense_layers n_groups depth"),
        (0, "num_kv_shared_layers"),
        (LAYERS, "num_hidden_layers n_layer n_layers num_layers num_decoder_layers"),
        (LAYERS, "encoder_layers decoder_layers"),
        (EXPERTS, "num_experts num_local_experts n_routed_experts moe_num_experts"),
        (EXPERTS, "num_experts_per_tok moe_k moe_topk top_k_experts"),
        (VOCABULARY, "vocab_size vocab_size_per_layer_input decoder_vocab_size"),
    ]
    for name in names.split()
}


MROPE = {"rope_parameters": {"mrope_section": [8, 12, 12]}}
MIXED = {"num_experts": EXPERTS, "top_k_experts": EXPERTS, "moe_intermediate_size": WIDTH}
GEMMA4 = {"enable_moe_block": True, **MIXED}

# What the defaults leave unset, or set for their own sizes.
CHANGES = {
    "deepseek_v2": {"num_experts_per_tok": EXPERTS},
    "dinov2": {"out_features": ["stage2"], "out_indices": [2]},
    "esm": {"vocab_size": VOCABULARY, "pad_token_id": 1, "mask_token_id": 2},
    "gemma4": {"text_config": GEMMA4},
    "gemma4_text": GEMMA4,
    "glm4v_moe": {"text_config": {"rope_parameters": {"mrope_section": [4, 6, 6]}}},
    "gpt_bigcode": {"multi_query": False},
    "gpt_neo": {
        "attention_types": [[["global", "local"], 1]],
        "attention_layers": ["global", "local"],
    },
    "granite4_vision": {
        "deepstack_layer_map": [[-1, 0]],
        "downsample_rate": "1/2",
        "spatial_target_layers": [],
    },
    "granitemoehybrid": {"layer_types": ["mamba", "attention"]},
    "hunyuan_v1_dense": {"head_dim": WIDTH // 2},
    "hunyuan_v1_moe": {"head_dim": WIDTH // 2},
    "ministral": {"head_dim": WIDTH // 2},
    "mistral4": {"head_dim": WIDTH},
    "nemotron": {"num_key_value_heads": 2},
    "qwen2_5_vl": {"text_config": MROPE},
    "qwen2_vl": {"text_config": MROPE},
    "youtu": {"pad_token_id": None},
}


def shrink(settings):
    """A config's dictionary, with the sizes above and one layer of each kind."""
    small, layers = {}, settings.get("num_hidden_layers")
    for key, value in settings.items():
        if key == "per_layer_config":
            value = {"1": {"head_dim": WIDTH}}
        elif isinstance(value, dict) and key.endswith(("config", "coder")):
            value = shrink(value)
        elif key in SIZE_OF and type(value) is int:
            value = SIZE_OF[key]
        elif key.endswith("token_id") and type(value) is int and "vocab_size" in settings:
            value = min(value, 2)
        elif key == "pad_token_id" and value is None:
            value = 0
        elif isinstance(value, list) and value and len(value) == layers:
            value = [value[0], next((kind for kind in value if kind != value[0]), value[0])]
            value = [SIZE_OF[key]] * LAYERS if key in SIZE_OF else value
        small[key] = value
    return small


def merge(settings, changes):
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(settings.get(key), dict)
        settings[key] = merge(settings[key], value) if nested else copy.deepcopy(value)
    return settings


def make_config(model_type, **changes):
    kind = transformers.CONFIG_MAPPING[model_type]
    return kind.from_dict(
        merge(merge(shrink(kind().to_dict()), CHANGES.get(model_type, {})), changes)
    )


def architectures(model_type):
    """The names of its classes, with the one that is most used first."""
    modeling_auto = importlib.import_module("transformers.models.auto.modeling_auto")
    tasks = ["IMAGE_TEXT_TO_TEXT", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "MASKED_LM"]
    tables = [f"MODEL_FOR_{task}_MAPPING_NAMES" for task in (*tasks, "CAUSAL_LM")]
    tables += sorted(name for name in vars(modeling_auto) if name.startswith("MODEL_"))
    found = [getattr(modeling_auto, t).get(model_type, ()) for t in tables if t.endswith("NAMES")]
    names = [name for each in found for name in ([each] if isinstance(each, str) else each)]
    return list(dict.fromkeys(names))


# Every format but the integers holds these exactly, so rounding does not blur a comparison.
LEVELS = torch.tensor([-4, -2, -1, 1, 2, 4]) / 64


def build(architecture, config):
    """With the usual initial weights the layers hardly affect the output; these make them count."""
    torch.manual_seed(0)
    model = getattr(transformers, architecture)(config).eval()
    for name, weight in model.named_parameters():
        is_matrix = weight.ndim == (3 if name.endswith(("gate_up_proj", "down_proj")) else 2)
        if is_matrix and weight.requires_grad and "embed_positions" not in name:
            weight.data = LEVELS[torch.randint(len(LEVELS), weight.shape)]
    return model


def outputs(model):
    """The logits, or else the first output, for a fixed input."""
    random = torch.Generator().manual_seed(0)
    tokens = torch.randint(3, VOCABULARY, (2, 12), generator=random)
    tokens[:, -1] = 2
    config, name = model.config, model.main_input_name
    inputs = {"input_ids": tokens}
    if name == "input_features":
        shape = (2, config.num_mel_bins, 2 * config.max_source_positions)
        inputs = {name: torch.randn(shape, generator=random)}
    elif name == "input_values":
        inputs = {name: torch.randn((2, 2000), generator=random)}
    elif name == "pixel_values":
        inputs = {name: torch.randn((2, 3, config.image_size, config.image_size), generator=random)}
    if name == "input_ids" and "MultipleChoice" in type(model).__name__:
        inputs = {name: tokens.view(1, -1, 2)}
    if (
        config.is_encoder_decoder
        and "decoder_input_ids" in inspect.signature(model.forward).parameters
    ):
        inputs["decoder_input_ids"] = tokens
    if "use_cache" in inspect.signature(model.forward).parameters:
        inputs["use_cache"] = False
    if inputs[name if name in inputs else "input_ids"].is_floating_point():
        inputs[name] = inputs[name].to(model.dtype)
    with torch.no_grad():
        first = model(**inputs)[0]
    return (first[0] if isinstance(first, tuple) else first).float()
