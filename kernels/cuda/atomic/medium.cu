/* A medium atomic task in one kernel, which needs nothing of the host between its steps. Its slots
 * and its table are in the first half of the stream's workspace, which it leaves as zeros, and its
 * lists and changes are in the second. */
#include "kernels/cuda/atomic/atomic.cuh"
#include "kernels/cuda/atomic/listing.cuh"
#include "kernels/cuda/atomic/nearby.cuh"
#include "kernels/cuda/atomic/steps.cuh"

enum {
    HALF_WORKSPACE = WORKSPACE_BYTES / 2,
    NEARBY_BYTES = 16 << 10,
    BLOCKS_PER_SM = 4,
    UPDATES_PER_BLOCK = 512,
    MOST_POINTS = 1 << 27,   /* so that the kernel stays brief */
    MOST_I32_SUMS = 1 << 23, /* updates. Past these limits, a lane's kernels are quicker. */
    MOST_UPDATES = 1 << 19,
    MOST_SLOTS = 1 << 18,
    MOST_ON_HOST = 1 << 17,
};

static_assert(MOST_COUNTED_BINS * sizeof(wide) <= NEARBY_BYTES, "a block has all the counts");

/* Starts as zeros. */
struct medium_scratch {
    struct report report;
    alignas(128) unsigned tickets;
    alignas(128) unsigned parts_done;
};

struct medium_plan {
    struct pass pass;
    struct listing listing; /* without slots if the task's own operands will do */
    struct medium_scratch *scratch;
    void *words;
    unsigned room;
    struct gate gate;
};

/* Each step has as many parts as the grid has blocks, but a block draws a ticket for each part that
 * it takes. So it waits only for blocks that have begun, and they need not all fit the GPU. */
struct whole_grid {
    void *words;
    unsigned room;
    const struct binning &binning;
    struct medium_scratch *scratch;
    unsigned *ticket; /* in shared memory */
    unsigned end;     /* of the tickets of the steps so far */

    template <class Work> __device__ __forceinline__ void take_parts(Work work, bool tells) {
        for (end += gridDim.x; *ticket < end; __syncthreads()) {
            work({*ticket - (end - gridDim.x), gridDim.x});
            __syncthreads();
            if (threadIdx.x == WARP)
                *ticket = atomicAdd(&scratch->tickets, 1U);
            if (tells && !threadIdx.x)
                count_release(&scratch->parts_done);
        }
    }

    template <class Work> __device__ __forceinline__ void last(Work work) {
        take_parts(work, false);
    }

    template <class Work> __device__ __forceinline__ void step(Work work) {
        take_parts(work, true);
        for (unsigned done = 0; !threadIdx.x && done < end;)
            done = count_acquire(&scratch->parts_done);
        __syncthreads();
    }

    /* Once for the block, since all warps come at the same time. */
    __device__ void note(struct report *report, struct extremes extremes) {
        __shared__ struct extremes warps[TEAM_THREADS / WARP];
        extremes = warp_extremes(extremes);
        if (threadIdx.x % WARP == 0)
            warps[threadIdx.x / WARP] = extremes;
        __syncthreads();
        if (threadIdx.x < WARP)
            report_extremes(report, warps[threadIdx.x % (TEAM_THREADS / WARP)]);
    }

    template <class Folder, class Index>
    __device__ __forceinline__ void fold(const struct pass &pass, const struct slots &slots,
                                         struct range updates) {
        struct layout layout = plan_layout(pass, NEARBY_BYTES, updates.end - updates.begin);
        fold_nearby<Folder, Index, TEAM_THREADS>(pass, slots, layout, updates, 0, 1);
    }

    __device__ void count(const struct pass &pass, const struct slots &slots, struct range points) {
        wide *counts = (wide *)dynamic_shared();
        count_points<TEAM_THREADS>(pass, binning, points, counts);
        for (unsigned bin = threadIdx.x; bin < slots.count; bin += TEAM_THREADS)
            atomic_add_unless_zero((uint64_t *)words + bin, counts[bin]);
    }

    /* Each thread clears the slots that it has finished. */
    __device__ void release(const struct slots &slots, struct range part) {
        for (unsigned slot = part.begin + threadIdx.x; slot < part.end; slot += TEAM_THREADS) {
            for (int digit = 0; digit < slots.form.window.digits; digit++)
                element_store(words, slots.form.word_size, digit * slots.count + slot, 0);
            if (slots.form.fold == FOLD_DIGITS)
                slots_marks(&slots)[slot] = 0;
        }
    }
};

static __device__ __noinline__ struct extremes
list_part(const struct listing &listing, struct report *report, struct range updates) {
    return list_updates(listing, report, updates.begin + threadIdx.x, updates.end, TEAM_THREADS);
}

template <class Folder>
static __global__ void __launch_bounds__(TEAM_THREADS, BLOCKS_PER_SM)
    run_medium(const __grid_constant__ struct medium_plan plan) {
    __shared__ struct pass pass;
    __shared__ unsigned ticket;
    if (threadIdx.x < sizeof pass / sizeof(uint64_t))
        ((uint64_t *)&pass)[threadIdx.x] = ((const uint64_t *)&plan.pass)[threadIdx.x];
    struct passage passage(plan.gate);
    if (!passage.is_open())
        return;
    if (!threadIdx.x)
        ticket = atomicAdd(&plan.scratch->tickets, 1U);
    __syncthreads();

    struct whole_grid team = {plan.words, plan.room, plan.listing.binning, plan.scratch, &ticket};
    const struct listing &listing = plan.listing;
    if (listing.slots)
        team.step([&](struct block_place place) {
            team.note(pass.report,
                      list_part(listing, pass.report, part_of(listing.updates, place)));
        });
    if (listing.table) /* which nothing reads any more */
        for (unsigned at = blockIdx.x * TEAM_THREADS + threadIdx.x; at < listing.updates;
             at += gridDim.x * TEAM_THREADS)
            ((uint4 *)listing.table)[at] = {};
    team_run<Folder>(team, pass);
}

static bool touches_host(const struct task *task) {
    return task->index.memory == MEMORY_HOST || task->input.memory == MEMORY_HOST;
}

static bool needs_listing(const struct task *task) {
    return !counts_points(task) &&
           (!atomic_is_dense(task) || !updates_are_plain(task) || touches_host(task));
}

static uint64_t own_changes_bytes(const struct task *task) {
    uint64_t bytes = changes_bytes(task, atomic_slot_count(task), atomic_is_dense(task));
    return divide_up(bytes, PACK_BYTES) * PACK_BYTES;
}

/* For a resolved task. A search of uneven edges would cross PCIe at each step. */
static bool is_medium(const struct task *task) {
    uint64_t updates = atomic_update_count(task), slots = atomic_slot_count(task);
    bool sums = adds_blindly(*task) && task->output.type == TYPE_I32;
    bool on_host = touches_host(task) || task->output.memory == MEMORY_HOST;
    uint64_t most = on_host               ? MOST_ON_HOST
                    : counts_points(task) ? MOST_POINTS
                    : sums                ? MOST_I32_SUMS
                                          : MOST_UPDATES;
    return updates <= most && (sums || slots <= MOST_SLOTS) && updates && slots &&
           task->fetch.memory == MEMORY_NONE && task->aux.count == 3 * binning_rank(task) &&
           own_changes_bytes(task) + (needs_listing(task) ? listing_bytes(task) : 0) <=
               HALF_WORKSPACE &&
           (atomic_is_dense(task) || table_bytes(task) <= HALF_WORKSPACE / 2);
}

static void launch_medium(struct run *run, const struct task *task, void *scratch,
                          struct gate gate) {
    char *zeros = run_workspace(run), *rest = zeros + HALF_WORKSPACE;
    bool dense = atomic_is_dense(task);
    struct medium_plan plan = {{*task, task->index}, {}, (struct medium_scratch *)scratch, zeros};
    struct pass &pass = plan.pass;
    plan.room = HALF_WORKSPACE - (dense ? 0 : table_bytes(task));
    plan.gate = gate;
    pass.report = &plan.scratch->report;
    pass.changes = changes_at(task->journal ? (void *)(task->journal + 1) : rest,
                              atomic_slot_count(task), dense, atomic_stores_remainders(task));
    if (finishes_in_place(task))
        pass.changes.values = NULL;
    pass.counts_points = counts_points(task);
    plan.listing = {*task, {}, (wide *)pass.changes.elements};
    binning_prepare(&plan.listing.binning, task);
    if (needs_listing(task)) {
        listing_place(&plan.listing, rest + own_changes_bytes(task),
                      dense ? NULL : zeros + plan.room);
        pass.listed = listing_slots(plan.listing);
        pass.task.input = listing_values(plan.listing);
    }
    pass_open(&pass, !plan.listing.slots);
    unsigned blocks =
        at_most(divide_up(std::max(pass.listed.count, pass.changes.count), UPDATES_PER_BLOCK),
                BLOCKS_PER_SM * device_limits.multiprocessors);
    auto kernel = with_team_folder(pass, [](auto folder) { return run_medium<decltype(folder)>; });
    run_launch(run, pass_sums_i32(pass) && !pass.counts_points ? run_medium<sum_folder> : kernel,
               blocks, TEAM_THREADS, NEARBY_BYTES, plan);
}

bool scatter_at_once(struct scatter *scatter) {
    if (!is_medium(&scatter->task) || !run_workspace(scatter->run))
        return false;
    void *scratch = run_zeros(scatter->run, sizeof(struct medium_scratch)).address;
    scatter->report = (struct report *)scratch;
    launch_medium(scatter->run, &scatter->task, scratch, {});
    return true;
}

const struct bundler *atomic_bundler() {
    static const struct bundler bundler = {
        1,
        [](const struct task *given) {
            struct task task = *given;
            atomic_resolve(&task);
            return is_medium(&task);
        },
        [](const struct task *) { return false; },
        [](const struct task *) { return sizeof(struct medium_scratch); },
        [](const struct task *, const struct task *) { return false; },
        [](struct run *run, const struct medium_task *tasks, unsigned, struct gate gate) {
            struct task task = *tasks->task;
            atomic_resolve(&task);
            launch_medium(run, &task, tasks->scratch, gate);
        }};
    return &bundler;
}
