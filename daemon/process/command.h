/* `gpujobd -- COMMAND`. The first process only supervises: it forks the daemon, runs the command
 * once that is ready, and passes signals on to the command alone.
 *
 * The daemon is on a leash, one end of a socket pair. It writes a byte there when it is ready, and
 * stops when the other end closes, so it cannot outlive the supervisor. It leaves signals blocked:
 * a terminal or a batch scheduler sends them to every process, and the command may still need it.
 */
#pragma once

#include "daemon/process/options.h"

/* The leash's name in the daemon's store. */
#define LEASH "leash"

/* Calls `serve` in a child. Returns the command's exit status, or the daemon's if it never got
 * ready. */
int command_run(const struct daemon_options *options,
                int (*serve)(const struct daemon_options *options));
