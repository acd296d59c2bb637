/* A small atomic task in one block. Each thread reads its updates once and keeps them. Each element
 * is owned by one of its updates, whose thread alone reads and writes it, and has a slot in shared
 * memory. Nothing is written to the target until every new value is known. */
#pragma once

#include "kernels/cuda/atomic/dense.cuh"
#include "kernels/cuda/atomic/quick_add.cuh"
#include "kernels/cuda/atomic/quick_count.cuh"

enum {
    FUSED_UPDATES = MOST_COUNTED,
    FUSED_FETCHES = 1024, /* fewer, since those of one element take turns */
    FUSED_POOL_WORDS = (FUSED_SHARED_BYTES - 1024) / sizeof(unsigned),
};

static const unsigned FUSED_NONE = ~0U;

struct fused_scatter {
    struct task task; /* a step copies it, so that what it derives can stay in registers */
    struct binning binning;
    struct report report;
    unsigned updates, slots;
    alignas(wide) unsigned pool[FUSED_POOL_WORDS]; /* the elements and their table; then slots */
};

static_assert(sizeof(struct fused_scatter) <= FUSED_SHARED_BYTES, "it is all that a block has");

struct held_update {
    uint64_t value; /* once finished, the new value of the element that it owns */
    unsigned slot;  /* FUSED_NONE for a point that is left out */
    unsigned owned; /* the element, or FUSED_NONE */
};

#define EACH_HELD(held, number)                                                                    \
    EACH_TOGETHER (number, threadIdx.x, block->updates, FUSED_THREADS)                             \
        if (struct held_update *held = &all_held[number / FUSED_THREADS]; held->slot != FUSED_NONE)

static bool atomic_fusable(const struct task *task) {
    uint64_t most = task->fetch.memory == MEMORY_NONE ? FUSED_UPDATES : FUSED_FETCHES;
    return atomic_update_count(task) <= most && task->output.count < FUSED_NONE;
}

static __device__ void fused_scatter_open(struct fused_scatter *block, const struct task *task) {
    if (threadIdx.x == 0) {
        block->task = *task;
        atomic_resolve(&block->task);
    } else if (threadIdx.x == WARP) {
        binning_prepare(&block->binning, task);
    } else if (threadIdx.x == 2 * WARP) {
        block->report = {};
        block->updates = (unsigned)atomic_update_count(task);
        block->slots = 0;
        if (task->journal)
            journal_stamp(task->journal, 0);
    }
    __syncthreads();
}

static __device__ void fused_read_updates(struct fused_scatter *block,
                                          struct held_update *all_held) {
    const struct task copy = block->task, *task = &copy;
    struct checker checker = {};
    struct extremes extremes = {};
    EACH_TOGETHER (number, threadIdx.x, block->updates, FUSED_THREADS) {
        struct update update = update_read(task, &block->binning, number, &checker);
        unsigned element = block->pool[number] = (unsigned)update.element;
        all_held[number / FUSED_THREADS] = {update.value, element, element};
        extremes_merge(&extremes, extremes_of(task->input.type, update.value));
    }
    report_checks(&block->report, checker);
    if (values_need_survey(task))
        report_extremes(&block->report, extremes);
}

/* Slots are numbered without gaps: an owner draws a number, and leaves it for the others. */
static __device__ void fused_claim_slots(struct fused_scatter *block,
                                         struct held_update *all_held) {
    unsigned *elements = block->pool;
    unsigned *table = elements + block->updates;
    unsigned size = min(2 * block->updates, FUSED_POOL_WORDS - block->updates);
    for (unsigned place = threadIdx.x; place < size; place += FUSED_THREADS)
        table[place] = 0;
    __syncthreads();
    EACH_HELD (held, number) {
        held->slot = claim(table, size, elements, held->owned, number);
        held->owned = held->slot == number ? held->owned : FUSED_NONE;
    }
    __syncthreads();
    EACH_HELD (held, number)
        if (held->owned != FUSED_NONE)
            elements[number] = atomicAdd(&block->slots, 1U);
    __syncthreads();
    EACH_HELD (held, number)
        held->slot = elements[held->slot];
    __syncthreads();
}

static __device__ uint64_t fused_old_value(const struct task *task, unsigned element) {
    return element_load(task->output.address, type_size(task->output.type), element);
}

static __device__ void fused_fold_update(const struct task *task, const struct slots &slots,
                                         unsigned slot, unsigned number, uint64_t value) {
    if (slots.form.fold == FOLD_DIGITS)
        return add_to_digits<true>(slots, slot,
                                   pieces_of_value(task->input.type, value, slots.form.window));
    int op = task->recipe.op;
    add_to_word<true>(slots, slot,
                      op == OP_EXCHANGE ? number + 1 : word_of_bits(op, task->output.type, value));
}

/* Only a journalled task has any. */
static __device__ struct changes fused_changes(const struct fused_scatter *block) {
    const struct task *task = &block->task;
    return task->journal
               ? changes_at(task->journal + 1, block->slots, false, atomic_stores_remainders(task))
               : changes{};
}

/* In several passes where the slots do not all fit. */
static __device__ void fused_fold(struct fused_scatter *block, struct held_update *all_held) {
    const struct task copy = block->task, *task = &copy;
    struct slots slots = {block->pool, 0, slot_form_of(task, block->report.extremes)};
    unsigned slot_words = slot_bytes(slots.form) / sizeof(unsigned);
    unsigned count = slots.count = min(block->slots, FUSED_POOL_WORDS / slot_words);
    struct finisher finisher = {};
    uint64_t *remainders = fused_changes(block).remainders;
    for (unsigned first = 0; first < block->slots; first += count) {
        for (unsigned at = threadIdx.x; at < count * slot_words; at += FUSED_THREADS)
            block->pool[at] = 0;
        __syncthreads();
        EACH_HELD (held, number)
            if (held->slot - first < count)
                fused_fold_update(task, slots, held->slot - first, number, held->value);
        __syncthreads();
        EACH_HELD (held, number) {
            if (held->owned == FUSED_NONE || held->slot - first >= count)
                continue;
            struct finished result =
                slot_finish(&block->task, task->output.type, &slots, held->slot - first,
                            held->owned, fused_old_value(task, held->owned));
            held->value = result.bits;
            if (remainders)
                remainders[held->slot] = result.remainder;
            finisher_note(&finisher, result, held->owned);
        }
        __syncthreads();
    }
    report_finishes(&block->report, finisher);
    __syncthreads();
}

/* Returns the old value, maybe with more bits above it. */
static __device__ uint64_t fused_step(const struct task *task, wide *cell, unsigned number,
                                      uint64_t value) {
    if (adds_modulo(task))
        return type_size(task->output.type) == sizeof(wide)
                   ? atomicAdd(cell, (wide)value)
                   : atomicAdd((unsigned *)cell, (unsigned)value);
    uint64_t expected = task->recipe.op == OP_CAS ? span_element(&task->aux, number) : 0;
    for (wide old = *(volatile wide *)cell;;) {
        wide next = device_step(task, number, old, value, expected);
        wide found = next == old ? old : atomicCAS(cell, old, next);
        if (found == old)
            return old;
        old = found;
    }
}

static __device__ void fused_fetch(struct fused_scatter *block, struct held_update *all_held) {
    const struct task copy = block->task, *task = &copy;
    wide *cells = (wide *)block->pool;
    EACH_HELD (held, number)
        if (held->owned != FUSED_NONE)
            cells[held->slot] = fused_old_value(task, held->owned);
    __syncthreads();
    EACH_HELD (held, number)
        element_store(task->fetch.address, type_size(task->output.type), number,
                      fused_step(task, &cells[held->slot], number, held->value));
    __syncthreads();
    EACH_HELD (held, number)
        held->value = cells[held->slot];
}

static __device__ void fused_commit(struct fused_scatter *block, struct held_update *all_held) {
    const struct task copy = block->task, *task = &copy;
    unsigned size = type_size(task->output.type);
    struct changes changes = fused_changes(block);
    if (task->journal) {
        EACH_HELD (held, number) {
            if (held->owned == FUSED_NONE)
                continue;
            changes.elements[held->slot] = held->owned;
            element_store(changes.values, size, held->slot, held->value);
        }
        __threadfence();
        __syncthreads();
        if (threadIdx.x == 0)
            journal_seal(task, &changes, &block->report);
        __syncthreads();
    }
    EACH_HELD (held, number)
        if (held->owned != FUSED_NONE)
            element_commit(task, size, held->owned, held->value,
                           changes_remainder(&changes, held->slot));
}

static __device__ __noinline__ void fused_scatter_run(const struct task *task,
                                                      struct outcome *outcome, void *shared) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(shared));
#endif
    struct fused_scatter *block = (struct fused_scatter *)shared;
    struct held_update all_held[FUSED_UPDATES / FUSED_THREADS];
    fused_scatter_open(block, task);
    fused_read_updates(block, all_held);
    fused_claim_slots(block, all_held);
    if (!report_has_fault(&block->report)) {
        if (task->fetch.memory == MEMORY_NONE)
            fused_fold(block, all_held);
        else
            fused_fetch(block, all_held);
    }
    if (!report_has_fault(&block->report))
        fused_commit(block, all_held);
    if (threadIdx.x == 0)
        report_conclude(&block->report, &block->task, outcome);
}

/* The type of an add of listed elements whose values have the target's type, or TYPE_NONE. */
static __device__ __forceinline__ int plain_add_type(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    bool suits = (recipe->op == OP_ADD) & (recipe->inner <= 1) & !(recipe->flags & ~FLAG_RELAXED) &
                 (task->fetch.memory == MEMORY_NONE) & (task->input.type == task->output.type) &
                 (task->index.count != 0) & (type_size(task->index.type) >= sizeof(unsigned));
    return suits ? task->output.type : TYPE_NONE;
}

static __device__ __forceinline__ void atomic_fused(const struct task *task,
                                                    struct outcome *outcome, void *shared) {
    int type = plain_add_type(task);
    bool done = type == TYPE_F64   ? quick_add_run<TYPE_F64, uint64_t>(task, shared)
                : type == TYPE_F32 ? quick_add_run<TYPE_F32, unsigned>(task, shared)
                : type == TYPE_I32 ? quick_count_run<int32_t>(task, shared)
                                   : type == TYPE_I64 && quick_count_run<int64_t>(task, shared);
    if (!done && !dense_run(task, outcome, shared))
        fused_scatter_run(task, outcome, shared);
}
