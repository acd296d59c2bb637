#include "client/ctl/base/problem.h"
#include "client/ctl/base/stop.h"
#include "client/ctl/command/commands.h"

static command_function *function_of(enum command command) {
    switch (command) {
    case COMMAND_CONVERT:
        return run_convert;
    case COMMAND_FILL:
        return run_fill;
    case COMMAND_REDUCE:
        return run_reduce;
    case COMMAND_ATOMIC:
        return run_atomic;
    case COMMAND_CREATE:
        return run_create;
    case COMMAND_LIST:
        return run_list;
    case COMMAND_ACCEPT:
        return run_accept;
    case COMMAND_REMOVE:
        return run_remove;
    case COMMAND_COMPARE:
        return run_compare;
    case COMMAND_STATUS:
        return run_status;
    default:
        return run_batch;
    }
}

bool run_command(const struct options *options) {
    bool done = true;
    stop_after(options->timeout);
    if (options->help)
        print_help(options->command);
    else if (options->version)
        puts("gpujobctl " GPUJOB_VERSION);
    else
        done = function_of(options->command)(options);
    return stream_flush(stdout, "standard output") && done;
}
