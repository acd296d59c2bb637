/* The steps of which a job kind's host code is made. */
#include <stdlib.h>
#include <unordered_set>

#include "kernels/cuda/stream.cuh"

/* A device error outranks a failure on data, which may be no more than its symptom. */
bool run_check(struct run *run, enum stage stage, cudaError_t error) {
    if (handled(error) && run->outcome->status != STATUS_DEVICE_ERROR) {
        *run->outcome = {};
        run->outcome->status = STATUS_DEVICE_ERROR;
        run->outcome->stage = stage;
        run->outcome->device_code = error;
    }
    return run_ok(run);
}

static void *borrow_scratch(struct run *run, size_t bytes) {
    struct stream *stream = run->stream;
    void **list = (void **)reallocarray(stream->borrowed, stream->borrowed_count + 1, sizeof *list);
    if (list)
        stream->borrowed = list;
    void *address;
    if (!run_check(run, STAGE_ALLOCATE,
                   list ? memory_allocate(&address, bytes, run->queue) : cudaErrorMemoryAllocation))
        return NULL;
    return list[stream->borrowed_count++] = address;
}

void *run_scratch(struct run *run, size_t bytes) {
    struct stream *stream = run->stream;
    if (!run_ok(run))
        return NULL;
    if (bytes > STREAM_SCRATCH_BYTES - stream->scratch_used)
        return borrow_scratch(run, bytes);
    void *address = stream->scratch + stream->scratch_used;
    stream->scratch_used += divide_up(bytes, 256) * 256;
    return address;
}

char *run_workspace(struct run *run) { return run->stream->workspace; }

void run_memset(struct run *run, void *address, int byte, size_t bytes) {
    if (run_ok(run) && bytes)
        run_check(run, STAGE_LAUNCH, cudaMemsetAsync(address, byte, bytes, run->queue));
}

void run_copy(struct run *run, void *to, const void *from, size_t bytes) {
    if (run_ok(run) && bytes)
        run_check(run, STAGE_COPY, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, run->queue));
}

bool run_wait(struct run *run) {
    return run_check(run, STAGE_EXECUTE, cudaStreamSynchronize(run->queue));
}

bool run_next_chunk(struct run *run) {
    struct stream *stream = run->stream;
    unsigned chunk = stream->chunks++;
    run_check(run, STAGE_LAUNCH, cudaEventRecord(stream->chunk_ends[chunk % 2], run->queue));
    if (chunk)
        run_check(run, STAGE_EXECUTE, cudaEventSynchronize(stream->chunk_ends[(chunk - 1) % 2]));
    if (run_ok(run) && !run->watcher->proceed(run->watcher))
        run->outcome->status = STATUS_CANCELLED;
    return run_ok(run);
}

/* Always to the most there is, so that two threads cannot undo each other's setting. */
static cudaError_t allow_shared_memory(const void *kernel) {
    static thread_local std::unordered_set<const void *> allowed;
    if (allowed.count(kernel))
        return cudaSuccess;
    cudaFuncAttributes attributes;
    cudaError_t error = cudaFuncGetAttributes(&attributes, kernel);
    if (!error)
        error =
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 (int)(device_limits.shared_bytes - attributes.sharedSizeBytes));
    if (!error)
        allowed.insert(kernel);
    return error;
}

void run_launch_untyped(struct run *run, const void *kernel, dim3 blocks, dim3 threads,
                        size_t shared_bytes, void **arguments) {
    if (!run_ok(run) || !blocks.x || !blocks.y || !blocks.z)
        return;
    if (shared_bytes > 16 << 10 && !run_check(run, STAGE_LAUNCH, allow_shared_memory(kernel)))
        return;
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t launch = {blocks, threads, shared_bytes, run->queue, &early};
    launch.numAttrs = run->overlaps && device_limits.overlaps_kernels;
    if (run_check(run, STAGE_LAUNCH, cudaLaunchKernelExC(&launch, kernel, arguments)))
        run->stream->blocks += blocks.x * blocks.y * blocks.z;
}
