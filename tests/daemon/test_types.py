"""The table of types refuses, at compile time, a row that its packed columns cannot hold."""

import subprocess

import pytest
from support.build import ROOT

HEADER = (ROOT / "proto/types.h").read_text()


def compile_with(*sizes):
    rows = "".join(
        f'X(NEW{n}, "", {size}, FAMILY_SIGNED, 0, 0, "") ' for n, size in enumerate(sizes)
    )
    source = HEADER.replace("#define TYPES(X)", f"#define TYPES(X) {rows}")
    command = ["cc", "-std=c11", "-fsyntax-only", "-w", "-x", "c", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


ROOM = 20 - HEADER.count(", FAMILY_", HEADER.index("#define TYPES"), HEADER.index("#define KINDS"))


def test_twenty_types_fit():
    assert compile_with(*[1] * ROOM).returncode == 0


@pytest.mark.parametrize("sizes, cause", [([1] * (ROOM + 1), "20 types"), ([16], "1 to 8 bytes")])
def test_a_row_that_does_not_fit_is_an_error(sizes, cause):
    done = compile_with(*sizes)
    assert done.returncode != 0 and cause in done.stderr
