"""The three readers' fuzzers, from valid examples. FUZZ_SECONDS=N runs each for longer."""

import os
import subprocess

import numpy as np
import pytest
from cli.files import normal, save
from support.build import BUILD

TEXTS = [
    'Title\n\nid;"price"\r\n1;1,5\n2;-3 # note\n',
    "# a b\n1 2\nnan 4e3\n",
    "a,b\n1,2\nTotal,2",
    ',0,1\n0,"1 234",NA\n,,\n1,2.155,""\n,,\n',
]


def write_examples(name, folder):
    if name == "npy":
        np.save(folder / "matrix", np.asfortranarray(normal(2, 3, 2, dtype=">f4")))
        np.save(folder / "scalar", np.array(True))
    elif name == "safetensors":
        save(folder / "two", {"a": normal(2, 3), "b": np.array([], np.int8)}, {"format": "pt"})
    else:
        for number, text in enumerate(TEXTS):
            for padding in range(14):  # the length chooses the reader's options
                (folder / f"{number}-{padding}").write_text(text + " " * padding)


@pytest.mark.timeout(0)
@pytest.mark.parametrize("name", ["npy", "safetensors", "text"])
def test_fuzz(name, tmp_path):
    fuzzer = BUILD / "tests" / f"{name}_fuzzer"
    if not fuzzer.exists():
        pytest.skip("the fuzzers need clang, and a build without SANITIZE")
    write_examples(name, tmp_path)
    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-runs=1500", "-seed=1"]
    command = [
        fuzzer,
        *length,
        "-timeout=30",
        "-close_fd_mask=2",
        f"-artifact_prefix={BUILD}/",
        tmp_path,
    ]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-5000:]
