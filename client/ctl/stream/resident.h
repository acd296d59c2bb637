/* Operands of an atomic job, which cannot lie in a file. A small one is in plain memory, and a
 * large one in GPU memory. */
#pragma once

#include "client/ctl/base/array.h"

/* Room for an array like this one; the array itself if it is already on the GPU. */
bool resident_reserve(gpujob_array *operand, const struct array *array);

/* The same, with the array's values. */
bool resident_load(gpujob_array *operand, const struct array *array);

bool resident_store(gpujob_array operand, const struct array *array);
