/* The kernels for stats, in a file of their own so that they compile beside the others. */
#include "kernels/cuda/reduce/totals.cuh"

reduce_kernel *stats_kernel(void) { return totals_kernel<GATHER_RANKS>; }
whole_kernel *whole_stats_kernel(void) { return whole_totals_kernel<GATHER_RANKS>; }
