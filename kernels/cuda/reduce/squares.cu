/* The kernels for var, std and norm, in a file of their own so that they compile beside the others.
 */
#include "kernels/cuda/reduce/totals.cuh"

reduce_kernel *squares_kernel(void) { return totals_kernel<GATHER_SQUARES>; }
whole_kernel *whole_squares_kernel(void) { return whole_totals_kernel<GATHER_SQUARES>; }
