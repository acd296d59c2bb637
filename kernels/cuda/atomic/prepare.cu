/* Brings a large atomic task to the one form that the later steps take: operands in device memory,
 * a slot listed for each update, and values in value_type. A task that is in that form already
 * costs nothing here, and has its indices checked by the step that reads them. */
#include "kernels/cuda/atomic/atomic.cuh"
#include "kernels/cuda/atomic/listing.cuh"

enum { COPY_CHUNK_BYTES = 32 << 20, SURVEYED_AT_ONCE = 8 };

/* A larger operand might not fit the GPU, and is read where it lies. */
static const uint64_t MOST_COPIED_BYTES = 4ULL << 30;

static void copy_to_device(struct run *run, struct span *span) {
    uint64_t bytes = span_bytes(span);
    if (span->memory != MEMORY_HOST || bytes > MOST_COPIED_BYTES)
        return;
    char *copy = (char *)run_scratch(run, bytes);
    for (uint64_t at = 0; at < bytes && run_ok(run); at += COPY_CHUNK_BYTES) {
        if (at)
            run_next_chunk(run);
        run_copy(run, copy + at, (char *)span->address + at,
                 std::min<uint64_t>(COPY_CHUNK_BYTES, bytes - at));
    }
    span->address = copy;
    span->memory = MEMORY_DEVICE;
}

static __global__ void __launch_bounds__(ATOMIC_THREADS, 4)
    list_all(const __grid_constant__ struct listing listing, struct report *report,
             struct range updates) {
    report_extremes(report, list_updates(listing, report,
                                         updates.begin + blockIdx.x * blockDim.x + threadIdx.x,
                                         updates.end, gridDim.x * blockDim.x));
}

struct binning scatter_binning(struct scatter *scatter) {
    struct span axes = scatter->task.aux;
    struct binning binning = {};
    binning_prepare(&binning, &scatter->task);
    if (binning.rank && axes.count > 3 * binning.rank)
        copy_to_device(scatter->run, &axes);
    for (struct ruler &ruler : binning.rulers)
        if (ruler.edges)
            ruler.edges =
                (double *)axes.address + (ruler.edges - (double *)scatter->task.aux.address);
    return binning;
}

void scatter_prepare(struct scatter *scatter) {
    struct task *task = &scatter->task;
    struct binning binning = scatter_binning(scatter);
    if (task->recipe.op == OP_CAS)
        copy_to_device(scatter->run, &task->aux);
    scatter->unchecked = scatter->changes.count && atomic_is_dense(task) && updates_are_plain(task);
    if (scatter->unchecked) {
        scatter->listed = task->index;
        copy_to_device(scatter->run, &scatter->listed);
        copy_to_device(scatter->run, &task->input);
        return;
    }

    /* Listing reads host memory where it lies, so that its work hides behind the transfer. But it
     * takes a point's coordinates one by one, and a row's index for each column, which would bring
     * them across several times. */
    if (binning.rank > 1 || row_width(&task->recipe) > 1)
        copy_to_device(scatter->run, &task->index);
    scatter->listed = task->index;
    struct listing listing = {*task, binning, (wide *)scatter->changes.elements};
    listing_place(&listing, run_scratch(scatter->run, listing_bytes(task)),
                  listing.elements ? run_zeros(scatter->run, table_bytes(task)).address : NULL);
    for_chunks(scatter, scatter->updates, scatter_updates_memory(scatter),
               [&](unsigned blocks, struct range updates) {
                   run_launch(scatter->run, list_all, blocks, ATOMIC_THREADS, 0, listing,
                              scatter->report, updates);
               });
    scatter->surveyed = values_need_survey(task);
    scatter->listed = listing_slots(listing);
    task->input = listing_values(listing);
}

template <int type>
static __global__ void __launch_bounds__(ATOMIC_THREADS)
    survey(const void *values, struct report *report, struct range updates) {
    struct extremes extremes = {};
    uint64_t threads = gridDim.x * (uint64_t)blockDim.x;
    for (uint64_t at = updates.begin + blockIdx.x * blockDim.x + threadIdx.x; at < updates.end;
         at += SURVEYED_AT_ONCE * threads) {
        uint64_t bits[SURVEYED_AT_ONCE];
#pragma unroll
        for (int i = 0; i < SURVEYED_AT_ONCE; i++) {
            uint64_t update = at + i * threads;
            bits[i] = update < updates.end ? element_load(values, type_size(type), update) : 0;
        }
#pragma unroll
        for (int i = 0; i < SURVEYED_AT_ONCE; i++)
            extremes_merge(&extremes, extremes_of(type, bits[i]));
    }
    report_extremes(report, extremes);
}

struct extremes scatter_survey(struct scatter *scatter) {
    struct span values = scatter->task.input;
    if (values.memory == MEMORY_SCALAR)
        return extremes_of(values.type, values.bits);
    auto kernel = values.type == TYPE_F64   ? survey<TYPE_F64>
                  : values.type == TYPE_F32 ? survey<TYPE_F32>
                                            : survey<TYPE_BF16>;
    for_chunks(scatter, scatter->surveyed ? 0 : scatter->updates, values.memory,
               [&](unsigned blocks, struct range updates) {
                   run_launch(scatter->run, kernel, divide_up(blocks, 4), ATOMIC_THREADS, 0,
                              values.address, scatter->report, updates);
               });
    const struct report *report = scatter_wait(scatter);
    return report ? report->extremes : extremes{};
}
