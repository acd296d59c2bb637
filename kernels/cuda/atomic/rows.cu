/* Adds wide rows of floats by groups. A thread sums a few columns of a group in registers. A long
 * list is cut into parts, whose sums a second kernel joins. The changes hold only the rows picked,
 * so time follows the updates however large the target is. */
#include "kernels/cuda/atomic/atomic.cuh"
#include "kernels/element/rows.h"

enum {
    PART_ROWS = 32,
    MOST_GROUP_ROWS = 1 << 16, /* one thread may have to go through them all */
    COLUMNS_AT_ONCE = 4,
    ROWS_AT_ONCE = 4,
    PARTS_AT_ONCE = 8,
};

static const unsigned NO_ROW = ~0U;

/* A group, or a part of one. */
struct alignas(16) row_list {
    uint64_t start;        /* the element where its row of the target starts */
    unsigned first, count; /* its members */
    unsigned group;        /* its row of the changes */
    unsigned first_part;
    unsigned partial;    /* its row of the partial sums, or NO_ROW if its group has one part */
    unsigned first_pick; /* of a part, so that its row can be loaded at once */
};

/* Starts as zeros. */
struct row_counts {
    unsigned groups, members, parts, partials, long_groups, most_rows;
};

struct row_plan {
    struct task task;
    struct changes changes;
    struct report *report;
    unsigned picks;
    struct row_counts *counts;

    /* For each pick. The first to claim a row of the target leads its group. */
    wide *starts, *table;
    unsigned *leaders, *ranks, *sizes;
    struct row_list *groups;

    unsigned *members, *long_leaders;
    struct row_list *parts;
    double2 *partials; /* high and low, which is NaN if they are not exact */
};

static __global__ void __launch_bounds__(ATOMIC_THREADS)
    find_groups(const __grid_constant__ struct row_plan plan,
                const __grid_constant__ struct binning binning, struct range picks) {
    struct checker checker = {};
    EACH_IN_GRID (pick, picks) {
        wide start = plan.starts[pick] = pick_read(&plan.task, &binning, pick, true, &checker);
        plan.leaders[pick] = NO_ROW;
        if (start == NO_ELEMENT)
            continue;
        __threadfence();
        unsigned leader = claim<wide>(plan.table, 2ULL * plan.picks, plan.starts, start, pick);
        plan.leaders[pick] = leader;
        plan.ranks[pick] = atomicAdd(&plan.sizes[leader], 1U);
    }
    report_checks(plan.report, checker);
}

/* atomicAdd for whole warps, with one atomic. */
static __device__ unsigned take(unsigned *counter, unsigned amount) {
    unsigned thread = threadIdx.x % WARP, through = amount;
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        unsigned earlier = __shfl_up_sync(FULL_WARP, through, distance);
        through += thread >= distance ? earlier : 0;
    }
    unsigned first = thread == WARP - 1 && through ? atomicAdd(counter, through) : 0;
    return __shfl_sync(FULL_WARP, first, WARP - 1) + through - amount;
}

static __global__ void __launch_bounds__(ATOMIC_THREADS)
    place_groups(const __grid_constant__ struct row_plan plan) {
    struct row_counts *counts = plan.counts;
    unsigned pick = blockIdx.x * ATOMIC_THREADS + threadIdx.x;
    unsigned size = pick < plan.picks ? plan.sizes[pick] : 0;
    unsigned parts = (size + PART_ROWS - 1) / PART_ROWS;
    struct row_list group = {
        size ? plan.starts[pick] : 0,     take(&counts->members, size), size,
        take(&counts->groups, size != 0), take(&counts->parts, parts),  NO_ROW};
    if (parts > 1) {
        group.partial = atomicAdd(&counts->partials, parts);
        plan.long_leaders[atomicAdd(&counts->long_groups, 1U)] = pick;
        atomicMax(&counts->most_rows, size);
    }
    if (size)
        plan.groups[pick] = group;
}

static __global__ void __launch_bounds__(ATOMIC_THREADS)
    list_members(const __grid_constant__ struct row_plan plan, struct row_counts *mailbox) {
    unsigned pick = blockIdx.x * ATOMIC_THREADS + threadIdx.x;
    if (!pick)
        *mailbox = *plan.counts;
    if (pick >= plan.picks || plan.leaders[pick] == NO_ROW)
        return;
    struct row_list list = plan.groups[plan.leaders[pick]];
    unsigned rank = plan.ranks[pick];
    plan.members[list.first + rank] = pick;
    if (rank % PART_ROWS)
        return;
    list.first += rank;
    list.first_pick = pick;
    list.count = min(list.count - rank, (unsigned)PART_ROWS);
    list.partial += list.partial == NO_ROW ? 0 : rank / PART_ROWS;
    plan.parts[list.first_part + rank / PART_ROWS] = list;
}

/* For a target of any type, and any result. Where doubles do not serve, it reads the column again.
 * Out of line, which keeps the finisher out of the registers. */
static __device__ __noinline__ void finish_any(const struct row_plan &plan, unsigned first,
                                               unsigned count, uint64_t slot, uint64_t element,
                                               struct short_sum sum, struct finisher *finisher) {
    const struct task *task = &plan.task;
    const int type = task->output.type;
    uint64_t old = element_load(task->output.address, type_size(type), element);
    uint64_t remainder = task->remainders.kept
                             ? remainder_load(&task->remainders, type_size(type), element, old)
                             : 0;
    struct finished result;
    if (!finish_short_sum(task, type, sum, old, remainder, &result))
        result = finish_long_column(task, plan.members + first, count, slot % task->recipe.inner,
                                    element, old, remainder);
    result = finished_within_limits(task, type, result);
    finisher_note(finisher, result, element);
    changes_store(&plan.changes, type_size(type), slot, result.bits, result.remainder);
}

/* An element and its remainder as they lie in memory. remainder_load would not do here, since its
 * loads wait for each other. */
template <class Bits> struct old_total {
    Bits bits, stored_bits;
    uint64_t word;
};

template <class Bits, bool totals>
static __device__ __forceinline__ old_total<Bits> old_total_at(const struct task *task,
                                                               uint64_t element) {
    const struct remainders *all = &task->remainders;
    old_total<Bits> old = {((Bits *)task->output.address)[element], 0, 0};
    if (totals) {
        old.word = all->words[all->target_start + element];
        old.stored_bits = ((Bits *)(all->words + all->elements))[all->target_start + element];
    }
    return old;
}

/* Returns false if the element needs finish_any. */
template <int type, class Bits, bool totals>
static __device__ __forceinline__ bool finish_usual(const struct row_plan &plan, uint64_t slot,
                                                    struct short_sum sum, old_total<Bits> old) {
    struct finished result;
    bool usual = finish_short_sum(&plan.task, type, sum, old.bits,
                                  old.stored_bits == old.bits ? old.word : 0, &result);
    ((Bits *)plan.changes.values)[slot] = (Bits)result.bits;
    if (totals)
        plan.changes.remainders[slot] = result.remainder;
    return usual && (totals || !result.remainder || !plan.task.remainders.kept);
}

template <int type, class Bits> static __device__ double as_double(Bits bits) {
    return type == TYPE_F64    ? bits_as<double>((uint64_t)bits)
           : type == TYPE_BF16 ? bits_as<float>((unsigned)bits << 16)
                               : float_of(type, bits);
}

/* A thread takes one part's columns that lie `spacing` apart. `target` is the target's type, or
 * TYPE_NONE for any task, and `totals` tells whether the task stores remainders. */
template <int type, class Bits, int target, bool totals>
static __global__ void __launch_bounds__(ATOMIC_THREADS, 3)
    sum_parts(const __grid_constant__ struct row_plan plan, unsigned spacing,
              struct range threads) {
    constexpr int usual = target ? target : TYPE_F32;
    using TargetBits = std::conditional_t<target == type, Bits, unsigned>;
    const struct task *task = &plan.task;
    const unsigned width = task->recipe.inner;
    struct finisher finisher = {};
    EACH_IN_GRID (thread, threads) {
        const struct row_list part = plan.parts[thread / spacing];
        unsigned first = thread % spacing;
        auto column = [&](int i) { return min(first + i * spacing, width - 1); };
        auto value = [&](uint64_t pick, int i) {
            return __ldcs((Bits *)task->input.address + pick * width + column(i));
        };
        struct short_sum sums[COLUMNS_AT_ONCE];
        old_total<TargetBits> olds[COLUMNS_AT_ONCE] = {};
        Bits bits[ROWS_AT_ONCE][COLUMNS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < COLUMNS_AT_ONCE; i++)
            bits[0][i] = value(part.first_pick, i);
#pragma unroll
        for (int i = 0; i < COLUMNS_AT_ONCE; i++)
            if (target && part.partial == NO_ROW)
                olds[i] = old_total_at<TargetBits, totals>(task, part.start + column(i));
#pragma unroll
        for (int i = 0; i < COLUMNS_AT_ONCE; i++) {
            double high = as_double<type>(bits[0][i]);
            sums[i] = {high, 0, !isfinite(high)};
        }
        for (unsigned done = 1; done < part.count; done += ROWS_AT_ONCE) {
#pragma unroll
            for (int row = 0; row < ROWS_AT_ONCE; row++) {
                unsigned pick = plan.members[part.first + min(done + row, part.count - 1)];
#pragma unroll
                for (int i = 0; i < COLUMNS_AT_ONCE; i++)
                    bits[row][i] = value(pick, i);
            }
#pragma unroll
            for (int row = 0; row < ROWS_AT_ONCE; row++)
                if (done + row < part.count) {
#pragma unroll
                    for (int i = 0; i < COLUMNS_AT_ONCE; i++)
                        short_sum_add(&sums[i], as_double<type>(bits[row][i]));
                }
        }
        if (part.partial != NO_ROW) {
#pragma unroll
            for (int i = 0; i < COLUMNS_AT_ONCE; i++)
                if (first + i * spacing < width)
                    plan.partials[(uint64_t)part.partial * width + column(i)] = {
                        sums[i].high, sums[i].lost ? NAN : sums[i].low};
            continue;
        }
        const uint64_t row = (uint64_t)part.group * width;
        unsigned left = 0; /* a bit for each column: a call before the last would cause spills */
        if (!first)
            plan.changes.elements[part.group] = part.start;
#pragma unroll
        for (int i = 0; i < COLUMNS_AT_ONCE; i++)
            if (first + i * spacing < width &&
                !(target &&
                  finish_usual<usual, TargetBits, totals>(plan, row + column(i), sums[i], olds[i])))
                left |= 1U << i;
#pragma unroll
        for (int i = 0; i < COLUMNS_AT_ONCE; i++)
            if (left >> i & 1)
                finish_any(plan, part.first, part.count, row + column(i), part.start + column(i),
                           sums[i], &finisher);
    }
    report_finishes(plan.report, finisher);
}

template <int type, class Bits, int target> static auto sum_parts_into(const struct task &task) {
    return atomic_stores_remainders(&task) ? sum_parts<type, Bits, target, true>
                                           : sum_parts<type, Bits, target, false>;
}

template <int type, class Bits> static auto sum_parts_for(const struct task &task) {
    int target = task.ceiling ? TYPE_NONE : task.output.type;
    return target == type       ? sum_parts_into<type, Bits, type>(task)
           : target == TYPE_F32 ? sum_parts_into<type, Bits, TYPE_F32>(task)
                                : sum_parts<type, Bits, TYPE_NONE, false>;
}

/* A thread takes one column of a long group. */
static __global__ void __launch_bounds__(ATOMIC_THREADS)
    join_parts(const __grid_constant__ struct row_plan plan, struct range threads) {
    const uint64_t width = plan.task.recipe.inner;
    struct finisher finisher = {};
    EACH_IN_GRID (thread, threads) {
        const struct row_list group = plan.groups[plan.long_leaders[thread / width]];
        uint64_t column = thread % width;
        unsigned parts = (group.count + PART_ROWS - 1) / PART_ROWS;
        struct short_sum sum = short_sum_empty();
        for (unsigned done = 0; done < parts; done += PARTS_AT_ONCE) {
            double2 partials[PARTS_AT_ONCE];
#pragma unroll
            for (int i = 0; i < PARTS_AT_ONCE; i++)
                partials[i] =
                    plan.partials[(group.partial + min(done + i, parts - 1)) * width + column];
#pragma unroll
            for (int i = 0; i < PARTS_AT_ONCE; i++) {
                if (done + i < parts)
                    short_sum_add(&sum, partials[i].x);
                if (done + i < parts && partials[i].y != 0)
                    short_sum_add(&sum, partials[i].y);
            }
        }
        if (!column)
            plan.changes.elements[group.group] = group.start;
        finish_any(plan, group.first, group.count, group.group * width + column,
                   group.start + column, sum, &finisher);
    }
    report_finishes(plan.report, finisher);
}

static bool groups_pay(const struct task *task) {
    return rows_can_be_grouped(task) &&
           atomic_pick_count(task) / MOST_GROUP_ROWS < task->output.count / task->recipe.inner;
}

template <class T> static void carve(char **memory, T **array, uint64_t count) {
    *array = (T *)*memory;
    *memory += divide_up(count * sizeof(T), PACK_BYTES) * PACK_BYTES;
}

/* Returns the end of the plan's arrays, of which those before `starts` begin as zeros. */
static char *lay_out(struct row_plan *plan, char *memory) {
    carve(&memory, &plan->counts, 1);
    carve(&memory, &plan->table, 2ULL * plan->picks);
    carve(&memory, &plan->sizes, plan->picks);
    carve(&memory, &plan->starts, plan->picks);
    carve(&memory, &plan->leaders, plan->picks);
    carve(&memory, &plan->ranks, plan->picks);
    carve(&memory, &plan->groups, plan->picks);
    carve(&memory, &plan->members, plan->picks);
    carve(&memory, &plan->long_leaders, plan->picks / PART_ROWS);
    carve(&memory, &plan->parts, plan->picks);
    return memory;
}

/* Waits for the device. */
static struct row_counts make_groups(struct scatter *scatter, struct row_plan *plan) {
    struct run *run = scatter->run;
    struct binning binning = scatter_binning(scatter);
    char *memory = (char *)run_scratch(run, (uintptr_t)lay_out(plan, NULL));
    lay_out(plan, memory);
    run_memset(run, memory, 0, (char *)plan->starts - memory);
    for_chunks(scatter, plan->picks, plan->task.index.memory,
               [&](unsigned blocks, struct range picks) {
                   run_launch(run, find_groups, blocks, ATOMIC_THREADS, 0, *plan, binning, picks);
               });
    unsigned blocks = divide_up(plan->picks, ATOMIC_THREADS);
    struct row_counts *counts = (struct row_counts *)run->mailbox;
    run_launch(run, place_groups, blocks, ATOMIC_THREADS, 0, *plan);
    run_launch(run, list_members, blocks, ATOMIC_THREADS, 0, *plan, counts);
    return run_wait(run) ? *counts : row_counts{};
}

bool scatter_rows(struct scatter *scatter) {
    if (!groups_pay(&scatter->task))
        return false;
    struct run *run = scatter->run;
    struct row_plan plan = {scatter->task, {}, scatter->report};
    plan.picks = atomic_pick_count(&plan.task);
    struct row_counts counts = make_groups(scatter, &plan);
    if (counts.most_rows > MOST_GROUP_ROWS) {
        run_memset(run, scatter->report, 0, sizeof *scatter->report);
        return false;
    }
    uint64_t width = plan.task.recipe.inner, spacing = divide_up(width, COLUMNS_AT_ONCE);
    int type = plan.task.input.type;
    scatter_place_changes(scatter, counts.groups * width, false, false);
    scatter->changes.row_width = width;
    plan.changes = scatter->changes;
    plan.partials = (double2 *)run_scratch(run, counts.partials * width * sizeof(double2));
    auto sum = type == TYPE_F64   ? sum_parts_for<TYPE_F64, wide>(plan.task)
               : type == TYPE_F32 ? sum_parts_for<TYPE_F32, unsigned>(plan.task)
               : type == TYPE_F16 ? sum_parts_for<TYPE_F16, uint16_t>(plan.task)
                                  : sum_parts_for<TYPE_BF16, uint16_t>(plan.task);
    for_chunks(scatter, counts.parts * spacing, plan.task.input.memory,
               [&](unsigned blocks, struct range threads) {
                   run_launch(run, sum, blocks, ATOMIC_THREADS, 0, plan, spacing, threads);
               });
    for_chunks(scatter, counts.long_groups * width, MEMORY_DEVICE,
               [&](unsigned blocks, struct range threads) {
                   run_launch(run, join_parts, blocks, ATOMIC_THREADS, 0, plan, threads);
               });
    return true;
}
