"""Atomic jobs on files, and every job on named buffers."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli.files import assert_same, listing, normal


@pytest.fixture(autouse=True)
def _inputs(run):
    np.save("target.npy", np.array([0, 12, 5], np.int16))
    Path("index.txt").write_text("0\n1\n1\n")
    Path("values.txt").write_text("-1\n6\n10\n")


@pytest.mark.parametrize(
    ("options", "printed"),
    [
        ("--op add --values values.txt", "-1 28 5"),
        ("--op add --value 2 --relaxed", "2 16 5"),
        ("--op min --values values.txt", "-1 6 5"),
        ("--op max --value 7", "7 12 5"),
        ("--op xor --values values.txt", "-1 0 5"),
        ("--op or --value bits:0x8000", "-32768 -32756 5"),
        ("--op exchange --values values.txt", "-1 10 5"),
        ("--op cas --expected 12 --value 9", "0 9 5"),
        ("--op cas --expected-values index.txt --value 9", "9 12 5"),
    ],
)
def test_operations(words, options, printed):
    before = Path("target.npy").read_bytes()
    assert words(f"submit atomic {options} --index index.txt target.npy") == printed.split()
    assert Path("target.npy").read_bytes() == before


def test_fetch(words):
    old = words(
        "submit atomic --op add --index index.txt --value 1 --fetch - target.npy -o new.npy"
    )
    assert sorted(map(int, old)) == [0, 12, 13]
    assert np.load("new.npy").tolist() == [1, 14, 5]


def test_addends_are_not_rounded(words):
    np.save("half.npy", np.zeros(1, np.float16))
    np.save("long.npy", np.zeros(1, np.int64))
    add = "submit atomic --op add --index -"
    assert words(f"{add} --value 1 half.npy", input="0\n" * 10_000) == ["10000"]
    assert words(f"{add} --value 0.0001 half.npy", input="0\n" * 10_000) == ["1"]
    assert words(f"{add} --value 9007199254740993 long.npy", input="0") == ["9007199254740993"]


@pytest.mark.parametrize(
    ("index", "options", "status", "cause"),
    [
        ("3", "--op add --value 1", 1, "out of range"),
        ("-1", "--op add --value 1", 1, "out of range"),
        ("0.5", "--op add --value 1", 1, "line 1: 0.5 is not a whole number"),
        ("0", "--op add --value 0.5", 1, "not a whole number"),
        ("0", "--op add --value 1.00000000000000000001", 1, "not a whole number"),
        ("1", "--op add --value 32767", 1, "does not fit i16"),
        ("0", "--op add --values values.txt", 1, "has 3 elements"),
        ("0", "--op add --values -", 2, "standard input"),
        ("0", "--op cas --value 1", 2, "--expected"),
        ("0", "--op add --value 1 --fetch out.npy", 2, "clash"),
        (
            "0",
            "--op add --value 1 --range 0:1 --range 0:1",
            2,
            "one --range or --edges for each axis",
        ),
        ("0", "--op add --value 1 --range 0-1", 2, "LO:HI"),
    ],
)
def test_refusals(refusal, index, options, status, cause):
    line = f"submit atomic {options} --index - target.npy -o out.npy"
    assert cause in refusal(line, status, input=index)
    assert "out.npy" not in listing()


def test_large_operands(run):
    index = np.random.default_rng(0).integers(0, 600_000, 1_000_000, np.int32)
    index.tofile("index.bin")
    np.save("values.npy", index % 7)
    np.save("target.npy", np.ones((600, 1000)))
    inputs = "--index index.bin --index-type i32 --values values.npy"
    run(f"submit atomic --op add {inputs} target.npy -o target.npy")
    assert_same(np.load("target.npy"), 1 + np.bincount(index, index % 7, 600_000).reshape(600, -1))


def test_binning_columns_into_a_named_buffer(run, named):
    x, y, weight = normal(500), normal(500, seed=1), np.arange(500)
    table = np.column_stack([weight, y, x])
    np.savetxt("hits.csv", table, delimiter=",", header="weight,y,x", comments="")
    named("bins", "--type f64 --shape 4,6")
    inputs = "--index hits.csv:x,y --values hits.csv:weight --range -1:1 --range -2:2"
    done = run(f"submit atomic --op add {inputs} --json @bins")
    run("submit convert @bins -o out.npy")
    ranges = [(-1, 1), (-2, 2)]
    assert_same(np.load("out.npy"), np.histogram2d(x, y, (4, 6), ranges, weights=weight)[0])
    assert json.loads(done.stdout)["left_out"] == np.sum((abs(x) > 1) | (abs(y) > 2))


def test_jobs_on_a_named_buffer(run, words, refusal, named):
    named("small", "--type i32 --count 5")
    run("submit fill --value 3 -o @small")
    run("submit fill --value 8 --offset 1 --stride 2 -o @small")
    assert words("submit atomic --op add --index index.txt --value 1 @small") == []
    assert words("submit convert --to f16 @small") == ["4", "10", "3", "8", "3"]
    assert words("submit reduce --op sum @small") == ["28"]
    assert words("submit atomic --op cas --index - --expected 4 --value 0 @small", input="0") == [
        "4"
    ]
    assert "out of range" in refusal("submit fill --value 1 --count 6 -o @small")
    assert "in place" in refusal(
        "submit atomic --op add --index index.txt --value 1 @small -o @small", 2
    )
    assert "@small is [5] of i32" in refusal("submit convert values.txt -o @small")
    assert "cannot create" in refusal(
        "submit atomic --op add --index index.txt --value 1 --fetch absent/old.npy @small"
    )
    assert words("submit convert @small") == ["0", "10", "3", "8", "3"]


def test_saving_and_loading_keeps_every_bit(run, refusal, named):
    bits = np.random.default_rng(0).integers(0, 2**32, (1500, 1000), np.uint32)
    np.save("in.npy", bits.view(np.float32))
    named("large", "--type f32 --shape 1500,1000")
    run("submit convert in.npy -o @large")
    too_large = np.ones((1500, 1000))
    too_large[-1, -1] = 1e300
    np.save("bad.npy", too_large)
    assert "does not fit" in refusal("submit convert bad.npy -o @large")
    run("submit convert @large -o out.npy")
    assert_same(np.load("out.npy").view(np.uint32), bits)


def test_buffer_commands(run, refusal, named):
    named("listed", "--type bf16 --shape 2,3 --mode 640")
    buffers = json.loads(run("buffer list --json").stdout)["buffers"]
    (listed,) = (buffer for buffer in buffers if buffer["name"] == "listed")
    assert (listed["type"], listed["shape"], listed["mode"]) == ("bf16", [2, 3], "0640")
    assert "listed" in run("buffer list").stdout
    assert "listed" in refusal("buffer create listed --type u8 --count 1")
    run("buffer accept listed")
    run("buffer remove @listed")
    assert "no buffer" in refusal("submit reduce --op sum @listed")


def test_coordinates_are_not_taken_for_flat_indices(refusal):
    np.save("grid.npy", np.zeros((3, 3)))
    line = "submit atomic --op add --index - --value 1 grid.npy"
    assert "indices are flat" in refusal(line, input="1 1\n2 2\n")


def test_a_hexadecimal_value_for_floats_must_say_what_it_is(refusal, words):
    np.save("floats.npy", np.zeros(2, np.float32))
    add = "submit atomic --op add --index index.txt floats.npy --value"
    assert "bits:0x3f800000" in refusal(f"{add} 0x3f800000", 2)
    assert "bits:0x3f800000" in refusal("submit fill --type f32 --value 0x3f800000", 2)
    assert words(f"{add} bits:0x3f800000") == words(f"{add} 0x1p0") == ["1", "2"]


def test_rows_sum_by_group(words, run):
    np.save("sums.npy", np.zeros((3, 2)))
    Path("table.csv").write_text("group,a,b\n2,1,10\n0,nan,20\n2,3,30\n")
    add = "submit atomic --op add --rows --index table.csv:group --index-type u8"
    sums = words(f"{add} --values table.csv:a,b --skip-nan sums.npy")
    assert sums == ["0", "20", "0", "0", "4", "40"]
    run(f"{add} --value 1 --fetch old.npy sums.npy")
    assert np.sort(np.load("old.npy"), axis=0).tolist() == [[0, 0], [0, 0], [1, 1]]
    np.save("transposed.npy", np.ones((2, 3)))
    assert "need [n, 2]" in run(f"{add} --values transposed.npy sums.npy", status=1).stderr


def test_edges_ranges_and_flow_go_by_their_order(run):
    np.save("bins.npy", np.zeros((3, 4, 2)))
    np.save("points.npy", np.array([[5, 0], [5, 3], [-1, 99], [20, 7]], np.int16))
    np.save("rows.npy", np.array([[1, 1], [2, 4], [3, 9], [4, 16]], float))
    Path("edges.txt").write_text("1 2 8\n")
    job = "submit atomic --op add --index points.npy --values rows.npy --rows --flow bins.npy"
    run(f"{job} --range 0:10 --edges edges.txt -o out.npy")
    expected = np.zeros((3, 4, 2))
    expected[[1, 1, 0, 2], [0, 2, 3, 2]] = np.load("rows.npy")
    assert np.array_equal(np.load("out.npy"), expected)
    refusal = run(f"{job} --edges edges.txt --range 0:10", status=1).stderr
    assert "it has 3 edges, and axis 0 of bins.npy needs 2" in refusal


@pytest.mark.parametrize("option, total", [("", "2050"), ("--rounded", "2048")])
def test_a_float_buffer_keeps_exact_totals_unless_it_is_rounded(run, words, option, total):
    run(f"buffer create halves --type f16 --count 1 {option}")
    for value in 2048, 1, 1:
        run(f"submit atomic --op add --index - --value {value} @halves", input="0")
    assert words("submit convert @halves") == [total]
    run("buffer remove halves")
