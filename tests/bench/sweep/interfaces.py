"""Times a case through each interface, and checks the result. Each function returns seconds."""

import contextlib
import functools
import math
import tempfile
from pathlib import Path
from types import SimpleNamespace

import gpujob
import numpy as np
from support.build import GPUJOBCTL

from ..harness import wake_threads, whole_command_seconds
from .works import size_of

COMMAND_REPEATS = 5
LINKS = 16


@contextlib.contextmanager
def placed(case, memory):
    """The case's arrays in that memory. With "totals" the output is a buffer of its own."""
    if memory != "totals":
        yield case.arrays(case.copy_to(memory))
        return
    arrays = case.arrays(case.copy_to("device"))
    with case.bench.named("totals", arrays.output.shape, arrays.output.dtype) as arrays.output:
        yield arrays


def _checked(case, memory, jobs, runs=1):
    """`jobs(arrays)` runs the work so many times."""
    with placed(case, memory) as arrays:
        seconds = case.seconds(lambda: jobs(arrays))
        for role in case.work.results:
            case.bench.client.fill(getattr(arrays, role), 0)
        jobs(arrays)
        case.check(None if memory == "named" else arrays, runs)
    return seconds / runs


def from_python(case, memory):
    return _checked(case, memory, functools.partial(case.work.run, case.bench.client))


def from_functions(case, memory):
    wake_threads()
    return _checked(case, memory, functools.partial(case.work.run, gpujob))


def in_a_chain(case, memory, links=LINKS):
    """The jobs have one output, so each waits for the one before."""

    def jobs(arrays):
        with case.bench.client.batch() as batch:
            for _ in range(links):
                case.work.run(batch, arrays)

    return _checked(case, memory, jobs, links)


def from_c(case, memory):
    work, first = case.work, next(iter(case.operands.values()))
    words = [memory, case.repeats, case.extent, work.kind, work.op, *work.extents(first.shape)]
    for role, operand in case.operands.items():
        offset = operand.start // size_of(operand.type)
        words += role, operand.type, offset, math.prod(operand.shape)
    seconds = case.bench.program("single_jobs", *words)["seconds"]
    case.check()
    return seconds


def from_gpujobctl(case, memory):
    return (_on_files if memory == "file" else _on_named_buffers)(case)


def _command(case, names, in_place):
    names = SimpleNamespace(
        **{"target": names["output"], **names},
        count=math.prod(case.operands["output"].shape),
        unless_in_place=lambda *words: () if in_place else words,
    )
    return [GPUJOBCTL, "submit", *map(str, case.work.command(names))]


def _seconds(case, command, before=None):
    repeats = 1 if case.repeats < COMMAND_REPEATS else COMMAND_REPEATS
    return whole_command_seconds(command, case.bench.daemon.environment, repeats, before)


@contextlib.contextmanager
def saved(case):
    """The paths of the case's inputs as .npy files, and one for its output."""
    arrays = vars(case.arrays(case.copy_to("plain")))
    zeros = arrays.pop("output")
    if case.work.kind == "atomic":
        arrays["target"] = zeros
    with tempfile.TemporaryDirectory() as folder:
        paths = {role: Path(folder, f"{role}.npy") for role in (*arrays, "output")}
        for role, array in arrays.items():
            np.save(paths[role], array)
        yield paths


def _on_files(case):
    with saved(case) as paths:
        output = paths["output"]
        command = _command(case, paths, in_place=False)
        seconds = _seconds(case, command, before=lambda: output.unlink(missing_ok=True))
        case.check(SimpleNamespace(output=np.load(output).reshape(case.tensors.output.shape)))
    return seconds


def _on_named_buffers(case):
    """gpujobctl takes whole buffers, so each operand gets its own."""
    bench, buffers = case.bench, {}
    with contextlib.ExitStack() as stack:
        for role, array in vars(case.arrays(case.arenas.named)).items():
            buffers[role] = stack.enter_context(bench.named(role, array.shape, array.dtype))
            buffers[role].write(array)
        command = _command(case, {role: f"@{role}" for role in buffers}, in_place=True)
        seconds = _seconds(case, command)
        bench.client.fill(buffers["output"], 0)
        bench.daemon.ctl(*command[1:])
        case.check(SimpleNamespace(**buffers))
    return seconds
