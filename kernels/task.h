/* A validated job with its operands at addresses, and what came of it. Both backends' kernels take
 * these as they are. */
#pragma once

#include "proto/job.h"

enum memory {
    MEMORY_NONE,
    MEMORY_SCALAR,
    MEMORY_HOST, /* pinned, at one address for host and device; a client may change it at will */
    MEMORY_DEVICE,
};

/* Aligned for its type and no more. Bytes outside it are never written, not even with their own
 * value, unless they are device memory in an aligned word that is changed atomically. */
struct span {
    union {
        void *address;
        uint64_t bits; /* MEMORY_SCALAR */
    };
    uint64_t count;
    uint8_t type, memory;
};

/* Makes a default atomic job survive a crash. The backend writes the new values after this header,
 * in a layout of its own, then sets `stamp`, and only then changes the target. */
struct journal {
    uint64_t stamp;
    uint64_t left_out;
    uint64_t entries;
    uint32_t dense, has_remainders : 1, row_width : 31;
};

/* What rounding hides in the named float buffer that holds an atomic task's target; see
 * element/remainder.h. All zeros for any other task. A task that needs more room than it finds
 * here changes nothing, and ends with STATUS_LIMIT and the elements that lack it as offenders. */
struct remainders {
    uint64_t *words;       /* in device memory; NULL until a sum needs them */
    uint64_t elements;     /* of the buffer */
    uint64_t target_start; /* in the buffer, in elements of the target's type */
    uint32_t records;
    uint8_t type; /* the buffer's */
    bool kept;    /* by a journalled add; any other task starts afresh what it updates */
};

enum task_size {
    TASK_SMALL,  /* takes microseconds */
    TASK_MEDIUM, /* can share a launch, but takes up to a millisecond */
    TASK_LARGE,  /* must run alone */
};

/* Spans do not overlap if one is written, but for a convert exactly in place. */
struct task {
    struct recipe recipe;
    union {
        struct span spans[ROLE_END];
        struct {
            struct span input, output, index, aux, fetch;
        };
    };
    struct journal *journal; /* in device memory, of journal_bytes or more; or NULL */
    uint64_t stamp;          /* never 0, and new for each use of a journal */
    void *destination;       /* in a launch: where the output is copied on success; aligned alike */
    uint32_t after;          /* how many tasks of its launch must succeed before it begins */
    uint8_t size;            /* as its backend's size_of gave it */
    bool checks_first;       /* it looks for offenders before it writes */
    struct remainders remainders;

    /* Not 0 for an add that stands for several jobs. It fails if a new value's magnitude has higher
     * bits than these, or if the jobs might have counted a total as flushed. */
    uint64_t ceiling;
};

/* All zeros is success. */
struct outcome {
    uint8_t status, stage;
    bool wrote_nothing;  /* since it checked first */
    int32_t device_code; /* for STATUS_DEVICE_ERROR */
    struct offenders offenders;
    struct tallies tallies;
};

/* The backends' last step, so that no kind need set the usual stage itself. */
PORTABLE void outcome_settle(struct outcome *outcome) {
    if (outcome->status != STATUS_OK && outcome->stage == STAGE_NONE)
        outcome->stage = STAGE_EXECUTE;
}

/* Called between chunks, about every millisecond. If it returns false the task ends with
 * STATUS_CANCELLED. An atomic task asks only while its target is unchanged. */
struct watcher {
    bool (*proceed)(struct watcher *watcher);
};

static inline bool watcher_always(struct watcher *watcher) {
    (void)watcher;
    return true;
}

PORTABLE uint64_t at_most(uint64_t value, uint64_t limit) { return value < limit ? value : limit; }

PORTABLE uint64_t span_bytes(const struct span *span) {
    return span->memory >= MEMORY_HOST ? span->count * type_size(span->type) : 0;
}

/* Its indices or points. */
PORTABLE uint64_t atomic_pick_count(const struct task *task) {
    uint64_t rank = bin_rank(&task->recipe, task->aux.count);
    return rank > 1 ? task->index.count / rank : task->index.count;
}

PORTABLE uint64_t atomic_update_count(const struct task *task) {
    return atomic_pick_count(task) * row_width(&task->recipe);
}

/* About the time that a task takes, as bytes of device memory: a GPU does 3 GiB a millisecond. */
PORTABLE uint64_t task_cost(const struct task *task) {
    enum { HOST_BYTE_COST = 64, UPDATE_COST = 64 };
    uint64_t cost = task->recipe.kind == KIND_ATOMIC
                        ? at_most(atomic_update_count(task), 1ULL << 48) * UPDATE_COST
                        : 0;
    for (int role = 0; role < ROLE_END; role++) {
        const struct span *span = &task->spans[role];
        if (!role_is_atomic_target(&task->recipe, role))
            cost += span_bytes(span) * (span->memory == MEMORY_HOST ? HOST_BYTE_COST : 1);
    }
    return cost;
}

/* An atomic job that is deterministic and may be journalled. */
PORTABLE bool atomic_is_default(const struct task *task) {
    return !(task->recipe.flags & FLAG_RELAXED) && task->fetch.memory == MEMORY_NONE;
}

PORTABLE bool atomic_stores_remainders(const struct task *task) {
    return task->remainders.words && task->remainders.kept;
}

PORTABLE bool atomic_forgets_remainders(const struct task *task) {
    return task->remainders.words && !task->remainders.kept;
}

PORTABLE uint64_t journal_bytes(const struct task *task) {
    uint64_t entries = atomic_update_count(task);
    if (!atomic_forgets_remainders(task))
        entries = at_most(entries, task->output.count);
    unsigned value_bytes = atomic_stores_remainders(task) ? type_size(task->output.type) : 0;
    return sizeof(struct journal) + entries * 2 * (sizeof(uint64_t) + value_bytes);
}
