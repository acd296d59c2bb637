/* The block formats on the CPU. To quantize, a stretch of slices is laid side by side, so that each
 * vector element does a slice's work. Validation leaves one block to a row. */
#include "kernels/element/blocks.h"

#include "kernels/cpu/convert/convert.h"
#include "kernels/cpu/scale/scale.h"
#include "kernels/cpu/vector.h"

enum { SLICES = 64, STRETCH = SLICES * SLICE };

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define FOR_EACH_SLICE(s) _Pragma("omp simd") for (unsigned s = 0; s < SLICES; s++)

struct blocks {
    const struct task *task;
    struct block_rule rule;
    struct conversion wide; /* the input to f32, or f32 to the output */
};

/* Pads a short stretch with zeros. */
PORTABLE void read_stretch(const struct blocks *blocks, uint64_t index, uint64_t count,
                           float *values) {
    struct elements elements = {span_at(&blocks->task->input, index), (char *)values, count, 0,
                                false};
    convert_elements(&blocks->wide, elements, &(struct outcome){0});
    memset(values + count, 0, (STRETCH - count) * sizeof *values);
}

PORTABLE uint32_t largest_in(const struct blocks *blocks, uint64_t begin, uint64_t end) {
    float values[STRETCH];
    uint32_t largest = 0;
    for (uint64_t index = begin; index < end; index += STRETCH) {
        read_stretch(blocks, index, at_most(end - index, STRETCH), values);
        for (unsigned i = 0; i < STRETCH; i++)
            largest = f32_magnitude(values[i]) > largest ? f32_magnitude(values[i]) : largest;
    }
    return largest;
}

/* Gives each slice the sum, or else the largest, of its block's `together` slices. */
PORTABLE void share(uint32_t *numbers, unsigned together, bool adds) {
    for (unsigned first = 0; together > 1 && first < SLICES; first += together) {
        uint32_t whole = 0;
        for (unsigned s = first; s < first + together; s++)
            whole = adds ? whole + numbers[s] : numbers[s] > whole ? numbers[s] : whole;
        for (unsigned s = first; s < first + together; s++)
            numbers[s] = whole;
    }
}

PORTABLE void search(int format, struct block_rule rule, const float *restrict columns,
                     unsigned together, const uint32_t *restrict largest, uint32_t *restrict best) {
    uint32_t first[SLICES], least[SLICES], words[SLICES], errors[SLICES];
    float first_value[SLICES];
    FOR_EACH_SLICE (s) {
        first[s] = words[s] = best[s];
        first_value[s] = scale_value(format, rule, first[s]);
        least[s] = UINT32_MAX;
    }
    for (unsigned number = 0; number <= other_scale_count(format); number++) {
        FOR_EACH_SLICE (s)
            errors[s] = slice_error(format, columns + s, SLICES,
                                    scale_value(format, rule, words[s]), first_value[s]);
        share(errors, together, true);
        FOR_EACH_SLICE (s) {
            best[s] = errors[s] < least[s] ? words[s] : best[s];
            least[s] = errors[s] < least[s] ? errors[s] : least[s];
            words[s] = other_scale(format, rule, largest[s], first[s], number);
        }
    }
}

static void note_offenders(const struct task *task, uint64_t index, const float *values,
                           struct outcome *outcome) {
    for (unsigned i = 0; i < STRETCH; i++)
        if (!f32_is_finite(values[i]))
            outcome_note(outcome, EVENT_OVERFLOW, task->recipe.base + index + i,
                         f32_to_bits(values[i]), TYPE_F32);
}

/* The stretch is whole blocks of `together` slices; or, with none, part of a block whose largest
 * magnitude is known. */
PORTABLE void quantize_stretch(int format, const struct blocks *blocks, uint64_t index,
                               uint64_t count, unsigned together, uint32_t known,
                               struct outcome *outcome) {
    const struct task *task = blocks->task;
    struct block_rule rule = blocks->rule;
    float values[STRETCH], columns[STRETCH];
    uint32_t largest[SLICES], scales[SLICES], words[SLICE_WORDS * SLICES], highest = 0;
    read_stretch(blocks, index, count, values);
    FOR_EACH_SLICE (s) {
        FOR_EACH_IN_SLICE (i)
            columns[i * SLICES + s] = values[s * SLICE + i];
    }
    FOR_EACH_SLICE (s)
        largest[s] = together ? slice_largest(columns + s, SLICES) : known;
    share(largest, together, false);
    for (unsigned s = 0; s < SLICES; s++) {
        scales[s] = first_scale(format, rule, largest[s]);
        highest = largest[s] > highest ? largest[s] : highest;
    }
    if (highest >= F32_INFINITY)
        note_offenders(task, index, values, outcome);
    if (other_scale_count(format) && rule.searches)
        search(format, rule, columns, together, largest, scales);
    FOR_EACH_SLICE (s)
        slice_encode(format, columns + s, SLICES, scale_value(format, rule, scales[s]), words + s);

    unsigned slices = (unsigned)count / SLICE, each = SLICE_WORDS / codes_in_byte(format);
    char *codes = span_at(&task->output, index / codes_in_byte(format));
    for (unsigned s = 0; s < slices; s++)
        for (unsigned k = 0; k < each; k++, codes += sizeof *words)
            memcpy(codes, &words[k * SLICES + s], sizeof *words);
    uint64_t block = index / task->recipe.length;
    for (unsigned s = 0; s < slices; s += together ? together : SLICES)
        element_store(task->aux.address, type_size(rule.scale_type), block++,
                      stored_scale(format, rule, scales[s]));
}

PORTABLE void quantize_as(int format, const struct blocks *blocks, uint64_t begin, uint64_t end,
                          struct outcome *outcome) {
    uint64_t block =
        format_traits(format).block ? format_traits(format).block : blocks->task->recipe.length;
    bool fits = STRETCH % block == 0;
    for (uint64_t first = begin * block, last; first < end * block; first = last) {
        last = fits ? end * block : first + block;
        uint32_t known = fits ? 0 : largest_in(blocks, first, last);
        for (uint64_t index = first; index < last; index += STRETCH)
            quantize_stretch(format, blocks, index, at_most(last - index, STRETCH),
                             fits ? (unsigned)block / SLICE : 0, known, outcome);
    }
}

static void dequantize_by_reference(const struct task *task, uint64_t index, uint64_t count,
                                    const float *values, const float *scales,
                                    struct outcome *outcome) {
    for (uint64_t i = 0; i < count; i++) {
        struct scaled result = scale_element(task, values[i], scales[i / SLICE], index + i);
        element_store(task->output.address, type_size(task->output.type), index + i, result.bits);
        outcome_note(outcome, result.event, task->recipe.base + index + i, result.bits,
                     result.type);
    }
}

PORTABLE void dequantize_as(int format, const struct blocks *blocks, uint64_t begin, uint64_t end,
                            struct outcome *outcome) {
    const struct task *task = blocks->task;
    struct block_rule rule = blocks->rule;
    enum codes codes = format_traits(format).codes;
    uint64_t length = task->recipe.length, block = begin, in_block = 0;
    float values[STRETCH] = {0}, results[STRETCH] = {0}, scales[SLICES] = {0};
    for (uint64_t index = begin * length; index < end * length; index += STRETCH) {
        size_t count = at_most(end * length - index, STRETCH), each = codes_in_byte(format);
        const uint8_t *bytes = (const uint8_t *)span_at(&task->input, index / each);
        for (size_t i = 0; i < count / each; i++) {
            values[each * i] = code_value(codes, each == 1 ? bytes[i] : bytes[i] & 0xf);
            if (each == 2)
                values[2 * i + 1] = code_value(codes, bytes[i] >> 4);
        }
        for (size_t s = 0; s < count / SLICE; s++) {
            uint64_t stored = element_load(task->aux.address, type_size(rule.scale_type), block);
            scales[s] = scale_value(format, rule, scale_word_of(format, rule, (uint32_t)stored));
            for (size_t i = s * SLICE; i < (s + 1) * SLICE; i++)
                results[i] = values[i] * scales[s];
            in_block = in_block + SLICE < length ? in_block + SLICE : 0;
            block += !in_block;
        }
        uint32_t rare = 0;
        for (size_t i = 0; i < count; i++)
            rare |= product_is_rare(values[i], results[i]);
        struct elements scaled = {(char *)results, span_at(&task->output, index), count,
                                  task->recipe.base + index, false};
        if (rare)
            dequantize_by_reference(task, index, count, values, scales, outcome);
        else
            convert_elements(&blocks->wide, scaled, outcome);
    }
}

#define DEFINE_WORK(id, ...)                                                                       \
    VECTORISED static void work_##id(const void *context, uint64_t begin, uint64_t end,            \
                                     struct outcome *outcome) {                                    \
        const struct blocks *blocks = context;                                                     \
        if (blocks->task->recipe.op == OP_DEQUANTIZE)                                              \
            dequantize_as(FORMAT_##id, blocks, begin, end, outcome);                               \
        else if (format_is_written(FORMAT_##id))                                                   \
            quantize_as(FORMAT_##id, blocks, begin, end, outcome);                                 \
    }
BLOCK_FORMATS(DEFINE_WORK)

void scale_blocks(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
#define AS_WORK(id, ...) [FORMAT_##id] = work_##id,
    static piece_work *const WORKS[] = {BLOCK_FORMATS(AS_WORK)};
    bool widens = task->recipe.op == OP_DEQUANTIZE;
    struct blocks blocks = {task, block_rule_of(task),
                            widens ? scale_last_step(task) : scale_first_step(task)};
    run_in_pieces(WORKS[task->recipe.format], &blocks, task->aux.count, cpu_cost(task), watcher,
                  outcome);
}
