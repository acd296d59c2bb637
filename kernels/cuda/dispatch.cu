/* Runs one large task on a stream: the frame around a job kind's host code. */
#include "kernels/cuda/stream.cuh"

static void run_with(void (*kind)(struct run *), struct stream *stream, const struct task *task,
                     struct watcher *watcher, struct outcome *outcome) {
    struct run run = {task, outcome, watcher, stream, stream->queue, stream->page->mailbox};
    use_device();
    *outcome = {};
    stream->scratch_used = stream->chunks = 0;
    kind(&run);
    while (stream->borrowed_count)
        handled(cudaFreeAsync(stream->borrowed[--stream->borrowed_count], run.queue));
    run_wait(&run);
    outcome_settle(outcome);
}

static void run_task(struct stream *stream, const struct task *task, struct watcher *watcher,
                     struct outcome *outcome) {
    int kind = task->recipe.kind;
    run_with(kind == KIND_CONVERT  ? cuda_convert
             : kind == KIND_FILL   ? cuda_fill
             : kind == KIND_REDUCE ? cuda_reduce
             : kind == KIND_ATOMIC ? cuda_atomic
                                   : cuda_scale,
             stream, task, watcher, outcome);
}

static void replay(struct stream *stream, const struct task *task, struct outcome *outcome) {
    struct watcher watcher = {watcher_always};
    run_with(cuda_atomic_replay, stream, task, &watcher, outcome);
}

void run_open(struct backend *backend) {
    backend->run = run_task;
    backend->replay = replay;
}
