/* The CPU as a device. Its memory is the process's own, its errors are errno values, and a launch
 * is over when it returns. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/float_modes.h"

/* A launch runs on the daemon's loop, so each of its tasks must be brief. */
enum { SMALL_BYTES = 64 << 10 };

static struct backend cpu;
static atomic_uint_fast64_t bytes_in_use;

static uint64_t padded(uint64_t bytes) { return (bytes | 15) + 1; }

/* Overcommit would grant more than the machine has, and kill the daemon when it is touched. */
static device_code map(uint64_t bytes, int flags, int descriptor, void **address) {
    if (bytes >= cpu.memory_total || bytes_in_use > cpu.memory_total - bytes)
        return ENOMEM;
    void *mapped = mmap(NULL, padded(bytes), PROT_READ | PROT_WRITE, flags, descriptor, 0);
    if (mapped == MAP_FAILED)
        return errno;
    madvise(mapped, bytes, MADV_HUGEPAGE);
    bytes_in_use += bytes;
    *address = mapped;
    return 0;
}

static device_code allocate(uint64_t bytes, void **address) {
    return map(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1, address);
}

static void release(void *address, uint64_t bytes) {
    munmap(address, padded(bytes));
    bytes_in_use -= bytes;
}

static device_code import_shared(int descriptor, uint64_t bytes, struct shared_memory *memory) {
    *memory = (struct shared_memory){.bytes = bytes + !bytes, .descriptor = descriptor};
    return map(memory->bytes, MAP_SHARED, descriptor, &memory->address);
}

static device_code create_shared(uint64_t bytes, struct shared_memory *memory) {
    if (bytes >= cpu.memory_total)
        return ENOMEM;
    int descriptor = memfd_create("gpujob-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0)
        return errno;
    /* Sealed, or a client that it is exported to could shrink it under the daemon. */
    bool sized = ftruncate(descriptor, (off_t)padded(bytes + !bytes)) == 0 &&
                 fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    device_code code = sized ? import_shared(descriptor, bytes, memory) : errno;
    if (code)
        close(descriptor);
    return code;
}

static void release_shared(struct shared_memory *memory) {
    release(memory->address, memory->bytes);
    close(memory->descriptor);
}

static device_code pin(void *address, uint64_t bytes) {
    (void)address, (void)bytes;
    return 0;
}

static void unpin(void *address) { (void)address; }
static void trim(void) { malloc_trim(0); }
static uint64_t memory_used(void) { return bytes_in_use; }

struct stream {
    char unused;
};

static device_code stream_open(bool urgent, struct stream **stream) {
    (void)urgent;
    *stream = malloc(sizeof **stream);
    return *stream ? 0 : ENOMEM;
}

static void stream_close(struct stream *stream) { free(stream); }

/* A launch runs on the caller's thread, so it takes no medium tasks. */
static enum task_size size_of(const struct task *task) {
    for (int role = 0; role < ROLE_END; role++) {
        bool sparsely_used = role == ROLE_OUTPUT && task->recipe.kind == KIND_ATOMIC;
        if (!sparsely_used && span_bytes(&task->spans[role]) > SMALL_BYTES)
            return TASK_LARGE;
    }
    bool many = task->recipe.kind == KIND_ATOMIC &&
                atomic_update_count(task) > SMALL_BYTES / sizeof(uint32_t);
    return many ? TASK_LARGE : TASK_SMALL;
}

static void run(struct stream *stream, const struct task *task, struct watcher *watcher,
                struct outcome *outcome) {
    static void (*const kinds[KIND_END])(const struct task *, struct watcher *,
                                         struct outcome *) = {
        [KIND_CONVERT] = cpu_convert, [KIND_FILL] = cpu_fill,   [KIND_REDUCE] = cpu_reduce,
        [KIND_ATOMIC] = cpu_atomic,   [KIND_SCALE] = cpu_scale,
    };
    (void)stream;
    *outcome = (struct outcome){0};
    USE_DEFAULT_FLOAT_MODES;
    kinds[task->recipe.kind](task, watcher, outcome);
    outcome_settle(outcome);
}

static device_code launch(struct stream *stream, const struct task *tasks, struct outcome *outcomes,
                          uint32_t count) {
    bool failed = false;
    int usual_threads = omp_get_max_threads();
    omp_set_num_threads(1); /* the daemon's loop must not wait for others */
    for (uint32_t i = 0; i < count && !(failed && tasks[i].after == i); i++) {
        run(stream, &tasks[i], &(struct watcher){watcher_always}, &outcomes[i]);
        failed |= outcomes[i].status != STATUS_OK;
        if (tasks[i].destination && !outcomes[i].status)
            memcpy(tasks[i].destination, tasks[i].output.address, span_bytes(&tasks[i].output));
    }
    omp_set_num_threads(usual_threads);
    return 0;
}

static uint64_t standing_tasks(void) { return 0; }

static device_code poll_stream(struct stream *stream) {
    (void)stream;
    return 0;
}

static void replay(struct stream *stream, const struct task *task, struct outcome *outcome) {
    (void)stream;
    *outcome = (struct outcome){0};
    cpu_atomic_replay(task, outcome);
}

static bool lost(void) { return false; }

const struct backend *cpu_backend_open(void) {
    cpu = (struct backend){
        .name = "cpu",
        .memory_total = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
        .runs_on_host = true,
        .allocate = allocate,
        .release = release,
        .create_shared = create_shared,
        .import_shared = import_shared,
        .release_shared = release_shared,
        .pin = pin,
        .unpin = unpin,
        .trim = trim,
        .memory_used = memory_used,
        .stream_open = stream_open,
        .stream_close = stream_close,
        .size_of = size_of,
        .launch = launch,
        .standing_tasks = standing_tasks,
        .poll = poll_stream,
        .run = run,
        .replay = replay,
        .lost = lost,
        .error_name = strerrorname_np,
        .error_text = strerrordesc_np,
    };
    int threads = omp_get_max_threads();
    snprintf(cpu.device_name, sizeof cpu.device_name, "CPU, %d thread%s", threads,
             threads == 1 ? "" : "s");
    return &cpu;
}
