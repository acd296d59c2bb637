/* The steps of a task that one kernel runs from start to end. The blocks that do so are a team:
 *
 *   step     calls work(place) for each of its parts, and returns once they are all done
 *   last     the same, but need not wait
 *   note     adds a thread's extremes to the report
 *   fold     folds a part of the updates into the slots
 *   count    the same for points.cuh
 *   release  is told that a part of the slots has been finished
 *
 * All of a block's threads call these. The team has `room` bytes for slots, at `words`. */
#pragma once

#include "kernels/cuda/atomic/loops.cuh"
#include "kernels/cuda/atomic/points.cuh"
#include "kernels/cuda/bundle.cuh"

enum { TEAM_THREADS = 256 };

/* For a task that may keep remainders or not. */
template <int type, class Bits> struct slot_folder : digit_folder<type, Bits> {
    static const bool keeps_remainders = true;

    static __device__ struct finished finish(const struct pass &pass, const struct slots &slots,
                                             unsigned slot, uint64_t element, uint64_t old) {
        return slot_finish(&pass.task, type ? type : pass.task.output.type, &slots, slot, element,
                           old);
    }
};

/* For any operation and types. A word travels as the rest of its pieces. */
struct any_folder : slot_folder<TYPE_NONE, wide> {
    static __device__ wide load(const struct pass &pass, uint64_t update) {
        return pass.task.recipe.op == OP_EXCHANGE ? update + 1 : slot_folder::load(pass, update);
    }

    static __device__ struct pieces term(const struct pass &pass, wide bits, unsigned *slot) {
        if (pass.form.fold == FOLD_DIGITS)
            return slot_folder::term(pass, bits, slot);
        return {0, 0, word_of_bits(pass.task.recipe.op, pass.task.output.type, bits)};
    }

    template <bool in_shared>
    static __device__ void add(const struct slots &slots, unsigned slot, struct pieces term) {
        if (slots.form.fold == FOLD_DIGITS)
            add_to_digits<in_shared>(slots, slot, term);
        else
            add_to_word<in_shared>(slots, slot, term.rest);
    }

    static __device__ void merge(const struct slots &to, unsigned slot, const struct slots &from,
                                 unsigned line) {
        if (from.form.fold == FOLD_DIGITS)
            slot_folder::merge(to, slot, from, line);
        else if (wide word = element_load(from.words, from.form.word_size, line))
            add_to_word<false>(to, slot, word);
    }
};

/* Returns visit(folder). Few types have a folder of their own here, since each is much code. */
#pragma nv_exec_check_disable
template <class Visit>
__host__ __device__ __forceinline__ auto with_team_folder(const struct pass &pass, Visit visit) {
    const struct task &task = pass.task;
    if (pass.counts_points)
        return visit(point_counter());
    bool adds_own = fold_of(&task) == FOLD_DIGITS && task.input.type == task.output.type;
    int type = adds_own ? task.output.type : TYPE_NONE;
    return type == TYPE_F32   ? visit(slot_folder<TYPE_F32, unsigned>())
           : type == TYPE_F64 ? visit(slot_folder<TYPE_F64, wide>())
                              : visit(any_folder());
}

/* In whole warps. */
static __device__ __forceinline__ struct range part_of(unsigned total, struct block_place place) {
    unsigned size = ((total - 1) / (place.blocks * WARP) + 1) * WARP;
    return {min(place.block * size, total), min(place.block * size + size, total)};
}

template <class Folder>
static __device__ __forceinline__ struct extremes survey_part(const struct pass &pass,
                                                              struct range updates) {
    int type = Folder::input_type(pass);
    if (pass.same_values)
        return extremes_of(type, pass.task.input.bits);
    struct extremes extremes = {};
    for (unsigned at = updates.begin + threadIdx.x; at < updates.end;
         at += LOADS_AT_ONCE * TEAM_THREADS) {
        typename Folder::Bits bits[LOADS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < LOADS_AT_ONCE; i++)
            bits[i] = Folder::load(pass, min(at + i * TEAM_THREADS, (unsigned)updates.end - 1));
#pragma unroll
        for (int i = 0; i < LOADS_AT_ONCE; i++)
            extremes_merge(&extremes, extremes_of(type, bits[i]));
    }
    return extremes;
}

/* Each block stamps the journal before it changes the target, which saves a step. */
static __device__ __forceinline__ void commit_part(const struct pass &pass, unsigned size,
                                                   struct range slots) {
    if (report_has_fault(pass.report))
        return;
    if (pass.task.journal)
        journal_stamp_for_block(&pass.task);
    for (unsigned slot = slots.begin + threadIdx.x; slot < slots.end; slot += TEAM_THREADS)
        changes_commit(&pass.changes, &pass.task, size, slot);
}

/* `pass` is the block's own, in shared memory. It has updates and slots. One whose indices have
 * been checked has been surveyed too. */
template <class Folder, class Team>
static __device__ __forceinline__ void team_run(Team &team, struct pass &pass) {
    const unsigned updates = pass.listed.count, count = pass.changes.count;
    constexpr bool counts = std::is_same_v<Folder, point_counter>;
    if constexpr (!counts && !std::is_same_v<Folder, sum_folder>)
        if (pass.checks_indices && values_need_survey(&pass.task))
            team.step([&](struct block_place place) {
                team.note(pass.report, survey_part<Folder>(pass, part_of(updates, place)));
            });
    for (unsigned first = 0, width; first < count; first += width) {
        __syncthreads();
        if (!threadIdx.x) {
            pass.form = pass_form(pass, pass.report->extremes);
            pass.first = first;
            pass.width = min(count - first, team.room / slot_bytes(pass.form));
            pass.checks_indices &= !first;
        }
        __syncthreads();
        width = pass.width;
        const struct slots slots = {team.words, width, pass.form};
        team.step([&](struct block_place place) {
            if constexpr (counts)
                team.count(pass, slots, part_of(updates, place));
            else if (type_size(pass.listed.type) == sizeof(unsigned))
                team.template fold<Folder, unsigned>(pass, slots, part_of(updates, place));
            else
                team.template fold<Folder, wide>(pass, slots, part_of(updates, place));
        });
        team.step([&](struct block_place place) {
            if (pass.task.journal && !place.block && !threadIdx.x)
                *pass.task.journal = journal_header(&pass.changes, pass.report->tallies.left_out);
            struct range part = part_of(width, place);
            finish_slots<Folder>(pass, slots, first, part.begin + threadIdx.x, part.end,
                                 TEAM_THREADS);
            team.release(slots, part);
        });
    }
    if (pass.changes.values)
        team.last([&](struct block_place place) {
            commit_part(pass, Folder::target_size(pass), part_of(count, place));
        });
}
