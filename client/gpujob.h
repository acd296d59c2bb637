/* libgpujob: exact array jobs on a shared GPU, through gpujobd.
 *
 * A call that can fail returns a gpujob_status, and gpujob_error() then has the details. The
 * library never prints, exits or installs a signal handler. Any thread may use a connection. In a
 * forked child it connects afresh: named buffers stay usable there, and the parent's jobs and
 * private buffers stay the parent's. */
#ifndef GPUJOB_H
#define GPUJOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUJOB_VERSION "0.1.0"

typedef enum gpujob_type {
    GPUJOB_NO_TYPE,
    GPUJOB_F64,
    GPUJOB_F32,
    GPUJOB_F16,
    GPUJOB_BF16,
    GPUJOB_E4M3FN,
    GPUJOB_E5M2,
    GPUJOB_E4M3FNUZ,
    GPUJOB_E5M2FNUZ,
    GPUJOB_I8,
    GPUJOB_I16,
    GPUJOB_I32,
    GPUJOB_I64,
    GPUJOB_U8,
    GPUJOB_U16,
    GPUJOB_U32,
    GPUJOB_U64,
    GPUJOB_BOOL,
} gpujob_type;

typedef enum gpujob_kind {
    GPUJOB_CONVERT = 1,
    GPUJOB_FILL,
    GPUJOB_REDUCE,
    GPUJOB_ATOMIC,
    GPUJOB_SCALE,
} gpujob_kind;

typedef enum gpujob_op {
    GPUJOB_NO_OP,
    GPUJOB_SUM, /* reduce */
    GPUJOB_MEAN,
    GPUJOB_VAR,
    GPUJOB_STD,
    GPUJOB_NORM,
    GPUJOB_MIN, /* reduce and atomic */
    GPUJOB_MAX,
    GPUJOB_ABSMAX, /* reduce */
    GPUJOB_ARGMIN,
    GPUJOB_ARGMAX,
    GPUJOB_STATS,
    GPUJOB_ADD, /* atomic */
    GPUJOB_AND,
    GPUJOB_OR,
    GPUJOB_XOR,
    GPUJOB_EXCHANGE,
    GPUJOB_CAS,
    GPUJOB_QUANTIZE,      /* scale: finds the scales, and divides by them */
    GPUJOB_QUANTIZE_WITH, /* divides by given scales */
    GPUJOB_DEQUANTIZE,    /* multiplies by given scales */
    GPUJOB_DOT,           /* reduce, with two inputs a and b: the sum of a * b */
    GPUJOB_SQDIST,        /* the sum of (a - b)^2 */
    GPUJOB_DIST,          /* its root */
    GPUJOB_MAXDIFF,       /* the greatest |a - b| */
} gpujob_op;

/* Of a scale job. In all but the first, a scale serves a block of neighbours in one row. */
typedef enum gpujob_format {
    GPUJOB_FP8,
    GPUJOB_NVFP4, /* its global scale divides, and is the job's index: see gpujob_global_scale */
    GPUJOB_MXFP4,
    GPUJOB_MXFP8,
    GPUJOB_INT4,
    GPUJOB_INT8,
    GPUJOB_INT8_PACKED,
    GPUJOB_NVFP4_MODELOPT, /* its global scale multiplies; only for GPUJOB_DEQUANTIZE */
} gpujob_format;

typedef enum gpujob_round {
    GPUJOB_ROUND_DEFAULT, /* nearest into floats, zero into integers */
    GPUJOB_ROUND_NEAREST,
    GPUJOB_ROUND_ZERO,
    GPUJOB_ROUND_UP,
    GPUJOB_ROUND_DOWN,
    GPUJOB_ROUND_STOCHASTIC,
} gpujob_round;

typedef enum gpujob_overflow {
    GPUJOB_OVERFLOW_ERROR,
    GPUJOB_OVERFLOW_SATURATE,
    GPUJOB_OVERFLOW_IEEE,
    GPUJOB_OVERFLOW_WRAP,
} gpujob_overflow;

enum gpujob_flag {
    GPUJOB_BITS = 1 << 0,        /* fill: the value is a bit pattern, stored as it is */
    GPUJOB_SKIP_NAN = 1 << 1,    /* reduce and atomic */
    GPUJOB_TO_STATE = 1 << 2,    /* reduce: give exact states, as u8, instead of results */
    GPUJOB_FROM_STATES = 1 << 3, /* reduce: the input is exact states, to be merged */
    GPUJOB_RELAXED = 1 << 4,     /* atomic */
    GPUJOB_BIN = 1 << 5,         /* atomic: set by gpujob_prepare_bin */
    GPUJOB_FLOW = 1 << 6,        /* binning: each axis has bins + 2 places, the ends for outliers */
    GPUJOB_NO_SEARCH = 1 << 7,   /* scale: each block takes the reference's scale */
};

typedef enum gpujob_status {
    GPUJOB_OK,
    GPUJOB_INVALID,      /* the job or the arguments make no sense */
    GPUJOB_DOES_NOT_FIT, /* a value is out of its type's range */
    GPUJOB_BAD_INDEX,
    GPUJOB_FRACTION,     /* a fraction was to be added to an integer */
    GPUJOB_EMPTY,        /* the reduction has too few values to have a result */
    GPUJOB_NOT_FINITE,   /* NaN or infinity in a matrix to be scaled */
    GPUJOB_BAD_STATE,    /* not an exact state of this reduction */
    GPUJOB_INPUT_FAILED, /* the job reads the output of a job that failed */
    GPUJOB_CANCELLED,
    GPUJOB_TIMED_OUT,
    GPUJOB_WOULD_BLOCK,
    GPUJOB_LIMIT,        /* one of the daemon's limits; the message names its option */
    GPUJOB_DEVICE_ERROR, /* see device_code, device_name and device_text */
    GPUJOB_NO_DAEMON,
    GPUJOB_DISCONNECTED,
    GPUJOB_RECOVERING,         /* the daemon is backing off after device faults */
    GPUJOB_BUFFER_LOST,        /* the buffer went with the daemon's last context */
    GPUJOB_BUFFER_INTERRUPTED, /* a write to the named buffer was cut short */
    GPUJOB_NOT_FOUND,
    GPUJOB_EXISTS,
    GPUJOB_DENIED,
    GPUJOB_PROTOCOL_ERROR,
    GPUJOB_SYSTEM_ERROR,
    GPUJOB_SIGNALLED, /* gpujob_options.interrupted ended a wait */
} gpujob_status;

typedef enum gpujob_stage {
    GPUJOB_STAGE_NONE,
    GPUJOB_STAGE_VALIDATE,
    GPUJOB_STAGE_ALLOCATE,
    GPUJOB_STAGE_COPY,
    GPUJOB_STAGE_LAUNCH,
    GPUJOB_STAGE_EXECUTE,
} gpujob_stage;

typedef enum gpujob_effect { GPUJOB_RAN, GPUJOB_DID_NOT_RUN, GPUJOB_MAY_HAVE_RUN } gpujob_effect;

typedef struct gpujob gpujob;
typedef struct gpujob_buffer gpujob_buffer;

/* ---- Operands ---- */

typedef enum gpujob_place {
    GPUJOB_ABSENT,
    GPUJOB_SCALAR,
    GPUJOB_PLAIN,
    GPUJOB_SLICE,
    GPUJOB_STORED,
} gpujob_place;

typedef struct gpujob_array {
    gpujob_place place;
    gpujob_type type;
    uint64_t count;
    void *data;            /* GPUJOB_PLAIN; for GPUJOB_STORED, the gpujob_storage */
    gpujob_buffer *buffer; /* GPUJOB_SLICE */
    uint64_t offset;       /* GPUJOB_SLICE and GPUJOB_STORED, in elements */
    uint64_t bits;         /* GPUJOB_SCALAR */
} gpujob_array;

/* Any memory, of any size. It must stay valid until the job's result is in. Memory inside one of
 * the connection's host buffers is used in place. */
static inline gpujob_array gpujob_plain(const void *data, gpujob_type type, uint64_t count) {
    gpujob_array array = {GPUJOB_PLAIN, type, count, (void *)data, NULL, 0, 0};
    return array;
}

static inline gpujob_array gpujob_slice(gpujob_buffer *buffer, gpujob_type type, uint64_t offset,
                                        uint64_t count) {
    gpujob_array array = {GPUJOB_SLICE, type, count, NULL, buffer, offset, 0};
    return array;
}

/* Bytes that are not in memory, such as a file's. Both functions are called for whole elements, in
 * any order, and from several threads at once. False fails the job with GPUJOB_SYSTEM_ERROR. */
typedef struct gpujob_storage {
    bool (*read)(void *context, uint64_t offset, void *data, size_t bytes);
    bool (*write)(void *context, uint64_t offset, const void *data, size_t bytes);
    void *context;
} gpujob_storage;

/* For any job but an atomic one. It runs in chunks, to its end, inside the call that takes it. */
static inline gpujob_array gpujob_stored(const gpujob_storage *storage, gpujob_type type,
                                         uint64_t offset, uint64_t count) {
    gpujob_array array = {GPUJOB_STORED, type, count, (void *)storage, NULL, offset, 0};
    return array;
}

/* One value that stands for all. */
static inline gpujob_array gpujob_scalar(gpujob_type type, uint64_t bits) {
    gpujob_array array = {GPUJOB_SCALAR, type, 1, NULL, NULL, 0, bits};
    return array;
}

static inline gpujob_array gpujob_integer(int64_t value) {
    return gpujob_scalar(GPUJOB_I64, (uint64_t)value);
}

static inline gpujob_array gpujob_real(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return gpujob_scalar(GPUJOB_F64, bits);
}

/* ---- Jobs and results ---- */

/* Start with a gpujob_prepare_ call, then set what differs from the defaults. */
typedef struct gpujob_job {
    gpujob_kind kind;
    gpujob_op op;
    gpujob_round round;
    gpujob_overflow overflow;
    uint64_t flags;
    gpujob_array input, output, index;
    /* reduce: the second input; cas: the expected values; binning: the axes; scale: the scales */
    gpujob_array aux;
    gpujob_array fetch; /* atomic: receives each update's old value */
    /* A reduce goes over `length`, for each of [outer, inner]. For an atomic job, an `inner` above
     * 0 makes each index or point pick a row of that many elements. */
    uint64_t outer, length, inner;
    uint64_t base;   /* the index of the first element, where the job is a chunk of a larger one */
    uint64_t seed;   /* of stochastic rounding */
    uint64_t stride; /* fill: every stride-th element of the output, from its first */
    uint64_t ddof;
    uint64_t tile_rows, tile_columns; /* scale: what shares a scale; 0 for the whole axis */
    uint64_t timeout_us;              /* a deadline, from submission; 0 for none */
    uint64_t tag;                     /* comes back in the result */
    uint64_t format;                  /* scale: a gpujob_format */
    uint64_t reserved[5];
} gpujob_job;

typedef struct gpujob_result {
    uint64_t tag;
    gpujob_status status;
    gpujob_stage stage;
    gpujob_effect effect;
    int device_code;   /* CUDA's own, or 0 */
    uint64_t clamped;  /* values out of range, which the overflow mode gave a value */
    uint64_t flushed;  /* non-zero values that became zero */
    uint64_t left_out; /* points outside the bins */
    /* The rest is set only on failure. */
    uint64_t bad_count, first_bad_index, first_bad_bits;
    gpujob_type first_bad_type;
    char device_name[64], device_text[128], message[320];
    uint64_t reserved[4];
} gpujob_result;

/* What GPUJOB_STATS writes. min and max are over the finite values, and are f64, i64 or u64 as
 * gpujob_result_type(GPUJOB_SUM, type) says. With no finite value, mean and std are NaN. */
typedef struct gpujob_stats {
    uint64_t count, nans, infinities, zeros;
    union {
        double f64;
        int64_t i64;
        uint64_t u64;
    } min, max;
    double mean, std;
} gpujob_stats;

static inline gpujob_array gpujob_stats_array(gpujob_stats *stats) {
    return gpujob_plain(stats, GPUJOB_U64, sizeof *stats / sizeof(uint64_t));
}

/* `bins` equal bins from low to high, with NumPy's edges. For an uneven axis, low and high are NaN,
 * and its bins + 1 edges follow all the axes in the job's `aux`; its `length` then counts the axes.
 */
typedef struct gpujob_bin_axis {
    double low, high, bins;
} gpujob_bin_axis;

gpujob_job gpujob_prepare_convert(gpujob_array output, gpujob_array input);
gpujob_job gpujob_prepare_fill(gpujob_array output, gpujob_array value);
gpujob_job gpujob_prepare_reduce(gpujob_op op, gpujob_array output, gpujob_array input);
gpujob_job gpujob_prepare_reduce_pairs(gpujob_op op, gpujob_array output, gpujob_array a,
                                       gpujob_array b);
gpujob_job gpujob_prepare_atomic(gpujob_op op, gpujob_array target, gpujob_array index,
                                 gpujob_array values);
gpujob_job gpujob_prepare_bin(gpujob_op op, gpujob_array target, gpujob_array coordinates,
                              const gpujob_bin_axis *axes, size_t axis_count, gpujob_array values);

/* NVFP4's global scale for matrices whose largest magnitude is this, as an f32 scalar. */
gpujob_array gpujob_global_scale(float largest);

/* One scale for the matrix; set the tile to 1 x 0 for one a row, or 128 x 128 for one a block.
 * Or set a format, and for integers give the block as tile_columns. */
gpujob_job gpujob_prepare_scale(gpujob_op op, gpujob_array output, gpujob_array input,
                                gpujob_array scales, uint64_t rows, uint64_t columns);

/* ---- Connections ---- */

enum { GPUJOB_FOREVER = -1 };

/* When a connection moves its messages from ZeroMQ to a ring in shared memory, which is quicker. */
enum {
    GPUJOB_RING_DEFAULT, /* as $GPUJOB_RING says: auto, never or always; else auto */
    GPUJOB_RING_AUTO,    /* once it keeps busy */
    GPUJOB_RING_NEVER,
    GPUJOB_RING_ALWAYS, /* as it connects, unless the daemon has no ring to give */
};

typedef struct gpujob_options {
    const char *endpoint; /* NULL: $GPUJOB_ENDPOINT, else the user's daemon, else the system's */
    int timeout_ms;       /* of each wait that takes no timeout itself; 0 for five minutes */
    /* Asked by a waiting thread after a signal, and every 50 ms, with no lock held. True ends the
     * wait with GPUJOB_SIGNALLED, unless its job finishes before it is cancelled. May be NULL. */
    bool (*interrupted)(void *context);
    void *context;
    /* A failure that gpujob_wait has given still fails the readers of its job's output, until
     * gpujob_acknowledge: for a thread or a binding that collects results on behalf of others. */
    bool hold_failures;
    uint64_t ring; /* a GPUJOB_RING_ constant */
    uint64_t reserved[2];
} gpujob_options;

typedef struct gpujob_device {
    char backend[16], name[128];
    uint8_t uuid[16];
    uint64_t reserved[4];
} gpujob_device;

/* `options` may be NULL. */
gpujob_status gpujob_connect(gpujob **connection, const gpujob_options *options);

/* Waits for the jobs in flight. Buffers that are still held stay valid until they are freed. No
 * other thread may be in a call on the connection. NULL is ignored. */
void gpujob_close(gpujob *connection);

/* This thread's last failure. */
const gpujob_result *gpujob_error(void);

void gpujob_describe_device(gpujob *connection, gpujob_device *device);

/* The daemon's state, named buffers included, as JSON that the caller frees. */
gpujob_status gpujob_report(gpujob *connection, char **json);

/* ---- One job at a time ---- */

gpujob_status gpujob_convert(gpujob *connection, gpujob_array output, gpujob_array input);
gpujob_status gpujob_fill(gpujob *connection, gpujob_array output, gpujob_array value);
gpujob_status gpujob_reduce(gpujob *connection, gpujob_op op, gpujob_array output,
                            gpujob_array input);
gpujob_status gpujob_atomic(gpujob *connection, gpujob_op op, gpujob_array target,
                            gpujob_array index, gpujob_array values);

/* Runs any job. `result` may be NULL. If the wait ends first the job is cancelled, and once the
 * call has returned only a buffer, never other memory, may still be written. */
gpujob_status gpujob_run(gpujob *connection, const gpujob_job *job, gpujob_result *result);

/* Copies bits unchanged, NaN payloads too, between arrays of the same size in bytes. */
gpujob_status gpujob_copy(gpujob *connection, gpujob_array output, gpujob_array input);

/* ---- Many jobs in flight ---- */

/* Sends jobs in order. Each of the first *submitted gets exactly one result from gpujob_wait, even
 * an invalid one. Out of credit, or behind a job that writes the same plain memory, it waits, and
 * stops short with GPUJOB_WOULD_BLOCK (for a timeout of 0) or GPUJOB_TIMED_OUT. A job with a plain
 * operand above 256 KiB runs to its end inside the call. `submitted` may be NULL. */
gpujob_status gpujob_submit(gpujob *connection, const gpujob_job *jobs, size_t count,
                            int timeout_ms, size_t *submitted);

/* Collects between 1 and `capacity` results, in any order; or none, with GPUJOB_WOULD_BLOCK (for a
 * timeout of 0) or GPUJOB_TIMED_OUT. */
gpujob_status gpujob_wait(gpujob *connection, gpujob_result *results, size_t capacity,
                          int timeout_ms, size_t *collected);

/* Polls as readable while gpujob_wait may have something; then call it until it would block. The
 * connection owns it, and a forked child must ask again. -1 on failure. */
int gpujob_descriptor(gpujob *connection);

/* Cancels the jobs with this tag that still wait. Each still gets its result. */
gpujob_status gpujob_cancel(gpujob *connection, uint64_t tag);

/* With gpujob_options.hold_failures: lets later jobs read the outputs of the failed jobs with this
 * tag that were collected. Their plain memory must stay valid until then. */
gpujob_status gpujob_acknowledge(gpujob *connection, uint64_t tag);

/* Memory that a binding reads or writes by itself, as when a job runs on a packed copy of it. */
typedef struct gpujob_view {
    gpujob_array array; /* with a rank, only the type and the place of element [0, ..., 0] */
    uint32_t rank;      /* at most 64 */
    const int64_t *shape, *strides; /* strides are in bytes, of any sign */
    bool atomic_target;
} gpujob_view;

/* GPUJOB_INPUT_FAILED where a job that reads the view would get it. It does not wait, so the jobs
 * that write the view must have their results. */
gpujob_status gpujob_check_read(gpujob *connection, const gpujob_view *view);

/* Says that the view has been overwritten, or for any outcome but GPUJOB_OK that a write to it has
 * failed. Its readers then fail until gpujob_acknowledge is given the tag. */
gpujob_status gpujob_note_write(gpujob *connection, const gpujob_view *view, gpujob_status outcome,
                                uint64_t tag);

/* Adds the result of one chunk of `job` to the total of the others, which starts as zeros. */
void gpujob_result_merge(gpujob_result *total, const gpujob_result *part, const gpujob_job *job);

/* ---- Buffers; new memory reads as zeros ---- */

enum { GPUJOB_MAX_RANK = 32 };

typedef struct gpujob_named {
    char name[256];
    gpujob_type type;
    uint32_t rank;
    uint64_t shape[GPUJOB_MAX_RANK];
    uint32_t mode; /* permission bits, as a file's; 0 stands for 0600 */
    uint32_t owner, group;
    bool has_group; /* on creation: use `group`, not the caller's own */
    uint64_t identity;
    uint64_t rounded; /* 1: a float buffer that rounds after each job, and keeps no exact totals */
    uint64_t reserved[3];
} gpujob_named;

/* Memory that this process and the GPU both address. */
gpujob_status gpujob_host_buffer(gpujob *connection, uint64_t bytes, gpujob_buffer **buffer);

/* GPU memory, private to the connection. */
gpujob_status gpujob_device_buffer(gpujob *connection, uint64_t bytes, gpujob_buffer **buffer);

/* GPU memory that outlives its creator. `buffer` may be NULL. */
gpujob_status gpujob_named_create(gpujob *connection, const gpujob_named *description,
                                  gpujob_buffer **buffer);
gpujob_status gpujob_named_open(gpujob *connection, const char *name, gpujob_buffer **buffer);

/* Lets jobs read a buffer again after a write to it was cut short. */
gpujob_status gpujob_named_accept(gpujob *connection, const char *name);

/* The memory goes when the last process that has it open frees it. */
gpujob_status gpujob_named_remove(gpujob *connection, const char *name);

/* A descriptor, which the caller closes, and the size to map: for cuMemImportFromShareableHandle,
 * or for mmap on the CPU backend. */
gpujob_status gpujob_named_export(gpujob_buffer *buffer, int *descriptor, uint64_t *bytes);

void *gpujob_buffer_data(const gpujob_buffer *buffer); /* NULL unless it is a host buffer */
uint64_t gpujob_buffer_bytes(const gpujob_buffer *buffer);
const gpujob_named *gpujob_buffer_named(const gpujob_buffer *buffer); /* NULL unless named */

/* Jobs in flight on the buffer still finish. NULL is ignored. */
void gpujob_buffer_free(gpujob_buffer *buffer);

/* ---- Names, sizes and text ---- */

const char *gpujob_type_name(gpujob_type type);
const char *gpujob_op_name(gpujob_op op);
const char *gpujob_status_name(gpujob_status status);
const char *gpujob_stage_name(gpujob_stage stage);
const char *gpujob_effect_name(gpujob_effect effect);

typedef enum gpujob_list {
    GPUJOB_LIST_TYPES,
    GPUJOB_LIST_ROUNDS,
    GPUJOB_LIST_OVERFLOWS,
    GPUJOB_LIST_REDUCE_OPS,
    GPUJOB_LIST_ATOMIC_OPS,
    GPUJOB_LIST_SCALE_OPS,
    GPUJOB_LIST_FORMATS,
} gpujob_list;

/* The names that a user can choose from, for help and completion; NULL past the last. */
const char *gpujob_listed_name(gpujob_list list, size_t index);

gpujob_status gpujob_parse_type(const char *name, gpujob_type *type);
gpujob_status gpujob_parse_op(const char *name, gpujob_kind kind, gpujob_op *op);
gpujob_status gpujob_parse_format(const char *name, gpujob_format *format);
gpujob_status gpujob_parse_round(const char *name, gpujob_round *round);
gpujob_status gpujob_parse_overflow(const char *name, gpujob_overflow *overflow);

size_t gpujob_type_size(gpujob_type type);
bool gpujob_type_is_float(gpujob_type type);

/* The usual type of a reduction's result. */
gpujob_type gpujob_result_type(gpujob_op op, gpujob_type input);

/* f64, i64 or u64: the `input` that stands for two inputs, or for states of two types. */
gpujob_type gpujob_joint_type(gpujob_type a, gpujob_type b);

/* The bytes in one exact state, and the type of the values that went into one. */
size_t gpujob_state_size(gpujob_op op);
gpujob_type gpujob_state_type(const void *state);

/* Rounds a decimal or hexadecimal number, inf or nan once, straight into job->output.type, by the
 * job's round, overflow and seed, as element job->base. Adds to the counts in `tallies`, and sets
 * *exact to whether nothing was lost; either may be NULL. */
gpujob_status gpujob_parse_number(const char *text, const gpujob_job *job, uint64_t *bits,
                                  gpujob_result *tallies, bool *exact);

enum { GPUJOB_NUMBER_TEXT_SIZE = 32 };

/* An integer in decimal; a float in the shortest form that reads back exactly as f64. */
void gpujob_format_number(char text[GPUJOB_NUMBER_TEXT_SIZE], gpujob_type type, uint64_t bits);

#ifdef __cplusplus
}
#endif
#endif
