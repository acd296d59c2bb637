/* The kernel for the stats of a whole array, in a file of its own so that it compiles beside the
 * others. */
#include "kernels/cuda/reduce/totals.cuh"

reduce_kernel *stats_kernel(void) { return totals_kernel<GATHER_RANKS, PAD_NOTHING>; }
