#include "kernels/merged_add.h"

#include <math.h>

#include "kernels/cpu/vector.h"
#include "kernels/element/changes.h"
#include "kernels/element/update.h"

bool merged_add_suits(const struct task *part) {
    const struct recipe *recipe = &part->recipe;
    return recipe->kind == KIND_ATOMIC && recipe->op == OP_ADD && atomic_is_default(part) &&
           recipe->overflow == OVERFLOW_ERROR &&
           recipe->round == round_resolved(ROUND_DEFAULT, part->output.type) &&
           part->output.count <= UINT32_MAX;
}

bool merged_add_needs_alignment(const struct task *part) { return !updates_are_plain(part); }

static struct span host_list(void *address, int type) {
    return (struct span){{address}, 0, (uint8_t)type, MEMORY_HOST};
}

void merged_add_start(struct merged_add *merged, const struct task *part) {
    int type = part->output.type;
    uint64_t max = type_max_bits(type);
    merged->magnitudes = 0;
    merged->task = (struct task){
        .recipe = {.kind = KIND_ATOMIC,
                   .op = OP_ADD,
                   .round = part->recipe.round,
                   .seed = part->recipe.seed,
                   .stride = 1},
        .input = host_list(merged->values, TYPE_NONE),
        .output = part->output,
        .index = host_list(merged->elements, TYPE_U32),
        .ceiling = type_is_float(type) ? max - (1ULL << type_traits(type).fraction_bits) : max / 2,
    };
}

PORTABLE uint64_t narrow_as(int type, uint32_t *elements, const void *indices, uint64_t count) {
    uint64_t greatest = 0;
    for (uint64_t at = 0; at < count; at++) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)indices + at * type_size(type), type_size(type));
        uint64_t element = listed_slot(type, bits);
        greatest = element > greatest ? element : greatest;
        elements[at] = (uint32_t)element;
    }
    return greatest;
}

/* Returns the greatest element. */
VECTORISED static uint64_t narrow(uint32_t *elements, const struct span *index) {
    return index->type == TYPE_I32   ? narrow_as(TYPE_I32, elements, index->address, index->count)
           : index->type == TYPE_U32 ? narrow_as(TYPE_U32, elements, index->address, index->count)
                                     : narrow_as(TYPE_U64, elements, index->address, index->count);
}

/* Lists the updates that are not left out. False if one has a fault. */
static bool list_updates(const struct task *part, uint32_t *elements, void *values, uint64_t *count,
                         uint64_t *left_out) {
    uint64_t updates = atomic_update_count(part);
    if (updates_are_plain(part)) {
        if (part->input.memory == MEMORY_SCALAR)
            for (uint64_t at = 0; at < updates; at++)
                element_store(values, type_size(part->input.type), at, part->input.bits);
        else if (updates)
            memcpy(values, part->input.address, span_bytes(&part->input));
        *count = updates;
        *left_out = 0;
        return narrow(elements, &part->index) < part->output.count;
    }
    struct binning binning;
    struct checker checker = {0};
    binning_prepare(&binning, part);
    *count = 0;
    for (uint64_t number = 0; number < updates; number++) {
        struct update update = update_read(part, &binning, number, &checker);
        elements[*count] = (uint32_t)update.element;
        element_store(values, type_size(part->input.type), *count, update.value);
        *count += update.element != NO_ELEMENT;
    }
    *left_out = checker.tallies.left_out;
    return !checker.bad_indices.count && !checker.bad_values.count;
}

/* Magnitudes, as bits. */
struct value_range {
    uint64_t largest, smallest_less_one; /* so that zero is not the smallest */
    uint64_t any_bits;
};

PORTABLE struct value_range range_as(int type, const void *values, uint64_t count) {
    struct value_range range = {0, UINT64_MAX, 0};
    for (uint64_t at = 0; at < count; at++) {
        uint64_t bits = element_load(values, type_size(type), at);
        uint64_t magnitude = value_is_finite(type, bits) ? value_magnitude(type, bits) : UINT64_MAX;
        range.largest = magnitude > range.largest ? magnitude : range.largest;
        range.smallest_less_one = at_most(magnitude - 1, range.smallest_less_one);
        range.any_bits |= bits;
    }
    return range;
}

VECTORISED static struct value_range range_of(int type, const void *values, uint64_t count) {
    return type == TYPE_F64   ? range_as(TYPE_F64, values, count)
           : type == TYPE_F32 ? range_as(TYPE_F32, values, count)
           : type == TYPE_I64 ? range_as(TYPE_I64, values, count)
                              : range_as(type, values, count);
}

static double magnitude_as_double(int type, uint64_t magnitude) {
    if (!type_is_float(type))
        return (double)magnitude;
    return magnitude > type_max_bits(type) ? INFINITY : value_as_double(type, magnitude);
}

static bool values_suit(int type, int target, struct value_range range) {
    if (!type_is_float(target))
        return type_is_signed_integer(target) || !value_is_negative(type, range.any_bits);
    return !type_is_float(type) || !range.largest ||
           value_exponent(type, range.smallest_less_one + 1) >= value_exponent(target, 1);
}

static bool take_resolved(struct merged_add *merged, const struct task *part, uint64_t *left_out) {
    struct task *whole = &merged->task;
    int type = part->input.type, target = part->output.type;
    uint64_t before = whole->index.count, count;
    char *values = (char *)merged->values + before * type_size(type);
    if (part->output.address != whole->output.address ||
        part->output.count != whole->output.count || target != whole->output.type ||
        (before && type != whole->input.type) || !values_are_ready(part) ||
        atomic_update_count(part) > merged->most_updates - before ||
        !list_updates(part, merged->elements + before, values, &count, left_out))
        return false;
    struct value_range range = range_of(type, values, count);
    double magnitudes =
        merged->magnitudes + (double)count * magnitude_as_double(type, range.largest);
    if (!(magnitudes <= magnitude_as_double(target, whole->ceiling) / 2) ||
        !values_suit(type, target, range))
        return false;
    merged->magnitudes = magnitudes;
    whole->input.type = (uint8_t)type;
    whole->input.count = whole->index.count = before + count;
    return true;
}

bool merged_add_take(struct merged_add *merged, const struct task *part, uint64_t *left_out) {
    if (part->input.memory != MEMORY_SCALAR)
        return take_resolved(merged, part, left_out);
    struct task resolved = *part;
    atomic_resolve(&resolved);
    return take_resolved(merged, &resolved, left_out);
}
