#include "daemon/process/command.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/process/endpoint.h"

/* The shell's. */
enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

enum { LONGEST_TEMPORARY_PARENT = 80 }; /* that leaves room for a socket's path */

struct supervisor {
    int signals, leash;
    sigset_t first_mask;
    pid_t daemon; /* 0 once it has been waited for */
    int daemon_status;
};

static int exit_status(int wait_status) {
    return WIFSIGNALED(wait_status) ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}

static int report_failure(const char *action) {
    log_message(LOG_ERR, "cannot %s: %m", action);
    return EXIT_FAILURE;
}

static bool make_temporary_folder(char folder[ENDPOINT_SIZE],
                                  const struct daemon_options *options) {
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strlen(parent) > LONGEST_TEMPORARY_PARENT)
        parent = "/tmp";
    snprintf(folder, ENDPOINT_SIZE, "%s/gpujob-XXXXXX", parent);
    /* With a group, the sockets' own permissions decide who connects. */
    return mkdtemp(folder) && (!options->has_group || chmod(folder, 0711) == 0);
}

static int catch_signals(sigset_t *first_mask) {
    static const int CAUGHT[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                 SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < sizeof CAUGHT / sizeof *CAUGHT; i++)
        sigaddset(&caught, CAUGHT[i]);
    signal(SIGCHLD, SIG_DFL); /* were it ignored, no exit status could be had */
    sigprocmask(SIG_BLOCK, &caught, first_mask);
    return signalfd(-1, &caught, SFD_CLOEXEC);
}

static struct signalfd_siginfo next_signal(const struct supervisor *supervisor) {
    struct signalfd_siginfo signal;
    while (read(supervisor->signals, &signal, sizeof signal) != sizeof signal)
        ;
    return signal;
}

static bool fork_daemon(struct supervisor *supervisor, const struct daemon_options *options,
                        int (*serve)(const struct daemon_options *options)) {
    int ends[2];
    if (supervisor->signals < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    supervisor->daemon = fork();
    if (supervisor->daemon == 0) {
        close(ends[0]);
        close(supervisor->signals);
        unsetenv("NOTIFY_SOCKET"); /* any service around us is the command's */
        store_keep(LEASH, ends[1]);
        exit(serve(options));
    }
    close(ends[1]);
    supervisor->leash = ends[0];
    return supervisor->daemon > 0;
}

static void reap_daemon(struct supervisor *supervisor, int wait_options) {
    int status;
    if (!supervisor->daemon || waitpid(supervisor->daemon, &status, wait_options) <= 0)
        return;
    supervisor->daemon = 0;
    supervisor->daemon_status = exit_status(status);
    if (WIFSIGNALED(status))
        log_message(LOG_ERR, "the daemon died: %s", strsignal(WTERMSIG(status)));
}

/* Returns 0 once the daemon is ready, or else the status to exit with. */
static int wait_until_ready(struct supervisor *supervisor) {
    for (;;) {
        struct pollfd events[] = {{supervisor->leash, POLLIN, 0}, {supervisor->signals, POLLIN, 0}};
        poll(events, 2, -1);
        if (events[0].revents) {
            if (read(supervisor->leash, &(char){0}, 1) == 1)
                return 0;
            reap_daemon(supervisor, 0);
            return supervisor->daemon_status ? supervisor->daemon_status : EXIT_FAILURE;
        }
        int signal = events[1].revents ? (int)next_signal(supervisor).ssi_signo : SIGCHLD;
        if (signal != SIGCHLD)
            return EXIT_SIGNAL_BASE + signal;
    }
}

static int wait_for_command(struct supervisor *supervisor, pid_t command) {
    int status;
    while (waitpid(command, &status, WNOHANG) == 0) {
        struct signalfd_siginfo signal = next_signal(supervisor);
        /* The terminal has sent a key's signal to the command already. */
        bool from_key = signal.ssi_code == SI_KERNEL &&
                        (signal.ssi_signo == SIGINT || signal.ssi_signo == SIGQUIT);
        if (signal.ssi_signo == SIGCHLD)
            reap_daemon(supervisor, WNOHANG);
        else if (!from_key)
            kill(command, (int)signal.ssi_signo);
    }
    return exit_status(status);
}

static int run_command(struct supervisor *supervisor, const struct daemon_options *options) {
    char folder[ENDPOINT_SIZE]; /* absolute, since the command may change its directory */
    if (!realpath(options->endpoint, folder) || setenv(ENDPOINT_VARIABLE, folder, true) != 0)
        return report_failure("set " ENDPOINT_VARIABLE);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &supervisor->first_mask);
    pid_t command;
    int error =
        posix_spawnp(&command, options->command[0], NULL, &attributes, options->command, environ);
    posix_spawnattr_destroy(&attributes);
    if (!error)
        return wait_for_command(supervisor, command);
    log_message(LOG_ERR, "cannot run %s: %s", options->command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

static int supervise(struct supervisor *supervisor, const struct daemon_options *options) {
    int status = wait_until_ready(supervisor);
    if (status == 0)
        status = run_command(supervisor, options);
    close(supervisor->leash);
    reap_daemon(supervisor, 0);
    return status;
}

int command_run(const struct daemon_options *given,
                int (*serve)(const struct daemon_options *options)) {
    struct supervisor supervisor = {0};
    supervisor.signals = catch_signals(&supervisor.first_mask);

    struct daemon_options options = *given;
    char temporary[ENDPOINT_SIZE];
    if (!given->endpoint) {
        if (!make_temporary_folder(temporary, given))
            return report_failure("create a temporary folder for the endpoint");
        options.endpoint = temporary;
    }
    int status = fork_daemon(&supervisor, &options, serve) ? supervise(&supervisor, &options)
                                                           : report_failure("start the daemon");
    if (!given->endpoint) {
        endpoint_unlink(temporary);
        rmdir(temporary);
    }
    return status;
}
