/* Real CUDA errors for the test build, which is linked with --wrap=cudaLaunchKernelExC. */
#include <cuda_runtime.h>

enum { FAULT_NONE, FAULT_REJECTED_LAUNCH, FAULT_TRAP };
enum { MORE_THREADS_THAN_A_BLOCK_HOLDS = 4096 };

static thread_local int armed_fault;

static __global__ void trapping_kernel() { __trap(); }

/* Spoils this thread's next launch. */
extern "C" void cuda_fault_arm(int fault) { armed_fault = fault; }

extern "C" cudaError_t __real_cudaLaunchKernelExC(const cudaLaunchConfig_t *shape,
                                                  const void *kernel, void **arguments);

extern "C" cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t *shape,
                                                  const void *kernel, void **arguments) {
    int fault = armed_fault;
    armed_fault = FAULT_NONE;
    cudaLaunchConfig_t spoilt = *shape;
    if (fault == FAULT_TRAP) {
        spoilt = {1, 1, 0, shape->stream};
        kernel = (const void *)trapping_kernel;
    }
    if (fault == FAULT_REJECTED_LAUNCH)
        spoilt.blockDim = MORE_THREADS_THAN_A_BLOCK_HOLDS;
    return __real_cudaLaunchKernelExC(&spoilt, kernel, arguments);
}
