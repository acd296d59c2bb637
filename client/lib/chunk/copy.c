#include "client/lib/chunk/copy.h"

enum { STORED_SHARE = 128 << 10 }; /* a call to a storage is likely to be a system call */

/* Writes to one file take turns anyway, so they are one share, which reads then overlap. */
void copy_list_add(struct copy_list *list, const struct checked_job *job, int role,
                   struct spacing spacing, char *packed, bool inward) {
    const struct operand *plain = &job->wire.operands[role];
    const gpujob_storage *storage = role_is_stored(job, role) ? job->storages[role] : NULL;
    uint64_t bytes = role_bytes(job, role);
    uint64_t share = !storage ? COPY_SHARE : inward ? STORED_SHARE : bytes;
    uint64_t run = spacing.run ? spacing.run * type_size(plain->type) : share;
    uint64_t step = spacing.run ? spacing.step * type_size(plain->type) : share;
    uint64_t runs = divide_up(share, run);
    list->copies[list->count++] = (struct operand_copy){
        storage, (char *)plain->data,         packed, inward, bytes, run, step,
        runs,    divide_up(bytes, runs * run)};
}

/* Inlined for each constant size, a run of one element is one move. */
PORTABLE void move_runs(const struct operand_copy copy, uint64_t first, uint64_t end, size_t size) {
    for (uint64_t run = first; run < end; run++) {
        char *plain = copy.plain + run * copy.step_bytes;
        char *packed = copy.packed + run * copy.run_bytes;
        memcpy(copy.inward ? packed : plain, copy.inward ? plain : packed, size);
    }
}

static bool call_storage(const struct operand_copy *copy, uint64_t run, size_t size) {
    const gpujob_storage *storage = copy->storage;
    uint64_t offset = (uintptr_t)copy->plain - STORAGE_ORIGIN + run * copy->step_bytes;
    char *packed = copy->packed + run * copy->run_bytes;
    return copy->inward ? storage->read(storage->context, offset, packed, size)
                        : storage->write(storage->context, offset, packed, size);
}

static void copy_share(void *argument, uint64_t share) {
    struct copy_list *list = argument;
    const struct operand_copy *copy = list->copies;
    while (share >= copy->shares)
        share -= copy++->shares;
    uint64_t first = share * copy->runs_in_share;
    uint64_t end = MIN(first + copy->runs_in_share, divide_up(copy->bytes, copy->run_bytes));
    size_t size = MIN(copy->run_bytes, copy->bytes - first * copy->run_bytes);
    if (copy->storage) {
        for (uint64_t run = first; run < end && !list->failed; run++)
            if (!call_storage(copy, run, size))
                list->failed = copy;
    } else if (size == 1) {
        move_runs(*copy, first, end, 1);
    } else if (size == 2) {
        move_runs(*copy, first, end, 2);
    } else if (size == 4) {
        move_runs(*copy, first, end, 4);
    } else {
        move_runs(*copy, first, end, size);
    }
}

bool copy_list_run(struct copy_list *list, struct buffers *buffers, struct failure *failure) {
    uint64_t bytes = 0, shares = 0;
    for (unsigned i = 0; i < list->count; i++) {
        bytes += list->copies[i].bytes;
        shares += list->copies[i].shares;
    }
    list->failed = NULL;
    link_unlock(buffers->link);
    copiers_run(&buffers->copiers, bytes, shares, copy_share, list);
    link_lock(buffers->link);
    if (!list->failed)
        return true;
    fail(failure, STATUS_SYSTEM_ERROR, "a stored operand could not be %s",
         list->failed->inward ? "read" : "written");
    failure->stage = STAGE_COPY;
    return false;
}
