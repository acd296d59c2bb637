"""Chunking never shows: a job on large plain arrays ends exactly as one job in device memory."""

import gpujob
import numpy as np
import pytest
from support.memory import Placed, assert_same_bits

SKIP_NAN, FROM_STATES, BIN = 2, 8, 32
STOCHASTIC = {"round": "stochastic", "seed": 11, "base": 1000}
LONG = 1_300_003


def normal(count, type="f32", scale=1):
    values = np.random.default_rng(count).standard_normal(count, np.float32) * scale
    return values.astype(gpujob.dtype(type))


def blank(count, type):
    return np.ones(count, gpujob.dtype(type))


def outcome(client, kind, op, memories, fields):
    """Runs a job with each array in the memory that `memories` gives for its role."""
    arrays = {role: each for role, each in fields.items() if isinstance(each, np.ndarray)}
    if fields.get("flags", 0) & BIN:
        del arrays["aux"]
    placed = {role: Placed(client, array, memories(role), 1) for role, array in arrays.items()}
    operands = {role: each.operand for role, each in placed.items()}
    future = client.submit.job(kind, op, **{**fields, **operands})
    error = future.exception()
    contents = {role: each.read() for role, each in placed.items()}
    if not error:
        return future.tallies, contents
    offenders = error.offenders and (
        error.offenders.count,
        error.offenders.first_index,
        error.offenders.first_bits,
    )
    unspecified = {"output", "aux"} if kind != "atomic" else {"fetch"}
    kept = {role: contents[role] for role in contents.keys() - unspecified}
    return (error.status, error.effect, offenders, str(error)), kept


def check(client, kind, op=None, *, status=None, host=(), **fields):
    """Arrays are plain, but for the roles in `host`. `status` is the failure that it must have."""
    whole, whole_arrays = outcome(client, kind, op, lambda role: "device", fields)
    cut, cut_arrays = outcome(
        client, kind, op, lambda role: "host" if role in host else "plain", fields
    )
    assert cut == whole
    assert status is None or whole[0] == status
    assert status or "output" in whole_arrays, whole
    for role, array in whole_arrays.items():
        assert_same_bits(cut_arrays[role], array, role)
    return whole


@pytest.mark.parametrize("host", [(), ["input"], ["output"]])
def test_convert(client, host):
    values = normal(LONG, scale=200)
    options = {"overflow": "saturate", "host": host, **STOCHASTIC}
    tallies = check(client, "convert", input=values, output=blank(LONG, "e4m3fn"), **options)
    assert tallies.clamped and tallies.flushed


@pytest.mark.parametrize("count", [261_119, 261_120, 261_121, 2 * 261_120 + 1])
def test_convert_around_the_size_of_a_chunk(client, count):
    check(client, "convert", input=normal(count), output=blank(count, "i32"), **STOCHASTIC)


def test_convert_counts_every_offender(client):
    values = normal(LONG)
    values[[LONG - 1, 900_000, 400_000]] = 1e6, 2e6, 3e6
    failure = check(
        client, "convert", input=values, output=blank(LONG, "f16"), status="does_not_fit"
    )
    assert failure[2][:2] == (3, 400_000)


@pytest.mark.parametrize(("type", "stride"), [("bf16", 1), ("e5m2", 3), ("f16", 2), ("f32", 7000)])
def test_fill(client, type, stride):
    check(client, "fill", input=0.3, output=blank(3 * LONG, type), stride=stride, **STOCHASTIC)


def test_fill_that_does_not_fit(client):
    check(client, "fill", input=300, output=blank(3 * LONG, "u8"), stride=2, status="does_not_fit")


@pytest.mark.parametrize(
    "op", ["sum", "mean", "var", "std", "norm", "min", "max", "absmax", "argmin", "argmax"]
)
def test_reduce(client, op):
    values = normal(LONG)
    values[[500_000, 1_200_000]], values[[700_000, 1_000_000]] = 9, -9
    result = blank(1, "i64" if op.startswith("arg") else "f64")
    check(client, "reduce", op, input=values, output=result, base=5, ddof=int(op == "std"))


def test_stats_and_nans(client):
    values = normal(LONG)
    values[:700_000] = np.nan
    check(client, "reduce", "stats", input=values, output=blank(8, "u64"))
    check(client, "reduce", "mean", input=values, output=blank(1, "f32"), flags=SKIP_NAN)
    values[:] = np.nan
    check(
        client,
        "reduce",
        "min",
        input=values,
        output=blank(1, "f32"),
        flags=SKIP_NAN,
        status="empty",
    )


EXTENTS = {
    "slabs": (5001, 37, 3),
    "long_slabs": (3, 600_001, 1),
    "columns": (2, 5, 100_003),
    "stretches": (2, 8400, 70),
    "stretches_of_columns": (1, 8400, 450),
}


@pytest.mark.parametrize("extents", EXTENTS.values(), ids=EXTENTS)
def test_reduce_along_an_axis(client, extents):
    outer, length, inner = extents
    values = normal(outer * length * inner)
    job = {"input": values, "outer": outer, "length": length, "inner": inner}
    results = outer * inner
    check(client, "reduce", "sum", output=blank(results, "bf16"), **job, **STOCHASTIC)
    check(client, "reduce", "argmax", output=blank(results, "i64"), host=["output"], **job)
    values.reshape(extents)[-1, -1, [inner // 2, -1]] = 1e9
    check(client, "reduce", "sum", output=blank(results, "f16"), status="does_not_fit", **job)


def test_reduce_in_several_rounds_of_merging(client):
    """A round merges 14 stretches of about 4,000 rows."""
    rows = np.random.default_rng(1).integers(0, 256, (100, 500), np.uint8)
    sums = client.reduce(np.tile(rows, (740, 1)), "sum", axis=0)
    assert_same_bits(sums, 740 * rows.sum(0, np.uint64))


@pytest.mark.parametrize("extents", [(300_000, 2, 1), (1, 2, 300_000)])
def test_reduce_of_a_buffer_into_plain_memory(client, extents):
    job = dict(zip(("outer", "length", "inner"), extents, strict=True))
    output = blank(300_000, "f64")
    check(client, "reduce", "sum", input=normal(600_000), output=output, host=["input"], **job)


def test_reduce_to_and_from_states(client):
    values = normal(LONG)
    state = client.reduce(client.to_device(values), "sum", to_state=True)
    assert_same_bits(client.reduce(values, "sum", to_state=True), state)

    rows = values[:20_000].reshape(10_000, 2)
    states = client.reduce(rows, "sum", axis=1, to_state=True).reshape(-1)
    merge = {"input": states, "output": blank(1, "f64"), "flags": FROM_STATES}
    check(client, "reduce", "sum", **merge)
    assert client.merge(states.reshape(10_000, -1), "sum") == client.reduce(rows, "sum")
    states[-20] ^= 1
    check(client, "reduce", "sum", status="bad_state", **merge)
    states[states.size // 2 - 20] ^= 1
    for outer, length, inner in [(1, 10_000, 1), (50, 2, 100), (1, 2, 5000), (1, 5000, 2)]:
        merge |= {"outer": outer, "length": length, "inner": inner}
        merge["output"] = blank(outer * inner, "f64")
        check(client, "reduce", "sum", status="bad_state", **merge)


SCALINGS = {
    "tensor": (1100, 1001, 0, 0),
    "rows": (1100, 1001, 1, 0),
    "long_rows": (2, 1_700_001, 1, 0),
    "blocks": (1100, 1001, 128, 128),
    "wide_blocks": (130, 13_201, 128, 128),
}


@pytest.mark.parametrize("scaling", SCALINGS.values(), ids=SCALINGS)
def test_scale(client, scaling):
    rows, columns, tile_rows, tile_columns = scaling
    tiles = -(-rows // (tile_rows or rows)) * -(-columns // (tile_columns or columns))
    job = {"outer": rows, "length": columns, "inner": 1}
    job |= {"tile_rows": tile_rows, "tile_columns": tile_columns}
    values = normal(rows * columns)
    quantize = {"input": values, "output": blank(values.size, "e4m3fn"), "aux": blank(tiles, "f32")}
    check(client, "scale", "quantize", **quantize, **job)
    back = {"input": normal(values.size, "e4m3fn"), "output": blank(values.size, "bf16")}
    check(client, "scale", "dequantize", aux=normal(tiles), **back, **job, **STOCHASTIC)
    values[[-1, values.size // 3]] = np.inf, np.nan
    check(client, "scale", "quantize", status="not_finite", **quantize, **job)


def test_a_tiny_tensor_is_tallied_once(client):
    values = np.zeros(LONG, np.float32)
    values[7] = 1e-45
    job = {"input": values, "output": blank(LONG, "e4m3fn"), "aux": blank(1, "f32")}
    assert check(client, "scale", "quantize", **job).flushed == 1


@pytest.mark.parametrize(
    ("updates", "size"),
    [(100_000, 1000), (800_000, 1000), (20_000, 2_500_000), (300, 2_500_000)],
    ids=["one_chunk", "many_updates", "large_target", "sparse"],
)
def test_atomic(client, updates, size):
    rng = np.random.default_rng(updates)
    index = rng.integers(0, size, updates)
    index[: updates // 4] = index[-1]
    job = {"input": normal(updates, "f64"), "output": normal(size), "index": index}
    check(client, "atomic", "add", **job)
    check(client, "atomic", "add", **job, **STOCHASTIC)
    check(client, "atomic", "exchange", host=["index"], **job, **STOCHASTIC)
    job["input"][[5, 200]] = 1e39
    check(client, "atomic", "add", status="does_not_fit", base=9, **job)
    check(client, "atomic", "max", status="does_not_fit", base=9, **job)
    index[[100, 250]] = -7, size
    check(client, "atomic", "add", status="bad_index", base=9, **job)


@pytest.mark.parametrize("updates", [0, 300, 700_000])
def test_atomic_fetch(client, updates):
    size = 1_000_000
    index = np.random.default_rng(1).permutation(size)[:updates].astype(np.int32)
    job = {"output": np.arange(size) % 2, "index": index, "fetch": blank(updates, "i64")}
    check(client, "atomic", "cas", input=5, aux=blank(updates, "i64"), **job)


@pytest.mark.parametrize("points", [200, LONG])
def test_binning(client, points):
    axes = np.array([-2, 2, 900, -1, 3, 700], np.float64)
    job = {"input": 1, "output": blank(900 * 700, "i32"), "index": normal(2 * points), "aux": axes}
    assert check(client, "atomic", "add", flags=BIN, **job).left_out


def test_a_failed_transfer_leaves_a_named_buffer_unchanged(client):
    values = normal(3 * LONG)
    named = client.create_named("chunked", values.shape, "f16")
    client.remove_named("chunked")
    client.convert(values, out=named)
    before = values.astype(np.float16)
    values *= 2
    values[-1] = 1e9
    with pytest.raises(gpujob.Error, match=f"at index {values.size - 1}") as raised:
        client.convert(values, out=named)
    assert raised.value.effect == "did not run"
    assert_same_bits(client.convert(named, "f32"), before.astype(np.float32))
