/* The kernel for var, std, norm and stats, in a file of its own so that it compiles beside the
 * others. */
#include "kernels/cuda/reduce/batches.cuh"

reduce_kernel *squares_kernel(void) { return totals_kernel<true>; }
