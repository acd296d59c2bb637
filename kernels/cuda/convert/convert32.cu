/* The convert kernels whose carrier has 32 bits, apart so that they compile side by side. */
#include "kernels/cuda/convert/cells.cuh"

struct convert_kernel narrow_convert_kernel(const struct conversion *plan) {
    return cell_kernel<uint32_t>(plan);
}
