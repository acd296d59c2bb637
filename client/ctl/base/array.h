/* An array that lies somewhere, in row-major order: in a file from some offset, or in GPU memory.
 * Every input and output is one of these, and any thread may read or write a range of it. */
#pragma once

#include "client/ctl/base/file.h"
#include "gpujob.h"

#include <jansson.h>

enum { ARRAY_MAX_RANK = 64 };

/* `sizes` belongs to the scope. No product of the sizes that are not 0 overflows. */
struct shape {
    size_t rank;
    const uint64_t *sizes;
    uint64_t count;
};

struct array {
    const char *name; /* for messages */
    gpujob_type type;
    struct shape shape;
    struct file file;
    uint64_t offset;       /* in bytes */
    bool big_endian;       /* only ever read */
    uint64_t column_step;  /* in a transposed matrix, the elements from one column to the next */
    gpujob_buffer *buffer; /* instead of the file */
};

/* False, with no problem recorded, for a shape that no array can have. */
bool shape_make(struct shape *shape, size_t rank, const uint64_t *sizes);
bool shape_from_json(struct shape *shape, const json_t *list);

struct shape shape_of_vector(uint64_t count);
struct shape shape_of_matrix(uint64_t rows, uint64_t columns);
bool shape_equals(struct shape shape, struct shape other);
json_t *shape_to_json(struct shape shape);

/* Such as "[3, 5]". */
const char *shape_text(struct shape shape);

uint64_t array_bytes(const struct array *array);
bool array_move(const struct array *array, uint64_t first, uint64_t count, void *data, bool writes);
#define array_read(array, first, count, data) array_move(array, first, count, data, false)
#define array_write(array, first, count, data) array_move(array, first, count, (void *)(data), true)

/* Views: array[index], some rows of a matrix, and a matrix in a file transposed. */
struct array array_at(const struct array *array, uint64_t index);
struct array array_rows(const struct array *matrix, uint64_t first, uint64_t count);
struct array array_transposed(const struct array *matrix);

/* Each gives a place of its own to an array that has its type and shape. */
bool array_place_in_scratch(struct array *array);
bool array_place_on_device(struct array *array);

/* Opens "@name". */
bool array_open_named(struct array *array, const char *name);

/* A range of an array in GPU memory. */
gpujob_array array_slice(const struct array *array, uint64_t first, uint64_t count);

static inline bool is_fp8(gpujob_type type) {
    return gpujob_type_is_float(type) && gpujob_type_size(type) == 1;
}

static inline uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline uint64_t parts_of(uint64_t total, uint64_t part) {
    return total / part + (total % part != 0);
}
