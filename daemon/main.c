/* gpujobd's life: take up what an earlier process left, open the device, serve, and then either
 * stop or start afresh. A process that has inherited a table never exits over a failure, since its
 * exit could be the end of the named buffers. */
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/named/applied_log.h"
#include "daemon/named/named.h"
#include "daemon/named/saved_copy.h"
#include "daemon/named/table.h"
#include "daemon/process/command.h"
#include "daemon/process/endpoint.h"
#include "daemon/process/recovery.h"
#include "daemon/process/service.h"

static int report(const struct failure *failure, int exit_status) {
    log_message(LOG_ERR, "%s", failure->message);
    return exit_status;
}

/* "auto" chooses once: a GPU that has gone since must not be hidden behind the CPU. */
static const struct backend *open_backend(const struct daemon_options *options,
                                          struct failure *failure) {
    bool chosen = strcmp(options->backend, "auto") == 0 && table->backend[0];
    const struct backend *backend =
        backend_open(chosen ? table->backend : options->backend, options->device, failure);
    if (backend && failure->message[0])
        log_message(LOG_NOTICE, "using the CPU backend: %s", failure->message);
    return backend;
}

static int serve_on_device(const struct daemon_options *options, struct server_setup *setup,
                           const char *folder) {
    struct failure failure;
    setup->backend = open_backend(options, &failure);
    struct server server;
    bool opened = setup->backend && server_open(&server, setup, &failure);
    if (!opened && table_is_inherited())
        recovery_restart(options->arguments, &failure, 0);
    if (!opened)
        return report(&failure, EXIT_DEVICE);

    log_message(LOG_INFO, "serving on %s (%s) at %s", setup->backend->device_name,
                setup->backend->name, folder);
    service_attend(&server);
    if (server_run(&server, &failure) == SERVER_STOPPED)
        return server_close() ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!service_is_stopping())
        recovery_restart(options->arguments, &failure, server_health(&server).jobs_done);
    return report(&failure, EXIT_DEVICE);
}

static int serve_at(const struct daemon_options *options, const struct limits *settled,
                    const struct endpoint *endpoint) {
    struct failure failure;
    if (!table_open(&failure) ||
        (options->state_folder && !saved_folder_open(options->state_folder, &failure))) {
        report(&failure, EXIT_FAILURE);
        if (table_is_inherited())
            recovery_refuse_all(endpoint->control_listener, failure.message);
        return EXIT_FAILURE;
    }
    applied_log_start(settled->values[LIMIT_CREDIT_JOBS]);
    struct server_setup setup = {.always_device = options->always_device,
                                 .limits = *settled,
                                 .control_listener = endpoint->control_listener,
                                 .job_listener = endpoint->job_listener};
    bool serves = recovery_back_off(endpoint->control_listener);
    int status = serves ? serve_on_device(options, &setup, endpoint->folder) : EXIT_SUCCESS;
    if (!options->state_folder || !serves || status == EXIT_DEVICE) /* so nothing was saved */
        named_log_at_exit(service_is_private() ? LOG_INFO : LOG_WARNING);
    return status;
}

static void open_log(const struct daemon_options *options, int usual_priority) {
    log_open(options->log_priority ? options->log_priority : usual_priority);
}

static int serve(const struct daemon_options *options) {
    struct failure failure;
    if (!service_open(&failure))
        return report(&failure, EXIT_FAILURE);
    open_log(options, service_is_private() ? LOG_NOTICE : LOG_INFO);
    struct limits settled = options->limits;
    if (!limits_settle(&settled, options->command && !options->has_group, &failure))
        return report(&failure, EXIT_USAGE);
    struct endpoint endpoint;
    if (!endpoint_open(options, &endpoint, &failure))
        return report(&failure, EXIT_FAILURE);

    int status = serve_at(options, &settled, &endpoint);
    if (endpoint.bound_by_us)
        endpoint_unlink(endpoint.folder);
    if (status == EXIT_DEVICE)
        _exit(status); /* exit handlers could wait for threads that are stuck in the device */
    return status;
}

int main(int argc, char **argv) {
    prctl(PR_SET_NAME, program_invocation_short_name); /* after a recovery it would be "exe" */
    struct daemon_options options;
    options_parse(argc, argv, &options);
    open_log(&options, LOG_NOTICE);
    if (options.command)
        return command_run(&options, serve);
    store_open();
    return serve(&options);
}
