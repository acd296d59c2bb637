gpujob(3)

# NAME

gpujob - run exact array jobs on a shared GPU, through gpujobd

# SYNOPSIS

*#include <gpujob.h>*

Compile and link with *pkg-config --cflags --libs gpujob*.

# DESCRIPTION

*libgpujob* sends jobs, such as a conversion or a sum, to *gpujobd*(1), the daemon
that owns the GPU. Each result is the exact answer, rounded once:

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

The library needs no CUDA, and never prints, exits or installs a signal handler.
Any number of threads may use one connection. This page lists the functions, and
_gpujob.h_ has their arguments.

## Connections

*gpujob_connect*, *gpujob_close*
	Open and close a connection. The options may be NULL. They can give the
	endpoint, which is the folder of the daemon's sockets; a timeout for each wait,
	five minutes by default; and a function that ends a wait after a signal.
	Closing waits for the jobs in flight.

*gpujob_describe_device*, *gpujob_report*
	Describe the daemon's device; get its state, as JSON that the caller frees.

## Operands

*gpujob_plain*, *gpujob_stats_array*
	Ordinary memory, which is copied for each job. It must stay valid until you
	have the job's result.

*gpujob_slice*
	Part of a buffer (see below), which the GPU works on in place.

*gpujob_stored*
	Data that is not in memory, such as a file. Two functions of yours read and
	write it.

*gpujob_scalar*, *gpujob_integer*, *gpujob_real*
	One value, used for every element.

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
	Send jobs, and collect their results in any order. Each submitted job
	gets exactly one result, with its _tag_. A timeout of 0 does not wait, and
	*GPUJOB_FOREVER* has no limit.

*gpujob_descriptor*
	A descriptor for *poll*(2). When it is readable, call *gpujob_wait* with a
	timeout of 0 until it returns *GPUJOB_WOULD_BLOCK*.

*gpujob_cancel*
	Cancel the jobs that have a given tag and are still waiting to run.

*gpujob_acknowledge*, *gpujob_check_read*, *gpujob_note_write*
	For language bindings. They keep the rule above where one thread collects
	results for others, or the binding reads and writes an array by itself.

## Buffers

New buffers read as zeros.

*gpujob_host_buffer*, *gpujob_device_buffer*
	Allocate host memory that the GPU can address too, or GPU memory that is
	private to the connection.

*gpujob_named_create*, *gpujob_named_open*, *gpujob_named_remove*
	Manage named buffers: GPU memory that outlives its creator, and that other
	processes can open. Each has a name, a type, a shape and permissions.

*gpujob_named_accept*
	Let jobs read a named buffer again after a write to it was cut short.

*gpujob_named_export*
	Get a descriptor with which a CUDA program maps a named buffer.

*gpujob_buffer_data*, *gpujob_buffer_bytes*, *gpujob_buffer_named*
	A buffer's address, size and description.

*gpujob_buffer_free*
	Free a buffer. Its jobs in flight still finish.

## Names and numbers

These need no connection.

*gpujob_type_name*, *gpujob_op_name*, *gpujob_status_name*, *gpujob_stage_name*, *gpujob_effect_name*, *gpujob_listed_name*
	Give the name of a value; list the names that a user can choose from.

*gpujob_parse_type*, *gpujob_parse_op*, *gpujob_parse_round*, *gpujob_parse_overflow*, *gpujob_parse_format*
	The value of a name.

*gpujob_type_size*, *gpujob_type_is_float*, *gpujob_result_type*, *gpujob_joint_type*, *gpujob_state_size*, *gpujob_state_type*
	Facts about types, reductions and their exact states.

*gpujob_parse_number*, *gpujob_format_number*
	Round text once, straight into any type, and write a value exactly.

# RETURN VALUE

A call that can fail returns a *gpujob_status*, which is *GPUJOB_OK* (0) for
success. *gpujob_error* describes the calling thread's last failure. Its _message_
names the cause, and its _effect_ is one of:

*GPUJOB_DID_NOT_RUN*
	Nothing changed, so it is safe to try again.

*GPUJOB_MAY_HAVE_RUN*
	The outputs may have changed, wholly or in part.

# ENVIRONMENT

*GPUJOB_ENDPOINT*
	The endpoint, unless the options name one. Without either, the library
	tries _$XDG_RUNTIME_DIR/gpujob/0_ and then _/run/gpujob/0_.

*GPUJOB_RING*
	Says when a connection moves from ZeroMQ to a quicker queue in shared memory:
	once it keeps busy (*auto*, the default), as it connects (*always*), or *never*.
	The options override it.

# NOTES

When the daemon restarts, every pending job gets a result, none is sent twice,
and the next call reconnects. Host and named buffers work as before. Jobs on a
private device buffer fail with *GPUJOB_BUFFER_LOST*.

After *fork*(2) the child connects afresh. Named buffers stay usable there, a host
buffer's memory becomes the child's own copy, and the parent's jobs stay the
parent's.

# SEE ALSO

*gpujobd*(1), *gpujobctl*(1), and docs/library.md in the source.
