/* Opens the GPU, and its streams. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/device_choice.cuh"

extern "C" {
#include "kernels/cuda/open.h"
}

enum { STREAM_DEVICE_BYTES = 2 * STREAM_SCRATCH_BYTES + sizeof(struct progress) };

static struct backend cuda;

static void stream_close(struct stream *stream) {
    use_device();
    for (cudaEvent_t event : stream->chunk_ends)
        if (event)
            cudaEventDestroy(event);
    if (stream->scratch)
        cuda.release(stream->scratch, STREAM_DEVICE_BYTES);
    if (stream->workspace)
        cuda.release(stream->workspace, WORKSPACE_BYTES);
    if (stream->queue)
        cudaStreamDestroy(stream->queue);
    cudaFreeHost(stream->page);
    free(stream->borrowed);
    free(stream);
}

static device_code stream_equip(struct stream *stream, bool urgent) {
    RETURN_ON_ERROR(queue_create(urgent, &stream->queue));
    for (cudaEvent_t &event : stream->chunk_ends)
        RETURN_ON_ERROR(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    RETURN_ON_ERROR(cudaHostAlloc((void **)&stream->page, sizeof *stream->page, 0));
    stream->page->ended = 0;
    RETURN_ON_ERROR(cuda.allocate(STREAM_DEVICE_BYTES, (void **)&stream->scratch));
    stream->zeros = stream->scratch + STREAM_SCRATCH_BYTES;
    stream->progress = (struct progress *)(stream->zeros + STREAM_SCRATCH_BYTES);
    return urgent ? 0 : cuda.allocate(WORKSPACE_BYTES, (void **)&stream->workspace);
}

static device_code stream_open(bool urgent, struct stream **opened) {
    use_device();
    struct stream *stream = (struct stream *)calloc(1, sizeof *stream);
    if (!stream)
        return cudaErrorMemoryAllocation;
    device_code code = stream_equip(stream, urgent);
    if (code)
        stream_close(stream);
    else
        *opened = stream;
    return code;
}

/* Only a sticky error shows in a query of a stream that has had no work. */
static bool lost() {
    use_device();
    cudaError_t error = cudaStreamQuery(cudaStreamLegacy);
    return error != cudaSuccess && error != cudaErrorNotReady;
}

static const char *error_name(device_code code) { return cudaGetErrorName((cudaError_t)code); }
static const char *error_text(device_code code) { return cudaGetErrorString((cudaError_t)code); }

/* Across the bus a second pass would cost more than scratch memory does. */
static bool can_check_first(const struct task *task) {
    return task->input.memory == MEMORY_DEVICE &&
           (task->recipe.kind == KIND_CONVERT ? task->size != TASK_SMALL
                                              : task->recipe.op == OP_QUANTIZE);
}

static device_code open_device(int device) {
    cudaDeviceProp properties;
    RETURN_ON_ERROR(choose_device(device, &properties));

    cuda.name = "cuda";
    snprintf(cuda.device_name, sizeof cuda.device_name, "%.127s", properties.name);
    memcpy(cuda.device_uuid, &properties.uuid, sizeof cuda.device_uuid);
    cuda.memory_total = properties.totalGlobalMem;
    cuda.can_check_first = can_check_first;
    cuda.stream_open = stream_open;
    cuda.stream_close = stream_close;
    cuda.lost = lost;
    cuda.error_name = error_name;
    cuda.error_text = error_text;
    run_open(&cuda);
    RETURN_ON_ERROR(memory_open(device, &cuda));
    RETURN_ON_ERROR(shared_memory_open(device, &cuda));
    return launch_open(&cuda);
}

static bool lacks(cudaDeviceAttr feature, int device) {
    int value = 1;
    handled(cudaDeviceGetAttribute(&value, feature, device));
    return !value;
}

/* CUDA itself would say only "operation not supported". */
static const char *why_unsuited(int device) {
    if (lacks(cudaDevAttrCanUseHostPointerForRegisteredMem, device))
        return "it cannot reach host memory at the host's addresses, as under WSL2; use native "
               "Linux";
    if (lacks(cudaDevAttrMemoryPoolsSupported, device))
        return "it has no memory pools, as on a vGPU without unified memory; enable that, or pass "
               "the whole GPU through";
    return NULL;
}

/* CUDA answers alike for a machine with no GPU and for a GPU that it cannot reach. */
static const char *why_no_gpu(cudaError_t error) {
    if (error == cudaErrorNoDevice && getenv("CUDA_VISIBLE_DEVICES"))
        return "CUDA_VISIBLE_DEVICES names no GPU";
    glob_t nodes;
    bool has_gpu = glob("/dev/nvidia[0-9]*", 0, NULL, &nodes) == 0;
    globfree(&nodes);
    int driver_version = 0;
    cudaDriverGetVersion(&driver_version);
    if (has_gpu)
        return NULL;
    if (!driver_version || error == cudaErrorStubLibrary)
        return "this machine has no NVIDIA driver";
    return error == cudaErrorNoDevice ? "this machine has no NVIDIA GPU" : NULL;
}

const struct backend *cuda_backend_open(int device, struct failure *failure) {
    int count = 0;
    device_code code = handled(cudaGetDeviceCount(&count));
    const char *absence = code ? why_no_gpu((cudaError_t)code) : NULL;
    if (absence) {
        fail(failure, STATUS_NOT_FOUND, "%s", absence);
        return NULL;
    }
    if (!code && device >= count) {
        fail(failure, STATUS_INVALID, "there is no device %d: CUDA sees %d, numbered from 0",
             device, count);
        return NULL;
    }
    const char *flaw = code ? NULL : why_unsuited(device);
    if (flaw) {
        fail(failure, STATUS_DEVICE_ERROR, "cannot use device %d: %s, or give --backend cpu",
             device, flaw);
        return NULL;
    }
    if (!code)
        code = open_device(device);
    if (!code)
        return &cuda;
    fail(failure, STATUS_DEVICE_ERROR, "cannot use device %d: %s (%s)", device, error_text(code),
         error_name(code));
    return NULL;
}
