#pragma once

#include "kernels/cuda/scale/check.cuh"

enum { BLOCK_ELEMENT_COST = 8 }; /* in bytes of memory that take as long */

/* Launches a scale task in a block format. */
void launch_blocks(struct run *run, struct tally_scratch *scratch, struct gate gate);
