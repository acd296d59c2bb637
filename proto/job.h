/* A job as a client asks for it. What each kind does with its operands:
 *
 *   kind     input             output            index             aux               fetch
 *   convert  source            destination
 *   fill     scalar            every stride-th
 *   reduce   [outer,length,    [outer,inner]                       the second operand,
 *             inner]                                               where op_takes_pairs
 *   atomic   values or scalar  target, updated   indices, or with  cas: expected     old values
 *                                                FLAG_BIN [n,d]    FLAG_BIN: axes
 *                                                coordinates
 *   scale    [outer,length]    [outer,length]    a global scale    scales, one a tile;
 *                                                                  OP_QUANTIZE writes them
 *
 * Where an atomic job has an `inner`, an index or a point picks a row of that many elements, and
 * its other arrays are [n,inner].
 */
#pragma once

#include "proto/formats.h"
#include "proto/status.h"

enum {
    INLINE_LIMIT = 256 << 10, /* bytes in one inline operand */
    MAX_BIN_AXES = 8,
    SCALE_BLOCK = 128,
};

enum role { ROLE_INPUT, ROLE_OUTPUT, ROLE_INDEX, ROLE_AUX, ROLE_FETCH, ROLE_END };

enum job_flag {
    FLAG_BITS = 1 << 0,        /* fill: the scalar is a pattern of the output's type, kept as is */
    FLAG_SKIP_NAN = 1 << 1,    /* reduce and atomic */
    FLAG_TO_STATE = 1 << 2,    /* reduce: each output element is an exact state, in u8 */
    FLAG_FROM_STATES = 1 << 3, /* reduce: each input element is an exact state, in u8 */
    FLAG_RELAXED = 1 << 4,     /* atomic */
    FLAG_BIN = 1 << 5,         /* atomic */
    FLAG_FLOW = 1 << 6,      /* binning: each axis has a bin before its first and after its last */
    FLAG_NO_SEARCH = 1 << 7, /* scale: each block takes the reference's scale */
};

/* One axis of a binning job's target. The aux operand holds d of them, inline, as f64. Where low
 * and high are NaN the axis is uneven: its bins + 1 edges follow all the axes, and the recipe's
 * `length` is d. */
struct bin_axis {
    double low, high, bins;
};

/* What OP_STATS writes, as eight u64. min and max have type_widest of the input's type. With no
 * finite value they are 0 and mean is NaN; std is NaN with no more than ddof of them. */
struct stats {
    uint64_t count, nans, infinities, zeros;
    uint64_t min_bits, max_bits;
    double mean, std;
};

/* Everything about a job but where its data is. */
struct recipe {
    uint8_t kind, op, round, overflow;
    uint8_t format; /* scale */
    uint16_t flags;
    uint64_t outer, length, inner; /* reduce and scale; all 0 stands for (1, input count, 1) */
    uint64_t base; /* the index of the first element, where the job is a chunk of a larger one */
    uint64_t seed;
    uint64_t stride;                  /* fill; 0 stands for 1 */
    uint64_t ddof;                    /* reduce */
    uint64_t tile_rows, tile_columns; /* scale: what shares a scale; 0 stands for the whole axis */
};

enum place { PLACE_NONE, PLACE_SCALAR, PLACE_INLINE, PLACE_BUFFER, PLACE_END };

struct operand {
    uint8_t place, type;
    uint32_t buffer;
    uint64_t count; /* 1 for a scalar */
    union {
        uint64_t bits;    /* PLACE_SCALAR: one value that stands for all */
        const void *data; /* PLACE_INLINE: maybe unaligned; NULL, for zeros, where only written */
        uint64_t offset;  /* PLACE_BUFFER: in elements */
    };
};

struct job {
    uint64_t id;
    uint64_t timeout_us; /* from its arrival; 0 for no deadline */
    struct recipe recipe;
    struct operand operands[ROLE_END];
};

PORTABLE bool role_is_written(const struct recipe *recipe, int role) {
    return role == ROLE_OUTPUT || role == ROLE_FETCH ||
           (role == ROLE_AUX && recipe->op == OP_QUANTIZE);
}

PORTABLE bool role_is_atomic_target(const struct recipe *recipe, int role) {
    return recipe->kind == KIND_ATOMIC && role == ROLE_OUTPUT;
}

/* Whether the operand's old contents matter. */
PORTABLE bool role_is_read(const struct recipe *recipe, int role) {
    return !role_is_written(recipe, role) ||
           (role == ROLE_OUTPUT && (recipe->kind == KIND_ATOMIC || recipe->stride > 1));
}

/* The elements that one index or point of an atomic job updates. */
PORTABLE uint64_t row_width(const struct recipe *recipe) { return recipe->inner + !recipe->inner; }

/* The number of an atomic job's axes, or 0 if it has indices. */
PORTABLE uint64_t bin_rank(const struct recipe *recipe, uint64_t aux_count) {
    return !(recipe->flags & FLAG_BIN) ? 0 : recipe->length ? recipe->length : aux_count / 3;
}

/* What so many of a scale job's values take of its input or output, which may hold two a byte. */
PORTABLE uint64_t operand_elements(const struct recipe *recipe, int role, uint64_t values) {
    bool holds_codes = (role == ROLE_INPUT) == (recipe->op == OP_DEQUANTIZE);
    return holds_codes ? values / codes_in_byte(recipe->format) : values;
}

PORTABLE uint64_t divide_up(uint64_t dividend, uint64_t divisor) {
    return dividend / divisor + (dividend % divisor != 0);
}
