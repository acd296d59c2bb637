/* gpujobctl: gpujob's jobs on files, from the shell. Each layer calls only those below it:
 *
 *   command/     a file for each command
 *   operand/     what the user names as an input or an output
 *   checkpoint/  models: which tensors to convert, and how their scales are stored
 *   option*      the command line
 *   stream/      the pipeline that runs jobs on arrays of any size
 *   format/      a file or a few for each file format
 *   base/        arrays, files, errors and the connection
 */
#include "client/ctl/base/scope.h"
#include "client/ctl/base/stop.h"
#include "client/ctl/command/commands.h"

#include <nss.h>
#include <signal.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

/* Skips the libraries' destructors, which take time, and which ZeroMQ's threads would outlive. */
static _Noreturn void leave(enum exit_status status) {
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    fflush(NULL);
    _exit((int)status);
}

int main(int count, char **arguments) {
    struct options options;
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    signal(SIGXFSZ, SIG_IGN); /* a write then fails, as on a full disk */
    /* ZeroMQ looks up a protocol as it starts; this saves it a search for name service modules. */
    __nss_configure_lookup("protocols", "files");
    if (options_parse(&options, count, arguments))
        run_command(&options);
    scope_close(NULL);
    stop_obey_signal();
    leave(problem_report());
}
