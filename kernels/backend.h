/* What the daemon needs of a device. A process opens one backend, once.
 *
 * Small and medium tasks go many to a launch, from the daemon's loop, which never blocks. Any task
 * can instead be run alone, by a thread that blocks until it is done. Tasks that are in flight
 * together must not touch the same memory, unless all of them only read it, or they are in
 * different waves of one launch. */
#pragma once

#include "kernels/task.h"

/* A device's own error number, for error_name and error_text; 0 is success. */
typedef int device_code;

enum { DEVICE_BUSY = -1 };

enum { MOST_TASKS = 2048 }; /* in one launch */

/* An ordered queue on the device, used by one thread at a time. */
struct stream;

/* Device memory that lives as long as any process holds its descriptor. */
struct shared_memory {
    void *address;
    uint64_t bytes; /* as mapped, which may be more than was asked for */
    int descriptor;
};

struct backend {
    const char *name;
    char device_name[128];
    uint8_t device_uuid[16];
    uint64_t memory_total;
    bool runs_on_host;

    /* These may block, so they stay off the daemon's loop. Any thread may call them. New memory
     * reads as zeros. import_shared takes the descriptor over only if it succeeds, and
     * release_shared closes it. */
    device_code (*allocate)(uint64_t bytes, void **address);
    void (*release)(void *address, uint64_t bytes);
    device_code (*create_shared)(uint64_t bytes, struct shared_memory *memory);
    device_code (*import_shared)(int descriptor, uint64_t bytes, struct shared_memory *memory);
    void (*release_shared)(struct shared_memory *memory);
    device_code (*pin)(void *address, uint64_t bytes);
    void (*unpin)(void *address);
    void (*trim)(void);            /* gives cached memory back; for when the daemon falls idle */
    uint64_t (*memory_used)(void); /* on the whole device, by any process */

    /* An urgent stream's work overtakes the others'. */
    device_code (*stream_open)(bool urgent, struct stream **stream);
    void (*stream_close)(struct stream *stream);

    /* The same for tasks that differ only in their addresses. */
    enum task_size (*size_of)(const struct task *task);

    /* Whether a task of known size can heed `checks_first`. NULL if none can. */
    bool (*can_check_first)(const struct task *task);

    /* Starts tasks that are not large; both arrays are pinned. An error means that none of them
     * ran. A wave is a run of tasks whose `after` is the index of its first. It begins when the
     * wave before has ended, and once a task has failed no later wave runs. */
    device_code (*launch)(struct stream *stream, const struct task *tasks, struct outcome *outcomes,
                          uint32_t count);

    /* How many tasks went to a kernel that was already running. */
    uint64_t (*standing_tasks)(void);

    /* DEVICE_BUSY until the stream's launch is over. After an error any task may have run. */
    device_code (*poll)(struct stream *stream);

    /* Runs one task of any size to its end, and sets all of `outcome`. */
    void (*run)(struct stream *stream, const struct task *task, struct watcher *watcher,
                struct outcome *outcome);

    /* If task->journal bears task->stamp, copies its values to task->output again and sets
     * outcome->tallies.left_out; if not, the status is STATUS_NOT_FOUND. Reads no other field but
     * task->remainders. */
    void (*replay)(struct stream *stream, const struct task *task, struct outcome *outcome);

    /* After an error: whether it is sticky, so that only a new process can use the device. */
    bool (*lost)(void);

    const char *(*error_name)(device_code code);
    const char *(*error_text)(device_code code);
};

/* `name` is "cuda", "cpu" or "auto", which is the CPU only on a machine with no NVIDIA driver or
 * device. On success failure->message is empty, or says why "auto" chose the CPU. */
const struct backend *backend_open(const char *name, int device, struct failure *failure);
