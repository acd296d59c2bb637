/* Device memory with a descriptor, through the driver's virtual memory calls. They are looked up
 * at run time, so that the program starts on a machine with no driver. For these calls the
 * driver's error numbers are the runtime's. */
#include <cuda.h>
#include <fcntl.h>
#include <unistd.h>

#include "kernels/cuda/stream.cuh"

#define DRIVER_CALLS(X)                                                                            \
    X(cuMemGetAllocationGranularity)                                                               \
    X(cuMemCreate)                                                                                 \
    X(cuMemRelease)                                                                                \
    X(cuMemExportToShareableHandle)                                                                \
    X(cuMemImportFromShareableHandle)                                                              \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAddressFree)                                                                            \
    X(cuMemMap)                                                                                    \
    X(cuMemUnmap)                                                                                  \
    X(cuMemSetAccess)

#define AS_MEMBER(name) decltype(&::name) name;
static struct { DRIVER_CALLS(AS_MEMBER) } driver;

static const CUmemAllocationHandleType DESCRIPTOR = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
static CUmemAllocationProp properties;

static device_code mapped_size(uint64_t bytes, uint64_t *size) {
    size_t step;
    RETURN_ON_ERROR(
        driver.cuMemGetAllocationGranularity(&step, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    *size = divide_up(bytes + !bytes, step) * step;
    return *size < bytes ? cudaErrorMemoryAllocation : cudaSuccess;
}

static void unmap(struct shared_memory *memory) {
    driver.cuMemUnmap((CUdeviceptr)memory->address, memory->bytes);
    driver.cuMemAddressFree((CUdeviceptr)memory->address, memory->bytes);
}

/* The mapping keeps the memory alive without the handle. */
static device_code map(CUmemGenericAllocationHandle handle, struct shared_memory *memory) {
    CUdeviceptr address;
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    RETURN_ON_ERROR(driver.cuMemAddressReserve(&address, memory->bytes, 0, 0, 0));
    memory->address = (void *)address;
    device_code code = driver.cuMemMap(address, memory->bytes, 0, handle, 0);
    if (!code)
        code = driver.cuMemSetAccess(address, memory->bytes, &access, 1);
    if (code)
        unmap(memory);
    buffers_made++;
    return code;
}

static device_code import_shared(int descriptor, uint64_t bytes, struct shared_memory *memory) {
    CUmemGenericAllocationHandle handle;
    use_device();
    memory->descriptor = descriptor;
    RETURN_ON_ERROR(mapped_size(bytes, &memory->bytes));
    RETURN_ON_ERROR(
        driver.cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)descriptor, DESCRIPTOR));
    device_code code = map(handle, memory);
    driver.cuMemRelease(handle);
    return code;
}

static device_code map_new(CUmemGenericAllocationHandle handle, struct shared_memory *memory) {
    RETURN_ON_ERROR(map(handle, memory));
    device_code code = memory_zero(memory->address, memory->bytes);
    if (!code)
        code = driver.cuMemExportToShareableHandle(&memory->descriptor, handle, DESCRIPTOR, 0);
    if (code)
        unmap(memory);
    else
        fcntl(memory->descriptor, F_SETFD, FD_CLOEXEC);
    return code;
}

static device_code create_shared(uint64_t bytes, struct shared_memory *memory) {
    CUmemGenericAllocationHandle handle;
    use_device();
    RETURN_ON_ERROR(mapped_size(bytes, &memory->bytes));
    device_code code = driver.cuMemCreate(&handle, memory->bytes, &properties, 0);
    if (code == cudaErrorMemoryAllocation) {
        memory_trim();
        code = driver.cuMemCreate(&handle, memory->bytes, &properties, 0);
    }
    if (code)
        return code;
    code = map_new(handle, memory);
    driver.cuMemRelease(handle);
    return code;
}

static void release_shared(struct shared_memory *memory) {
    use_device();
    unmap(memory);
    close(memory->descriptor);
}

/* The first call came with CUDA 12.5, and the second is deprecated since. */
static cudaError_t look_up(const char *name, void **function) {
#if CUDART_VERSION >= 12050
    return cudaGetDriverEntryPointByVersion(name, function, 12000, 0);
#else
    return cudaGetDriverEntryPoint(name, function, 0);
#endif
}

device_code shared_memory_open(int device, struct backend *backend) {
#define LOOK_UP(name) RETURN_ON_ERROR(look_up(#name, (void **)&driver.name));
    DRIVER_CALLS(LOOK_UP)
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = DESCRIPTOR;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = device;
    backend->create_shared = create_shared;
    backend->import_shared = import_shared;
    backend->release_shared = release_shared;
    return 0;
}
