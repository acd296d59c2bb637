/* The convert kernels whose carrier has 64 bits, apart so that they compile side by side. */
#include "kernels/cuda/convert/cells.cuh"

struct convert_kernel wide_convert_kernel(const struct conversion *plan) {
    return cell_kernel<uint64_t>(plan);
}
