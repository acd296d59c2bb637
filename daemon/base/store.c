#include "daemon/base/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/hold.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"

enum { BARRIER_TIMEOUT_US = 20 * 1000 * 1000, STATE_SIZE = 300 };

struct kept {
    struct kept *prev, *next;
    int descriptor;
    bool claimed;
    char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kept *all_kept;

static noreturn void give_up(const char *action) {
    log_message(LOG_CRIT, "cannot %s: %m", action);
    _exit(EXIT_FAILURE);
}

static void add(const char *name, int descriptor, bool claimed) {
    size_t name_size = strlen(name) + 1;
    struct kept *kept = must_have(malloc(sizeof *kept + name_size));
    *kept = (struct kept){.descriptor = descriptor, .claimed = claimed};
    memcpy(kept->name, name, name_size);
    HOLD(lock);
    DL_APPEND(all_kept, kept);
}

static void remove_from_systemd(const char *name) {
    sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}

void store_open(void) {
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    if (count < 0) {
        errno = -count;
        give_up("take the descriptors that LISTEN_FDS announces");
    }
    for (int i = 0; i < count; i++) {
        add(names[i], SD_LISTEN_FDS_START + i, false);
        free(names[i]);
    }
    free(names);
}

static int claim(const char *name, int socket_type) {
    struct kept *kept;
    HOLD(lock);
    DL_FOREACH(all_kept, kept) {
        if (name ? strcmp(kept->name, name) == 0
                 : sd_is_socket(kept->descriptor, AF_UNIX, socket_type, true) > 0) {
            kept->claimed = true;
            return kept->descriptor;
        }
    }
    return -1;
}

int store_claim(const char *name) { return claim(name, 0); }

/* A socket unit gives all of its sockets one name, so their types tell them apart. */
int store_claim_listener(int socket_type) { return claim(NULL, socket_type); }

/* With a name, forgets that descriptor; with NULL, closes the unclaimed ones. */
static void forget(const char *name) {
    struct kept *kept, *following, *forgotten = NULL;
    pthread_mutex_lock(&lock);
    DL_FOREACH_SAFE(all_kept, kept, following) {
        if (name ? strcmp(kept->name, name) == 0 : !kept->claimed) {
            DL_DELETE(all_kept, kept);
            LL_PREPEND(forgotten, kept);
        }
    }
    pthread_mutex_unlock(&lock);
    LL_FOREACH_SAFE(forgotten, kept, following) {
        remove_from_systemd(kept->name);
        if (!name)
            close(kept->descriptor);
        free(kept);
    }
}

void store_discard_unclaimed(void) { forget(NULL); }
void store_drop(const char *name) { forget(name); }
void store_keep(const char *name, int descriptor) { add(name, descriptor, true); }
bool store_is_supervised(void) { return getenv("NOTIFY_SOCKET"); }

bool store_keep_lasting(const char *name, int descriptor, struct failure *failure) {
    /* Without FDPOLL=0, systemd drops a descriptor that polls as hung up, as a GPU's may. */
    char state[STATE_SIZE];
    snprintf(state, sizeof state, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
    int result = sd_pid_notify_with_fds(0, false, state, &descriptor, 1);
    if (result > 0)
        result = sd_notify_barrier(false, BARRIER_TIMEOUT_US);
    if (result < 0) {
        remove_from_systemd(name);
        errno = -result;
        return fail_with_errno(failure, "cannot store a descriptor with systemd at NOTIFY_SOCKET");
    }
    store_keep(name, descriptor);
    return true;
}

/* Puts the descriptors at 3, 4, ... in the list's order, open across an exec. */
static void line_up(int count) {
    int end = SD_LISTEN_FDS_START + count, place = SD_LISTEN_FDS_START;
    struct kept *kept;
    DL_FOREACH(all_kept, kept) {
        if (kept->descriptor < end)
            kept->descriptor = fcntl(kept->descriptor, F_DUPFD, end);
    }
    DL_FOREACH(all_kept, kept) {
        if (dup2(kept->descriptor, place++) < 0)
            give_up("pass descriptors on");
        close(kept->descriptor);
    }
}

static void set_number_variable(const char *name, int value) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, true);
}

/* Returns how many descriptors there are. */
static int announce(void) {
    char *names;
    size_t size;
    FILE *list = open_memstream(&names, &size);
    if (!list)
        give_up("list the descriptors");
    int count = 0;
    struct kept *kept;
    DL_FOREACH(all_kept, kept) { fprintf(list, "%s%s", count++ ? ":" : "", kept->name); }
    fclose(list);
    setenv("LISTEN_FDNAMES", names, true);
    set_number_variable("LISTEN_FDS", count);
    set_number_variable("LISTEN_PID", getpid());
    free(names);
    return count;
}

noreturn void store_execute(char *const *arguments) {
    pthread_mutex_lock(&lock);
    /* Other threads may still read, write and close descriptors under their old numbers. */
    unshare(CLONE_FILES);
    line_up(announce());
    execv("/proc/self/exe", arguments);
    give_up("execute afresh");
}
