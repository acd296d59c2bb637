/* The kernels for sum and mean, in a file of their own so that they compile beside the others. */
#include "kernels/cuda/reduce/totals.cuh"

reduce_kernel *sum_kernel(void) { return totals_kernel<GATHER_SUM>; }
whole_kernel *whole_sum_kernel(void) { return whole_totals_kernel<GATHER_SUM>; }
