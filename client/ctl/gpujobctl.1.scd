gpujobctl(1)

# NAME

gpujobctl - convert, fill, reduce and update arrays and checkpoints on a shared GPU

# SYNOPSIS

*gpujobctl submit convert* *--to* _type_ _input_ [*-o* _output_]

*gpujobctl submit fill* *--type* _type_ *--value* _v_ [*-o* _output_]

*gpujobctl submit reduce* *--op* _op_ _input_ [_input_] [*-o* _output_]

*gpujobctl submit atomic* *--op* _op_ *--index* _indices_
(*--values* _values_ | *--value* _v_) _target_ [*-o* _output_]

*gpujobctl compare* [*--tolerance* _x_] _a_ _b_

*gpujobctl buffer* *create* _name_ | *list* | *accept* _name_ | *remove* _name_

*gpujobctl status* [*--json* | *--prometheus*]

*gpujobctl batch* [*--keep-going*] [_file_]

# DESCRIPTION

*gpujobctl* converts, fills, reduces and updates arrays. Each result is the exact
answer, rounded once.

```
gpujobctl submit reduce --op mean --column price sales.csv
gpujobctl submit convert --to bf16 model/ -o model-bf16/
gpujobctl submit convert --to e4m3fn --scale row model/ -o model-fp8/
gpujobctl submit reduce --op stats --require-finite model/
```

The jobs run in *gpujobd*(1). If no daemon is running, give the command its own:

```
seq 100 | gpujobd -- gpujobctl submit reduce --op sum -
```

An input or an output is one of:

- a *.npy*, *.safetensors*, *.bin* (raw, little-endian) or text file;
- *-*, for text on the standard streams;
- *@*_name_, for a named buffer, which is an array in the daemon's GPU memory.

An input may also be a model folder, one tensor (_model_*:*_name_) or some columns
of text (_file_*:*_a_*,*_b_). Files of any size need little memory, and an output
appears whole or not at all.

The types are f64, f32, f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, i8, i16, i32,
i64, u8, u16, u32, u64 and bool. NumPy's, PyTorch's and safetensors' names work too.

# OPTIONS

*--endpoint* _dir_
	The folder of the daemon's sockets.

*--timeout* _seconds_
	Gives up after this long. Without it, each wait ends after five minutes.

*-h*, *--help*, *--version*
	After a command, *--help* gives its options and examples.

## All jobs

*-o*, *--output* _output_
	Where the result goes. Without it the result is printed, one value a line.

*--type* _type_
	The type of raw bytes and of text. Without it convert rounds text straight to
	its target, and elsewhere text is f64.

*--round* _mode_, *--seed* _n_
	How to round: *nearest* (the default for floats), *zero* (the default for
	integers), *up*, *down*, or *stochastic*, which takes the seed.

*--overflow* _mode_
	What becomes of a value that does not fit: *error* fails the job, and is the
	default; *saturate* gives the nearest finite value; *ieee* overflows as IEEE 754
	does; *wrap* keeps an integer's low bits.

*--bits*
	Prints bit patterns instead of numbers.

*--json*
	Prints one JSON object.

## Text

*--column* _a_,_b_
	Reads these columns, by name, by number from 1, or as a range such as 2-9.

*--delimiter* _d_
	What separates cells: one of *,* *;* *|* *:* *tab* *space*. By default it is
	detected.

*--decimal-comma*
	Reads 1,5 as one and a half.

*--thousands* _mark_
	What groups digits, as in 1,234: *,* *.* *'* *space*, or *none*.

*--skip-lines* _n_
	Skips the first _n_ lines. With 0, a first row that looks like a header of years
	or column numbers is read as data.

## convert

*--to* _type_
	The result's type. To or from a named buffer, the buffer's is the default.

*--to* *nvfp4*|*mxfp4*|*mxfp8*|*w4a16*|*w8a8*
	Quantizes a checkpoint or a matrix to a block format, in compressed-tensors'
	layout.

*--no-search*
	By default the 4-bit formats search for the scale that gives each block the
	least error. This takes the scale that compressed-tensors would choose.

*--scale* *tensor*|*row*|*block*|*none*
	With *--to e4m3fn*, quantizes to FP8 with one scale for each tensor, row or
	128 x 128 block; *none* is a bare cast. A checkpoint goes to FP8 only with this
	option. Converting back to a wider type finds and applies the scales by itself.

*--only* _pattern_, *--except* _pattern_
	Chooses tensors, here and for stats, by shell patterns on their whole names.
	Each may be repeated. An *--except* pattern that ends like the name of a weight
	file leaves out a folder's files. To quantize a model whose *model_type* is not
	known, name its layers with *--only*.

## fill

*--value* _v_
	A number, or a bit pattern such as *bits:0x3f800000*.

*--count* _n_, *--offset* _n_, *--stride* _n_
	How many values are written, the index of the first, and the step.

*--shape* _a_,_b_
	The new array's shape. Without it the array ends with the last value.

## reduce

*--op* _op_
	*sum*, *mean*, *var*, *std*, *norm*, *min*, *max*, *absmax*, *argmin*,
	*argmax* or *stats*. On a checkpoint, *stats* gives a row for each tensor.
	*dot*, *sqdist*, *dist* and *maxdiff* take two inputs of one shape.

*--to* _type_
	The result's type.

*--axis* _k_
	Reduces along one axis; -1 is the last.

*--skip-nan*
	Leaves NaNs out.

*--ddof* _n_
	Makes var, std and stats divide by the count less _n_.

*--require-finite*
	With stats, exits with 6 on NaN or infinity, and with 1 if there was nothing
	to check.

*--state*, *--merge*
	Reduce data in parts. *--state* writes a part's exact, unrounded state instead
	of its result, and *--merge* combines any number of such states.

*--base* _n_
	For argmin and argmax in parts, the index of this part's first value.

## atomic

Updates the elements of _target_ that the indices pick. For a file it outputs the
updated array and leaves the file alone. A named buffer is updated in place.

*--op* _op_
	*add*, *min*, *max*, *and*, *or*, *xor*, *exchange* or *cas*.

*--index* _indices_, *--index-type* _type_
	Indices into the flattened target, and their type if they are raw bytes or text.

*--values* _values_, *--value* _v_
	A value for each update, or one for all.

*--expected-values* _values_, *--expected* _v_
	What cas compares with.

*--fetch* _old_
	Writes the value that each update found. Results may differ from run to run.

*--relaxed*
	Allows any order and grouping, for speed. Results may differ from run to run.

*--rows*
	An index or a point picks a row of the target, and the values are [n, width].

*--skip-nan*
	Leaves out the values that are NaN.

*--range* _lo_:_hi_, *--edges* _file_
	Bins points, which *--index* then holds, evenly or by the edges in a file. Give
	one or the other for each axis of the target, in order.

*--flow*
	The first and last place of each axis take the points below and above it.

## compare

Prints the largest difference and the relative error of each tensor and of the
whole, with any scales applied. It takes *--only*, *--except*, *--type* and *--json*.

*--tolerance* _x_
	Exits with 6 if a tensor's relative error is larger, or a tensor has no match.

## buffer create

*--type* _type_, *--count* _n_, *--shape* _a_,_b_
	The buffer's type, and its count or shape.

*--mode* _mode_, *--group* _group_
	Its permissions, in octal, and its group. The default mode is 600.

*--rounded*
	By default, adds into a float buffer stay exact from job to job, which takes
	extra memory. With this option the buffer rounds after each job.

## buffer accept

Lets jobs read a buffer again after a write to it was cut short.

## batch

Runs a command from each line, in order, over one connection. Words are quoted as
in a shell, nothing is expanded, and *submit* may be left out. It stops at the
first failure unless *--keep-going* is given, and exits with that failure's status.

# EXIT STATUS

*0*
	Done.

*1*
	The job or a file failed.

*2*
	A mistake in the command line.

*3*
	No daemon.

*4*
	Device error.

*5*
	Timed out.

*6*
	A check failed: *--require-finite* or *--tolerance*.

# ENVIRONMENT

*GPUJOB_ENDPOINT*
	The folder of the daemon's sockets, unless *--endpoint* is given.

*TMPDIR*
	Holds large scratch files. The default is _/var/tmp_.

# SEE ALSO

*gpujobd*(1), and docs/gpujobctl.md and docs/checkpoints.md in the source.
