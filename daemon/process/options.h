/* gpujobd's command line. */
#pragma once

#include <sys/types.h>

#include "daemon/base/limits.h"

struct daemon_options {
    const char *backend;
    int device;
    bool always_device;
    const char *endpoint;     /* NULL for the default */
    const char *state_folder; /* NULL for none */
    bool has_group;
    gid_t group;          /* whose members may connect too */
    int log_priority;     /* 0 for the default */
    struct limits limits; /* not yet settled */
    char **arguments;     /* argv up to any "--", for executing afresh */
    char **command;       /* what follows "--", or NULL */
};

enum { EXIT_USAGE = 2, EXIT_DEVICE = 4 };

/* Exits after --help, --version or a mistake. Cuts argv short at "--". */
void options_parse(int argc, char **argv, struct daemon_options *options);
