/* The kernel for stats along an axis, in a file of its own so that it compiles beside the others.
 */
#include "kernels/cuda/reduce/totals.cuh"

reduce_kernel *axis_stats_kernel(void) { return totals_kernel<GATHER_RANKS, PAD_FOR_SUMS>; }
