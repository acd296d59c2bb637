/* A large atomic task from start to end, and the replay of a journal. The kernels that change the
 * target look at the report first, so the host need not wait before it queues them. */
#include "kernels/cuda/atomic/atomic.cuh"

/* A longer task keeps its new values in scratch, so that it can be cancelled to the last. */
enum { MOST_IN_PLACE = 1 << 25 };

enum { COMMITS_AT_ONCE = 4 };

static __global__ void seal(const __grid_constant__ struct task task, struct changes changes,
                            const struct report *report) {
    if (!report_has_fault(report))
        journal_seal(&task, &changes, report);
}

/* As changes_commit, with several loads in flight. */
template <unsigned size>
static __global__ void __launch_bounds__(ATOMIC_THREADS)
    commit(struct changes changes, const __grid_constant__ struct task task,
           const struct report *report, struct range slots) {
    const unsigned tile = COMMITS_AT_ONCE * ATOMIC_THREADS;
    if (report && report_has_fault(report))
        return;
    for (uint64_t at = slots.begin + blockIdx.x * tile + threadIdx.x; at < slots.end;
         at += gridDim.x * tile) {
        uint64_t elements[COMMITS_AT_ONCE], values[COMMITS_AT_ONCE], words[COMMITS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < COMMITS_AT_ONCE; i++) {
            uint64_t slot = at_most(at + i * ATOMIC_THREADS, slots.end - 1);
            values[i] = element_load(changes.values, size, slot);
            words[i] = changes.remainders ? changes.remainders[slot] : 0;
            elements[i] = changes_element_in_rows(&changes, slot);
        }
#pragma unroll
        for (int i = 0; i < COMMITS_AT_ONCE; i++)
            if (at + i * ATOMIC_THREADS < slots.end && elements[i] < task.output.count)
                element_commit(&task, size, elements[i], values[i],
                               changes.remainders ? &words[i] : NULL);
    }
}

static void scatter_commit(struct scatter *scatter) {
    struct span target = scatter->task.output;
    unsigned size = type_size(target.type);
    auto kernel = size == 1 ? commit<1> : size == 2 ? commit<2> : size == 4 ? commit<4> : commit<8>;
    scatter->target_changing = true;
    for_chunks(
        scatter, scatter->changes.count, target.memory, [&](unsigned blocks, struct range slots) {
            blocks = at_most(blocks,
                             divide_up(slots.end - slots.begin, COMMITS_AT_ONCE * ATOMIC_THREADS));
            run_launch(scatter->run, kernel, blocks, ATOMIC_THREADS, 0, scatter->changes,
                       scatter->task, scatter->report, slots);
        });
}

void scatter_place_changes(struct scatter *scatter, uint64_t count, bool dense, bool in_place) {
    const struct task *task = &scatter->task;
    void *memory = NULL;
    if (task->journal) {
        run_memset(scatter->run, &task->journal->stamp, 0, sizeof task->journal->stamp);
        memory = task->journal + 1;
    } else if (!in_place || !dense) {
        memory = run_scratch(scatter->run, changes_bytes(task, count, dense));
    }
    scatter->changes = changes_at(memory, count, dense, atomic_stores_remainders(task));
    if (in_place)
        scatter->changes.values = NULL;
}

static void find_changes(struct scatter *scatter) {
    const struct task *task = &scatter->task;
    uint64_t count = atomic_slot_count(task);
    scatter_place_changes(scatter, count, atomic_is_dense(task),
                          finishes_in_place(task) &&
                              std::max(scatter->updates, count) <= MOST_IN_PLACE);
    scatter_prepare(scatter);
    if (task->fetch.memory == MEMORY_NONE)
        scatter_fold(scatter);
    else
        scatter_fetch(scatter);
}

static void scatter_in_steps(struct scatter *scatter) {
    scatter->report = (struct report *)run_zeros(scatter->run, sizeof *scatter->report).address;
    if (!scatter_rows(scatter))
        find_changes(scatter);
    if (scatter->task.journal)
        run_launch(scatter->run, seal, 1, 1, 0, scatter->task, scatter->changes, scatter->report);
    if (scatter->changes.values)
        scatter_commit(scatter);
}

void cuda_atomic(struct run *run) {
    struct task given = *run->task;
    atomic_resolve(&given);
    struct scatter scatter = {run, given, atomic_update_count(&given)};
    if (!scatter_at_once(&scatter))
        scatter_in_steps(&scatter);
    if (const struct report *report = scatter_wait(&scatter))
        report_conclude(report, &given, run->outcome);
}

void cuda_atomic_replay(struct run *run) {
    const struct task *task = run->task;
    struct journal *header = (struct journal *)run->mailbox;
    run_copy(run, header, task->journal, sizeof *header);
    if (!run_wait(run))
        return;
    if (!journal_is_replayable(header, task)) {
        run->outcome->status = STATUS_NOT_FOUND;
        return;
    }
    struct scatter scatter = {run, *task};
    scatter.changes = journal_changes(task->journal, header);
    run->outcome->tallies.left_out = header->left_out;
    scatter_commit(&scatter);
}
