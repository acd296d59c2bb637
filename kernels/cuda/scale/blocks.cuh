#pragma once

#include "kernels/cuda/run.cuh"

/* A scale task in a block format, of any size. */
void cuda_scale_blocks(struct run *run);
