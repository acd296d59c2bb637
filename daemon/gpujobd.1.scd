gpujobd(1)

# NAME

gpujobd - run array jobs from many processes on one GPU

# SYNOPSIS

*gpujobd* [_option_...] [*--* _command_...]

# DESCRIPTION

*gpujobd* owns one GPU's context. It takes convert, fill, reduce and atomic jobs
from clients that never load CUDA, such as *gpujobctl*(1), and runs them in
shared launches.

With a _command_, it serves that command alone: it sets *GPUJOB_ENDPOINT* for it,
passes signals on to it, serves until it has ended, and exits with its status.

After a fault that ends the GPU's context, it answers every pending job with
CUDA's error and executes itself afresh. Named buffers survive that. Under
systemd they also survive a crash and a restart, and with *--state-dir* a stop and a
reboot.

# OPTIONS

*--backend* _name_
	*cuda*, *cpu* or *auto*. The default, *auto*, takes the CPU only on a machine
	with no NVIDIA driver or device, and then says so.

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

# SIGNALS

SIGTERM, SIGINT and SIGHUP make the daemon take no more jobs, answer those that it
has, and exit. After a second signal, or 20 seconds, it refuses those that still
wait.

# EXIT STATUS

0 after a stop, 1 if the endpoint or another resource cannot be had or a named
buffer cannot be saved, 2 for a mistake in the options, 4 if the device cannot be used.

With a _command_: its status, 128 plus the signal that ended it, 126 if it cannot
be run, or 127 if it is not found.

# FILES

_/etc/default/gpujobd_, _~/.config/gpujobd.env_
	*GPUJOBD_OPTIONS=*_options_ for the system's and the user's units.

_/var/lib/gpujob/N_
	The named buffers that the system's unit for GPU _N_ has saved.

# EXAMPLES

Run one job through a private daemon:

	gpujobd -- gpujobctl submit reduce --op sum weights.npy

Serve GPU 0 to the members of the group *gpujob*:

	sudo systemctl enable --now gpujobd@0

# SEE ALSO

*gpujobctl*(1), *systemd.service*(5), and docs/operations.md in the source.
