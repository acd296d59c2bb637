/* The kernel for sum and mean, in a file of its own so that it compiles beside the others. */
#include "kernels/cuda/reduce/totals.cuh"

reduce_kernel *sum_kernel(void) { return totals_kernel<GATHER_SUM, PAD_FOR_SUMS>; }
