/* Failed writes on memory that a binding reads and writes by itself. A strided view is taken apart
 * into rows, each a run of bytes that repeats at one step. */
#include "client/lib/api/connection.h"
#include "client/lib/base/result.h"

enum {
    MOST_VIEW_AXES = 64,
    MOST_FAILED_ROWS = 1 << 16, /* past it, a failure holds for the gaps between the rows too */
};

struct view_rows {
    struct memory_use first, all; /* the second has no gaps */
    uint64_t count;
    unsigned rank; /* of the axes that number the rows */
    struct view_axis {
        uint64_t stride, size;
    } axes[MOST_VIEW_AXES];
};

static int by_falling_stride(const void *left, const void *right) {
    const struct view_axis *a = left, *b = right;
    return (a->stride < b->stride) - (a->stride > b->stride);
}

static void find_rows(struct view_rows *rows, const gpujob_view *view) {
    gpujob_array array = view->array;
    array.count = view->rank ? 1 : array.count;
    struct checked_job job = {0};
    job_set_array(&job, ROLE_OUTPUT, &array);
    struct wide_range range = job_range(&job, ROLE_OUTPUT);
    struct footprint row = {.run = array_bytes(array)};
    uint64_t span = row.run;
    rows->count = !range_is_empty(range);
    rows->rank = 0;
    for (unsigned i = 0; i < MIN(view->rank, MOST_VIEW_AXES); i++) {
        struct view_axis axis = {(uint64_t)llabs(view->strides[i]), (uint64_t)view->shape[i]};
        rows->count &= axis.size != 0;
        if (axis.size > 1) {
            rows->axes[rows->rank++] = axis;
            span += axis.stride * (axis.size - 1);
            range.begin -= view->strides[i] < 0 ? axis.stride * (axis.size - 1) : 0;
        }
    }
    qsort(rows->axes, rows->rank, sizeof *rows->axes, by_falling_stride);
    uint64_t repeats = 1;
    for (; rows->rank; rows->rank--) {
        struct view_axis axis = rows->axes[rows->rank - 1];
        if (!row.step && axis.stride <= row.run) {
            row.run += axis.stride * (axis.size - 1);
        } else if (!row.step || axis.stride == row.step * repeats) {
            row.step = row.step ? row.step : axis.stride;
            repeats *= axis.size;
        } else {
            break;
        }
    }
    for (unsigned i = 0; i < rows->rank; i++)
        rows->count *= rows->axes[i].size;
    row.origin = (uint64_t)range.begin;
    row.range = (struct wide_range){range.begin, range.begin + row.step * (repeats - 1) + row.run};
    rows->all = rows->first = (struct memory_use){row, PRESENT, view->atomic_target};
    rows->all.bytes = (struct footprint){.range = {range.begin, range.begin + span}};
}

static struct memory_use row_at(const struct view_rows *rows, uint64_t number) {
    struct memory_use row = rows->first;
    for (unsigned i = 0; i < rows->rank; number /= rows->axes[i++].size) {
        uint64_t offset = number % rows->axes[i].size * rows->axes[i].stride;
        row.bytes.range.begin += offset;
        row.bytes.range.end += offset;
        row.bytes.origin += offset;
    }
    return row;
}

/* Whether any failure lies within the view's bounds; only then are its rows worth a look. */
static bool is_near_failure(struct flights *flights, struct view_rows *rows,
                            const gpujob_view *view) {
    struct failure ignored;
    flights_settle(flights);
    if (!failed_writes_any(&flights->failed))
        return false;
    find_rows(rows, view);
    rows->all.is_atomic_target = false;
    return !failed_writes_check_read(&flights->failed, &rows->all, "", &ignored);
}

gpujob_status gpujob_check_read(gpujob *connection, const gpujob_view *view) {
    LOCK(&connection->link);
    struct view_rows rows;
    struct failure failure;
    bool near = is_near_failure(&connection->flights, &rows, view);
    for (uint64_t number = 0; near && number < rows.count; number++) {
        struct memory_use row = row_at(&rows, number);
        if (!failed_writes_check_read(&connection->flights.failed, &row,
                                      view->atomic_target ? "target" : "input", &failure))
            return report_failure(&failure);
    }
    return GPUJOB_OK;
}

gpujob_status gpujob_note_write(gpujob *connection, const gpujob_view *view, gpujob_status outcome,
                                uint64_t tag) {
    LOCK(&connection->link);
    struct flights *flights = &connection->flights;
    struct view_rows rows;
    struct failure failure;
    if (outcome == GPUJOB_OK) {
        bool near = is_near_failure(flights, &rows, view);
        for (uint64_t number = 0; near && number < rows.count; number++) {
            struct memory_use row = row_at(&rows, number);
            failed_writes_overwrite(&flights->failed, &row);
        }
        return GPUJOB_OK;
    }
    struct flight *held = flight_new(flights, &(struct checked_job){0}, tag, false, &failure);
    if (!held)
        return report_failure(&failure);
    flight_end(flights, held, &(gpujob_result){.status = outcome});
    flight_hold(flights, held);
    find_rows(&rows, view);
    bool by_rows = rows.count <= MOST_FAILED_ROWS;
    for (uint64_t number = 0; number < (by_rows ? rows.count : 1); number++) {
        struct memory_use row = by_rows ? row_at(&rows, number) : rows.all;
        row.sequence = held->sent.id;
        failed_writes_add(&flights->failed, &row, (uintptr_t)held, (enum status)outcome);
    }
    return GPUJOB_OK;
}
