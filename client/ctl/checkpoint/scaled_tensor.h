/* A quantized weight in a checkpoint: its codes, and the tensors that give them their meaning. */
#pragma once

#include "client/ctl/checkpoint/model.h"

enum { BLOCK_MULTIPLE = 16 }; /* of the values in a block of any block format */

struct scaled_tensor {
    const struct tensor *codes;
    const struct tensor *scales;                      /* NULL if the tensor has none */
    const struct tensor *global_scale, *stored_shape; /* or NULL */
    const char *name;                                 /* of the wide weight */
    struct shape shape;                               /* likewise */
    gpujob_format format;
    uint64_t tile_rows, tile_columns;
    size_t matrix_count; /* of a stack in which each has its own scales; else 1 */
    bool is_transposed;  /* the wide matrices are the transposes of the quantized ones */
};

/* A byte e stands for 2^(e - 127). */
static inline bool are_exponents(const struct tensor *scales) {
    return scales->unknown_type ? strcmp(scales->unknown_type, "F8_E8M0") == 0
                                : scales->array.type == GPUJOB_U8;
}

static inline bool is_held_by_f32(gpujob_type type) {
    return type == GPUJOB_F32 || type == GPUJOB_F16 || type == GPUJOB_BF16;
}
