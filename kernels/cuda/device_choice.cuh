/* The one GPU that this process uses. */
#pragma once

#include "kernels/cuda/stream.cuh"

/* Once, before use_device. It also sets device_limits. */
device_code choose_device(int device, cudaDeviceProp *properties);
