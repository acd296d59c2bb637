/* A conversion in steps, each a vectorised loop over a strip that stays in the first cache: load,
 * decode, encode, mend the exceptions, store. The steps combine freely, so there is a loop for
 * each size, decoder and encoder, and none for a pair of types.
 *
 * This is a template, like element/cells.h: convert32.c and convert64.c each compile it once. */
#include "kernels/cpu/convert/convert.h"
#include "kernels/cpu/streaming.h"
#include "kernels/cpu/vector.h"
#include "kernels/element/cells.h"

enum { STRIP = 256, PREFETCH_STRIPS = 4 };

/* A step with nothing to do is skipped, so `inputs` and `carriers` may be the step's before. */
struct cell_strip {
    const cell *inputs, *carriers;
    _Alignas(CACHE_LINE) cell widened[STRIP];
    cell decoded[STRIP], random[STRIP], results[STRIP], exceptional[STRIP];
    char narrowed[STRIP * sizeof(cell)];
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `i` */
#define FOR_STRIP(i) _Pragma("GCC ivdep") for (unsigned i = 0; i < STRIP; i++)

PORTABLE void load_as(unsigned size, const void *restrict source, cell *restrict cells) {
    FOR_STRIP(i) cells[i] = (cell)element_load(source, size, i);
}

PORTABLE void store_as(unsigned size, const cell *restrict cells, void *restrict target) {
    FOR_STRIP(i) element_store(target, size, i, cells[i]);
}

PORTABLE void load(unsigned size, const void *source, struct cell_strip *strip) {
    strip->inputs = size < sizeof(cell) ? strip->widened : source;
    if (size == 1)
        load_as(1, source, strip->widened);
    else if (size == 2)
        load_as(2, source, strip->widened);
    else if (size < sizeof(cell))
        load_as(4, source, strip->widened);
}

PORTABLE void store(unsigned size, const cell *cells, void *target) {
    if (size == 1)
        store_as(1, cells, target);
    else if (size == 2)
        store_as(2, cells, target);
    else if (size < sizeof(cell))
        store_as(4, cells, target);
    else
        store_as(sizeof(cell), cells, target);
}

PORTABLE void decode(const struct conversion *plan, struct cell_strip *strip) {
    strip->carriers = strip->inputs;
    if (plan->decoder == DECODE_BITS && type_size(plan->from) == sizeof(cell))
        return;
#define AS_DECODING(decoder)                                                                       \
    case decoder:                                                                                  \
        FOR_STRIP(i)                                                                               \
        strip->decoded[i] = cell_decode(plan, decoder, strip->inputs[i], strip->random[i]);        \
        break;
    switch (plan->decoder) { DECODERS(AS_DECODING) }
    strip->carriers = strip->decoded;
}

/* Returns whether any value is exceptional. */
PORTABLE bool encode_as(const struct conversion *plan, enum encoder encoder,
                        struct cell_strip *strip, struct outcome *outcome) {
    cell flushed = 0;
    cell any = 0;
    FOR_STRIP(i) {
        struct encoded encoded = cell_encode(plan, encoder, strip->carriers[i], strip->random[i]);
        strip->results[i] = encoded.bits;
        strip->exceptional[i] = encoded.exceptional;
        flushed += encoded.flushed;
        any |= encoded.exceptional;
    }
    outcome->tallies.flushed += flushed;
    return any;
}

PORTABLE bool encode(const struct conversion *plan, struct cell_strip *strip,
                     struct outcome *outcome) {
#define AS_ENCODING(encoder)                                                                       \
    case encoder:                                                                                  \
        return encode_as(plan, encoder, strip, outcome);
    switch (plan->encoder) { ENCODERS(AS_ENCODING) }
    return false;
}

/* Leaves marked as exceptional only the values that are out of range, and returns their count. */
PORTABLE cell mend_as(const struct conversion *plan, enum encoder encoder,
                      struct cell_strip *strip) {
    cell count = 0;
    FOR_STRIP(i) {
        cell mended = cell_exception(plan, encoder, strip->carriers[i]);
        cell result = strip->results[i];
        strip->results[i] = strip->exceptional[i] ? mended : result;
        count += strip->exceptional[i] &= cell_is_out_of_range(plan, strip->carriers[i]);
    }
    return count;
}

PORTABLE void mend(const struct conversion *plan, struct cell_strip *strip, uint64_t index,
                   struct outcome *outcome) {
    cell count = plan->encoder == ENCODE_INTEGER ? mend_as(plan, ENCODE_INTEGER, strip)
                                                 : mend_as(plan, ENCODE_ANY_FLOAT, strip);
    if (!plan->fails) {
        outcome->tallies.clamped += count;
    } else if (count) {
        unsigned first = 0;
        while (!strip->exceptional[first])
            first++;
        outcome_note(outcome, EVENT_OVERFLOW, index + first, strip->inputs[first], plan->from);
        outcome->offenders.count += count - 1;
    }
}

/* Keeps memory busy while the steps compute. A prefetch past the end is harmless. */
PORTABLE void prefetch(const char *first, unsigned size, unsigned count) {
    for (unsigned byte = 0; byte < count * size; byte += CACHE_LINE)
        __builtin_prefetch(first + PREFETCH_STRIPS * STRIP * size + byte);
}

PORTABLE void stream(unsigned size, const char *bytes, char *target) {
    for (unsigned byte = 0; byte < STRIP * size; byte += STREAMED_UNIT)
        stream_unit(target + byte, bytes + byte);
}

/* Leaves out the elements after the last whole strip. */
VECTORISED static void convert_strips(const struct conversion *shared_plan,
                                      struct elements elements, struct outcome *outcome) {
    const struct conversion plan = *shared_plan; /* which no store can be thought to change */
    unsigned from = type_size(plan.from);
    unsigned to = type_size(plan.to);
    struct cell_strip strip;
    memset(strip.random, 0, sizeof strip.random);
    for (uint64_t first = 0; first + STRIP <= elements.count; first += STRIP) {
        uint64_t index = elements.index + first;
        char *target = elements.target + first * to;
        load(from, elements.source + first * from, &strip);
        prefetch(elements.source + first * from, from, STRIP);
        if (plan.stochastic)
            FOR_STRIP(i) strip.random[i] = cell_random(&plan, index + i);
        decode(&plan, &strip);
        if (!elements.streamed)
            prefetch(target, to, STRIP);
        if (encode(&plan, &strip, outcome))
            mend(&plan, &strip, index, outcome);
        store(to, strip.results, elements.streamed ? strip.narrowed : target);
        if (elements.streamed)
            stream(to, strip.narrowed, target);
    }
    if (elements.streamed)
        stream_end();
}

/* The last strip is padded with zeros, which no conversion counts. */
static void convert_cells(const struct conversion *plan, struct elements elements,
                          struct outcome *outcome) {
    uint64_t rest = elements.count % STRIP;
    uint64_t whole = elements.count - rest;
    if (whole)
        convert_strips(plan, elements, outcome);
    if (!rest)
        return;
    _Alignas(CACHE_LINE) char padded[STRIP * sizeof(cell)] = {0};
    memcpy(padded, elements.source + whole * type_size(plan->from), rest * type_size(plan->from));
    convert_strips(plan, (struct elements){padded, padded, STRIP, elements.index + whole, false},
                   outcome);
    memcpy(elements.target + whole * type_size(plan->to), padded, rest * type_size(plan->to));
}
