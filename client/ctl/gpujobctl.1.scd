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

*gpujobctl* runs jobs through *gpujobd*(1). Each result is the exact answer
rounded once, whatever the backend and however a file is cut into chunks. Files
stream through bounded memory, and an output appears whole or not at all.

An input or output is a *.npy*, *.safetensors*, *.bin* (raw, little-endian) or
text file, *-* for text on the standard streams, or *@*_name_ for a named buffer.
An input may also be a model folder, one tensor (_model_*:*_name_) or some columns
of text (_file_*:*_a_*,*_b_).

The types are f64, f32, f16, bf16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, i8, i16, i32,
i64, u8, u16, u32, u64 and bool. NumPy's, PyTorch's and safetensors' names work too.

# OPTIONS

*--endpoint* _dir_
	The daemon's folder.

*--timeout* _seconds_
	Gives up after this long.

*-h*, *--help*, *--version*
	After a command, *--help* gives its options and examples.

## All jobs

*-o*, *--output* _output_
	Without it the result is printed, one value a line.

*--type* _type_
	The type of raw bytes and of text. Without it convert rounds text straight to
	its target, and elsewhere text is f64.

*--round* _mode_, *--seed* _n_
	*nearest* (the default for floats), *zero* (for integers), *up*, *down*, or
	*stochastic*, which takes the seed.

*--overflow* _mode_
	*error* (the default), *saturate*, *ieee* or *wrap*.

*--bits*, *--json*
	Prints bit patterns; prints one JSON object.

## Text

*--column* _a_,_b_
	Reads these columns, by name, by number from 1, or as a range such as 2-9.

*--delimiter* _d_
	One of *,* *;* *|* *:* *tab* *space*. By default it is found.

*--decimal-comma*
	Reads 1,5 as one and a half.

*--thousands* _mark_
	What groups digits, as in 1,234: *,* *.* *'* *space*, or *none*.

*--skip-lines* _n_
	Passes over the first lines. With 0, a first row that looks like a header of
	years or column numbers is data.

## convert

*--to* _type_
	The result's type. To or from a named buffer, the buffer's is the default.

*--to* *nvfp4*|*mxfp4*|*mxfp8*|*w4a16*|*w8a8*
	Quantizes a checkpoint or a matrix to a block format, in compressed-tensors'
	layout.

*--no-search*
	The 4-bit formats take compressed-tensors' scale for each block, instead of the
	one with the least error.

*--scale* *tensor*|*row*|*block*|*none*
	Scaled FP8, with *--to e4m3fn*. A checkpoint goes to FP8 only with this
	option. Going back to a wide type, scales are found and applied. A model whose
	*model_type* is not known to load when quantized needs *--only*.

*--only* _pattern_, *--except* _pattern_
	Chooses tensors by shell patterns on their whole names; also for stats. Each
	may be repeated. An *--except* pattern that ends like the name of a weight
	file leaves such files of a folder out.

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

*--to* _type_, *--axis* _k_, *--skip-nan*, *--ddof* _n_
	The result's type; one axis to reduce; leaves NaNs out; what var, std and stats
	take from the count.

*--require-finite*
	With stats, exits with 6 on NaN or infinity, and with 1 if there was nothing
	to check.

*--state*, *--merge*, *--base* _n_
	Writes the exact state instead of the result; takes any number of states as
	inputs; gives argmin and argmax the index of this part's first value.

## atomic

On a file it gives the updated array and leaves the file alone. On a named buffer
it works in place.

*--op* _op_
	*add*, *min*, *max*, *and*, *or*, *xor*, *exchange* or *cas*.

*--index* _indices_, *--index-type* _type_
	Flat indices into the target, and their type as raw bytes or text.

*--values* _values_, *--value* _v_
	A value for each update, or one for all.

*--expected-values* _values_, *--expected* _v_
	What cas compares with.

*--fetch* _old_, *--relaxed*
	Writes each update's old value; allows any order and grouping. With either,
	results may differ from run to run.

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
	A float buffer rounds after each job, and takes no memory for exact totals.

## batch

Runs a command from each line, in order, over one connection. Words are quoted as
in a shell, nothing is expanded, and *submit* may be left out. It stops at the
first failure unless *--keep-going* is given, and exits with that failure's status.

# EXIT STATUS

0 done; 1 the job or a file failed; 2 usage; 3 no daemon; 4 device error; 5 timed
out; 6 a requested check found bad values.

# ENVIRONMENT

*GPUJOB_ENDPOINT*
	The daemon's folder, unless *--endpoint* is given.

*TMPDIR*
	Holds large scratch files. The default is _/var/tmp_.

# EXAMPLES

```
seq 100 | gpujobd -- gpujobctl submit reduce --op sum -
gpujobctl submit convert --to bf16 model/ -o model-bf16/
gpujobctl submit convert --to e4m3fn --scale row model/ -o model-fp8/
gpujobctl submit reduce --op stats --require-finite model/
gpujobctl submit reduce --op mean --column price sales.csv
```

# SEE ALSO

*gpujobd*(1)
