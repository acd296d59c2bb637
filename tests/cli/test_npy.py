""".npy in every numeric form that NumPy writes."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli.files import BF16, assert_same, listing, normal

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(("order", "version"), [("<", 1), (">", 2), (">", 3)])
def test_types_byte_orders_and_versions(run, code, order, version):
    values = np.arange(6).reshape(2, 3).astype(code)
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, values.astype(order + code), (version, 0))
    run(f"submit convert --to {values.dtype.name} in.npy -o out.npy")
    np.save("expected.npy", values)
    assert Path("out.npy").read_bytes() == Path("expected.npy").read_bytes()


@pytest.mark.parametrize(
    "shape",
    [(), (0,), (3, 0, 2), (2, 3, 4), (1100, 1030), (3, 5000, 3), (40, 1, 50, 45), (2,) * 14],
)
def test_shapes_in_fortran_order(run, shape):
    values = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    np.save("in.npy", values.copy(order="F"))
    run("submit convert --to i64 in.npy -o out.npy")
    assert_same(np.load("out.npy"), values.astype(np.int64))


def test_indices_in_fortran_order_are_row_major(words):
    np.save("in.npy", np.asfortranarray([[0, 9, 0], [0, 0, 0]]))
    assert words("submit reduce --op argmax in.npy") == ["1"]


def test_bf16_as_numpy_saves_it(words, refusal):
    np.save("in.npy", np.array([1.5, 2], BF16))
    assert "--type" in refusal("submit reduce --op sum in.npy")
    assert words("submit reduce --op sum --type bf16 in.npy") == ["3.5"]


@pytest.mark.parametrize(
    "header",
    [
        """{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }""",
        """{"shape":(2 ,) ,\t"fortran_order":True,"descr":"<i2"}""",
    ],
)
def test_headers_of_other_writers(words, header):
    start = b"\x93NUMPY\x01\x00" + bytes([len(header) + 1, 0])
    Path("in.npy").write_bytes(start + header.encode() + b"\n\x03\x00\x04\x00")
    assert words("submit reduce --op sum in.npy") == ["7"]


def test_from_a_pipe(run):
    np.save("in.npy", np.arange(100_000))
    done = run("submit reduce --op max -", input=Path("in.npy").read_bytes(), text=False)
    assert done.stdout == b"99999\n"


@pytest.mark.parametrize(
    ("dtype", "cause"),
    [("O", "pickled"), ("i4,f4", "structured"), ("c8", "complex"), ("U3", "strings")],
)
def test_other_types_are_refused_by_name(refusal, dtype, cause):
    np.save("in.npy", np.zeros(2, dtype))
    assert cause in refusal("submit reduce --op sum in.npy")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:40], "truncated"),
        (lambda data: b"", "not a .npy file"),
        (lambda data: data + data, "after its array"),
        (lambda data: data.replace(b"\x01\x00", b"\x04\x00", 1), "version 4.0"),
        (lambda data: data.replace(b"(4,)", b"(-4)"), "damaged"),
        (lambda data: data.replace(b"(4,)", b"(4.)"), "damaged"),
        (lambda data: data.replace(b"False", b"false"), "damaged"),
        (lambda data: data.replace(b"'shape'", b"'descr'"), "damaged"),
        (lambda data: data.replace(b"}" + b" " * 6, b"'a': 1}"), "damaged"),
        (lambda data: data.replace(b"(4,), }" + b" " * 19, b"(" + b"9" * 20 + b",), }"), "large"),
        (lambda data: data.replace(b"(4,), }" + b" " * 18, b"(4294967296,4294967296),}"), "large"),
    ],
)
def test_damaged_files(refusal, damage, cause):
    np.save("in.npy", normal(4))
    Path("in.npy").write_bytes(damage(Path("in.npy").read_bytes()))
    assert cause in refusal("submit reduce --op sum in.npy")


def test_a_type_that_npy_cannot_hold(refusal):
    assert ".npy cannot hold bf16" in refusal("submit convert --to bf16 - -o out.npy", input="1")
    assert listing() == []


def test_public_files(run, refusal, vectors):
    lines = (vectors / "npy" / "expected.jsonl").read_text().splitlines()
    assert len(lines) == len(list((vectors / "npy").rglob("*.npy")))
    for case in map(json.loads, lines):
        command = f"submit convert --to f64 --json {vectors / 'npy' / case['file']}"
        if case["values"] == "unsupported":
            assert "pickled" in refusal(command)
            continue
        printed = json.loads(run(command).stdout)
        assert (printed["shape"], printed["values"]) == (case["shape"], case["values"]), case
