gpujob(3)

# NAME

gpujob - run exact array jobs on a shared GPU, through gpujobd

# SYNOPSIS

*#include <gpujob.h>*

Compile and link with *pkg-config --cflags --libs gpujob*.

# DESCRIPTION

*libgpujob* sends convert, fill, reduce, atomic and scale jobs to *gpujobd*(1). It
needs no CUDA, and never prints, exits or installs a signal handler. Any number
of threads may use one connection. _gpujob.h_ has each function's arguments.

## Connections

*gpujob_connect*, *gpujob_close*
	Open and close a connection. The options, which may be NULL, name an
	endpoint, a timeout for each wait (five minutes by default), and a function
	that can end a wait after a signal. Closing waits for the jobs in flight.

*gpujob_describe_device*, *gpujob_report*
	The daemon's device, and its state as JSON that the caller frees.

## Operands

*gpujob_plain*, *gpujob_stats_array*
	Any memory. It must stay valid until the job's result is in.

*gpujob_slice*
	Part of a buffer, which the GPU addresses without a copy.

*gpujob_stored*
	Bytes that two functions of the caller's read and write, as in a file.

*gpujob_scalar*, *gpujob_integer*, *gpujob_real*
	One value that stands for all.

## One job at a time

*gpujob_convert*, *gpujob_fill*, *gpujob_reduce*, *gpujob_atomic*
	Run a job with the defaults: round to nearest into floats and toward zero
	into integers, and fail on a value that does not fit.

*gpujob_copy*
	Copy bits unchanged between two arrays of the same size.

*gpujob_prepare_convert*, *gpujob_prepare_fill*, *gpujob_prepare_reduce*, *gpujob_prepare_reduce_pairs*, *gpujob_prepare_atomic*, *gpujob_prepare_bin*, *gpujob_prepare_scale*, *gpujob_global_scale*
	Make a *gpujob_job*, whose other fields can then be set.

*gpujob_run*
	Run any job, and wait for it.

*gpujob_result_merge*
	Add up the results of a job that the caller has cut into chunks.

## Many jobs in flight

Jobs that touch the same memory take effect in the order submitted. A job that
reads a failed job's output fails too, until that failure has been collected or
the output overwritten.

*gpujob_submit*, *gpujob_wait*
	Send jobs, and collect their results in any order. Each job that is taken
	gets exactly one result, with its _tag_. A timeout of 0 does not wait, and
	*GPUJOB_FOREVER* has no limit.

*gpujob_descriptor*
	A descriptor for *poll*(2). When it is readable, call *gpujob_wait* with a
	timeout of 0 until it returns *GPUJOB_WOULD_BLOCK*.

*gpujob_cancel*
	Cancel the jobs with a tag that still wait.

*gpujob_acknowledge*, *gpujob_check_read*, *gpujob_note_write*
	Keep the rule on failed outputs in a binding that collects results for
	others, or reads and writes memory by itself.

## Buffers

New buffers read as zeros.

*gpujob_host_buffer*, *gpujob_device_buffer*
	Memory that this process and the GPU both address, and GPU memory that is
	private to the connection.

*gpujob_named_create*, *gpujob_named_open*, *gpujob_named_remove*
	GPU memory that outlives its creator, with a name, a type, a shape and
	permissions.

*gpujob_named_accept*
	Let jobs read a named buffer again after a write to it was cut short.

*gpujob_named_export*
	A descriptor by which a CUDA program maps a named buffer.

*gpujob_buffer_data*, *gpujob_buffer_bytes*, *gpujob_buffer_named*
	A buffer's address, size and description.

*gpujob_buffer_free*
	Free a buffer. Its jobs in flight still finish.

## Names and numbers

These need no connection.

*gpujob_type_name*, *gpujob_op_name*, *gpujob_status_name*, *gpujob_stage_name*, *gpujob_effect_name*, *gpujob_listed_name*
	The name of a value, and each of the names that a user can choose from.

*gpujob_parse_type*, *gpujob_parse_op*, *gpujob_parse_round*, *gpujob_parse_overflow*, *gpujob_parse_format*
	The value of a name.

*gpujob_type_size*, *gpujob_type_is_float*, *gpujob_result_type*, *gpujob_joint_type*, *gpujob_state_size*, *gpujob_state_type*
	Facts about types, reductions and their exact states.

*gpujob_parse_number*, *gpujob_format_number*
	Round text once, straight into any type, and write a value exactly.

# RETURN VALUE

A call that can fail returns a *gpujob_status*, which is *GPUJOB_OK* (0) for
success. After a failure, *gpujob_error* gives the calling thread's details. Their
_message_ names the cause, and their _effect_ is one of:

*GPUJOB_DID_NOT_RUN*
	Nothing changed, so it is safe to try again.

*GPUJOB_MAY_HAVE_RUN*
	The outputs may have changed, wholly or in part.

# ENVIRONMENT

*GPUJOB_ENDPOINT*
	The daemon's folder, unless the options name one. Without either, the library
	tries _$XDG_RUNTIME_DIR/gpujob/0_ and then _/run/gpujob/0_.

*GPUJOB_RING*
	When a connection moves from ZeroMQ to a ring in shared memory, unless the
	options say: *auto* once it keeps busy, which is the default; *never*; or
	*always*, as it connects.

# NOTES

When the daemon restarts, every pending job gets a result, none is sent twice,
and the next call reconnects. Host and named buffers carry on. A private device
buffer gives *GPUJOB_BUFFER_LOST*.

After *fork*(2) the child connects afresh. Named buffers stay usable there, a host
buffer's memory becomes the child's own copy, and the parent's jobs stay the
parent's.

# EXAMPLES

```
#include <gpujob.h>
#include <stdio.h>

int main(void) {
    gpujob *connection;
    double values[] = {1e100, 0.1, -1e100}, sum;
    if (gpujob_connect(&connection, NULL) ||
        gpujob_reduce(connection, GPUJOB_SUM,
                      gpujob_plain(&sum, GPUJOB_F64, 1),
                      gpujob_plain(values, GPUJOB_F64, 3))) {
        fprintf(stderr, "%s\\n", gpujob_error()->message);
        return 1;
    }
    printf("%g\\n", sum); /* 0.1 */
    gpujob_close(connection);
}
```

# SEE ALSO

*gpujobd*(1), *gpujobctl*(1), and docs/library.md in the source.
