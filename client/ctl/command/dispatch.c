#include "client/ctl/base/stop.h"
#include "client/ctl/command/commands.h"

#define AS_FUNCTION(id, function, ...) function,
static command_function *const FUNCTIONS[] = {COMMANDS(AS_FUNCTION)};

bool run_command(const struct options *options) {
    bool done = true;
    stop_after(options->timeout);
    if (options->help)
        print_help(options->command);
    else if (options->version)
        puts("gpujobctl " GPUJOB_VERSION);
    else
        done = FUNCTIONS[__builtin_ctz(options->command)](options);
    return stream_flush(stdout, "standard output") && done;
}
