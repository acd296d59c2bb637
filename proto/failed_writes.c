#include "proto/failed_writes.h"

#include <stdlib.h>

#include "proto/names.h"
#include "proto/system.h"
#include "proto/validate.h"

struct failed_write {
    struct range_node place; /* in by_address */
    struct range_node key;   /* in by_job, or once it is known in by_expiry */
    struct footprint bytes;
    uint64_t after, before; /* it holds for the sequence numbers between these */
    uint8_t status;
    bool spares_atomics;
    struct failed_write *next_found;
};

/* ---- Footprints ---- */

/* How far into one of the footprint's steps an address lies. */
static uint64_t phase_of(const struct footprint *bytes, uint64_t address) {
    return (address % bytes->step + bytes->step - bytes->origin % bytes->step) % bytes->step;
}

static bool has_byte_in(const struct footprint *bytes, struct wide_range range) {
    uint64_t phase = bytes->step ? phase_of(bytes, (uint64_t)range.begin) : 0;
    return !bytes->step || phase < bytes->run || range.begin + (bytes->step - phase) < range.end;
}

static uint64_t common_divisor(uint64_t a, uint64_t b) { return b ? common_divisor(b, a % b) : a; }

static struct wide_range intersection(struct wide_range a, struct wide_range b) {
    return (struct wide_range){MAX(a.begin, b.begin), MIN(a.end, b.end)};
}

/* For two whose ranges overlap. Runs at different steps count as meeting if they ever would. */
static bool footprints_meet(const struct footprint *a, const struct footprint *b) {
    if (a->step && b->step) {
        struct footprint folded = {.origin = a->origin, .step = common_divisor(a->step, b->step)};
        uint64_t phase = phase_of(&folded, b->origin);
        if (phase >= a->run && phase + b->run <= folded.step)
            return false;
    }
    struct wide_range shared = intersection(a->range, b->range);
    return has_byte_in(a, shared) && has_byte_in(b, shared);
}

/* Whether `outer` has every byte that `inner` has, where their ranges overlap. */
static bool footprint_hides(const struct footprint *outer, const struct footprint *inner) {
    if (!outer->step)
        return true;
    struct wide_range shared = intersection(outer->range, inner->range);
    return phase_of(outer, (uint64_t)shared.begin) + (shared.end - shared.begin) <= outer->run ||
           (inner->step && inner->step % outer->step == 0 &&
            phase_of(outer, inner->origin) + inner->run <= outer->run);
}

/* ---- The set ---- */

static struct range_node **index_of(struct failed_writes *set, const struct failed_write *write) {
    return write->before == NEVER ? &set->by_job : &set->by_expiry;
}

/* Lists a copy of the write, over this range. */
static void insert(struct failed_writes *set, const struct failed_write *write,
                   struct wide_range range) {
    if (range.begin >= range.end || !has_byte_in(&write->bytes, range))
        return;
    struct failed_write *copy = malloc(sizeof *copy);
    if (!copy) {
        set->overflowed = true;
        return;
    }
    *copy = *write;
    copy->place.range = copy->bytes.range = range;
    copy->place.owner = copy->key.owner = copy;
    ranges_add(&set->by_address[copy->spares_atomics], &copy->place);
    ranges_add(index_of(set, copy), &copy->key);
    set->count++;
}

static void erase(struct failed_writes *set, struct failed_write *write) {
    ranges_remove(&set->by_address[write->spares_atomics], &write->place);
    ranges_remove(index_of(set, write), &write->key);
    set->count--;
    free(write);
}

static bool holds_for(struct range_node *node, void *context) {
    const struct failed_write *write = node->owner;
    const struct memory_use *use = context;
    return write->after < use->sequence && use->sequence < write->before &&
           footprints_meet(&write->bytes, &use->bytes);
}

bool failed_writes_check_read(const struct failed_writes *set, const struct memory_use *read,
                              const char *name, struct failure *failure) {
    if (set->overflowed && !range_is_empty(read->bytes.range))
        return fail(failure, STATUS_LIMIT,
                    "the %s may be the output of a job that failed: this connection has more "
                    "unacknowledged failures than can be tracked; connect again",
                    name);
    for (int tree = 0; tree <= !read->is_atomic_target; tree++) {
        const struct range_node *found =
            ranges_search(set->by_address[tree], read->bytes.range, holds_for, (void *)read);
        if (found)
            return fail(failure, STATUS_INPUT_FAILED,
                        "the job's %s was to be written by an earlier job, which failed (%s); see "
                        "that job's result",
                        name, status_name(((const struct failed_write *)found->owner)->status));
    }
    return true;
}

struct overwriting {
    struct memory_use use;
    struct failed_write *found;
};

static bool gather_hidden(struct range_node *node, void *context) {
    struct overwriting *overwriting = context;
    struct failed_write *write = node->owner;
    if (holds_for(node, &overwriting->use) &&
        footprint_hides(&overwriting->use.bytes, &write->bytes)) {
        write->next_found = overwriting->found;
        overwriting->found = write;
    }
    return false;
}

void failed_writes_overwrite(struct failed_writes *set, const struct memory_use *write) {
    struct wide_range range = write->bytes.range;
    struct overwriting overwriting = {*write, NULL};
    for (int tree = 0; tree < 2; tree++)
        ranges_search(set->by_address[tree], range, gather_hidden, &overwriting);
    for (struct failed_write *old; (old = overwriting.found);) {
        overwriting.found = old->next_found;
        struct wide_range whole = old->bytes.range;
        bool splits = whole.begin < range.begin && range.end < whole.end;
        if (splits && set->limit && set->count >= set->limit / 2)
            continue;
        insert(set, old, (struct wide_range){whole.begin, range.begin});
        insert(set, old, (struct wide_range){range.end, whole.end});
        erase(set, old);
    }
}

void failed_writes_add(struct failed_writes *set, const struct memory_use *write, uint64_t job,
                       enum status status) {
    struct failed_write failed = {
        .key.range = range_of_key(job),
        .bytes = write->bytes,
        .after = write->sequence,
        .before = NEVER,
        .status = status,
        .spares_atomics = write->is_atomic_target && status == STATUS_INPUT_FAILED,
    };
    if (!set->limit || set->count < set->limit)
        insert(set, &failed, write->bytes.range);
    else
        set->overflowed |= !range_is_empty(write->bytes.range);
}

void failed_writes_know(struct failed_writes *set, uint64_t job, uint64_t sequence) {
    for (struct range_node *key; (key = ranges_find(set->by_job, range_of_key(job)));) {
        ranges_remove(&set->by_job, key);
        ((struct failed_write *)key->owner)->before = sequence;
        key->range = range_of_key(sequence);
        ranges_add(&set->by_expiry, key);
    }
}

void failed_writes_expire(struct failed_writes *set, uint64_t sequence) {
    struct wide_range expired = {0, range_of_key(sequence).end};
    for (struct range_node *key; (key = ranges_find(set->by_expiry, expired));)
        erase(set, key->owner);
}

void failed_writes_clear(struct failed_writes *set) {
    while (set->by_job)
        erase(set, set->by_job->owner);
    failed_writes_expire(set, NEVER);
    set->overflowed = false;
}

static struct memory_use use_of(const struct recipe *recipe, const struct wide_range *ranges,
                                int role, uint64_t sequence) {
    return (struct memory_use){
        {.range = ranges[role]}, sequence, role_is_atomic_target(recipe, role)};
}

bool failed_writes_check(struct failed_writes *set, const struct recipe *recipe,
                         const struct wide_range ranges[ROLE_END], uint64_t sequence,
                         struct failure *failure) {
    for (int role = 0; role < ROLE_END; role++) {
        struct memory_use use = use_of(recipe, ranges, role, sequence);
        if (role_is_read(recipe, role) &&
            !failed_writes_check_read(set, &use, role_name(recipe, role), failure))
            return false;
    }
    for (int role = 0; role < ROLE_END; role++) {
        struct memory_use use = use_of(recipe, ranges, role, sequence);
        if (!role_is_read(recipe, role))
            failed_writes_overwrite(set, &use);
    }
    return true;
}

void failed_writes_add_job(struct failed_writes *set, const struct recipe *recipe,
                           const struct wide_range ranges[ROLE_END], uint64_t sequence,
                           uint64_t job, enum status status) {
    for (int role = 0; role < ROLE_END; role++) {
        struct memory_use use = use_of(recipe, ranges, role, sequence);
        if (role_is_written(recipe, role))
            failed_writes_add(set, &use, job, status);
    }
}
