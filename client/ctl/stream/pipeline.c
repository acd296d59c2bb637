#include "client/ctl/stream/pipeline.h"

#include "client/ctl/base/progress.h"
#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/base/stop.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    JOBS_AT_ONCE = 4,
    SMALL_JOB = 128 << 10, /* bytes: such a job is done before another thread has woken */
    COPY_BYTES = 1 << 20,  /* at a time, from one file to another */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of the progress bar and a pipeline */

struct pipeline {
    const struct array_job *next, *end; /* a failure brings the end forward to itself */
    gpujob_result *tallies, failure;
};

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

static void set_operand(gpujob_array *operand, gpujob_storage *storage, const struct array *array) {
    *storage = (gpujob_storage){read_stored, write_stored, (void *)array};
    if (array)
        *operand = array->buffer ? array_slice(array, 0, array->shape.count)
                                 : gpujob_stored(storage, array->type, 0, array->shape.count);
}

/* Its failure has been recorded as a problem. */
static gpujob_status copy_between_files(const struct array_job *array_job) {
    uint64_t total = array_bytes(array_job->input), done = 0;
    void *data = malloc(COPY_BYTES);
    for (size_t bytes; data && (bytes = smaller(total - done, COPY_BYTES)) &&
                       read_stored((void *)array_job->input, done, data, bytes) &&
                       write_stored((void *)array_job->output, done, data, bytes);)
        done += bytes;
    free(data);
    return done == total || refuse("%s: cannot be copied", array_job->name) ? GPUJOB_OK
                                                                            : GPUJOB_SYSTEM_ERROR;
}

static void run_job(const struct array_job *array_job, gpujob_result *result) {
    gpujob_job job = array_job->job;
    gpujob_storage storages[3];
    set_operand(&job.input, &storages[0], array_job->input);
    set_operand(&job.output, &storages[1], array_job->output);
    set_operand(&job.aux, &storages[2], array_job->aux);
    job.timeout_us = microseconds_left();
    if (!may_continue())
        result->status = GPUJOB_CANCELLED;
    else if (job.kind)
        gpujob_run(session(), &job, result);
    else if (!array_job->input->buffer && !array_job->output->buffer)
        result->status = copy_between_files(array_job);
    else if (gpujob_copy(session(), job.output, job.input))
        *result = *gpujob_error();
}

static void *run_jobs(void *argument) {
    struct pipeline *pipeline = argument;
    pthread_mutex_lock(&lock);
    while (pipeline->next < pipeline->end) {
        const struct array_job *array_job = pipeline->next++;
        gpujob_result result = {0};
        pthread_mutex_unlock(&lock);
        run_job(array_job, &result);
        pthread_mutex_lock(&lock);
        if (result.status == GPUJOB_OK) {
            gpujob_result_merge(pipeline->tallies, &result, &array_job->job);
        } else if (array_job < pipeline->end) {
            pipeline->end = array_job;
            pipeline->failure = result;
        }
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static uint64_t file_bytes(const struct array *array) {
    return array && !array->buffer ? array_bytes(array) : 0;
}

bool pipeline_run(const struct array_job *array_jobs, size_t count, gpujob_result *tallies) {
    gpujob_result unwanted = {0};
    struct pipeline pipeline = {array_jobs, array_jobs + count,
                                .tallies = tallies ? tallies : &unwanted};
    uint64_t bytes = 0;
    for (const struct array_job *array_job = array_jobs; array_job < array_jobs + count;
         array_job++)
        bytes += file_bytes(array_job->input) + file_bytes(array_job->output) +
                 file_bytes(array_job->aux);
    progress_begin(bytes);
    pthread_t threads[JOBS_AT_ONCE];
    size_t started = 0, wanted = bytes > count * SMALL_JOB ? smaller(count, JOBS_AT_ONCE) : 1;
    while (started + 1 < wanted &&
           pthread_create(&threads[started], NULL, run_jobs, &pipeline) == 0)
        started++;
    run_jobs(&pipeline);
    while (started)
        pthread_join(threads[--started], NULL);
    progress_end();
    return !pipeline.failure.status || session_check_result(&pipeline.failure, pipeline.end->name);
}
