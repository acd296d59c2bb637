#include <stdlib.h>

#include "kernels/cuda/convert/plans.cuh"
#include "kernels/cuda/stream.cuh"

static void make_plans(struct conversion *plans) {
    struct recipe recipe = {};
    for (int from = TYPE_NONE + 1; from < TYPE_END; from++)
        for (int to = TYPE_NONE + 1; to < TYPE_END; to++)
            for (recipe.round = ROUND_NEAREST; recipe.round != ROUND_END; recipe.round++)
                for (recipe.overflow = 0; recipe.overflow < OVERFLOW_END; recipe.overflow++)
                    plans[plan_index(from, to, &recipe)] = conversion_plan(from, to, &recipe);
}

device_code plans_upload(struct conversion **on_device) {
    size_t bytes = PLANS * sizeof(struct conversion);
    RETURN_ON_ERROR(memory_allocate((void **)on_device, bytes, cudaStreamPerThread));
    struct conversion *plans = (struct conversion *)calloc(1, bytes);
    if (!plans)
        return cudaErrorMemoryAllocation;
    make_plans(plans);
    cudaError_t error =
        cudaMemcpyAsync(*on_device, plans, bytes, cudaMemcpyDefault, cudaStreamPerThread);
    error = error ? error : cudaStreamSynchronize(cudaStreamPerThread);
    free(plans);
    return handled(error);
}
