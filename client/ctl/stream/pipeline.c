#include "client/ctl/stream/pipeline.h"

#include "client/ctl/base/progress.h"
#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/base/stop.h"
#include "client/ctl/stream/together.h"

#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

enum { JOBS_AT_ONCE = 4, COPY_BYTES = 1 << 20 /* at a time, from one file to another */ };

struct array_job {
    const char *name;
    gpujob_job job;
    uint64_t number;
    struct array_job *prev, *next;
};

struct pipeline_run {
    const struct array_job *next;   /* of the large ones */
    const struct array_job *failed; /* the earliest, or NULL */
    gpujob_result *tallies, failure;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of the progress bar and a run */

static bool advance(size_t bytes) {
    pthread_mutex_lock(&lock);
    progress_advance(bytes);
    pthread_mutex_unlock(&lock);
    return true;
}

static bool read_stored(void *array, uint64_t offset, void *data, size_t bytes) {
    size_t size = gpujob_type_size(((const struct array *)array)->type);
    return array_read(array, offset / size, bytes / size, data) && advance(bytes);
}

static bool write_stored(void *array, uint64_t offset, const void *data, size_t bytes) {
    size_t size = gpujob_type_size(((const struct array *)array)->type);
    return array_write(array, offset / size, bytes / size, data) && advance(bytes);
}

gpujob_array operand_of(const struct array *array) {
    if (array->buffer)
        return array_slice(array, 0, array->shape.count);
    struct {
        gpujob_storage storage;
        struct array array;
    } *kept = scope_allocate(1, sizeof *kept);
    kept->array = *array;
    kept->storage = (gpujob_storage){read_stored, write_stored, &kept->array};
    return gpujob_stored(&kept->storage, array->type, 0, array->shape.count);
}

static uint64_t file_bytes(gpujob_array operand) {
    return operand.place == GPUJOB_STORED ? local_bytes(operand) : 0;
}

void pipeline_add(struct pipeline *pipeline, gpujob_job job, const struct array *output,
                  const struct array *input) {
    job.input = input ? operand_of(input) : job.input;
    job.output = output ? operand_of(output) : job.output;
    const char *name = input ? input->name : output ? output->name : "a job";
    struct array_job *added = scope_allocate(1, sizeof *added);
    *added = (struct array_job){name, job, .number = pipeline->count++};
    pipeline->bytes += file_bytes(job.input) + file_bytes(job.output) + file_bytes(job.aux);
    bool is_small =
        job.kind &&
        local_bytes(job.input) + local_bytes(job.output) + local_bytes(job.aux) <= SMALL_JOB;
    struct array_job **list = is_small ? &pipeline->small : &pipeline->large;
    pipeline->large_count += !is_small;
    DL_APPEND(*list, added);
}

/* Its failure has been recorded as a problem. */
static bool copy_between_files(const struct array_job *copy) {
    const gpujob_storage *from = copy->job.input.data, *to = copy->job.output.data;
    uint64_t total = file_bytes(copy->job.input), done = 0;
    void *data = malloc(COPY_BYTES);
    for (size_t bytes; data && (bytes = smaller(total - done, COPY_BYTES)) &&
                       read_stored(from->context, done, data, bytes) &&
                       write_stored(to->context, done, data, bytes);)
        done += bytes;
    free(data);
    return done == total || refuse("%s: cannot be copied", copy->name);
}

static void run_job(const struct array_job *array_job, gpujob_result *result) {
    gpujob_job job = array_job->job;
    job.timeout_us = microseconds_left();
    if (!may_continue())
        result->status = GPUJOB_CANCELLED;
    else if (job.kind)
        gpujob_run(session(), &job, result);
    else if (job.input.place == GPUJOB_STORED && job.output.place == GPUJOB_STORED)
        result->status = copy_between_files(array_job) ? GPUJOB_OK : GPUJOB_SYSTEM_ERROR;
    else if (gpujob_copy(session(), job.output, job.input))
        *result = *gpujob_error();
}

/* These two need the lock. */
static bool is_wanted(const struct pipeline_run *run, const struct array_job *array_job) {
    return array_job && (!run->failed || array_job->number < run->failed->number);
}

static void record(struct pipeline_run *run, const struct array_job *array_job,
                   const gpujob_result *result) {
    if (result->status == GPUJOB_OK) {
        gpujob_result_merge(run->tallies, result, &array_job->job);
    } else if (is_wanted(run, array_job)) {
        run->failed = array_job;
        run->failure = *result;
    }
}

static void *run_large_jobs(void *argument) {
    struct pipeline_run *run = argument;
    pthread_mutex_lock(&lock);
    while (is_wanted(run, run->next)) {
        const struct array_job *array_job = run->next;
        gpujob_result result = {0};
        run->next = array_job->next;
        pthread_mutex_unlock(&lock);
        run_job(array_job, &result);
        pthread_mutex_lock(&lock);
        record(run, array_job, &result);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void run_small_jobs(struct pipeline_run *run, const struct array_job *first) {
    gpujob_job jobs[MOST_TOGETHER];
    gpujob_result results[MOST_TOGETHER];
    pthread_mutex_lock(&lock);
    while (is_wanted(run, first)) {
        size_t count = 0;
        for (const struct array_job *each = first; each && count < MOST_TOGETHER; each = each->next)
            jobs[count++] = each->job;
        pthread_mutex_unlock(&lock);
        bool ran = run_together(jobs, count, results);
        pthread_mutex_lock(&lock);
        for (size_t i = 0; i < count; i++, first = first->next)
            record(run, first, ran ? &results[i] : &(gpujob_result){.status = GPUJOB_CANCELLED});
    }
    pthread_mutex_unlock(&lock);
}

bool pipeline_run(const struct pipeline *pipeline, gpujob_result *tallies) {
    struct pipeline_run run = {pipeline->large, .tallies = tallies ? tallies : &(gpujob_result){0}};
    pthread_t threads[JOBS_AT_ONCE];
    size_t started = 0;
    progress_begin(pipeline->bytes);
    while (started + 1 < smaller(pipeline->large_count, JOBS_AT_ONCE) &&
           pthread_create(&threads[started], NULL, run_large_jobs, &run) == 0)
        started++;
    run_small_jobs(&run, pipeline->small);
    run_large_jobs(&run);
    while (started)
        pthread_join(threads[--started], NULL);
    progress_end();
    return !run.failed || session_check_result(&run.failure, run.failed->name);
}

bool pipeline_run_one(gpujob_job job, const struct array *output, const struct array *input,
                      gpujob_result *tallies) {
    struct pipeline pipeline = {0};
    pipeline_add(&pipeline, job, output, input);
    DL_CONCAT(pipeline.large, pipeline.small); /* it has nothing to go together with */
    pipeline.small = NULL;
    return pipeline_run(&pipeline, tallies);
}
