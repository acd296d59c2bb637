/* A conversion in steps, each a vectorised loop over a batch that stays in the first cache: load,
 * decode, encode, mend the exceptions, store. The steps combine freely, so there is a loop for
 * each size, decoder and encoder, and none for a pair of types.
 *
 * This is a template, like lanes.h: convert32.c and convert64.c each include it once. */
#include "kernels/cpu/convert/convert.h"
#include "kernels/cpu/streaming.h"
#include "kernels/cpu/vector.h"
#include "kernels/element/lanes.h"

enum { BATCH = 256, PREFETCH_BATCHES = 4 };

/* A step with nothing to do is skipped, so `inputs` and `carriers` may be the step's before. */
struct lane_batch {
    const lane *inputs, *carriers;
    _Alignas(CACHE_LINE) lane widened[BATCH];
    lane decoded[BATCH], random[BATCH], results[BATCH], exceptional[BATCH];
    char narrowed[BATCH * sizeof(lane)];
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `i` */
#define FOR_BATCH(i) _Pragma("GCC ivdep") for (unsigned i = 0; i < BATCH; i++)

PORTABLE void load_as(unsigned size, const void *restrict source, lane *restrict lanes) {
    FOR_BATCH(i) lanes[i] = (lane)element_load(source, size, i);
}

PORTABLE void store_as(unsigned size, const lane *restrict lanes, void *restrict target) {
    FOR_BATCH(i) element_store(target, size, i, lanes[i]);
}

PORTABLE void load(unsigned size, const void *source, struct lane_batch *batch) {
    batch->inputs = size < sizeof(lane) ? batch->widened : source;
    if (size == 1)
        load_as(1, source, batch->widened);
    else if (size == 2)
        load_as(2, source, batch->widened);
    else if (size < sizeof(lane))
        load_as(4, source, batch->widened);
}

PORTABLE void store(unsigned size, const lane *lanes, void *target) {
    if (size == 1)
        store_as(1, lanes, target);
    else if (size == 2)
        store_as(2, lanes, target);
    else if (size < sizeof(lane))
        store_as(4, lanes, target);
    else
        store_as(sizeof(lane), lanes, target);
}

PORTABLE void decode(const struct conversion *plan, struct lane_batch *batch) {
    batch->carriers = batch->inputs;
    if (plan->decoder == DECODE_BITS && type_size(plan->from) == sizeof(lane))
        return;
#define AS_DECODING(decoder)                                                                       \
    case decoder:                                                                                  \
        FOR_BATCH(i)                                                                               \
        batch->decoded[i] = lane_decode(plan, decoder, batch->inputs[i], batch->random[i]);        \
        break;
    switch (plan->decoder) { DECODERS(AS_DECODING) }
    batch->carriers = batch->decoded;
}

/* Returns whether any value is exceptional. */
PORTABLE bool encode_as(const struct conversion *plan, enum encoder encoder,
                        struct lane_batch *batch, struct outcome *outcome) {
    lane flushed = 0;
    lane any = 0;
    FOR_BATCH(i) {
        struct encoded encoded = lane_encode(plan, encoder, batch->carriers[i], batch->random[i]);
        batch->results[i] = encoded.bits;
        batch->exceptional[i] = encoded.exceptional;
        flushed += encoded.flushed;
        any |= encoded.exceptional;
    }
    outcome->tallies.flushed += flushed;
    return any;
}

PORTABLE bool encode(const struct conversion *plan, struct lane_batch *batch,
                     struct outcome *outcome) {
#define AS_ENCODING(encoder)                                                                       \
    case encoder:                                                                                  \
        return encode_as(plan, encoder, batch, outcome);
    switch (plan->encoder) { ENCODERS(AS_ENCODING) }
    return false;
}

/* Leaves marked as exceptional only the values that are out of range, and returns their count. */
PORTABLE lane mend_as(const struct conversion *plan, enum encoder encoder,
                      struct lane_batch *batch) {
    lane count = 0;
    FOR_BATCH(i) {
        lane mended = lane_exception(plan, encoder, batch->carriers[i]);
        lane result = batch->results[i];
        batch->results[i] = batch->exceptional[i] ? mended : result;
        count += batch->exceptional[i] &= lane_is_out_of_range(plan, batch->carriers[i]);
    }
    return count;
}

PORTABLE void mend(const struct conversion *plan, struct lane_batch *batch, uint64_t index,
                   struct outcome *outcome) {
    lane count = plan->encoder == ENCODE_INTEGER ? mend_as(plan, ENCODE_INTEGER, batch)
                                                 : mend_as(plan, ENCODE_ANY_FLOAT, batch);
    if (!plan->fails) {
        outcome->tallies.clamped += count;
    } else if (count) {
        unsigned first = 0;
        while (!batch->exceptional[first])
            first++;
        outcome_note(outcome, EVENT_OVERFLOW, index + first, batch->inputs[first], plan->from);
        outcome->offenders.count += count - 1;
    }
}

/* Keeps memory busy while the steps compute. A prefetch past the end is harmless. */
PORTABLE void prefetch(const char *batch, unsigned size) {
    for (unsigned byte = 0; byte < BATCH * size; byte += CACHE_LINE)
        __builtin_prefetch(batch + PREFETCH_BATCHES * BATCH * size + byte);
}

PORTABLE void stream(unsigned size, const char *bytes, char *target) {
    for (unsigned byte = 0; byte < BATCH * size; byte += STREAMED_UNIT)
        stream_unit(target + byte, bytes + byte);
}

/* Leaves out the elements after the last whole batch. */
VECTORISED static void convert_batches(const struct conversion *shared_plan,
                                       struct elements elements, struct outcome *outcome) {
    const struct conversion plan = *shared_plan; /* which no store can be thought to change */
    unsigned from = type_size(plan.from);
    unsigned to = type_size(plan.to);
    struct lane_batch batch;
    memset(batch.random, 0, sizeof batch.random);
    for (uint64_t first = 0; first + BATCH <= elements.count; first += BATCH) {
        uint64_t index = elements.index + first;
        char *target = elements.target + first * to;
        load(from, elements.source + first * from, &batch);
        prefetch(elements.source + first * from, from);
        if (plan.stochastic)
            FOR_BATCH(i) batch.random[i] = lane_random(&plan, index + i);
        decode(&plan, &batch);
        if (!elements.streamed)
            prefetch(target, to);
        if (encode(&plan, &batch, outcome))
            mend(&plan, &batch, index, outcome);
        store(to, batch.results, elements.streamed ? batch.narrowed : target);
        if (elements.streamed)
            stream(to, batch.narrowed, target);
    }
    if (elements.streamed)
        stream_end();
}

/* The last batch is padded with zeros, which no conversion counts. */
static void convert_lanes(const struct conversion *plan, struct elements elements,
                          struct outcome *outcome) {
    uint64_t rest = elements.count % BATCH;
    uint64_t whole = elements.count - rest;
    if (whole)
        convert_batches(plan, elements, outcome);
    if (!rest)
        return;
    _Alignas(CACHE_LINE) char padded[BATCH * sizeof(lane)] = {0};
    memcpy(padded, elements.source + whole * type_size(plan->from), rest * type_size(plan->from));
    convert_batches(plan, (struct elements){padded, padded, BATCH, elements.index + whole, false},
                    outcome);
    memcpy(elements.target + whole * type_size(plan->to), padded, rest * type_size(plan->to));
}
