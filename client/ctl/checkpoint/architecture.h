/* The architectures that are known to load when quantized. A model that is quantized wrongly
 * usually loads without complaint and gives garbage, so nothing else is quantized unasked. */
#pragma once

#include "client/ctl/checkpoint/scheme.h"

/* Linear layers of one block that are quantized together or not at all, since a server fuses them.
 *
 * Patterns here are regular expressions that POSIX and Python read alike. Each covers a module's
 * name in the file and in transformers, vLLM and SGLang, because it also goes into the config. */
struct part {
    const char *pattern;
    bool is_wide_by_block; /* 128 does not divide its size */
};

/* Modules are named STACK.NUMBER.PART. */
struct model_family {
    const char *stacks[2];
    const struct part *parts; /* end with no pattern */
};

/* What becomes of experts that are stacked in three dimensions. */
enum stacked_experts {
    STACKS_STAY,
    STACKS_SPLIT,
    STACKS_SPLIT_ALWAYS,   /* with compressed-tensors; by block they stay */
    STACKS_SPLIT_IF_NAMED, /* vLLM and SGLang read them split, and transformers does not */
};

struct architecture {
    const char *model_types;           /* split by spaces */
    const struct model_family *family; /* NULL where the row of its text_config applies */
    enum stacked_experts stacked_experts;
    unsigned failing_schemes; /* a bit for each scale_kind that does not load */
};

#define EXPERTS_PART "([a-z_]+\\.)?experts\\.[0-9]+\\.[a-z0-9_]+"

/* NULL for a model that is not known; `*type` is then the model_type at fault, or NULL. */
const struct architecture *architecture_of(const json_t *config, const char **type);
