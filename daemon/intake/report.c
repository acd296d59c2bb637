#include "daemon/intake/report.h"

#include <stdio.h>

#include "daemon/base/device.h"
#include "daemon/base/metrics.h"
#include "daemon/client/client.h"
#include "proto/names.h"

struct client_figures {
    struct ucred credentials;
    uint64_t buffers, received, waiting, unanswered;
};

struct snapshot {
    struct metrics metrics;
    struct limits held;
    uint64_t taken_at;
    size_t client_count;
    struct client_figures clients[];
};

struct snapshot *report_snapshot(const struct peer *reader) {
    struct limits held = quota_totals();
    struct snapshot *snapshot = must_have(
        malloc(sizeof *snapshot + held.values[LIMIT_CONNECTIONS] * sizeof *snapshot->clients));
    *snapshot = (struct snapshot){.metrics = metrics, .held = held, .taken_at = clock_read()};
    uid_t uid = reader->credentials.uid;
    for (const struct client *client = clients_open(); client; client = client->newer)
        if (uid == 0 || uid == client->user->uid)
            snapshot->clients[snapshot->client_count++] =
                (struct client_figures){client->peer.credentials, client->buffer_count,
                                        client->received, client->waiting, client->unanswered};
    return snapshot;
}

struct figure {
    const char *name;
    uint64_t value;
};

static json_t *object_of(const struct figure *figures, size_t count) {
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(object, figures[i].name, json_integer((json_int_t)figures[i].value));
    return object;
}

#define FIGURES(...)                                                                               \
    object_of((struct figure[]){__VA_ARGS__},                                                      \
              sizeof(struct figure[]){__VA_ARGS__} / sizeof(struct figure))

static json_t *describe_device(void) {
    char uuid[2 * sizeof device->device_uuid + 1];
    for (size_t i = 0; i < sizeof device->device_uuid; i++)
        snprintf(uuid + 2 * i, 3, "%02x", device->device_uuid[i]);
    return json_pack("{s:s,s:s}", "name", device->device_name, "uuid", uuid);
}

static json_t *describe_memory(const uint64_t *held) {
    return FIGURES({"device_total_bytes", device->memory_total},
                   {"device_used_bytes", device->memory_used()},
                   {"device_buffer_bytes", held[LIMIT_DEVICE]},
                   {"pinned_bytes", held[LIMIT_PINNED]}, {"inline_bytes", held[LIMIT_INLINE]},
                   {"open_buffers", held[LIMIT_BUFFERS]}, {"named_buffers", held[LIMIT_NAMED]});
}

static json_t *describe_jobs(const struct metrics *counts) {
    return FIGURES({"queued", counts->waiting}, {"running", counts->unanswered - counts->waiting},
                   {"received_total", counts->received}, {"answered_total", counts->answered},
                   {"failed_total", counts->failed});
}

static json_t *describe_launches(const struct metrics *counts) {
    json_t *launches =
        FIGURES({"fused_total", counts->launches}, {"fused_jobs_total", counts->fused},
                {"medium_jobs_total", counts->medium}, {"chained_jobs_total", counts->chained},
                {"standing_jobs_total", device->standing_tasks()}, {"alone_total", counts->alone},
                {"crowded_jobs_total", counts->crowded}, {"on_host_total", counts->on_host});
    double each = counts->launches ? (double)counts->fused / (double)counts->launches : 0;
    json_object_set_new(launches, "jobs_per_launch", json_real(each));
    return launches;
}

static json_t *describe_latency(const struct metrics *counts) {
    static const struct {
        const char *name;
        double fraction;
    } PERCENTILES[] = {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}};
    json_t *latency = json_object();
    for (size_t i = 0; i < sizeof PERCENTILES / sizeof *PERCENTILES; i++) {
        double nanoseconds = (double)metrics_latency(counts, PERCENTILES[i].fraction);
        json_object_set_new(latency, PERCENTILES[i].name, json_real(nanoseconds / MICROSECONDS));
    }
    return latency;
}

static json_t *describe_errors(const struct metrics *counts) {
    json_t *errors = json_object();
    for (int status = 0; status < STATUS_END; status++)
        if (counts->errors[status])
            json_object_set_new(errors, status_name(status),
                                json_integer((json_int_t)counts->errors[status]));
    return errors;
}

static json_t *describe_limits(void) {
    json_t *object = json_object();
    for (enum limit limit = 0; limit < LIMIT_END; limit++)
        if (limits.values[limit] <= INT64_MAX)
            json_object_set_new(object, limit_option(limit),
                                json_integer((json_int_t)limits.values[limit]));
    return object;
}

static json_t *describe_clients(const struct snapshot *snapshot) {
    json_t *list = json_array();
    for (size_t i = 0; i < snapshot->client_count; i++) {
        const struct client_figures *client = &snapshot->clients[i];
        json_array_append_new(list, FIGURES({"pid", (uint64_t)client->credentials.pid},
                                            {"uid", client->credentials.uid},
                                            {"buffers", client->buffers},
                                            {"jobs", client->received}, {"queued", client->waiting},
                                            {"running", client->unanswered - client->waiting}));
    }
    return list;
}

static json_t *describe(const struct snapshot *snapshot, const struct peer *reader) {
    const struct metrics *counts = &snapshot->metrics;
    json_t *report =
        json_pack("{s:s,s:s,s:I}", "version", PROGRAM_VERSION, "backend", device->name,
                  "uptime_seconds", (json_int_t)((snapshot->taken_at - counts->started) / SECONDS));
    json_object_set_new(report, "device", describe_device());
    json_object_set_new(report, "memory", describe_memory(snapshot->held.values));
    json_object_set_new(report, "connections",
                        FIGURES({"open", snapshot->held.values[LIMIT_CONNECTIONS]},
                                {"rings", snapshot->held.values[LIMIT_RINGS]},
                                {"accepted_total", counts->connections_accepted},
                                {"dropped_total", counts->connections_dropped}));
    json_object_set_new(report, "jobs", describe_jobs(counts));
    json_object_set_new(report, "launches", describe_launches(counts));
    json_object_set_new(report, "latency_us", describe_latency(counts));
    json_object_set_new(report, "errors", describe_errors(counts));
    json_object_set_new(report, "limits", describe_limits());
    json_object_set_new(report, "clients", describe_clients(snapshot));
    json_object_set_new(report, "buffers", named_report(reader));
    return report;
}

int report_write(const struct snapshot *snapshot, const struct peer *reader, uint64_t *bytes,
                 struct failure *failure) {
    json_auto_t *report = describe(snapshot, reader);
    char *text = must_have(json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(9)));
    *bytes = strlen(text);
    int memfd = control_pack_memfd(text, *bytes, failure);
    free(text);
    return memfd;
}
