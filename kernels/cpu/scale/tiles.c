/* Scaled FP8 on the CPU. A stretch of elements is converted to f32, scaled and converted again, all
 * in the first cache; one with a NaN, an infinity or an underflow goes to the reference instead.
 * Quantizing finds the scales of a band of rows first, and reads it again while it is cached. */
#include <stdatomic.h>

#include "kernels/cpu/convert/convert.h"
#include "kernels/cpu/scale/scale.h"
#include "kernels/cpu/vector.h"
#include "kernels/element/scale.h"

enum { STRETCH = 1024 };

struct scaling {
    const struct task *task;
    struct conversion to_f32, from_f32;
    float *scales;
};

/* Walks the matrix in row-major order, in runs that share a scale. */
struct cursor {
    uint64_t column, row_in_tile, column_in_tile, tile, first_tile_of_row;
};

static struct cursor cursor_at(const struct recipe *recipe, uint64_t index) {
    uint64_t row = index / recipe->length;
    uint64_t column = index % recipe->length;
    return (struct cursor){column, row % recipe->tile_rows, column % recipe->tile_columns,
                           scale_tile_at(recipe, row, column), scale_tile_at(recipe, row, 0)};
}

/* Moves past the next run, cut to `limit` elements. Returns its length. */
PORTABLE uint64_t cursor_advance(const struct recipe *recipe, struct cursor *cursor,
                                 uint64_t limit) {
    uint64_t run = at_most(at_most(limit, recipe->length - cursor->column),
                           recipe->tile_columns - cursor->column_in_tile);
    cursor->column += run;
    cursor->column_in_tile += run;
    if (cursor->column == recipe->length) {
        if (++cursor->row_in_tile == recipe->tile_rows) {
            cursor->row_in_tile = 0;
            cursor->first_tile_of_row = cursor->tile + 1;
        }
        cursor->column = cursor->column_in_tile = 0;
        cursor->tile = cursor->first_tile_of_row;
    } else if (cursor->column_in_tile == recipe->tile_columns) {
        cursor->column_in_tile = 0;
        cursor->tile++;
    }
    return run;
}

static void read_stretch(const struct scaling *scaling, uint64_t index, uint64_t count,
                         float *values) {
    struct elements elements = {span_at(&scaling->task->input, index), (char *)values, count, 0,
                                false};
    convert_elements(&scaling->to_f32, elements, &(struct outcome){0});
}

PORTABLE uint32_t largest_of(const float *values, uint64_t count) {
    uint32_t largest = 0;
    for (uint64_t i = 0; i < count; i++)
        largest = f32_magnitude(values[i]) > largest ? f32_magnitude(values[i]) : largest;
    return largest;
}

/* Returns whether the reference must redo the stretch. */
VECTORISED static bool scale_values(const struct scaling *scaling, struct cursor *cursor,
                                    uint64_t count, const float *restrict values,
                                    float *restrict results) {
    const struct recipe *recipe = &scaling->task->recipe;
    bool multiplies = recipe->op == OP_DEQUANTIZE;
    uint32_t rare = 0;
    for (uint64_t i = 0; i < count;) {
        float scale = scaling->scales[cursor->tile];
        rare |= !f32_is_finite(scale);
        for (uint64_t end = i + cursor_advance(recipe, cursor, count - i); i < end; i++)
            results[i] = multiplies ? values[i] * scale : values[i] / scale;
    }
    for (uint64_t i = 0; i < count; i++)
        rare |= product_is_rare(values[i], results[i]);
    return rare;
}

static void scale_by_reference(const struct scaling *scaling, uint64_t index, uint64_t count,
                               const float *values, struct outcome *outcome) {
    const struct task *task = scaling->task;
    struct cursor cursor = cursor_at(&task->recipe, index);
    for (uint64_t i = index; i < index + count; i++) {
        struct scaled result = scale_element(task, *values++, scaling->scales[cursor.tile], i);
        cursor_advance(&task->recipe, &cursor, 1);
        element_store(task->output.address, type_size(task->output.type), i, result.bits);
        outcome_note(outcome, result.event, task->recipe.base + i, result.bits, result.type);
    }
}

static void apply_scales(const void *context, uint64_t begin, uint64_t end,
                         struct outcome *outcome) {
    const struct scaling *scaling = context;
    const struct task *task = scaling->task;
    struct cursor cursor = cursor_at(&task->recipe, begin);
    float values[STRETCH];
    float results[STRETCH];
    for (uint64_t index = begin; index < end; index += STRETCH) {
        uint64_t count = at_most(end - index, STRETCH);
        struct elements scaled = {(char *)results, span_at(&task->output, index), count,
                                  task->recipe.base + index, false};
        read_stretch(scaling, index, count, values);
        if (scale_values(scaling, &cursor, count, values, results))
            scale_by_reference(scaling, index, count, values, outcome);
        else
            convert_elements(&scaling->from_f32, scaled, outcome);
    }
}

PORTABLE void raise_to(_Atomic uint32_t *largest, uint32_t magnitude) {
    uint32_t known = *largest;
    while (known < magnitude && !atomic_compare_exchange_weak(largest, &known, magnitude)) {
    }
}

/* Until they are settled, the scales hold their tiles' largest magnitudes. */
VECTORISED static void measure(const void *context, uint64_t begin, uint64_t end,
                               struct outcome *outcome) {
    const struct scaling *scaling = context;
    const struct recipe *recipe = &scaling->task->recipe;
    struct cursor cursor = cursor_at(recipe, begin);
    float values[STRETCH];
    (void)outcome;
    for (uint64_t index = begin; index < end; index += STRETCH) {
        uint64_t count = at_most(end - index, STRETCH);
        read_stretch(scaling, index, count, values);
        for (uint64_t i = 0, run; i < count; i += run) {
            _Atomic uint32_t *largest = (_Atomic uint32_t *)&scaling->scales[cursor.tile];
            run = cursor_advance(recipe, &cursor, count - i);
            raise_to(largest, largest_of(values + i, run));
        }
    }
}

static void settle_scales(const void *context, uint64_t begin, uint64_t end,
                          struct outcome *outcome) {
    const struct scaling *scaling = context;
    (void)outcome;
    for (uint64_t tile = begin; tile < end; tile++)
        scaling->scales[tile] = scale_for(f32_to_bits(scaling->scales[tile]));
}

/* A band is the rows of one row of tiles. */
static void quantize_bands(const void *context, uint64_t begin, uint64_t end,
                           struct outcome *outcome) {
    const struct scaling *scaling = context;
    const struct recipe *recipe = &scaling->task->recipe;
    uint64_t first = begin * recipe->tile_rows * recipe->length;
    uint64_t last = at_most(end * recipe->tile_rows, recipe->outer) * recipe->length;
    uint64_t across = scale_tiles_across(recipe);
    memset(scaling->scales + begin * across, 0, (end - begin) * across * sizeof(float));
    measure(scaling, first, last, outcome);
    settle_scales(scaling, begin * across, end * across, outcome);
    apply_scales(scaling, first, last, outcome);
}

/* Bands that are long or few would leave threads idle, so those take a pass for each step. */
static void quantize(const struct scaling *scaling, struct watcher *watcher,
                     struct outcome *outcome) {
    const struct task *task = scaling->task;
    enum { SHORT_BAND = 1 << 18 };
    uint64_t count = task->input.count, tiles = task->aux.count, cost = cpu_cost(task);
    uint64_t bands = divide_up(task->recipe.outer, task->recipe.tile_rows);
    uint64_t band = at_most(task->recipe.tile_rows, task->recipe.outer) * task->recipe.length;
    if (band <= SHORT_BAND || (band <= 16 * SHORT_BAND && bands >= 16)) {
        run_in_pieces(quantize_bands, scaling, bands, cost, watcher, outcome);
        return;
    }
    memset(scaling->scales, 0, span_bytes(&task->aux));
    if (run_in_pieces(measure, scaling, count, cost / 2, watcher, outcome) &&
        run_in_pieces(settle_scales, scaling, tiles, tiles, watcher, outcome))
        run_in_pieces(apply_scales, scaling, count, cost / 2, watcher, outcome);
}

void scale_tiles(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    struct scaling scaling = {task, scale_first_step(task), scale_last_step(task),
                              task->aux.address};
    if (task->recipe.op == OP_QUANTIZE)
        quantize(&scaling, watcher, outcome);
    else
        run_in_pieces(apply_scales, &scaling, task->input.count, cpu_cost(task), watcher, outcome);
}
