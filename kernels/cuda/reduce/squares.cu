/* The kernel for var, std and norm, in a file of its own so that it compiles beside the others. */
#include "kernels/cuda/reduce/totals.cuh"

reduce_kernel *squares_kernel(void) { return totals_kernel<GATHER_SQUARES, PAD_FOR_SUMS>; }
