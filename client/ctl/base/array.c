#include "client/ctl/base/array.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"

#include <byteswap.h>
#include <inttypes.h>
#include <stdlib.h>

static const uint64_t MAX_ELEMENTS = UINT64_C(1) << 56;

static struct shape copy_shape(size_t rank, const uint64_t *sizes) {
    uint64_t *copy = scope_allocate(rank, sizeof *copy), count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        count *= copy[axis] = sizes[axis];
    return (struct shape){rank, copy, count};
}

bool shape_make(struct shape *shape, size_t rank, const uint64_t *sizes) {
    if (rank > ARRAY_MAX_RANK)
        return false;
    uint64_t room = MAX_ELEMENTS;
    for (size_t axis = 0; axis < rank; axis++)
        room /= larger(sizes[axis], 1);
    *shape = copy_shape(rank, sizes);
    return room > 0;
}

struct shape shape_of_vector(uint64_t count) {
    return copy_shape(1, &count);
}

struct shape shape_of_matrix(uint64_t rows, uint64_t columns) {
    return copy_shape(2, (uint64_t[]){rows, columns});
}

bool shape_equals(struct shape shape, struct shape other) {
    return shape.rank == other.rank &&
           (!shape.rank || memcmp(shape.sizes, other.sizes, shape.rank * sizeof *shape.sizes) == 0);
}

bool shape_from_json(struct shape *shape, const json_t *list) {
    uint64_t sizes[ARRAY_MAX_RANK];
    size_t rank = json_array_size(list);
    bool valid = json_is_array(list) && rank <= ARRAY_MAX_RANK;
    for (size_t axis = 0; valid && axis < rank; axis++) {
        valid = json_is_integer(json_array_get(list, axis));
        sizes[axis] = (uint64_t)json_integer_value(json_array_get(list, axis));
    }
    return valid && shape_make(shape, rank, sizes);
}

json_t *shape_to_json(struct shape shape) {
    json_t *sizes = json_array();
    for (size_t axis = 0; axis < shape.rank; axis++)
        json_array_append_new(sizes, json_integer((json_int_t)shape.sizes[axis]));
    return sizes;
}

const char *shape_text(struct shape shape) {
    const char *sizes = "";
    for (size_t axis = 0; axis < shape.rank; axis++)
        sizes = scope_print("%s%s%" PRIu64, sizes, axis ? ", " : "", shape.sizes[axis]);
    return scope_print("[%s]", sizes);
}

uint64_t array_bytes(const struct array *array) {
    return array->shape.count * gpujob_type_size(array->type);
}

gpujob_array array_slice(const struct array *array, uint64_t first, uint64_t count) {
    return gpujob_slice(array->buffer, array->type,
                        array->offset / gpujob_type_size(array->type) + first, count);
}

struct array array_at(const struct array *array, uint64_t index) {
    struct array item = *array;
    item.shape = copy_shape(array->shape.rank - 1, array->shape.sizes + 1);
    item.offset += index * array_bytes(&item);
    return item;
}

struct array array_rows(const struct array *matrix, uint64_t first, uint64_t count) {
    struct array rows = *matrix;
    uint64_t columns = matrix->shape.sizes[1];
    rows.shape = shape_of_matrix(count, columns);
    rows.offset += first * (matrix->column_step ? 1 : columns) * gpujob_type_size(matrix->type);
    return rows;
}

struct array array_transposed(const struct array *matrix) {
    struct array transposed = *matrix;
    transposed.shape = shape_of_matrix(matrix->shape.sizes[1], matrix->shape.sizes[0]);
    transposed.column_step = matrix->shape.sizes[1];
    return transposed;
}

static inline void copy_strided(char *to, uint64_t to_step, const char *from, uint64_t from_step,
                                uint64_t count, size_t size) {
    for (uint64_t i = 0; i < count; i++, to += to_step * size, from += from_step * size) {
        if (size == sizeof(uint16_t))
            memcpy(to, from, sizeof(uint16_t));
        else
            memcpy(to, from, size);
    }
}

/* What a range of a transposed matrix has in one column lies together in the file. */
static bool move_transposed(const struct array *matrix, uint64_t first, uint64_t count, char *data,
                            bool writes) {
    uint64_t columns = matrix->shape.sizes[1];
    size_t size = gpujob_type_size(matrix->type);
    struct file file;
    if (!file_borrow(&matrix->file, writes, &file))
        return false;
    char *run = malloc((count / columns + 1) * size);
    bool going = run || refuse("out of memory");
    for (uint64_t i = 0; going && i < smaller(count, columns); i++) {
        uint64_t start = (first + i) % columns * matrix->column_step + (first + i) / columns;
        uint64_t length = parts_of(count - i, columns);
        if (writes)
            copy_strided(run, 1, data + i * size, columns, length, size);
        going = file_move(&file, matrix->offset + start * size, run, length * size, writes);
        if (going && !writes)
            copy_strided(data + i * size, columns, run, 1, length, size);
    }
    free(run);
    return file_give_back(&matrix->file, &file, going);
}

static void swap_bytes(void *data, uint64_t count, size_t size) {
    uint16_t *halves = data;
    uint32_t *words = data;
    uint64_t *longs = data;
    for (uint64_t i = 0; i < count; i++) {
        if (size == sizeof *halves)
            halves[i] = bswap_16(halves[i]);
        else if (size == sizeof *words)
            words[i] = bswap_32(words[i]);
        else if (size == sizeof *longs)
            longs[i] = bswap_64(longs[i]);
    }
}

bool array_move(const struct array *array, uint64_t first, uint64_t count, void *data,
                bool writes) {
    if (array->buffer) {
        gpujob_array plain = gpujob_plain(data, array->type, count),
                     slice = array_slice(array, first, count);
        return session_copy(writes ? slice : plain, writes ? plain : slice, array->name);
    }
    if (array->column_step)
        return move_transposed(array, first, count, data, writes);
    size_t size = gpujob_type_size(array->type);
    if (!file_move(&array->file, array->offset + first * size, data, count * size, writes))
        return false;
    if (array->big_endian)
        swap_bytes(data, count, size);
    return true;
}

bool array_place_in_scratch(struct array *array) {
    *array = (struct array){.name = array->name, .type = array->type, .shape = array->shape};
    return file_scratch(&array->file, array_bytes(array)) &&
           file_reserve(&array->file, array_bytes(array));
}

static void free_buffer(void *buffer) { gpujob_buffer_free(buffer); }

static bool keep_buffer(struct array *array, gpujob_status status) {
    if (status == GPUJOB_OK)
        scope_defer(free_buffer, array->buffer);
    return session_check(status, array->name);
}

bool array_place_on_device(struct array *array) {
    *array = (struct array){.name = array->name, .type = array->type, .shape = array->shape};
    uint64_t bytes = larger(array_bytes(array), 1);
    return keep_buffer(array, gpujob_device_buffer(session(), bytes, &array->buffer));
}

bool array_open_named(struct array *array, const char *name) {
    *array = (struct array){.name = name};
    if (!keep_buffer(array, gpujob_named_open(session(), name + 1, &array->buffer)))
        return false;
    const gpujob_named *named = gpujob_buffer_named(array->buffer);
    array->type = named->type;
    array->shape = copy_shape(named->rank, named->shape);
    return true;
}
