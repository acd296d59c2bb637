/* The input is a run of steps on one ring and the socket beside it. Until a step scribbles on the
 * ring, the reader must get the writer's messages whole and in order, and be woken for each. After
 * that, neither side may leave the ring's memory. */
#include <assert.h>

#include "proto/ring.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum step { SEND, SEND_LARGE, SEND_BY_SOCKET, RECEIVE, DELIVER, SLEEP, SCRIBBLE, STEPS };
enum { STEP_BYTES = 3, MOST_STEPS = 256, PAST_LARGEST = RING_BYTES + RING_LINE };

struct model {
    struct ring_writer writer;
    struct ring_reader reader;
    struct {
        size_t size;
        bool by_socket;
    } messages[MOST_STEPS];
    unsigned sent, received;
    uint64_t sent_by_socket, taken_by_socket;
    bool asleep, scribbled;
};

/* Each word of it could pass for a header in the next lap. */
static const uint64_t *body_of(unsigned number) {
    static uint64_t words[PAST_LARGEST / sizeof(uint64_t) + MOST_STEPS];
    for (uint64_t i = 0; !words[sizeof words / sizeof *words - 1]; i++)
        words[i] = (1 + i % 3) << 48 | (1 + i);
    return words + number;
}

static void send_one(struct model *model, size_t size, bool by_socket) {
    struct bytes message = {body_of(model->sent), size};
    bool was_empty = model->writer.position == model->reader.position;
    bool fits = !by_socket && ring_put(&model->writer, message, model->sent_by_socket);
    assert(model->scribbled || by_socket || !was_empty || fits == (size <= RING_LARGEST));
    model->messages[model->sent].size = size;
    model->messages[model->sent++].by_socket = !fits;
    model->sent_by_socket += !fits;
    bool rung = fits && ring_must_wake(&model->writer);
    assert(model->scribbled || !fits || !model->asleep || rung);
    model->asleep &= !fits;
}

static bool receive_one(struct model *model) {
    static uint8_t copy[RING_LARGEST];
    size_t size = ring_peek(&model->reader, model->taken_by_socket);
    if (size && size <= RING_LARGEST)
        ring_take(&model->reader, copy, size);
    if (model->scribbled)
        return false;
    bool is_due = model->received < model->sent && !model->messages[model->received].by_socket;
    assert(size == (is_due ? model->messages[model->received].size : 0));
    assert(memcmp(copy, body_of(model->received), size) == 0);
    model->received += is_due;
    return is_due;
}

static void deliver(struct model *model) {
    while (receive_one(model))
        continue;
    model->taken_by_socket += model->received < model->sent;
    model->received += model->received < model->sent;
}

/* The header that the reader will see next, or one of the counters. */
static void scribble(struct model *model, unsigned amount, uint64_t value) {
    struct ring *ring = model->reader.ring;
    _Atomic uint64_t *words[] = {&ring->words[model->reader.position % RING_BYTES / RING_HEADER],
                                 &ring->taken, &ring->sleeps_at};
    *words[amount % 3] ^= value >> amount / 3 % 64;
    model->scribbled = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct ring *ring = memset(aligned_alloc(_Alignof(struct ring), sizeof *ring), 0, sizeof *ring);
    /* The counts start near where their field in the header wraps. */
    struct model model = {.writer.ring = ring, .reader.ring = ring, .asleep = true};
    model.sent_by_socket = model.taken_by_socket = (1 << 24) - 3;
    for (size_t at = 0; at + STEP_BYTES <= size && at / STEP_BYTES < MOST_STEPS; at += STEP_BYTES) {
        enum step step = data[at] % STEPS;
        unsigned amount = data[at + 1] | data[at + 2] << 8;
        if (step <= SEND_BY_SOCKET) {
            send_one(&model, step == SEND_LARGE ? PAST_LARGEST - amount : 1 + amount,
                     step == SEND_BY_SOCKET);
        } else if (step == RECEIVE) {
            receive_one(&model);
        } else if (step == DELIVER) {
            deliver(&model);
        } else if (step == SLEEP) {
            ring_ask_for_bell(&model.reader);
            model.asleep = !ring_peek_any(&model.reader);
        } else {
            scribble(&model, amount, (uint64_t)data[at] << 56 | amount);
        }
    }
    free(ring);
    return 0;
}
