#include "client/ctl/checkpoint/architecture.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/settings.h"

/* clang-format off */
#define PARTS(...) (const struct part[]){__VA_ARGS__, {0}}
#define PART(text) {.pattern = (text)}

/* Loaders add and remove the names of the models around a stack. A text model in a multimodal one
 * has only these above it, which tells it from the towers. */
#define TEXT_MODEL "((model|language_model|text_model|transformer)\\.)*"
#define ANY_MODEL "([a-z0-9_]+\\.)*"

#define ATTENTION PART("self_attn\\.(q|k|v|qkv)_proj"), PART("self_attn\\.o_proj")
#define GATED_MLP(name) PART(name "\\.(gate|up|gate_up)_proj"), PART(name "\\.down_proj")
#define MIXTURE PART(EXPERTS_PART), GATED_MLP("mlp"), GATED_MLP("mlp\\.shared_(experts?|mlp)")
#define OPT_BLOCK \
    PART("self_attn\\.(q|k|v|qkv)_proj"), PART("self_attn\\.out_proj"), \
    PART("(mlp\\.)?fc1"), PART("(mlp\\.)?fc2")

static const struct model_family
    LLAMA = {{TEXT_MODEL "layers"}, PARTS(ATTENTION, GATED_MLP("mlp"))},
    MOE = {{TEXT_MODEL "layers"}, PARTS(ATTENTION, MIXTURE)},
    DEEPSEEK = {{TEXT_MODEL "layers"}, PARTS(
        {"self_attn\\.(q_a|kv_a|fused_qkv_a)_proj(_with_mqa)?", .is_wide_by_block = true},
        PART("self_attn\\.q(_b)?_proj"), PART("self_attn\\.kv_b_proj"), PART("self_attn\\.o_proj"),
        MIXTURE)},
    QWEN3_NEXT = {{TEXT_MODEL "layers"}, PARTS(
        ATTENTION, MIXTURE,
        PART("linear_attn\\.in_proj_(qkv|z|qkvz)"), PART("linear_attn\\.out_proj"))},
    LLAMA4 = {{TEXT_MODEL "layers"}, PARTS(
        ATTENTION, PART(EXPERTS_PART), GATED_MLP("feed_forward"),
        GATED_MLP("feed_forward\\.shared_expert"))},
    GRANITE_MOE = {{TEXT_MODEL "layers"}, PARTS(
        ATTENTION, PART(EXPERTS_PART),
        PART("shared_mlp\\.input_linear"), PART("shared_mlp\\.output_linear"))},
    LFM2 = {{TEXT_MODEL "layers"}, PARTS(
        PART("self_attn\\.(q|k|v|qkv)_proj"), PART("self_attn\\.out_proj"),
        PART("feed_forward\\.(w1|w3|w13)"), PART("feed_forward\\.w2"))},
    PHI = {{TEXT_MODEL "layers"}, PARTS(
        ATTENTION, PART("self_attn\\.dense"), PART("mlp\\.(fc1|c_fc)"), PART("mlp\\.(fc2|c_proj)"))},
    NEOX = {{ANY_MODEL "(layers|h)"}, PARTS(
        PART("(attention|self_attention|self_attn)\\.query_key_value"),
        PART("(attention|self_attention|self_attn)\\.dense"),
        PART("mlp\\.dense_h_to_4h"), PART("mlp\\.dense_4h_to_h"))},
    GPTJ = {{ANY_MODEL "h"}, PARTS(
        PART("attn\\.(attention\\.)?((q|k|v|qkv)_proj|c_attn)"),
        PART("attn\\.(attention\\.)?(out_proj|c_proj)"),
        PART("mlp\\.(fc_in|c_fc)"), PART("mlp\\.(fc_out|c_proj)"))},
    MPT = {{ANY_MODEL "blocks"}, PARTS(
        PART("attn\\.Wqkv"), PART("attn\\.out_proj"), GATED_MLP("ffn"))},
    OPT = {{ANY_MODEL "layers"}, PARTS(OPT_BLOCK)},
    BART = {{ANY_MODEL "encoder\\.layers", ANY_MODEL "decoder\\.layers"}, PARTS(
        OPT_BLOCK, PART("encoder_attn\\.q_proj"), PART("encoder_attn\\.(k|v|kv)_proj"),
        PART("encoder_attn\\.out_proj"))},
    T5 = {{ANY_MODEL "encoder\\.block", ANY_MODEL "decoder\\.block"}, PARTS(
        PART("layer\\.0\\.SelfAttention\\.[qkv]"), PART("layer\\.0\\.SelfAttention\\.o"),
        PART("layer\\.1\\.EncDecAttention\\.[qkv]"), PART("layer\\.1\\.EncDecAttention\\.o"),
        PART("layer\\.[12]\\.DenseReluDense\\.wi(_[01])?"))},
    BERT = {{ANY_MODEL "encoder\\.layer"}, PARTS(
        PART("attention\\.((self|attn)\\.(query|key|value|q|k|v)(_proj)?|(self|output)\\.qkv_proj)"),
        PART("attention\\.(output\\.dense|attn\\.o)"),
        PART("intermediate\\.dense"), PART("output\\.dense"))},
    ALBERT = {{ANY_MODEL "albert_layer_groups"}, PARTS(
        PART("albert_layers\\.0\\.attention\\.(query|key|value)"),
        PART("albert_layers\\.0\\.attention\\.dense"),
        PART("albert_layers\\.0\\.ffn"), PART("albert_layers\\.0\\.ffn_output"))},
    DISTILBERT = {{ANY_MODEL "transformer\\.layer"}, PARTS(
        PART("attention\\.[qkv]_lin"), PART("attention\\.out_lin"),
        PART("ffn\\.lin1"), PART("ffn\\.lin2"))},
    MODERNBERT = {{ANY_MODEL "layers"}, PARTS(
        PART("attn\\.(Wqkv|[qkv]_proj)"), PART("attn\\.Wo"), PART("mlp\\.Wi"), PART("mlp\\.Wo"))},
    VIT = {{ANY_MODEL "(encoder\\.layer|layers)"}, PARTS(
        PART("attention\\.(attention\\.(query|key|value)|[qkv]_proj)"),
        PART("attention\\.(output\\.dense|o_proj)"),
        PART("intermediate\\.dense|mlp\\.fc1"), PART("output\\.dense|mlp\\.fc2"))},
    WAV2VEC2 = {{ANY_MODEL "encoder\\.layers"}, PARTS(
        PART("attention\\.[qkv]_proj"), PART("attention\\.out_proj"),
        PART("feed_forward\\.intermediate_dense"), PART("feed_forward\\.output_dense"))};

#define BY_BLOCK (1U << SCALE_BLOCK)
/* Some models reach for a layer's `weight`, which a packed layer lacks. */
#define PACKED (1U << SCALE_NVFP4 | 1U << SCALE_MXFP4 | 1U << SCALE_W4A16)

/* tests/models builds, converts and loads a model of every type. */
static const struct architecture ARCHITECTURES[] = {
    {"apertus arcee cohere cohere2 cwm diffllama doge ernie4_5 eurobert exaone4 exaone4_5 flint "
     "gemma gemma2 gemma3 gemma3_text gemma3n_text gemma4_unified gemma4_unified_text glm glm4 "
     "glm46v glm4v glm_ocr granite granite4_vision granite_docling granite_swa helium "
     "hunyuan_v1_dense hyperclovax internlm3 iquestcoder jais2 llama ministral ministral3 mistral "
     "mllama muse_glimmer nemotron olmo olmo2 olmo3 phi3 phi4_multimodal qwen2 qwen2_5_vl "
     "qwen2_vl qwen3 qwen3_vl seed_oss smollm3 stablelm vaultgemma", .family = &LLAMA},
    {"gpt_oss minimax_m2 mixtral phimoe", .family = &MOE},
    {"afmoe cohere2_moe ernie4_5_moe exaone_moe flex_olmo glm4_moe glm4v_moe hunyuan_v1_moe hy_v3 "
     "kolibri1 mellum olmoe qwen2_moe qwen3_moe solar_open",
     .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"gemma4 gemma4_text qwen3_vl_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"minicpm3 youtu", .family = &DEEPSEEK},
    {"axk1 deepseek_v2 deepseek_v3 deepseek_v32 glm4_moe_lite glm_moe_dsa kimi_k25 sarvam_mla",
     .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"mistral4", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"qwen3_5 qwen3_5_text qwen4 qwen4_text", .family = &QWEN3_NEXT},
    {"qwen3_5_moe qwen3_5_moe_text qwen3_next qwen4_moe qwen4_moe_text",
     .family = &QWEN3_NEXT, .stacked_experts = STACKS_SPLIT},
    {"llama4 llama4_text", .family = &LLAMA4, .stacked_experts = STACKS_SPLIT_ALWAYS},
    {"granitemoe granitemoeshared",
     .family = &GRANITE_MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"granitemoehybrid",
     .family = &GRANITE_MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED, .failing_schemes = BY_BLOCK},
    {"lfm2", .family = &LFM2},
    {"phi starcoder2", .family = &PHI},
    {"nanochat", .family = &PHI, .failing_schemes = PACKED},
    {"bloom gpt_neox gpt_neox_japanese persimmon", .family = &NEOX},
    {"falcon", .family = &NEOX, .failing_schemes = BY_BLOCK | PACKED},
    {"codegen gpt_neo gptj", .family = &GPTJ},
    {"gpt_bigcode", .family = &GPTJ, .failing_schemes = PACKED},
    {"mpt", .family = &MPT},
    {"biogpt clip_text_model opt xglm", .family = &OPT},
    {"bart blenderbot blenderbot-small m2m_100 marian mbart mvp pegasus plbart trocr whisper",
     .family = &BART},
    {"mt5 t5 umt5", .family = &T5, .failing_schemes = PACKED},
    {"bert big_bird camembert data2vec-text deberta-v2 electra ernie esm layoutlm megatron-bert "
     "mpnet nystromformer rembert roberta roberta-prelayernorm roformer xlm-roberta "
     "xlm-roberta-xl", .family = &BERT},
    {"albert", .family = &ALBERT},
    {"distilbert", .family = &DISTILBERT},
    {"modernbert modernbert-decoder", .family = &MODERNBERT, .failing_schemes = PACKED},
    {"deit vit", .family = &VIT},
    {"hubert wav2vec2", .family = &WAV2VEC2},
    {"aya_vision cohere2_vision deepseek_vl fuyu got_ocr2 idefics2 idefics3 internvl lfm2_vl "
     "lighton_ocr llava llava_next llava_next_video llava_onevision minicpmv4_6 mistral3 ovis2 "
     "paligemma qwen2_audio smolvlm video_llama_3 video_llava vipllava voxtral", .family = NULL},
};
/* clang-format on */

const struct architecture *architecture_of(const json_t *config, const char **type) {
    *type = setting_text(config, "model_type");
    for (size_t i = 0; *type && i < COUNT_OF(ARCHITECTURES); i++) {
        if (!matches_one_of(ARCHITECTURES[i].model_types, *type))
            continue;
        return ARCHITECTURES[i].family
                   ? &ARCHITECTURES[i]
                   : architecture_of(json_object_get(config, "text_config"), type);
    }
    return NULL;
}
