"""convert, fill and reduce on files, at sizes that take one job and many."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from cli.files import BF16, assert_same, listing, normal

LARGE = 2_000_003  # several pieces, the last one ragged


@pytest.mark.parametrize(
    ("options", "text", "printed"),
    [
        ("--to f16 --bits", "1.000488281250909494701772928237915039", "0x3c01"),
        ("--to bf16 --bits", "0x1.0100000001p0", "0x3f81"),
        ("--to e4m3fn", "0x1.1000000001p0", "1.125"),
        ("--to bf16", "0.2691408770292272", "0.26953125"),
        ("--to f16 --bits", "1.00048828125000000000000001", "0x3c01"),
        ("--to f16 --bits --type f64", "1.00048828125000000000000001", "0x3c00"),
        ("--to e4m3fn", "464", "448"),
        ("--to e4m3fn --overflow saturate", "465", "448"),
        ("--to i64", "9007199254740993", "9007199254740993"),
        ("--to u8 --overflow saturate", "-2.0", "0"),
        ("--to i8 --round up", "1.2", "2"),
        ("--to f32", "0.1", "0.10000000149011612"),
    ],
)
def test_text_is_rounded_once(words, options, text, printed):
    assert words(f"submit convert {options} -", input=text) == [printed]


@pytest.mark.parametrize(("type", "text"), [("e4m3fn", "465"), ("u8", "-2.0"), ("i32", "nan")])
def test_text_that_does_not_fit(refusal, type, text):
    message = refusal(f"submit convert --to {type} -", input=f"1\n{text}\n{text}\n")
    assert f"2 values do not fit {type} (the first is {text}, on line 2)" in message


@pytest.mark.parametrize("count", [0, 1, 5000, 100_000, LARGE])
def test_convert(run, count):
    np.save("in.npy", values := normal(count))
    run("submit convert --to f16 in.npy -o out.npy")
    assert_same(np.load("out.npy"), values.astype(np.float16))
    values.tofile("in.bin")
    run("submit convert --type f32 --to bf16 in.bin -o out.bin")
    assert_same(np.fromfile("out.bin", BF16), values.astype(BF16))


def test_a_failure_counts_the_whole_file(refusal, run):
    values = np.ones(LARGE, np.float32)
    values[[700_000, 1_500_000, LARGE - 1]] = 70000, 80000, 90000
    np.save("in.npy", values)
    assert refusal("submit convert --to f16 in.npy -o out.npy") == (
        "gpujobctl: in.npy: 3 values do not fit f16 (the first is 70000, at index 700000); "
        "use --overflow saturate or a wider type\n"
    )
    assert listing() == ["in.npy"]
    done = run("submit convert --to f16 --overflow saturate --json in.npy -o out.npy")
    assert json.loads(done.stdout)["clamped"] == 3


def test_stochastic_rounding_does_not_show_the_pieces(run, client):
    np.save("in.npy", values := normal(LARGE))
    run("submit convert --to f16 --round stochastic --seed 7 in.npy -o out.npy")
    assert_same(np.load("out.npy"), client.convert(values, "f16", round="stochastic", seed=7))
    run(f"submit fill --type f16 --value 0.1 --round stochastic --count {LARGE} -o out.npy")
    expected = np.empty(LARGE, np.float16)
    client.fill(expected, 0.1, round="stochastic")
    assert len(np.unique(expected)) == 2
    assert_same(np.load("out.npy"), expected)


def test_json_and_text_outputs(run):
    np.save("in.npy", np.array([[1.5, np.nan], [-np.inf, -0.0]]))
    printed = json.loads(run("submit convert --to f32 --json in.npy").stdout)
    assert (printed["type"], printed["shape"]) == ("f32", [2, 2])
    assert str(printed["values"]) == "[1.5, 'nan', '-inf', -0.0]"
    for name in ("out.csv", "out.txt", "out.json"):
        run(f"submit convert --to f32 in.npy -o {name}")
    assert Path("out.csv").read_text() == "1.5,nan\n-inf,-0\n"
    assert Path("out.txt").read_text() == "1.5\nnan\n-inf\n-0\n"
    assert json.loads(Path("out.json").read_text()) == printed


@pytest.mark.parametrize(
    ("options", "printed"),
    [
        ("--type f32 --bits --value 1", "0x3f800000"),
        ("--type f32 --bits --value 1000", "0x447a0000"),
        ("--type f32 --bits --value -0", "0x80000000"),
        ("--type f32 --bits --value bits:0x7fc00123", "0x7fc00123"),
        ("--type i64 --value 9007199254740993", "9007199254740993"),
        ("--type u8 --value 300 --overflow saturate --count 2", "255 255"),
        ("--type i8 --value 7 --count 2 --offset 1 --stride 3", "0 7 0 0 7"),
        ("--type i8 --value 1 --shape 3,3 --stride 4", "1 0 0 0 1 0 0 0 1"),
        ("--type bool --value true --count 0", ""),
    ],
)
def test_fill(words, options, printed):
    assert words(f"submit fill {options}") == printed.split()


def test_a_large_strided_fill(run):
    run(f"submit fill --type i32 --value -5 --shape {LARGE} --offset 2 --stride 7 -o out.npy")
    expected = np.zeros(LARGE, np.int32)
    expected[2::7] = -5
    assert_same(np.load("out.npy"), expected)


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--type u8 --value 256", 1, "does not fit u8"),
        ("--type u8 --value bits:0x100", 2, "wider than u8"),
        ("--type u8 --value ten", 2, "not a number"),
        ("--type u8 --value 1 --shape 4 --count 3 --stride 2", 1, "out of range for 4 elements"),
        ("--type u8 --value 1 --count 1e18 --stride 1e18", 1, "too large"),
        ("--type f64 --value 1 --count 1e15 -o out.bin", 1, "cannot write out.bin"),
    ],
)
def test_bad_fills(refusal, options, status, cause):
    assert cause in refusal(f"submit fill {options}", status)


@pytest.mark.parametrize("count", [9, LARGE])
def test_reductions(words, client, count):
    np.save("in.npy", values := normal(count, dtype=np.float64) * 10.0 ** (np.arange(count) % 30))
    assert float(words("submit reduce --op sum in.npy")[0]) == math.fsum(values)
    for op in ["mean", "var", "std", "norm", "min", "max", "absmax", "argmin", "argmax"]:
        assert float(words(f"submit reduce --op {op} in.npy")[0]) == client.reduce(values, op), op


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2, 3, 4), 1),
        ((0, 3), 1),
        ((300_000, 3), -1),  # many slabs a piece
        ((3, 300_000), 0),  # whole columns
        ((2, 500_000), 1),  # states
        ((2, 700, 1500), 1),  # states of some columns
    ],
)
def test_axes(run, shape, axis):
    np.save("in.npy", values := np.random.default_rng(1).integers(-(2**40), 2**40, shape))
    for op in ("sum", "argmax"):
        run(f"submit reduce --op {op} --axis {axis} in.npy -o out.npy")
        assert_same(np.load("out.npy"), getattr(values, op)(axis))


def test_an_overflow_along_an_axis_has_its_own_index(refusal):
    values = np.zeros((600_000, 2))
    values[500_000] = 200
    np.save("in.npy", values)
    assert "(400, at index 500000)" in refusal("submit reduce --op sum --axis 1 --to u8 in.npy")


def test_reduce_options(words, refusal):
    assert words("submit reduce --op sum -", input="1 nan 2") == ["nan"]
    assert words("submit reduce --op sum --skip-nan -", input="1 nan 2") == ["3"]
    assert words("submit reduce --op var --ddof 1 -", input="1 2 3") == ["1"]
    assert words("submit reduce --op sum --to f16 --bits -", input="1 1") == ["0x4000"]
    assert words("submit reduce --op sum --type f16 -", input="1\n" * 3000) == ["3000"]
    assert words("submit reduce --op sum -", input="") == ["0"]
    assert "empty" in refusal("submit reduce --op mean -", input="")
    assert "no axis 1" in refusal("submit reduce --op sum --axis 1 -", input="1 2")


def test_stats(run, words):
    text = "1 3 nan inf 0 0"
    expected = dict(
        count=6, min=0, max=3, mean=1, std=math.sqrt(1.5), nans=1, infinities=1, zeros=2
    )
    assert json.loads(run("submit reduce --op stats --json -", input=text).stdout) == expected
    printed = words("submit reduce --op stats -", input=text)
    assert dict(zip(printed[::2], map(float, printed[1::2]), strict=True)) == expected
    done = run("submit reduce --op stats --json --require-finite -", input="nan", status=6)
    assert json.loads(done.stdout)["min"] is None
    done = run("submit reduce --op stats --require-finite -", input="", status=1)
    assert "nothing was checked" in done.stderr


@pytest.mark.parametrize("op", ["sum", "var", "min", "argmax", "stats"])
def test_merged_states_give_the_bits_of_one_job(run, words, op):
    np.save("all.npy", values := normal(1_000_000))
    for name, start, end in [("a", 0, 10), ("b", 10, 999_000), ("c", 999_000, None)]:
        np.save("part.npy", values[start:end])
        base = f"--base {start}" if op == "argmax" else ""
        run(f"submit reduce --op {op} --state {base} part.npy -o {name}.bin")
    whole = words(f"submit reduce --op {op} all.npy")
    run(f"submit reduce --op {op} --merge --state c.bin a.bin -o ca.npy")
    assert words(f"submit reduce --op {op} --merge b.bin ca.npy") == whole
    Path("joined.bin").write_bytes(b"".join(Path(f"{name}.bin").read_bytes() for name in "abc"))
    assert words(f"submit reduce --op {op} --merge joined.bin") == whole


def test_states_of_different_types_give_their_joint_type(run, words):
    run("submit reduce --op sum --type u8 --state - -o whole.npy", input="1 2")
    run("submit reduce --op sum --type f16 --state - -o half.npy", input="0.5")
    assert words("submit reduce --op sum --merge whole.npy half.npy") == ["3.5"]


@pytest.mark.parametrize("shape", [(3, 5), (1500, 1001)], ids=str)
def test_reductions_of_two_inputs(run, words, shape):
    a, b = np.random.default_rng(0).integers(-99, 100, (2, *shape))
    np.save("a.npy", a.astype(np.int8))
    np.save("b.npy", np.asfortranarray(b, np.int32))
    assert words("submit reduce --op dot a.npy b.npy") == [str((a * b).sum())]
    for axis in (0, 1):
        run(f"submit reduce --op sqdist --axis {axis} a.npy b.npy -o out.npy")
        assert_same(np.load("out.npy"), ((a - b) ** 2).sum(axis).astype(np.uint64))
    run("submit reduce --op maxdiff --state a.npy b.npy -o state.npy")
    assert words("submit reduce --op maxdiff --merge state.npy") == [str(abs(a - b).max())]


def test_two_inputs_need_one_shape(words, refusal):
    np.save("a.npy", np.array([3, 4, 0], np.float16))
    assert words("submit reduce --op dist --type u8 a.npy -", input="0\n0\n0") == ["5"]
    assert "has [3] and" in refusal("submit reduce --op dot a.npy -", input="1\n2")


def test_stats_along_an_axis(run, words):
    table = "1 nan\n3 0"
    assert words("submit reduce --op var --axis 0 --skip-nan -", input=table) == ["1", "0"]
    rows = run("submit reduce --op stats --axis 0 -", input=table).stdout.splitlines()
    assert [row.split()[:6] for row in rows[:2]] == [
        ["index", "count", "min", "max", "mean", "std"],
        ["0", "2", "1", "3", "2", "1"],
    ]
    done = run("submit reduce --op stats --axis 0 --json --require-finite -", input=table, status=6)
    report = json.loads(done.stdout)
    assert (report["shape"], [each["nans"] for each in report["results"]]) == ([2], [0, 1])
    assert "index 1: 1 NaN" in done.stderr


def test_states_along_an_axis(run, words, refusal):
    run("submit reduce --op sum --axis 0 --state - -o a.npy", input="1 2\n3 4")
    run("submit reduce --op sum --state - -o whole.npy", input="1")
    assert words("submit reduce --op mean --merge a.npy a.npy") == ["2", "3"]
    assert "shape" in refusal("submit reduce --op sum --merge a.npy whole.npy")
    assert "exact states of var" in refusal("submit reduce --op var --merge a.npy")
