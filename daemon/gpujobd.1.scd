gpujobd(1)

# NAME

gpujobd - run array jobs from many processes on one GPU

# SYNOPSIS

*gpujobd* [_option_...] [*--* _command_...]

# DESCRIPTION

*gpujobd* owns one GPU, and runs exact convert, fill, reduce and atomic jobs on it
for clients that never load CUDA, such as *gpujobctl*(1). To run one command with a
daemon of its own:

	gpujobd -- gpujobctl submit reduce --op sum weights.npy

The daemon then sets *GPUJOB_ENDPOINT* for the command, passes signals on to it,
serves until it has ended, and exits with its status. To serve GPU 0 to all members
of the group *gpujob* instead:

	sudo systemctl enable --now gpujobd@0

Clients can keep arrays in the daemon's GPU memory, as _named buffers_. After a
fault that ends the GPU's context, the daemon answers every pending job with CUDA's
error and restarts itself. Named buffers survive that. Under systemd they also
survive a crash and a restart, and with *--state-dir* a stop and a reboot.

# OPTIONS

*--backend* _name_
	What runs the jobs: *cuda*, *cpu* or *auto*. The default, *auto*, takes the CPU
	only on a machine with no NVIDIA driver or device, and then says so.

*--device* _n_
	The GPU, counted within *CUDA_VISIBLE_DEVICES*. The default is 0.

*--always-device*
	Runs every job on the GPU. By default a small job whose operands are all in
	host memory runs on the daemon's CPU, which is quicker and gives the same bits.

*--endpoint* _dir_
	The folder for the two sockets. The default is *$GPUJOB_ENDPOINT*, else
	*$XDG_RUNTIME_DIR/gpujob/*_n_, else for root */run/gpujob/*_n_. With a
	_command_ it is a temporary folder. Under socket activation the socket unit
	decides.

*--group* _group_
	Lets the group's members connect. By default only the daemon's user can.

*--state-dir* _dir_
	Saves the named buffers in this folder at an orderly stop, and loads them at
	a start. Each daemon needs a folder of its own.

*--log-level* _level_
	*error*, *warning*, *notice*, *info* or *debug*. The default is *info*, or
	*notice* with a _command_.

*--max-*_limit_ _value_, *--credit-jobs* _n_, *--credit-bytes* _size_
	The limits on connections, buffers, memory and unanswered jobs, in total and
	for each user. *--help* lists them with their defaults. A size may end in K, M,
	G or T, for powers of 1024.

*-h*, *--help*, *--version*
	Prints the options, or the version.

# SIGNALS

SIGTERM, SIGINT and SIGHUP make the daemon take no more jobs, answer those that it
has, and exit. After a second signal, or 20 seconds, it refuses those that still
wait.

# EXIT STATUS

*0*
	The daemon was stopped.

*1*
	The endpoint or another resource could not be had, or a named buffer could not
	be saved.

*2*
	A mistake in the options.

*4*
	The device cannot be used.

With a _command_, the status is the command's own, or 128 plus the signal that ended
it. It is 126 if the command cannot be run, and 127 if it is not found.

# FILES

_/etc/default/gpujobd_, _~/.config/gpujobd.env_
	*GPUJOBD_OPTIONS=*_options_ for the system's and the user's units.

_/var/lib/gpujob/N_
	The named buffers that the system's unit for GPU _N_ has saved.

# SEE ALSO

*gpujobctl*(1), *systemd.service*(5), and docs/operations.md in the source.
