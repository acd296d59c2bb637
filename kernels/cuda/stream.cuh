/* What the parts of the CUDA backend share: streams, and the functions of its table. */
#pragma once

#include <atomic>

#include "kernels/cuda/fused_launch.cuh"

enum { STREAM_SCRATCH_BYTES = 1 << 20 };

/* Pinned, so that the host sees a launch end without a call into the driver. */
struct stream_page {
    alignas(256) char mailbox[MAILBOX_BYTES];
    uint64_t ended; /* the first serial number of the last launch to end */
    alignas(256) struct scratch scratches[MOST_TASKS];
};

struct stream {
    cudaStream_t queue;
    struct stream_page *page;
    char *scratch;   /* STREAM_SCRATCH_BYTES on the device */
    char *workspace; /* NULL in an urgent stream, which runs only small tasks */

    /* For launches from the loop: */
    struct progress *progress;
    char *zeros;                   /* STREAM_SCRATCH_BYTES on the device, for medium tasks */
    uint64_t serial, first_serial; /* of the last task so far, and the first of its launch */
    unsigned blocks;               /* that the launch has started */
    unsigned counted_blocks;       /* what progress->blocks_ended will reach */
    device_code late_error;        /* which ended it after some of them */
    unsigned boxes;                /* a bit for each that it has in the standing kernel */
    const struct task *tasks;
    struct outcome *outcomes;
    uint64_t polls, last_query;

    /* For a task that runs alone: */
    size_t scratch_used;
    void **borrowed; /* from the scratch pool, until the run ends */
    size_t borrowed_count;
    cudaEvent_t chunk_ends[2];
    unsigned chunks;
};

/* The current device belongs to a thread, so each function of the table starts with this. */
void use_device();

/* Keeps an error that has been dealt with from showing in a later call. */
static inline device_code handled(cudaError_t error) {
    if (error != cudaSuccess)
        cudaGetLastError();
    return error;
}

#define RETURN_ON_ERROR(call)                                                                      \
    do {                                                                                           \
        device_code error_ = handled((cudaError_t)(call));                                         \
        if (error_)                                                                                \
            return error_;                                                                         \
    } while (0)

device_code memory_open(int device, struct backend *backend);
device_code shared_memory_open(int device, struct backend *backend);
device_code plans_upload(struct conversion **on_device);
device_code launch_open(struct backend *backend);
void run_open(struct backend *backend);

/* An urgent queue's work overtakes the others'. */
static inline device_code queue_create(bool urgent, cudaStream_t *queue) {
    int lowest, highest;
    RETURN_ON_ERROR(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    return handled(
        cudaStreamCreateWithPriority(queue, cudaStreamNonBlocking, urgent ? highest : lowest));
}

device_code standing_open(const struct conversion *plans);
bool standing_is_up();
bool standing_can_take(uint32_t count);
/* Posts the first `count` of the stream's tasks, and sets its boxes. */
device_code standing_post(struct stream *stream, uint32_t count);
/* Returns whether all have ended. */
bool standing_collect(unsigned boxes, const struct task *tasks, struct outcome *outcomes);
device_code standing_error();
uint64_t standing_tasks();

/* Counts the buffers that have been given to the daemon. */
extern std::atomic<unsigned> buffers_made;

cudaError_t memory_allocate(void **address, size_t bytes, cudaStream_t queue);
void memory_trim();
device_code memory_zero(void *address, size_t bytes);
