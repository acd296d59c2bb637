#include "kernels/cuda/device_choice.cuh"

struct device_limits device_limits;

static int ordinal;

void use_device() {
    static thread_local bool in_use;
    if (!in_use)
        in_use = cudaSetDevice(ordinal) == cudaSuccess;
}

device_code choose_device(int device, cudaDeviceProp *properties) {
    ordinal = device;
    RETURN_ON_ERROR(cudaSetDevice(device));
    RETURN_ON_ERROR(cudaSetDeviceFlags(cudaDeviceScheduleYield));
    RETURN_ON_ERROR(cudaGetDeviceProperties(properties, device));
    device_limits.multiprocessors = properties->multiProcessorCount;
    device_limits.shared_bytes = properties->sharedMemPerBlockOptin;
    device_limits.l2_bytes = properties->l2CacheSize;
    return 0;
}
