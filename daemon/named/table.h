/* All that the daemon must remember across its own death, in one memfd that is kept in the store:
 * the named buffers, the writes in flight on them, the applied logs and the recent faults.
 *
 * The process may die at any instruction, so plain fields are written first and one atomic store
 * then makes them count. These layouts are the format: a change to one needs a new TABLE_VERSION,
 * since an upgraded daemon inherits its predecessor's table. Version 1 ends at `totals`, and zeros
 * from there on make it version 2. */
#pragma once

#include <stdatomic.h>

#include "proto/control.h"

enum {
    TABLE_VERSION = 2,
    TABLE_BUFFERS = 4096,
    TABLE_LOGS = 65536,
    TABLE_LOG_BYTES = 256 << 10, /* the room for each log's jobs; they follow the table */
    TABLE_CROWDS = 4,
    CROWD_JOBS = 1024,
    OWNER_NAME_SIZE = 40,
    BUFFER_NAME_SIZE = 208,
};

/* A piece of device memory, as the store knows it. */
struct stored_memory {
    _Atomic uint64_t serial; /* 0 for none */
    uint64_t bytes;
};

/* The default atomic job that is in flight on a buffer. */
struct journalled_job {
    _Atomic uint64_t stamp; /* 0 for none */
    uint64_t id;
    uint8_t token[TOKEN_SIZE];
    uint64_t byte_offset, count, type; /* its target */
};

struct buffer_record {
    _Atomic uint32_t exists;
    _Atomic uint32_t interrupted;
    _Atomic uint64_t writes_in_flight; /* but for the pending job */
    uint64_t last_stamp;
    struct journalled_job pending;
    struct stored_memory contents, journal;

    uint64_t identity;
    uint32_t owner, group, mode, type;
    uint64_t rank, sizes[MAX_RANK];
    char owner_name[OWNER_NAME_SIZE], name[BUFFER_NAME_SIZE];
};

/* The rest of a buffer's record. */
struct totals_record {
    _Atomic uint64_t remainders; /* their serial and their records' bits, which change together */
    uint32_t exact;
    uint32_t crowd; /* the number, from 1, of the crowd that the pending job stands for; or 0 */
};

enum { RECORD_BITS_END = 64 };

static inline uint64_t totals_serial(const struct totals_record *totals) {
    return totals->remainders / RECORD_BITS_END;
}

static inline unsigned totals_record_bits(const struct totals_record *totals) {
    return totals->remainders % RECORD_BITS_END;
}

static inline void totals_name_remainders(struct totals_record *totals, uint64_t serial,
                                          unsigned record_bits) {
    totals->remainders = serial * RECORD_BITS_END + record_bits;
}

/* Jobs that run as one journalled job. */
struct crowd_record {
    uint64_t count;
    struct crowded_job {
        uint64_t id;
        uint32_t log, left_out;
    } jobs[CROWD_JOBS];
};

/* From the most needed to the least. */
enum applied_log_state {
    APPLIED_LOG_FREE,
    APPLIED_LOG_OPEN,
    APPLIED_LOG_LOST,    /* with an earlier process */
    APPLIED_LOG_CUT_OFF, /* by this one */
    APPLIED_LOG_RECALLED,
};

struct applied_log_record {
    _Atomic uint32_t state;
    uint32_t user;
    uint8_t token[TOKEN_SIZE];
    uint64_t changed_at; /* when it entered its state, in seconds since boot */
    uint64_t slot_count;
    _Atomic uint64_t appended; /* the next job goes at this index, modulo slot_count */
};

struct table {
    char magic[8];
    uint64_t version;
    char backend[16]; /* empty until one has opened */
    uint8_t device_uuid[16];
    _Atomic uint64_t last_serial;
    uint64_t fault_streak;
    char fault[320];       /* why the last process gave up; empty if it did not */
    uint64_t buffer_count; /* records past these counts have never been used */
    uint64_t log_count;
    struct buffer_record buffers[TABLE_BUFFERS];
    struct applied_log_record logs[TABLE_LOGS];
    struct totals_record totals[TABLE_BUFFERS];
    struct crowd_record crowds[TABLE_CROWDS];
};

/* Valid after table_open. */
extern struct table *table;

/* For a record in the table. */
static inline struct totals_record *totals_of(const struct buffer_record *record) {
    return &table->totals[record - table->buffers];
}

/* Maps the table that was passed, or makes one. One that it cannot read is left untouched. */
bool table_open(struct failure *failure);

bool table_is_inherited(void);

/* Maps the first `size` slots of an applied log; NULL and errno on failure. Calls must not overlap.
 */
struct applied_job *table_map_slots(uint64_t log, uint64_t size);

/* Gives a log's memory back. */
void table_clear_slots(uint64_t log);
