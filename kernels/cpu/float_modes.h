/* In a user's process, a thread may flush subnormals or round another way. The kernels need the
 * default modes, in the calling thread and in each of OpenMP's. */
#pragma once

#include <fenv.h>

static inline femode_t float_modes_reset(void) {
    femode_t modes;
    fegetmode(&modes);
    fesetmode(FE_DFL_MODE); /* NOLINT(performance-no-int-to-ptr): the C library's own constant */
    return modes;
}

static inline void float_modes_restore(const femode_t *modes) { fesetmode(modes); }

/* Until the end of the block. */
#define USE_DEFAULT_FLOAT_MODES                                                                    \
    __attribute__((cleanup(float_modes_restore), unused)) femode_t callers_modes =                 \
        float_modes_reset()
