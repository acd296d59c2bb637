/* Private device memory and pinning. Allocations come from a stream-ordered pool, because cudaFree
 * would wait for every client's kernels. */
#include <pthread.h>

#include "kernels/cuda/stream.cuh"

/* For scratch and for the next buffers: to map memory anew takes about 3 ms a GiB. */
static const uint64_t SPARE_BYTES = 4ULL << 30;

static cudaMemPool_t pool;

std::atomic<unsigned> buffers_made;

void memory_trim() {
    use_device();
    handled(cudaMemPoolTrimTo(pool, 0));
}

/* The pool's threshold counts what is in use, so it has to follow the buffers' total. */
static device_code count_buffer_bytes(int64_t change) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t threshold = SPARE_BYTES;
    pthread_mutex_lock(&mutex);
    threshold += change;
    cudaError_t error = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold);
    pthread_mutex_unlock(&mutex);
    return handled(error);
}

/* Before it fails, the pool takes all that the device has left. On a shared device that can last
 * minutes, and other programs' allocations fail meanwhile. */
static bool cannot_fit(size_t bytes) {
    const size_t WORTH_ASKING = 256 << 20;
    uint64_t reserved, used;
    size_t unused, total;
    if (bytes < WORTH_ASKING ||
        handled(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved)) ||
        handled(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used)))
        return false;
    uint64_t spare = reserved - at_most(used, reserved);
    return bytes > spare && !handled(cudaMemGetInfo(&unused, &total)) && bytes - spare > unused;
}

cudaError_t memory_allocate(void **address, size_t bytes, cudaStream_t queue) {
    /* Narrow atomics work on the whole word, and kernels load whole packs. */
    size_t padded = bytes < SIZE_MAX / 2 ? (bytes | 15) + 1 : SIZE_MAX / 2 + 1;
    if (cannot_fit(padded))
        return cudaErrorMemoryAllocation;
    device_code code = handled(cudaMallocFromPoolAsync(address, padded, pool, queue));
    if (code == cudaErrorMemoryAllocation) {
        memory_trim();
        code = handled(cudaMallocFromPoolAsync(address, padded, pool, queue));
    }
    return (cudaError_t)code;
}

device_code memory_zero(void *address, size_t bytes) {
    RETURN_ON_ERROR(cudaMemsetAsync(address, 0, bytes, cudaStreamPerThread));
    return handled(cudaStreamSynchronize(cudaStreamPerThread));
}

static void release(void *address, uint64_t bytes) {
    use_device();
    count_buffer_bytes(-(int64_t)bytes);
    handled(cudaFreeAsync(address, cudaStreamPerThread));
    handled(cudaStreamSynchronize(cudaStreamPerThread));
}

static device_code allocate(uint64_t bytes, void **address) {
    use_device();
    RETURN_ON_ERROR(memory_allocate(address, bytes, cudaStreamPerThread));
    count_buffer_bytes((int64_t)bytes);
    device_code code = memory_zero(*address, bytes);
    if (code)
        release(*address, bytes);
    buffers_made++;
    return code;
}

static device_code pin(void *address, uint64_t bytes) {
    use_device();
    RETURN_ON_ERROR(cudaHostRegister(address, bytes, cudaHostRegisterMapped));
    buffers_made++;
    return 0;
}

static void unpin(void *address) {
    use_device();
    handled(cudaHostUnregister(address));
}

static uint64_t memory_used() {
    size_t unused = 0, total = 0;
    use_device();
    handled(cudaMemGetInfo(&unused, &total));
    return total - unused;
}

static device_code pool_create(int device) {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    RETURN_ON_ERROR(cudaMemPoolCreate(&pool, &properties));
    RETURN_ON_ERROR(count_buffer_bytes(0));
    int no = 0; /* one client's stream must not wait for another's to save memory */
    return handled(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &no));
}

device_code memory_open(int device, struct backend *backend) {
    backend->allocate = allocate;
    backend->release = release;
    backend->pin = pin;
    backend->unpin = unpin;
    backend->trim = memory_trim;
    backend->memory_used = memory_used;
    return pool_create(device);
}
