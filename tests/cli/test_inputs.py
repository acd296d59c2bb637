"""An input is read whole as one file, or refused; and there may be any number of them."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli.files import save
from support.build import GPUJOBCTL
from support.daemon import wait_until

COUNT = 1000

WRITERS = {
    "in.bin": lambda path: np.ones(COUNT).tofile(path),
    "in.npy": lambda path: np.save(path, np.ones(COUNT)),
    "in.safetensors": lambda path: save(path, {"a": np.ones(COUNT)}),
}


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def rewrite(path):
    path.write_bytes(path.read_bytes())


def start(daemon, line, **options):
    command = [GPUJOBCTL, *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=daemon.environment, **pipes, **options)


def check_refused(process):
    printed, message = process.communicate()
    assert (process.returncode, printed) == (1, "")
    assert "while it was being read" in message


@pytest.mark.parametrize("change", [cut, rewrite])
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_changes_while_it_is_read_is_refused(daemon, tmp_path, name, change):
    """The target is opened first, and read only once the indices have come down a pipe."""
    path, pipe = tmp_path / name, tmp_path / "pipe"
    WRITERS[name](path)
    os.utime(path, (0, 0))
    os.mkfifo(pipe)
    process = start(daemon, f"submit atomic --op add --index {pipe} --value 1 --type f64 {path}")
    with open(pipe, "w") as indices:
        change(path)
        indices.write("0\n")
    check_refused(process)


def test_text_that_is_cut_short_is_refused(daemon, tmp_path):
    path = tmp_path / "in.txt"
    path.write_bytes(b"1\n" * (16 << 20))
    process = start(daemon, f"submit reduce --op sum {path}")
    counters = Path(f"/proc/{process.pid}/io")
    wait_until(lambda: int(counters.read_text().split()[1]) > 4 << 20)
    cut(path)
    check_refused(process)


def test_a_batch_that_is_cut_short_fails(daemon, tmp_path):
    path, pipe = tmp_path / "jobs", tmp_path / "pipe"
    path.write_text(f"reduce --op sum {pipe} -o {pipe}.npy\n" + "fill --type u8 --value 1\n" * 999)
    os.mkfifo(pipe)
    process = start(daemon, f"batch {path}")
    with open(pipe, "w"):
        cut(path)
    check_refused(process)


def test_more_states_than_descriptors(run, words):
    run("submit reduce --op sum --state - -o state.npy", input="1.5 2")

    def limit_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    merge = "submit reduce --op sum --merge" + " state.npy" * 200
    assert words(merge, preexec_fn=limit_descriptors) == ["700"]


def test_safetensors_is_not_taken_for_raw_numbers(refusal, words):
    save("model.bin", {"w": np.array([1.5, 2.5], np.float32)})
    assert "*.safetensors" in refusal("submit reduce --op sum --type f32 model.bin")
    np.array([8, ord("{"), 1]).tofile("raw.bin")
    assert words("submit reduce --op sum --type i64 raw.bin") == ["132"]
