/* A large task that returns each update's old value. It works on a copy of the elements, a whole
 * word to each, so that the hardware's atomics serve 8-bit and 16-bit types and float comparisons
 * too. Where they would give other bits than fetch_step, each element's updates are linked in a
 * list that one thread steps through. Neither way ever retries. */
#include "kernels/cuda/atomic/atomic.cuh"

/* 2^-103. Sums of f32 values that are at least this large, or zero, are never subnormal. */
enum { LEAST_SAFE_F32 = 24 << 23 };

/* Atomics on one cache line take turns, so a few words are spaced out. */
enum { FEW_WORDS = 1 << 16, MOST_SPACING_BITS = 6 };

/* A hot word is likely to be one of these threads'. */
enum { SAMPLE_STRIDE = 8 };

struct fetching {
    struct task task;
    struct span listed;
    struct changes changes;
    void *words; /* one for each slot: its value, or the head of its list */
    unsigned *links;
    uint64_t *linked_slots; /* as they were read: an index that changed could leave a list open */
    struct report *report;
    unsigned spacing_bits; /* between words */
    bool unchecked;
};

template <class Word> static __device__ Word *word_at(const struct fetching &job, uint64_t slot) {
    return (Word *)job.words + (slot << job.spacing_bits);
}

static __device__ bool hardware_adds(int type) {
#if __CUDA_ARCH__ >= 900
    return type == TYPE_F32 || type == TYPE_F64 || type == TYPE_F16 || type == TYPE_BF16;
#elif defined(__CUDA_ARCH__)
    return type == TYPE_F32 || type == TYPE_F64 || type == TYPE_F16;
#else
    return type == TYPE_F32 || type == TYPE_F64;
#endif
}

/* A 16-bit float is the low half of a pair, since only pairs have an instruction. */
static __device__ unsigned add_float(int type, unsigned *address, unsigned bits) {
    unsigned old = 0;
    if (type == TYPE_F32)
        old = bits_as<unsigned>(atomicAdd((float *)address, bits_as<float>(bits)));
#ifdef __CUDA_ARCH__
    if (type == TYPE_F16)
        asm volatile("atom.add.noftz.f16x2 %0, [%1], %2;" : "=r"(old) : "l"(address), "r"(bits));
#endif
#if __CUDA_ARCH__ >= 900
    if (type == TYPE_BF16)
        asm volatile("atom.add.noftz.bf16x2 %0, [%1], %2;" : "=r"(old) : "l"(address), "r"(bits));
#endif
    return old;
}

static __device__ wide add_float(int, wide *address, wide bits) {
    return bits_as<wide>(atomicAdd((double *)address, bits_as<double>(bits)));
}

static __device__ uint64_t to_word(const struct fetching &job, uint64_t bits) {
    return word_of_bits(job.task.recipe.op, job.task.output.type, bits);
}

/* The hardware's sums have other NaNs than ours. */
static __device__ uint64_t to_bits(const struct fetching &job, uint64_t word) {
    int op = job.task.recipe.op, type = job.task.output.type;
    uint64_t bits = bits_of_word(op, type, word);
    return op == OP_ADD && value_is_nan(type, bits) ? type_nan_bits(type) : bits;
}

static __device__ bool needs_steps(const struct fetching &job, uint64_t old) {
    int type = job.task.output.type;
    if (to_bits(job, to_word(job, old)) != old)
        return true;
    if (fold_of(&job.task) != FOLD_DIGITS)
        return false;
    return !hardware_adds(type) || (type == TYPE_F32 && (old & INT32_MAX) - 1 < LEAST_SAFE_F32 - 1);
}

template <class Word>
static __global__ void __launch_bounds__(ATOMIC_THREADS)
    gather(const __grid_constant__ struct fetching job, struct range slots) {
    unsigned size = type_size(job.task.output.type);
    bool steps = false;
    EACH_IN_GRID (slot, slots) {
        uint64_t element = changes_element(&job.changes, slot);
        uint64_t old =
            element == NO_ELEMENT ? 0 : element_load(job.task.output.address, size, element);
        element_store(job.changes.values, size, slot, old);
        *word_at<Word>(job, slot) = (Word)to_word(job, old);
        steps |= needs_steps(job, old);
    }
    if (steps)
        job.report->declined = true;
}

static __device__ uint64_t slot_of(const struct fetching &job, uint64_t update,
                                   struct fault_record *bad) {
    uint64_t index = span_element(&job.listed, update);
    uint64_t slot = listed_slot(job.listed.type, index);
    if (slot < job.changes.count)
        return slot;
    if (job.unchecked)
        fault_merge(bad, {1, update, index});
    return NO_ELEMENT;
}

/* The threads that `join` take their turns in order, with one atomic at the leader's address. */
template <class Word>
static __device__ Word fold_as_crowd(enum fold fold, Word *address, Word word, bool joins,
                                     unsigned leader) {
    unsigned thread = threadIdx.x % WARP;
    word = joins ? word : 0;
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        Word earlier = __shfl_up_sync(FULL_WARP, word, distance);
        word = thread >= distance ? (Word)fold_combine(fold, earlier, word) : word;
    }
    Word all = __shfl_sync(FULL_WARP, word, WARP - 1);
    Word old =
        __shfl_sync(FULL_WARP, thread == leader ? fold_atomic(fold, address, all) : 0, leader);
    Word earlier = __shfl_up_sync(FULL_WARP, word, 1);
    return thread ? (Word)fold_combine(fold, old, earlier) : old;
}

/* For whole warps. Returns the word that was there. */
template <class Word>
static __device__ Word fold_and_fetch(const struct fetching &job, enum fold fold, wide slot,
                                      Word word) {
    Word *address = word_at<Word>(job, slot == NO_ELEMENT ? 0 : slot);
    Word old = 0;
    for (unsigned leader = 0; leader < WARP; leader += SAMPLE_STRIDE) {
        bool joins = slot == __shfl_sync(FULL_WARP, slot, leader) && slot != NO_ELEMENT;
        if (__popc(__ballot_sync(FULL_WARP, joins)) < CROWD)
            continue;
        Word found = fold_as_crowd(fold, address, word, joins, leader);
        old = joins ? found : old;
        slot = joins ? NO_ELEMENT : slot;
    }
    return slot == NO_ELEMENT ? old : fold_atomic(fold, address, word);
}

template <class Word>
static __device__ Word fetch_alone(const struct fetching &job, uint64_t update, wide slot,
                                   Word word) {
    Word *address = word_at<Word>(job, slot);
    if (job.task.recipe.op == OP_CAS)
        return atomicCAS(address, (Word)span_element(&job.task.aux, update), word);
    return job.task.recipe.op == OP_EXCHANGE ? atomicExch(address, word)
                                             : add_float(job.task.output.type, address, word);
}

template <class Word>
static __global__ void __launch_bounds__(ATOMIC_THREADS)
    fetch_by_hardware(const __grid_constant__ struct fetching job, struct range updates) {
    const struct task *task = &job.task;
    int op = task->recipe.op;
    enum fold fold = fold_of(task);
    bool combines = op != OP_EXCHANGE && op != OP_CAS && fold != FOLD_DIGITS;
    struct fault_record bad = {};
    struct range whole_warps = {updates.begin, divide_up(updates.end, WARP) * WARP};
    EACH_IN_GRID (update, whole_warps) {
        bool exists = update < updates.end;
        Word word = exists ? (Word)to_word(job, span_element(&task->input, update)) : 0;
        wide slot = exists ? slot_of(job, update, &bad) : NO_ELEMENT;
        Word old = combines ? fold_and_fetch(job, fold, slot, word) : 0;
        if (slot == NO_ELEMENT)
            continue;
        if (!combines)
            old = fetch_alone(job, update, slot, word);
        element_store(task->fetch.address, type_size(task->output.type), update, to_bits(job, old));
    }
    report_fault(job.report, FAULT_INDEX, bad);
}

template <class Word>
static __global__ void __launch_bounds__(ATOMIC_THREADS)
    read_words(const __grid_constant__ struct fetching job, struct range slots) {
    EACH_IN_GRID (slot, slots)
        element_store(job.changes.values, type_size(job.task.output.type), slot,
                      to_bits(job, *word_at<Word>(job, slot)));
}

/* A head or a link is an update's place in its chunk plus one, or 0 for the end of a list. */
static __global__ void __launch_bounds__(ATOMIC_THREADS)
    link_updates(const __grid_constant__ struct fetching job, struct range updates) {
    struct fault_record bad = {};
    EACH_IN_GRID (update, updates) {
        uint64_t slot = slot_of(job, update, &bad);
        unsigned place = update - updates.begin;
        job.linked_slots[place] = slot;
        if (slot != NO_ELEMENT)
            job.links[place] = atomicExch((unsigned *)job.words + slot, place + 1);
    }
    report_fault(job.report, FAULT_INDEX, bad);
}

/* The thread of a list's head walks it, and leaves it empty for the next chunk. */
static __global__ void __launch_bounds__(ATOMIC_THREADS)
    step_through_lists(const __grid_constant__ struct fetching job, struct range updates) {
    const struct task *task = &job.task;
    unsigned size = type_size(task->output.type);
    EACH_IN_GRID (head, updates) {
        uint64_t slot = job.linked_slots[head - updates.begin];
        unsigned link = head - updates.begin + 1;
        if (slot == NO_ELEMENT || ((volatile unsigned *)job.words)[slot] != link)
            continue;
        ((unsigned *)job.words)[slot] = 0;
        uint64_t bits = element_load(job.changes.values, size, slot);
        while (link) {
            uint64_t update = updates.begin + link - 1;
            link = job.links[link - 1];
            element_store(task->fetch.address, size, update, bits);
            bits = device_step(task, update, bits, span_element(&task->input, update),
                               span_element(&task->aux, update));
        }
        element_store(job.changes.values, size, slot, bits);
    }
}

typedef void (*fetch_kernel)(struct fetching, struct range);

static void launch_over(struct scatter *scatter, const struct fetching &job, fetch_kernel kernel,
                        uint64_t count, int memory) {
    for_chunks(scatter, count, memory, [&](unsigned blocks, struct range range) {
        run_launch(scatter->run, kernel, blocks, ATOMIC_THREADS, 0, job, range);
    });
}

/* In the host's short chunks, since a list may be as long as its chunk. */
static void fetch_by_steps(struct scatter *scatter, struct fetching job) {
    struct run *run = scatter->run;
    uint64_t links = std::min<uint64_t>(scatter->updates, ATOMIC_HOST_CHUNK);
    job.links = (unsigned *)run_scratch(run, links * sizeof *job.links);
    job.linked_slots = (uint64_t *)run_scratch(run, links * sizeof *job.linked_slots);
    run_memset(run, job.words, 0, job.changes.count * sizeof(unsigned));
    for_chunks(scatter, scatter->updates, MEMORY_HOST, [&](unsigned, struct range updates) {
        unsigned blocks = divide_up(updates.end - updates.begin, ATOMIC_THREADS);
        run_launch(run, link_updates, blocks, ATOMIC_THREADS, 0, job, updates);
        run_launch(run, step_through_lists, blocks, ATOMIC_THREADS, 0, job, updates);
    });
}

static bool hardware_serves(struct scatter *scatter) {
    const struct task *task = &scatter->task;
    int type = task->output.type;
    if (fold_of(task) == FOLD_DIGITS) {
        if (!adds_as_hardware(task))
            return false;
        if (type == TYPE_F32 && ~scatter_survey(scatter).smallest_inverted < LEAST_SAFE_F32)
            return false;
    }
    const struct report *report = scatter_wait(scatter);
    return report && !report->declined;
}

template <class Word> static void fetch_in_words(struct scatter *scatter) {
    const struct task *task = &scatter->task;
    struct fetching job = {*task, scatter->listed, scatter->changes};
    if (task->recipe.op != OP_CAS)
        job.task.aux = {{}, 1, TYPE_NONE, MEMORY_SCALAR};
    while (job.spacing_bits < MOST_SPACING_BITS &&
           job.changes.count << job.spacing_bits < FEW_WORDS)
        job.spacing_bits++;
    job.words = run_scratch(scatter->run, job.changes.count * sizeof(Word) << job.spacing_bits);
    job.report = scatter->report;
    job.unchecked = scatter->unchecked;
    launch_over(scatter, job, gather<Word>, job.changes.count, task->output.memory);
    if (!hardware_serves(scatter))
        return fetch_by_steps(scatter, job);
    int memory = task->fetch.memory == MEMORY_HOST ? MEMORY_HOST : scatter_updates_memory(scatter);
    launch_over(scatter, job, fetch_by_hardware<Word>, scatter->updates, memory);
    launch_over(scatter, job, read_words<Word>, job.changes.count, MEMORY_DEVICE);
}

void scatter_fetch(struct scatter *scatter) {
    if (type_size(scatter->task.output.type) > sizeof(unsigned))
        fetch_in_words<wide>(scatter);
    else
        fetch_in_words<unsigned>(scatter);
}
