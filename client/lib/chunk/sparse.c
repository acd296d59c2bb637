/* A few updates into a huge plain target. The rows that they touch, which are single elements
 * unless the job has a width, are gathered in order into a compact target, the job runs on that,
 * and they are put back. The updates keep their positions, so only a target element's index or a
 * bad index's value needs translating in a failure. */
#include "client/lib/base/result.h"
#include "client/lib/chunk/cuts.h"
#include "proto/bin.h"
#include "proto/number.h"

/* Sorting an index costs about as much as copying this much of the target. */
enum { TARGET_BYTES_FOR_A_PICK = 1024 };

struct compaction {
    uint64_t picks, row_bytes;
    void *index;       /* a copy of the job's indices or coordinates */
    double *axes;      /* an aligned copy */
    uint64_t *rows;    /* each pick's, or NO_ELEMENT; then what stands for it in the compact job */
    uint64_t *touched; /* ascending */
    uint64_t touched_count;
    char *target;
};

static void free_compaction(struct compaction *compaction) {
    free(compaction->index);
    free(compaction->axes);
    free(compaction->rows);
    free(compaction->touched);
    free(compaction->target);
}

static uint64_t binning_rank(const struct checked_job *job) {
    return bin_rank(&job->wire.recipe, job->wire.operands[ROLE_AUX].count);
}

static uint64_t row_bytes(const struct checked_job *job) {
    return row_width(&job->wire.recipe) * type_size(job->wire.operands[ROLE_OUTPUT].type);
}

static uint64_t pick_count(const struct checked_job *job) {
    return job->wire.operands[ROLE_INDEX].count / MAX(binning_rank(job), 1);
}

/* A stochastic sum draws its bits by the element's place in the target, which must then stay. */
bool is_sparse(const struct checked_job *job) {
    uint64_t target_bytes = role_plain_bytes(job, ROLE_OUTPUT);
    bool drawn_by_element =
        job->wire.recipe.op == OP_ADD && job->wire.recipe.round == ROUND_STOCHASTIC;
    return target_bytes / MAX(TARGET_BYTES_FOR_A_PICK, 2 * row_bytes(job)) > pick_count(job) &&
           !drawn_by_element && !role_is_named(job, ROLE_INDEX);
}

static void find_rows(const struct checked_job *job, struct compaction *compaction) {
    int type = (int)job->wire.operands[ROLE_INDEX].type;
    uint64_t rows = role_bytes(job, ROLE_OUTPUT) / compaction->row_bytes;
    struct binning binning;
    binning_read(&binning, &job->wire.recipe, compaction->axes, job->wire.operands[ROLE_AUX].count);
    for (uint64_t i = 0; i < compaction->picks; i++) {
        uint64_t row = binning.rank
                           ? binning_row(&binning, compaction->index, type, i)
                           : index_row(type, element_load(compaction->index, type_size(type), i));
        compaction->rows[i] = row < rows ? row : NO_ELEMENT;
    }
}

static int compare_rows(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void renumber(struct compaction *compaction) {
    uint64_t *touched = compaction->touched;
    uint64_t count = 0;
    memcpy(touched, compaction->rows, compaction->picks * sizeof *touched);
    qsort(touched, compaction->picks, sizeof *touched, compare_rows);
    for (uint64_t i = 0; i < compaction->picks && touched[i] != NO_ELEMENT; i++)
        if (!count || touched[i] != touched[count - 1])
            touched[count++] = touched[i];
    compaction->touched_count = count;
    for (uint64_t i = 0; i < compaction->picks; i++) {
        const uint64_t *found =
            bsearch(&compaction->rows[i], touched, count, sizeof *touched, compare_rows);
        compaction->rows[i] = found ? (uint64_t)(found - touched) : NO_ELEMENT;
    }
}

static void move_touched(const struct compaction *compaction, gpujob_array target, bool inward) {
    size_t size = compaction->row_bytes;
    for (uint64_t i = 0; i < compaction->touched_count; i++) {
        char *callers = (char *)target.data + compaction->touched[i] * size;
        char *compact = compaction->target + i * size;
        memcpy(inward ? compact : callers, inward ? callers : compact, size);
    }
}

/* Points become the middles of unit bins on one axis, or fall far outside it. */
static void bin_compactly(struct checked_job *compact, struct compaction *compaction,
                          const struct bin_axis *axis) {
    for (uint64_t i = 0; i < compaction->picks; i++) {
        double middle = (double)compaction->rows[i] + 0.5;
        memcpy(&compaction->rows[i], &middle, sizeof middle);
    }
    compact->wire.operands[ROLE_INDEX].type = TYPE_F64;
    compact->wire.recipe.flags &= ~FLAG_FLOW;
    compact->wire.recipe.length = 0;
    set_array(compact, ROLE_AUX, gpujob_plain(axis, GPUJOB_F64, sizeof *axis / sizeof(double)));
}

static void translate_failure(gpujob_result *failure, const struct checked_job *job,
                              const struct compaction *compaction) {
    gpujob_type type = job->wire.operands[ROLE_INDEX].type;
    uint64_t width = row_width(&job->wire.recipe), first = failure->first_bad_index;
    uint64_t pick = first - job->wire.recipe.base / width;
    if (failure->status == GPUJOB_BAD_INDEX && pick < compaction->picks) {
        failure->first_bad_bits = element_load(compaction->index, type_size((int)type), pick);
        failure->first_bad_type = type;
    } else if (failure->status == GPUJOB_DOES_NOT_FIT && job->wire.recipe.op == OP_ADD &&
               first / width < compaction->touched_count) {
        failure->first_bad_index = compaction->touched[first / width] * width + first % width;
    }
    result_describe(failure, job_array(job, ROLE_OUTPUT), job->wire.recipe.inner);
}

static bool copy_index(struct chunked_run *run, const struct checked_job *job,
                       struct compaction *compaction) {
    gpujob_array index = job_array(job, ROLE_INDEX);
    uint64_t list_bytes = compaction->picks * sizeof(uint64_t);
    compaction->index = run_allocate(run, array_bytes(index));
    compaction->rows = run_allocate(run, list_bytes);
    compaction->touched = run_allocate(run, list_bytes);
    compaction->target = run_allocate(run, (compaction->picks + 1) * compaction->row_bytes);
    uint64_t axis_bytes = binning_rank(job) ? role_bytes(job, ROLE_AUX) : 0;
    compaction->axes = run_allocate(run, axis_bytes);
    if (!compaction->index || !compaction->rows || !compaction->touched || !compaction->target ||
        !compaction->axes)
        return false;
    if (axis_bytes)
        memcpy(compaction->axes, job->wire.operands[ROLE_AUX].data, axis_bytes);
    if (index.place == GPUJOB_SLICE && index.count)
        run_copy(run, gpujob_plain(compaction->index, index.type, index.count), index);
    else if (index.count)
        memcpy(compaction->index, index.data, array_bytes(index));
    return !run->stopped;
}

void run_sparse(struct chunked_run *run, const struct checked_job *job) {
    gpujob_array target = job_array(job, ROLE_OUTPUT);
    __attribute__((cleanup(free_compaction))) struct compaction compaction = {
        .picks = pick_count(job), .row_bytes = row_bytes(job)};
    if (!copy_index(run, job, &compaction))
        return;
    link_unlock(run->link);
    find_rows(job, &compaction);
    renumber(&compaction);
    move_touched(&compaction, target, true);
    link_lock(run->link);

    uint64_t count = MAX(compaction.touched_count, 1);
    struct bin_axis axis = {0, (double)count, (double)count};
    struct checked_job compact = *job;
    set_array(&compact, ROLE_OUTPUT,
              gpujob_plain(compaction.target, target.type, count * row_width(&job->wire.recipe)));
    set_array(&compact, ROLE_INDEX, gpujob_plain(compaction.rows, GPUJOB_U64, compaction.picks));
    if (binning_rank(job))
        bin_compactly(&compact, &compaction, &axis);
    run_whole(run, &compact);
    if (!run->total.status)
        move_touched(&compaction, target, false);
    else if (result_blames_data(&run->total))
        translate_failure(&run->total, job, &compaction);
}
