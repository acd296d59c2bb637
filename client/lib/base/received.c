#include "client/lib/base/received.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "proto/system.h"

bool check_descriptor(int descriptor, struct failure *failure) {
    errno = EMFILE; /* the kernel drops a descriptor that finds no room */
    return descriptor >= 0 || fail_with_errno(failure, "cannot receive a descriptor from gpujobd");
}

void *read_memfd(int memfd, size_t *size, struct failure *failure) {
    struct stat status;
    if (!check_descriptor(memfd, failure))
        return NULL;
    char *data = fstat(memfd, &status) ? NULL : calloc(1, (size_t)status.st_size + 1);
    if (data && pread(memfd, data, (size_t)status.st_size, 0) == status.st_size) {
        *size = (size_t)status.st_size;
        return data;
    }
    fail_with_errno(failure, "cannot read gpujobd's response");
    free(data);
    return NULL;
}
