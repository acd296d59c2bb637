"""The daemon's fuzzers, from valid examples. FUZZ_SECONDS=N runs each for longer."""

import os
import re
import struct
import subprocess

import msgpack
import pytest
from support.build import BUILD

F64, F32, F16, E4M3FN, I32, I64, U64 = 1, 2, 3, 5, 11, 12, 16
AXES = [2, F64, 3, struct.pack("<3d", 0, 1, 4)]
ONE = [1, I64, 1]


def part(type, count):
    return [3, type, count, 1, 0]


MESSAGES = [
    [[1, 1, 0, [[2, F32, 2, bytes(8)], [2, F16, 2]], {1: 5, 2: 1, 8: 7}]],
    [[2, 2, 0, [ONE, part(I64, 9)], {9: 2, 3: 1000}], [64, 1], [65, 2], [66, 2]],
    [[3, 3, 1, [part(F32, 24), part(F64, 8)], {4: 2, 5: 3, 6: 4}]],
    [[3, 4, 11, [part(F32, 24), [2, U64, 8]], {10: 1}]],
    [[4, 5, 17, [ONE, part(I32, 4), part(I32, 2), ONE, [2, I32, 2]]]],
    [[4, 6, 12, [ONE, part(F64, 4), part(F32, 2), AXES], {0: 32}]],
    [[5, 7, 18, [part(F32, 6), part(E4M3FN, 6), None, part(F32, 2)], {4: 2, 5: 3, 11: 1}]],
]

HELLO = {"id": 1, "verb": 1, "version": 1}
CREATE = {"verb": 5, "name": "a", "type": F32, "shape": [2, 3], "mode": 0o660, "has_group": 1}
REQUESTS = [
    [{"verb": 2, "token": bytes(16)}, {"verb": 10}, {"verb": 11}, {"verb": 11}],
    [{"verb": 3, "bytes": 4096}, {"verb": 4, "bytes": 100}, {"verb": 9, "buffer": 1}],
    [CREATE, {"verb": 6, "name": "root/a"}, {"verb": 9, "buffer": 1}, {"verb": 10}],
    [CREATE, {"verb": 7, "name": "a"}, {"verb": 8, "name": "a"}],
]
CONVERSATIONS = [[HELLO, *({"id": 2, **request} for request in some)] for some in REQUESTS]

# Steps, each with an amount: send, send a large one, send by the socket, receive, and so on.
RING_STEPS = [
    [(0, 40), (2, 9), (0, 60000), (3, 0), (4, 0), (3, 0), (5, 0), (1, 136), (4, 0)] * 4,
    [(0, 100), (6, 0), (3, 0), (6, 1), (1, 200), (6, 2), (0, 1)],
]


def packed(examples):
    return [b"".join(map(msgpack.packb, values)) for values in examples]


FUZZERS = {
    # The second of two jobs that are alike may take a shortcut.
    "message": (packed(entries * 2 for entries in MESSAGES), 100_000),
    "control": (packed(CONVERSATIONS), 3000),
    "ring": ([b"".join(struct.pack("<BH", *step) for step in run) for run in RING_STEPS], 3000),
}


@pytest.mark.timeout(0)
@pytest.mark.parametrize("name", FUZZERS)
def test_fuzz(name, tmp_path):
    fuzzer = BUILD / "tests" / f"{name}_fuzzer"
    if not fuzzer.exists():
        pytest.skip("the fuzzers need clang, and a build without SANITIZE")
    examples, runs = FUZZERS[name]
    for number, example in enumerate(examples):
        (tmp_path / str(number)).write_bytes(example)
    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={runs}", "-seed=1"]
    command = [fuzzer, *length, "-timeout=30", f"-artifact_prefix={BUILD}/", tmp_path]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-5000:]
    print(re.search(r"#\d+\s+DONE.*", done.stderr)[0])
