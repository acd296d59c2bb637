/* The daemon's report in Prometheus's text format. A figure is gpujob_GROUP_KEY, and a counter if
 * it ends in _total. Clients come and go too fast to be series, so they are only counted. Every
 * series names its device, so that the daemons of one machine can share a collector. */
#include "client/ctl/base/scope.h"
#include "client/ctl/command/commands.h"

#include <ctype.h>
#include <stdlib.h>

static const struct {
    const char *metric, *text;
} HELP[] = {
    {"info", "The daemon's version and backend, and the device's name."},
    {"uptime_seconds", "Time since the daemon's last start or recovery."},
    {"memory_device_total_bytes", "The device's memory."},
    {"memory_device_used_bytes", "Device memory that any process uses."},
    {"memory_device_buffer_bytes", "Device memory in private and named buffers."},
    {"memory_pinned_bytes", "Host memory that is pinned for host buffers."},
    {"memory_inline_bytes", "Memory held for inline operands, messages and unread replies."},
    {"memory_open_buffers", "Buffers that clients have open."},
    {"memory_named_buffers", "Named buffers of all users."},
    {"connections_open", "Open connections."},
    {"connections_rings", "Connections that have a ring in shared memory."},
    {"connections_accepted_total", "Connections accepted."},
    {"connections_dropped_total", "Connections dropped at a limit, or for breaking a rule."},
    {"jobs_queued", "Jobs that wait for their turn."},
    {"jobs_running", "Jobs that have started and have no reply yet."},
    {"jobs_received_total", "Jobs received."},
    {"jobs_answered_total", "Jobs answered, whether they succeeded or failed."},
    {"jobs_failed_total", "Jobs that failed."},
    {"launches_fused_total", "Launches that jobs could share."},
    {"launches_fused_jobs_total", "Jobs that ran in shared launches."},
    {"launches_medium_jobs_total", "Jobs that took many blocks of a shared launch."},
    {"launches_chained_jobs_total", "Jobs that were queued on the device behind others."},
    {"launches_standing_jobs_total", "Jobs that ran in the standing kernel, with no launch."},
    {"launches_alone_total", "Jobs that ran alone."},
    {"launches_crowded_jobs_total", "Small adds into a named buffer that ran together as one job."},
    {"launches_on_host_total", "Jobs that ran on the daemon's CPU."},
    {"launches_jobs_per_launch", "The mean number of jobs in a shared launch."},
    {"latency_seconds", "Time from a job's arrival to its reply, since the daemon started."},
    {"errors_total", "Failures of jobs, requests and connections, by status."},
    {"clients", "Clients that this user may see."},
    {"buffers", "Named buffers that this user may read."},
    {"named_buffer_bytes", "A named buffer's size."},
    {"named_buffer_interrupted", "1 if a write to the named buffer was cut short."},
};

static const char *help_for(const char *metric) {
    for (size_t i = 0; i < COUNT_OF(HELP); i++)
        if (strcmp(metric, HELP[i].metric) == 0)
            return HELP[i].text;
    return strncmp(metric, "limits_", strlen("limits_")) == 0
               ? "The limit that the gpujobd option of this name sets."
               : "The figure of this name in gpujobctl status.";
}

static void print_label(const char *separator, const char *name, const json_t *value) {
    const char *text = json_is_string(value) ? json_string_value(value)
                                             : scope_print("%lld", json_integer_value(value));
    printf("%s%s=\"", separator, name);
    for (; *text; text++) {
        if (*text == '\n')
            fputs("\\n", stdout);
        else
            printf(*text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    }
    putchar('"');
}

static void declare(const char *metric) {
    const char *type = strcmp(metric, "latency_seconds") == 0 ? "summary"
                       : has_extension(metric, "_total")      ? "counter"
                                                              : "gauge";
    printf("# HELP gpujob_%s %s\n# TYPE gpujob_%s %s\n", metric, help_for(metric), metric, type);
}

/* More labels may follow, and print_number ends it. */
static void begin_series(const json_t *report, const char *metric) {
    printf("gpujob_%s", metric);
    print_label("{", "device", json_object_get(json_object_get(report, "device"), "uuid"));
}

static void print_number(const json_t *value) {
    if (json_is_real(value))
        printf("} %.9g\n", json_real_value(value));
    else
        printf("} %lld\n", json_is_true(value) ? 1 : json_integer_value(value));
}

static void print_figure(const json_t *report, char *metric, const json_t *value) {
    if (!json_is_number(value) && !json_is_boolean(value))
        return;
    for (char *character = metric; *character; character++)
        if (!isalnum((unsigned char)*character))
            *character = '_';
    declare(metric);
    begin_series(report, metric);
    print_number(value);
}

static void print_info(const json_t *report) {
    declare("info");
    begin_series(report, "info");
    print_label(",", "version", json_object_get(report, "version"));
    print_label(",", "backend", json_object_get(report, "backend"));
    print_label(",", "name", json_object_get(json_object_get(report, "device"), "name"));
    puts("} 1");
}

static void print_errors(const json_t *report, json_t *errors) {
    const char *name;
    json_t *count;
    declare("errors_total");
    json_object_foreach (errors, name, count) {
        begin_series(report, "errors_total");
        printf(",error=\"%s\"", name);
        print_number(count);
    }
}

static void print_latencies(const json_t *report, json_t *microseconds) {
    const char *key;
    json_t *value;
    declare("latency_seconds");
    json_object_foreach (microseconds, key, value) {
        const char *quantile =
            *key == 'p' ? scope_print("%g", strtod(scope_print("0.%s", key + 1), NULL)) : "1";
        begin_series(report, "latency_seconds");
        printf(",quantile=\"%s\"} %.9g\n", quantile, json_number_value(value) / 1e6);
    }
}

static void print_buffers(const json_t *report, const char *member) {
    size_t i;
    json_t *buffer;
    const char *metric = scope_print("named_buffer_%s", member);
    declare(metric);
    json_array_foreach (json_object_get(report, "buffers"), i, buffer) {
        begin_series(report, metric);
        print_label(",", "name", json_object_get(buffer, "name"));
        print_label(",", "owner", json_object_get(buffer, "owner"));
        print_number(json_object_get(buffer, member));
    }
}

static void print_member(const json_t *report, const char *name, json_t *member) {
    const char *key;
    json_t *value;
    if (strcmp(name, "errors") == 0) {
        print_errors(report, member);
    } else if (strcmp(name, "latency_us") == 0) {
        print_latencies(report, member);
    } else if (json_is_array(member)) {
        print_figure(report, scope_print("%s", name),
                     scope_json(json_integer((json_int_t)json_array_size(member))));
    } else if (json_is_object(member)) {
        json_object_foreach (member, key, value)
            print_figure(report, scope_print("%s_%s", name, key), value);
    } else {
        print_figure(report, scope_print("%s", name), member);
    }
}

void print_prometheus(json_t *report) {
    const char *name;
    json_t *member;
    print_info(report);
    json_object_foreach (report, name, member)
        print_member(report, name, member);
    print_buffers(report, "bytes");
    print_buffers(report, "interrupted");
}
