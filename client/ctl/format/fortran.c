/* The array moves a box at a time. A box is long enough along both the first and the last axes that
 * it is read and written in long runs. A column-major array is a row-major one with its axes
 * reversed, so one routine does both. */
#include "client/ctl/format/fortran.h"

#include "client/ctl/base/progress.h"
#include "client/ctl/base/scope.h"

enum { RUN_ELEMENTS = 1024 };

struct index_box {
    size_t rank;
    uint64_t sizes[ARRAY_MAX_RANK]; /* of the whole array */
    uint64_t origin[ARRAY_MAX_RANK], extent[ARRAY_MAX_RANK];
};

/* Steps through the first `rank` axes in row-major order; false after the last position. */
static bool advance(uint64_t *position, const uint64_t *limits, size_t rank) {
    while (rank-- > 0) {
        if (++position[rank] < limits[rank])
            return true;
        position[rank] = 0;
    }
    return false;
}

static struct index_box reversed(const struct index_box *box) {
    struct index_box result = {.rank = box->rank};
    for (size_t axis = 0; axis < box->rank; axis++) {
        size_t mirror = box->rank - 1 - axis;
        result.sizes[mirror] = box->sizes[axis];
        result.origin[mirror] = box->origin[axis];
        result.extent[mirror] = box->extent[axis];
    }
    return result;
}

static bool move_box(const struct array *array, const struct index_box *box, char *data,
                     bool writing) {
    size_t outer_rank = box->rank - 1;
    uint64_t run = box->extent[outer_rank], position[ARRAY_MAX_RANK] = {0};
    while (outer_rank > 0 && box->extent[outer_rank] == box->sizes[outer_rank])
        run *= box->extent[--outer_rank];
    do {
        uint64_t first = 0;
        for (size_t axis = 0; axis < box->rank; axis++)
            first = first * box->sizes[axis] + box->origin[axis] + position[axis];
        if (!array_move(array, first, run, data, writing))
            return false;
        data += run * gpujob_type_size(array->type);
        progress_advance(run * gpujob_type_size(array->type));
    } while (advance(position, box->extent, outer_rank));
    return true;
}

static void transpose(const struct index_box *box, size_t size, char *to, const char *from) {
    size_t last = box->rank - 1;
    uint64_t position[ARRAY_MAX_RANK] = {0}, stride = 1;
    for (size_t axis = 0; axis < last; axis++)
        stride *= box->extent[axis];
    do {
        uint64_t first = 0;
        for (size_t axis = last; axis-- > 0;)
            first = first * box->extent[axis] + position[axis];
        for (uint64_t i = 0; i < box->extent[last]; i++, to += size)
            memcpy(to, from + (first + i * stride) * size, size);
    } while (advance(position, box->extent, last));
}

/* Returns the elements in a whole box. */
static uint64_t choose_extent(struct shape shape, uint64_t *extent) {
    uint64_t wanted = RUN_ELEMENTS, volume = 1;
    for (size_t axis = 0; axis < shape.rank; axis++) {
        extent[axis] = smaller(shape.sizes[axis], wanted);
        wanted = parts_of(wanted, shape.sizes[axis]);
    }
    wanted = RUN_ELEMENTS;
    for (size_t axis = shape.rank; axis-- > 0;) {
        extent[axis] = larger(extent[axis], smaller(shape.sizes[axis], wanted));
        wanted = parts_of(wanted, shape.sizes[axis]);
        volume *= extent[axis];
    }
    return volume;
}

static bool move_boxes(const struct array *to, const struct array *from) {
    struct index_box box = {.rank = from->shape.rank};
    uint64_t extent[ARRAY_MAX_RANK] = {0}, grid[ARRAY_MAX_RANK], position[ARRAY_MAX_RANK] = {0};
    uint64_t volume = choose_extent(from->shape, extent);
    size_t size = gpujob_type_size(from->type);
    char *stored = scope_allocate(volume, size), *reordered = scope_allocate(volume, size);
    do {
        for (size_t axis = 0; axis < box.rank; axis++) {
            box.sizes[axis] = from->shape.sizes[axis];
            box.origin[axis] = position[axis] * extent[axis];
            box.extent[axis] = smaller(extent[axis], box.sizes[axis] - box.origin[axis]);
            grid[axis] = parts_of(box.sizes[axis], extent[axis]);
        }
        struct index_box as_stored = reversed(&box);
        if (!move_box(from, &as_stored, stored, false))
            return false;
        transpose(&box, size, reordered, stored);
        if (!move_box(to, &box, reordered, true))
            return false;
    } while (advance(position, grid, box.rank));
    return true;
}

bool fortran_reorder(struct array *array) {
    if (array->shape.rank < 2 || array->shape.count == 0)
        return true;
    struct array stored = *array;
    progress_begin(2 * array_bytes(array));
    bool moved = array_place_in_scratch(array) && move_boxes(array, &stored);
    progress_end();
    return moved;
}
