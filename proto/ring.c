#include "proto/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "proto/prefetch.h"
#include "proto/system.h"

_Static_assert(offsetof(struct ring, bytes) == 256 && sizeof(struct ring_pair) == 262784,
               "the layout is part of the protocol");

/* A header's fields, from its lowest bit: the size, the messages by socket, and the lap. */
enum { FIELD_BITS = 24, FIELD_MASK = (1 << FIELD_BITS) - 1, LAP_SHIFT = 2 * FIELD_BITS };

struct ring_pair *ring_pair_map(int memfd) {
    void *pair = mmap(NULL, sizeof(struct ring_pair), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_POPULATE, memfd, 0);
    return pair == MAP_FAILED ? NULL : pair;
}

void ring_pair_unmap(struct ring_pair *pair) { munmap(pair, sizeof *pair); }

static _Atomic uint64_t *header_at(struct ring *ring, uint64_t position) {
    return &ring->words[position % RING_BYTES / sizeof(uint64_t)];
}

static uint64_t lap_of(uint64_t position) { return (uint16_t)(position / RING_BYTES); }

/* 0 for a word that is not the header of an entry at this position. */
static size_t size_in(uint64_t header, uint64_t position) {
    return header >> LAP_SHIFT == lap_of(position) ? header & FIELD_MASK : 0;
}

static uint64_t end_of_entry(uint64_t position, size_t size) {
    return position + divide_up(RING_HEADER + size, RING_LINE) * RING_LINE;
}

/* A wild `taken` makes the ring look full, or lets the writer overwrite what was not read. */
static bool has_room(struct ring_writer *writer, uint64_t end) {
    if (end - writer->taken < RING_BYTES)
        return true;
    writer->taken = atomic_load_explicit(&writer->ring->taken, memory_order_acquire);
    return end - writer->taken < RING_BYTES;
}

bool ring_put(struct ring_writer *writer, struct bytes message, uint64_t sent_by_socket) {
    struct ring *ring = writer->ring;
    uint64_t position = writer->position, end = end_of_entry(position, message.size);
    if (message.size > RING_LARGEST || !has_room(writer, end))
        return false;

    /* An old message's bytes could pass for the next header. Clearing the word every time would
     * take its line from the reader. */
    if (size_in(atomic_load_explicit(header_at(ring, end), memory_order_relaxed), end))
        atomic_store_explicit(header_at(ring, end), 0, memory_order_relaxed);

    size_t offset = position % RING_BYTES + RING_HEADER;
    size_t first = MIN(message.size, RING_BYTES - offset);
    memcpy(ring->bytes + offset, message.data, first);
    if (first < message.size)
        memcpy(ring->bytes, (const uint8_t *)message.data + first, message.size - first);
    uint64_t header =
        lap_of(position) << LAP_SHIFT | (sent_by_socket & FIELD_MASK) << FIELD_BITS | message.size;
    atomic_store_explicit(header_at(ring, position), header, memory_order_release);
    writer->position = end;
    writer->last_bytes = end - position;
    __builtin_prefetch(header_at(ring, end + RING_LINE));
    return true;
}

/* The reader is polling the first lines, which are left alone. */
void ring_prepare(struct ring_writer *writer) {
    enum { LEAST_BYTES = 2 << 10, POLLED_BYTES = 2 * RING_LINE };
    uint64_t end = writer->position, bytes = writer->last_bytes;
    if (bytes < LEAST_BYTES)
        return;
    writer->last_bytes = 0;
    if (has_room(writer, end + bytes))
        for (uint64_t ahead = POLLED_BYTES; ahead < bytes; ahead += RING_LINE)
            prefetch_to_write(header_at(writer->ring, end + ahead));
}

bool ring_must_wake(struct ring_writer *writer) {
    uint64_t sleeps_at = atomic_load_explicit(&writer->ring->sleeps_at, memory_order_relaxed);
    if (sleeps_at < writer->woken_up_to || sleeps_at >= writer->position)
        return false;
    writer->woken_up_to = sleeps_at + 1;
    return true;
}

static uint64_t next_header(const struct ring_reader *reader) {
    return atomic_load_explicit(header_at(reader->ring, reader->position), memory_order_acquire);
}

size_t ring_peek(const struct ring_reader *reader, uint64_t taken_by_socket) {
    uint64_t header = next_header(reader);
    bool is_due = ((taken_by_socket - (header >> FIELD_BITS)) & FIELD_MASK) <= FIELD_MASK / 2;
    return is_due ? size_in(header, reader->position) : 0;
}

size_t ring_peek_any(const struct ring_reader *reader) {
    return size_in(next_header(reader), reader->position);
}

void ring_take(struct ring_reader *reader, void *message, size_t size) {
    struct ring *ring = reader->ring;
    size_t offset = reader->position % RING_BYTES + RING_HEADER;
    size_t first = MIN(size, RING_BYTES - offset);
    reader->position = end_of_entry(reader->position, size);
    __builtin_prefetch(header_at(ring, reader->position));
    memcpy(message, ring->bytes + offset, first);
    if (first < size)
        memcpy((uint8_t *)message + first, ring->bytes, size - first);
    atomic_store_explicit(&ring->taken, reader->position, memory_order_release);
}

void ring_ask_for_bell(struct ring_reader *reader) {
    atomic_store_explicit(&reader->ring->sleeps_at, reader->position, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
}

/* It fails only if the bell is full, and so rings already, or has nobody to hear it. */
void bell_ring(int bell) { send(bell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

bool bell_silence(int bell) {
    char rings[256];
    ssize_t size = recv(bell, rings, sizeof rings, MSG_DONTWAIT);
    return size > 0 || (size < 0 && errno == EAGAIN);
}
