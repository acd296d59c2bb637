/* Weights in the block formats, as compressed-tensors, ModelOpt, gpt-oss and DeepSeek store them.
 */
#pragma once

#include "client/ctl/checkpoint/scaled_tensor.h"

/* Leaves `scales` NULL for a tensor that is not the codes of such a weight. Refuses one that is,
 * and whose other tensors do not suit it. */
bool packed_find(const struct model *model, struct scaled_tensor *scaled);
