/* Sorts a model's linear layers into the parts that are quantized together, and from that makes the
 * lists by which a config tells loaders what was quantized. */
#pragma once

#include "client/ctl/checkpoint/architecture.h"

/* Where a module lies. `stack` and `part` are regular expressions. */
struct layer {
    const char *module;
    const char *stack, *number; /* both empty outside any numbered block */
    const char *part;
    const struct part *known; /* NULL unless the family lists it */
    bool is_in_stack;         /* one of the family's */
};

struct layers;

/* `family` is NULL for a model that is not known. */
struct layers *layers_create(const struct model_family *family);

struct layer layers_locate(const struct layers *layers, const char *module);

static inline bool is_expert(const struct layer *layer) {
    return strcmp(layer->part, EXPERTS_PART) == 0;
}

/* The same text for layers that a server fuses into one matrix, and for no others. */
const char *layer_fusion(const struct layer *layer);

/* Refuses a layer that fares otherwise than one it is fused with. `name` is its tensor's. */
bool layers_record(struct layers *layers, const struct layer *layer, const char *name,
                   bool is_quantized);

struct module_lists layers_list(struct layers *layers);
