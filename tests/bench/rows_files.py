"""Whole gpujobctl commands on checkpoints, beside the PyTorch scripts that they replace."""

import contextlib
import json
import math
import resource
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from support.build import GPUJOBCTL
from support.daemon import Daemon

from .harness import median_seconds
from .row import Row

REPEATS = 3
LLM_COMPRESSOR_SECONDS = 5.3  # of processor time, for 106 M weights


def rows(bench):
    for part in (checkpoint, small_tensors, memory, nvfp4, nvfp4_on_the_cpu):
        yield from part(bench)


def save_checkpoint(path, tensors, shape):
    weights = torch.randn(tensors, *shape, device="cuda")
    save_file({f"w{i}.weight": weight.cpu() for i, weight in enumerate(weights)}, path)


def seconds_to_write(path, action):
    """Removing the last output is not timed; the final one stays."""
    return median_seconds(action, REPEATS, lambda: path.unlink(missing_ok=True))


def compare(bench, title, tensors, shape, targets):
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, f"{name}.safetensors") for name in ("in", "a", "b"))
        save_checkpoint(source, tensors, shape)

        def our_cast():
            bench.daemon.ctl("submit", "convert", "--to", "bf16", source, "-o", ours)

        def their_cast():
            save_file({name: each.bfloat16() for name, each in load_file(source).items()}, theirs)

        def our_stats():
            return bench.daemon.ctl("submit", "reduce", "--op", "stats", "--json", source).stdout

        def their_stats():
            return {
                name: (each.isnan().sum(), *each.aminmax(), *torch.std_mean(each, correction=0))
                for name, each in load_file(source).items()
            }

        times = seconds_to_write(ours, our_cast), seconds_to_write(theirs, their_cast)
        actual, expected = load_file(ours), load_file(theirs)
        assert all(torch.equal(actual[name], expected[name]) for name in expected)
        peer = "PyTorch script, without imports"
        yield Row(15, f"{title} to bf16", times[0], peer, times[1], "s", targets[0])

        times = median_seconds(our_stats, REPEATS), median_seconds(their_stats, 1)
        expected = their_stats()
        for row in json.loads(our_stats())["tensors"]:
            nans, least, greatest, std, _ = (each.item() for each in expected.pop(row["name"]))
            assert (row["nans"], row["min"], row["max"]) == (nans, least, greatest)
            assert math.isclose(row["std"], std, rel_tol=1e-5)
        assert not expected
        yield Row(15, f"{title}: stats", times[0], peer, times[1], "s", targets[1])


def checkpoint(bench):
    yield from compare(bench, "A 2 GiB checkpoint", 32, (4096, 4096), (1, 4))


def small_tensors(bench):
    yield from compare(bench, "10,000 tensors of 4 KiB", 10_000, (32, 32), (None, None))


def peak_mib(bench, line):
    """In a batch, the process outlives its command, and its peak can be read."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([GPUJOBCTL, "batch"], env=bench.daemon.environment, **pipes) as process:
        print(line, "--json", file=process.stdin, flush=True)
        assert process.stdout.readline()
        status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return max(int(row.split()[1]) for row in status if row.startswith(("VmHWM", "VmRSS"))) / 1024


def save_zeros(path, tensors, shape):
    """A sparse file, which takes no time to write."""
    size = 4 * math.prod(shape)
    places = ([i * size, (i + 1) * size] for i in range(tensors))
    entries = ({"dtype": "F32", "shape": shape, "data_offsets": place} for place in places)
    header = json.dumps({f"w{i}.weight": entry for i, entry in enumerate(entries)}).encode()
    header = header.ljust(-(-len(header) // 8) * 8)
    with open(path, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + tensors * size)


def memory(bench):
    """Both files are large enough for every worker; a smaller one takes less."""
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for tensors in (10, 100):
            source, output = (f"{folder}/{name}{tensors}.safetensors" for name in ("in", "out"))
            save_zeros(source, tensors, (4096, 4096))
            peaks.append(peak_mib(bench, f"convert --to bf16 {source} -o {output}"))
    yield Row(15, "Peak memory to convert 6,400 MiB", peaks[1], "640 MiB", peaks[0], "MiB")


@contextlib.contextmanager
def model(layers, shape):
    """The path of a checkpoint of f16 weights, and one for its output."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.safetensors"), Path(folder, "out.safetensors")
        weights = torch.randn(layers, *shape, device="cuda").half()
        names = (f"model.layers.{i}.mlp.down_proj.weight" for i in range(layers))
        save_file({name: each.cpu() for name, each in zip(names, weights, strict=True)}, source)
        Path(folder, "config.json").write_text('{"model_type": "llama"}')
        yield source, output


def check_nvfp4(bench, source, output):
    """Normal weights lose 9.5% to NVFP4 without the search."""
    bench.daemon.ctl("compare", "--tolerance", 0.09, source, output)


def nvfp4(bench):
    with model(32, (4096, 8192)) as (source, output):

        def seconds_to(target):
            command = "submit", "convert", "--to", target, source, "-o", output
            return seconds_to_write(output, lambda: bench.daemon.ctl(*command))

        cast, ours = seconds_to("bf16"), seconds_to("nvfp4")
        check_nvfp4(bench, source, output)
    work = "2 GiB of f16 weights to NVFP4, with the search"
    yield Row("U", work, ours, "gpujobctl, to bf16", cast, "s", 0.75)


def childrens_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def nvfp4_on_the_cpu(bench):
    """The command and a daemon of its own, from start to end."""
    with model(120, (576, 1536)) as (source, output):
        before = childrens_cpu_seconds()
        with Daemon(backend="cpu") as daemon:
            daemon.ctl("submit", "convert", "--to", "nvfp4", source, "-o", output)
        ours = childrens_cpu_seconds() - before
        check_nvfp4(bench, source, output)
    work = "CPU backend: the processor time to take 106 M weights to NVFP4, with the search"
    note = "the peer's figure is from an earlier run"
    yield Row("U", work, ours, "llm-compressor", LLM_COMPRESSOR_SECONDS, "s", 5, note)
