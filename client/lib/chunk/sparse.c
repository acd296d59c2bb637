/* A few updates into a huge plain target. The elements that they touch are gathered, in order, into
 * a compact target, the job runs on that, and they are put back. The updates keep their positions,
 * so only a target element's index or a bad index's value needs translating in a failure. */
#include "client/lib/base/result.h"
#include "client/lib/chunk/cuts.h"
#include "proto/bin.h"
#include "proto/number.h"

/* Sorting an update costs about as much as copying this much of the target. */
enum { TARGET_BYTES_FOR_AN_UPDATE = 1024 };

struct compaction {
    uint64_t updates;
    void *index; /* a copy of the job's indices or coordinates */
    uint64_t
        *elements; /* each update's, or NO_ELEMENT; then what stands for it in the compact job */
    uint64_t *touched; /* ascending */
    uint64_t touched_count;
    char *target;
};

static void free_compaction(struct compaction *compaction) {
    free(compaction->index);
    free(compaction->elements);
    free(compaction->touched);
    free(compaction->target);
}

static unsigned binning_rank(const struct checked_job *job) {
    uint64_t axes = role_bytes(job, ROLE_AUX) / sizeof(struct bin_axis);
    return job->wire.recipe.flags & FLAG_BIN ? (unsigned)axes : 0;
}

static uint64_t update_count(const struct checked_job *job) {
    return job->wire.operands[ROLE_INDEX].count / MAX(binning_rank(job), 1);
}

/* A stochastic sum draws its bits by the element's place in the target, which must then stay. */
bool is_sparse(const struct checked_job *job) {
    uint64_t target_bytes = role_plain_bytes(job, ROLE_OUTPUT);
    bool drawn_by_element =
        job->wire.recipe.op == OP_ADD && job->wire.recipe.round == ROUND_STOCHASTIC;
    return target_bytes / TARGET_BYTES_FOR_AN_UPDATE > update_count(job) && !drawn_by_element &&
           !role_is_named(job, ROLE_INDEX);
}

static void find_elements(const struct checked_job *job, struct compaction *compaction) {
    int type = (int)job->wire.operands[ROLE_INDEX].type;
    struct binning binning = {.rank = binning_rank(job)};
    for (unsigned i = 0; i < binning.rank; i++) {
        struct bin_axis axis;
        memcpy(&axis, (const char *)job->wire.operands[ROLE_AUX].data + i * sizeof axis,
               sizeof axis);
        binning.rulers[i] = ruler_of(axis);
    }
    uint64_t limit = MIN(job->wire.operands[ROLE_OUTPUT].count - 1, type_max_bits(type));
    for (uint64_t i = 0; i < compaction->updates; i++) {
        if (binning.rank) {
            compaction->elements[i] = binning_element(&binning, compaction->index, type, i);
        } else {
            uint64_t index = element_load(compaction->index, type_size(type), i);
            compaction->elements[i] = index <= limit ? index : NO_ELEMENT;
        }
    }
}

static int compare_elements(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void renumber(struct compaction *compaction) {
    uint64_t *touched = compaction->touched;
    uint64_t count = 0;
    memcpy(touched, compaction->elements, compaction->updates * sizeof *touched);
    qsort(touched, compaction->updates, sizeof *touched, compare_elements);
    for (uint64_t i = 0; i < compaction->updates && touched[i] != NO_ELEMENT; i++)
        if (!count || touched[i] != touched[count - 1])
            touched[count++] = touched[i];
    compaction->touched_count = count;
    for (uint64_t i = 0; i < compaction->updates; i++) {
        const uint64_t *found =
            bsearch(&compaction->elements[i], touched, count, sizeof *touched, compare_elements);
        compaction->elements[i] = found ? (uint64_t)(found - touched) : NO_ELEMENT;
    }
}

static void move_touched(const struct compaction *compaction, gpujob_array target, bool inward) {
    size_t size = type_size((int)target.type);
    for (uint64_t i = 0; i < compaction->touched_count; i++) {
        char *callers = (char *)target.data + compaction->touched[i] * size;
        char *compact = compaction->target + i * size;
        memcpy(inward ? compact : callers, inward ? callers : compact, size);
    }
}

/* Points become the middles of unit bins on one axis, or fall far outside it. */
static void bin_compactly(struct checked_job *compact, struct compaction *compaction,
                          const struct bin_axis *axis) {
    for (uint64_t i = 0; i < compaction->updates; i++) {
        double middle = (double)compaction->elements[i] + 0.5;
        memcpy(&compaction->elements[i], &middle, sizeof middle);
    }
    compact->wire.operands[ROLE_INDEX].type = TYPE_F64;
    set_array(compact, ROLE_AUX, gpujob_plain(axis, GPUJOB_F64, sizeof *axis / sizeof(double)));
}

static void translate_failure(gpujob_result *failure, const struct checked_job *job,
                              const struct compaction *compaction) {
    gpujob_type type = job->wire.operands[ROLE_INDEX].type;
    uint64_t update = failure->first_bad_index - job->wire.recipe.base;
    if (failure->status == GPUJOB_BAD_INDEX && update < compaction->updates) {
        failure->first_bad_bits = element_load(compaction->index, type_size((int)type), update);
        failure->first_bad_type = type;
    } else if (failure->status == GPUJOB_DOES_NOT_FIT && job->wire.recipe.op == OP_ADD &&
               failure->first_bad_index < compaction->touched_count) {
        failure->first_bad_index = compaction->touched[failure->first_bad_index];
    }
    result_describe(failure, job_array(job, ROLE_OUTPUT));
}

static bool copy_index(struct chunked_run *run, const struct checked_job *job,
                       struct compaction *compaction) {
    gpujob_array index = job_array(job, ROLE_INDEX);
    uint64_t list_bytes = compaction->updates * sizeof(uint64_t);
    compaction->index = run_allocate(run, array_bytes(index));
    compaction->elements = run_allocate(run, list_bytes);
    compaction->touched = run_allocate(run, list_bytes);
    compaction->target = run_allocate(run, list_bytes + sizeof(uint64_t));
    if (!compaction->index || !compaction->elements || !compaction->touched || !compaction->target)
        return false;
    if (index.place == GPUJOB_SLICE && index.count)
        run_copy(run, gpujob_plain(compaction->index, index.type, index.count), index);
    else if (index.count)
        memcpy(compaction->index, index.data, array_bytes(index));
    return !run->stopped;
}

void run_sparse(struct chunked_run *run, const struct checked_job *job) {
    gpujob_array target = job_array(job, ROLE_OUTPUT);
    __attribute__((cleanup(free_compaction))) struct compaction compaction = {
        .updates = update_count(job)};
    if (!copy_index(run, job, &compaction))
        return;
    link_unlock(run->link);
    find_elements(job, &compaction);
    renumber(&compaction);
    move_touched(&compaction, target, true);
    link_lock(run->link);

    uint64_t count = MAX(compaction.touched_count, 1);
    struct bin_axis axis = {0, (double)count, (double)count};
    struct checked_job compact = *job;
    set_array(&compact, ROLE_OUTPUT, gpujob_plain(compaction.target, target.type, count));
    set_array(&compact, ROLE_INDEX,
              gpujob_plain(compaction.elements, GPUJOB_U64, compaction.updates));
    if (binning_rank(job))
        bin_compactly(&compact, &compaction, &axis);
    run_whole(run, &compact);
    if (!run->total.status)
        move_touched(&compaction, target, false);
    else if (result_blames_data(&run->total))
        translate_failure(&run->total, job, &compaction);
}
