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

/* tests/models builds, converts and loads a model of every row. */
static const struct architecture ARCHITECTURES[] = {
    {"afmoe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"albert", .family = &ALBERT},
    {"apertus", .family = &LLAMA},
    {"arcee", .family = &LLAMA},
    {"axk1", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"aya_vision", .family = NULL},
    {"bart", .family = &BART},
    {"bert", .family = &BERT},
    {"big_bird", .family = &BERT},
    {"biogpt", .family = &OPT},
    {"blenderbot", .family = &BART},
    {"blenderbot-small", .family = &BART},
    {"bloom", .family = &NEOX},
    {"camembert", .family = &BERT},
    {"clip_text_model", .family = &OPT},
    {"codegen", .family = &GPTJ},
    {"cohere", .family = &LLAMA},
    {"cohere2", .family = &LLAMA},
    {"cohere2_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"cohere2_vision", .family = NULL},
    {"cwm", .family = &LLAMA},
    {"data2vec-text", .family = &BERT},
    {"deberta-v2", .family = &BERT},
    {"deepseek_v2", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"deepseek_v3", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"deepseek_v32", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"deepseek_vl", .family = NULL},
    {"deit", .family = &VIT},
    {"diffllama", .family = &LLAMA},
    {"distilbert", .family = &DISTILBERT},
    {"doge", .family = &LLAMA},
    {"electra", .family = &BERT},
    {"ernie", .family = &BERT},
    {"ernie4_5", .family = &LLAMA},
    {"ernie4_5_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"esm", .family = &BERT},
    {"eurobert", .family = &LLAMA},
    {"exaone4", .family = &LLAMA},
    {"exaone4_5", .family = &LLAMA},
    {"exaone_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"falcon", .family = &NEOX, .failing_schemes = BY_BLOCK | PACKED},
    {"flex_olmo", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"flint", .family = &LLAMA},
    {"fuyu", .family = NULL},
    {"gemma", .family = &LLAMA},
    {"gemma2", .family = &LLAMA},
    {"gemma3", .family = &LLAMA},
    {"gemma3_text", .family = &LLAMA},
    {"gemma3n_text", .family = &LLAMA},
    {"gemma4", .family = &MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"gemma4_text", .family = &MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"gemma4_unified", .family = &LLAMA},
    {"gemma4_unified_text", .family = &LLAMA},
    {"glm", .family = &LLAMA},
    {"glm4", .family = &LLAMA},
    {"glm46v", .family = &LLAMA},
    {"glm4_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"glm4_moe_lite", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"glm4v", .family = &LLAMA},
    {"glm4v_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"glm_moe_dsa", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"glm_ocr", .family = &LLAMA},
    {"got_ocr2", .family = NULL},
    {"gpt_bigcode", .family = &GPTJ, .failing_schemes = PACKED},
    {"gpt_neo", .family = &GPTJ},
    {"gpt_neox", .family = &NEOX},
    {"gpt_neox_japanese", .family = &NEOX},
    {"gpt_oss", .family = &MOE},
    {"gptj", .family = &GPTJ},
    {"granite", .family = &LLAMA},
    {"granite4_vision", .family = &LLAMA},
    {"granite_docling", .family = &LLAMA},
    {"granite_swa", .family = &LLAMA},
    {"granitemoe", .family = &GRANITE_MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"granitemoehybrid", .family = &GRANITE_MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED, .failing_schemes = BY_BLOCK},
    {"granitemoeshared", .family = &GRANITE_MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"helium", .family = &LLAMA},
    {"hubert", .family = &WAV2VEC2},
    {"hunyuan_v1_dense", .family = &LLAMA},
    {"hunyuan_v1_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"hy_v3", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"hyperclovax", .family = &LLAMA},
    {"idefics2", .family = NULL},
    {"idefics3", .family = NULL},
    {"internlm3", .family = &LLAMA},
    {"internvl", .family = NULL},
    {"iquestcoder", .family = &LLAMA},
    {"jais2", .family = &LLAMA},
    {"kimi_k25", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"kolibri1", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"layoutlm", .family = &BERT},
    {"lfm2", .family = &LFM2},
    {"lfm2_vl", .family = NULL},
    {"lighton_ocr", .family = NULL},
    {"llama", .family = &LLAMA},
    {"llama4", .family = &LLAMA4, .stacked_experts = STACKS_SPLIT_ALWAYS},
    {"llama4_text", .family = &LLAMA4, .stacked_experts = STACKS_SPLIT_ALWAYS},
    {"llava", .family = NULL},
    {"llava_next", .family = NULL},
    {"llava_next_video", .family = NULL},
    {"llava_onevision", .family = NULL},
    {"m2m_100", .family = &BART},
    {"marian", .family = &BART},
    {"mbart", .family = &BART},
    {"megatron-bert", .family = &BERT},
    {"mellum", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"minicpm3", .family = &DEEPSEEK},
    {"minicpmv4_6", .family = NULL},
    {"minimax_m2", .family = &MOE},
    {"ministral", .family = &LLAMA},
    {"ministral3", .family = &LLAMA},
    {"mistral", .family = &LLAMA},
    {"mistral3", .family = NULL},
    {"mistral4", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"mixtral", .family = &MOE},
    {"mllama", .family = &LLAMA},
    {"modernbert", .family = &MODERNBERT, .failing_schemes = PACKED},
    {"modernbert-decoder", .family = &MODERNBERT, .failing_schemes = PACKED},
    {"mpnet", .family = &BERT},
    {"mpt", .family = &MPT},
    {"mt5", .family = &T5, .failing_schemes = PACKED},
    {"muse_glimmer", .family = &LLAMA},
    {"mvp", .family = &BART},
    {"nanochat", .family = &PHI, .failing_schemes = PACKED},
    {"nemotron", .family = &LLAMA},
    {"nystromformer", .family = &BERT},
    {"olmo", .family = &LLAMA},
    {"olmo2", .family = &LLAMA},
    {"olmo3", .family = &LLAMA},
    {"olmoe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"opt", .family = &OPT},
    {"ovis2", .family = NULL},
    {"paligemma", .family = NULL},
    {"pegasus", .family = &BART},
    {"persimmon", .family = &NEOX},
    {"phi", .family = &PHI},
    {"phi3", .family = &LLAMA},
    {"phi4_multimodal", .family = &LLAMA},
    {"phimoe", .family = &MOE},
    {"plbart", .family = &BART},
    {"qwen2", .family = &LLAMA},
    {"qwen2_5_vl", .family = &LLAMA},
    {"qwen2_audio", .family = NULL},
    {"qwen2_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"qwen2_vl", .family = &LLAMA},
    {"qwen3", .family = &LLAMA},
    {"qwen3_5", .family = &QWEN3_NEXT},
    {"qwen3_5_moe", .family = &QWEN3_NEXT, .stacked_experts = STACKS_SPLIT},
    {"qwen3_5_moe_text", .family = &QWEN3_NEXT, .stacked_experts = STACKS_SPLIT},
    {"qwen3_5_text", .family = &QWEN3_NEXT},
    {"qwen3_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"qwen3_next", .family = &QWEN3_NEXT, .stacked_experts = STACKS_SPLIT},
    {"qwen3_vl", .family = &LLAMA},
    {"qwen3_vl_moe", .family = &MOE, .stacked_experts = STACKS_SPLIT_IF_NAMED},
    {"qwen4", .family = &QWEN3_NEXT},
    {"qwen4_moe", .family = &QWEN3_NEXT, .stacked_experts = STACKS_SPLIT},
    {"qwen4_moe_text", .family = &QWEN3_NEXT, .stacked_experts = STACKS_SPLIT},
    {"qwen4_text", .family = &QWEN3_NEXT},
    {"rembert", .family = &BERT},
    {"roberta", .family = &BERT},
    {"roberta-prelayernorm", .family = &BERT},
    {"roformer", .family = &BERT},
    {"sarvam_mla", .family = &DEEPSEEK, .stacked_experts = STACKS_SPLIT},
    {"seed_oss", .family = &LLAMA},
    {"smollm3", .family = &LLAMA},
    {"smolvlm", .family = NULL},
    {"solar_open", .family = &MOE, .stacked_experts = STACKS_SPLIT},
    {"stablelm", .family = &LLAMA},
    {"starcoder2", .family = &PHI},
    {"t5", .family = &T5, .failing_schemes = PACKED},
    {"trocr", .family = &BART},
    {"umt5", .family = &T5, .failing_schemes = PACKED},
    {"vaultgemma", .family = &LLAMA},
    {"video_llama_3", .family = NULL},
    {"video_llava", .family = NULL},
    {"vipllava", .family = NULL},
    {"vit", .family = &VIT},
    {"voxtral", .family = NULL},
    {"wav2vec2", .family = &WAV2VEC2},
    {"whisper", .family = &BART},
    {"xglm", .family = &OPT},
    {"xlm-roberta", .family = &BERT},
    {"xlm-roberta-xl", .family = &BERT},
    {"youtu", .family = &DEEPSEEK},
};
/* clang-format on */

const struct architecture *architecture_of(const json_t *config, const char **type) {
    *type = setting_text(config, "model_type");
    for (size_t i = 0; *type && i < COUNT_OF(ARCHITECTURES); i++) {
        if (strcmp(ARCHITECTURES[i].model_type, *type) != 0)
            continue;
        return ARCHITECTURES[i].family
                   ? &ARCHITECTURES[i]
                   : architecture_of(json_object_get(config, "text_config"), type);
    }
    return NULL;
}
