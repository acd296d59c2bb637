"""A job's bits and failures depend neither on its way through the device nor on other jobs."""

import random
import uuid
from types import SimpleNamespace

import gpujob
import numpy as np
import pytest
from support.daemon import wait_until

TYPES = ["f64", "f32", "f32", "f16", "bf16", "e4m3fn", "i8", "i8", "u16", "i32"]
REDUCTIONS = ["sum", "mean", "norm", "var", "max", "absmax", "argmin"]
OVERFLOWS = ["error"] * 3 + ["saturate"] * 2


def counted(client, name):
    return client.status()["launches"][f"{name}_jobs_total"]


def make_array(client, memory, count, type):
    if memory != "named":
        return getattr(client, f"{memory}_array")(count, type)
    array = client.create_named(uuid.uuid4().hex, count, type)
    client.remove_named(array.name)
    return array


def make_arrays(client, sizes, memory):
    """The same values for any client, at offsets of every alignment."""
    rng, arrays = np.random.default_rng(sizes), []
    for size in sizes:
        for type in TYPES:
            offset = int(rng.choice([0, 0, 1, 2, 5]))
            arrays.append(make_array(client, memory, size + offset, type)[offset:])
            values = rng.standard_normal(size) * np.exp(rng.choice([0, 1]) * rng.normal(size=size))
            client.convert(values, out=arrays[-1], overflow="saturate")
    return arrays


def draw_job(rng, sizes):
    """Returns the array that it reads, the one that it writes, and how to start it."""
    pool = rng.randrange(len(sizes))
    size = sizes[pool]
    source, target = (pool * len(TYPES) + k for k in rng.sample(range(len(TYPES)), 2))
    mode = {"overflow": rng.choice(OVERFLOWS), "base": rng.choice([0, 1000])}
    mode |= rng.choice([{}, {}, {}, {"round": "up"}, {"round": "stochastic", "seed": source}])
    value, op = rng.choice([0, 1, -3.5, 1e-9, 300]), rng.choice(REDUCTIONS)
    shape = rng.choice([(size // width, width) for width in (1, 2, 3, 67, 1031)])
    axis = rng.choice([None, None, 0, 1])

    def convert(jobs, arrays):
        return jobs.convert(arrays[source], out=arrays[target], **mode)

    def fill(jobs, arrays):
        return jobs.fill(arrays[target], value, **mode)

    def reduce(jobs, arrays):
        table = arrays[source][: shape[0] * shape[1]].reshape(shape)
        return jobs.reduce(table, op, axis=axis if size // min(shape) < 1 << 15 else None)

    return rng.choice(
        [(source, target, convert)] * 4 + [(None, target, fill)] + [(source, None, reduce)] * 3
    )


def ending(future, keeps_result):
    if error := future.exception():
        return error.status, repr(error.offenders)
    return "ok", future.tallies, np.asarray(future.result()).tobytes() if keeps_result else None


def run_singly(client, arrays, jobs):
    """Also returns the arrays that a failure has left undefined."""
    endings, failed = [], set()
    for source, target, start in jobs:
        if source in failed:
            endings.append(("input_failed", "None"))
        else:
            endings.append(ending(start(client.submit, arrays), target is None))
        if target is not None:
            (failed.discard if endings[-1][0] == "ok" else failed.add)(target)
    return endings, failed


@pytest.mark.parametrize("memory", ["device", "host", "named"])
@pytest.mark.parametrize(
    "sizes", [(1031, 2048, 2049), (4097, 16_384, 16_385), (1500, 32_769, 131_073), (9000, 590_001)]
)
def test_random_chains_end_as_their_jobs_do_singly_on_the_cpu(client, cpu_client, sizes, memory):
    rng = random.Random(f"{sizes} {memory}")
    jobs = [draw_job(rng, sizes) for _ in range(300)]
    ours, reference = make_arrays(client, sizes, memory), make_arrays(cpu_client, sizes, memory)
    expected, undefined = run_singly(cpu_client, reference, jobs)
    assert {"ok", "does_not_fit", "input_failed"} <= {each[0] for each in expected}

    before = counted(client, "chained"), counted(client, "medium")
    with pytest.raises(gpujob.Error), client.batch() as batch:
        futures = [start(batch, ours) for _, _, start in jobs]
    endings = [ending(future, job[1] is None) for future, job in zip(futures, jobs, strict=True)]
    assert endings == expected
    for number in set(range(len(ours))) - undefined:
        assert np.asarray(ours[number]).tobytes() == np.asarray(reference[number]).tobytes()
    assert counted(client, "chained") > before[0]
    if client.device.backend == "cuda" and max(sizes) > 4096:
        assert counted(client, "medium") > before[1]


@pytest.mark.parametrize("memory", ["device", "named"])
@pytest.mark.parametrize("size", [3000, 200_000])
def test_each_job_of_a_chain_runs_once_whatever_fails_beside_it(client, size, memory):
    """Without the failure, the sums' kernels would follow the fill's at once."""
    wide, narrow = client.device_array(5, "f32"), client.device_array(5, "f16")
    values, halves = client.device_array(size, "f32"), client.device_array(size, "f16")
    index, total = client.to_device(np.arange(size) % 100), make_array(client, memory, 100, "f64")
    sums, adds = [], []
    for value in range(1, 9):
        with pytest.raises(gpujob.Error), client.batch() as batch:
            batch.fill(wide, 1e6)
            batch.convert(wide, out=narrow)
            batch.fill(values, value)
            if value % 2:
                sums.append(batch.reduce(values, "sum"))
            batch.atomic(total, "add", index, values)
            batch.fill(values, 1e6)
            batch.convert(values, out=halves)
            if value == 8:
                adds.append(batch.atomic(total, "add", index, halves))
    assert [each.result() for each in sums] == [value * size for value in (1, 3, 5, 7)]
    assert adds[0].exception().status == "input_failed"
    assert np.asarray(total).tolist() == [36 * size / 100] * 100


@pytest.mark.parametrize("size", [5, 20_000])
def test_a_chain_longer_than_a_launch_holds(client, size):
    arrays = [client.device_array(size, "f32") for _ in range(3)]
    with client.batch() as batch:
        for value in range(100):
            batch.fill(arrays[0], value)
            batch.convert(arrays[0], out=arrays[1])
            batch.convert(arrays[1], out=arrays[2])
            batch.reduce(arrays[2], "sum")
    assert batch.results()[3::4] == [value * size for value in range(100)]


@pytest.mark.parametrize("count", [8193, 300_007])
@pytest.mark.parametrize(
    ("source", "target", "misfit"),
    [("f32", "f16", 1e6), ("f64", "f32", -1e300), ("i8", "u8", -1), ("i8", "u64", -1)]
    + [("i64", "i16", 1 << 15), ("f16", "e4m3fn", 1000), ("i16", "u32", -5)],
)
def test_one_misfit_anywhere_leaves_a_named_buffer_unchanged(client, source, target, misfit, count):
    whole = client.device_array(count + 4, source)
    for offset in range(4):
        values, named = whole[offset:][:count], make_array(client, "named", count + 1, target)
        client.fill(whole, misfit)
        client.fill(values, 3)
        for index in (0, 1, 17, count // 2, count - 17, count - 2, count - 1):
            client.fill(values[index : index + 1], misfit)
            error = client.submit.convert(values, out=named[1:], base=9).exception()
            assert (error.offenders.count, error.offenders.first_index) == (1, 9 + index)
            assert not np.asarray(named).view("u1").any()
            client.fill(values[index : index + 1], 3)
        client.convert(values, out=named[1:])
        assert client.reduce(named, "sum") == 3 * count


@pytest.mark.parametrize("type", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("how", ["tensor", "row", "block", "mxfp4", "int8"])
@pytest.mark.parametrize("shape", [(3, 32), (64, 64), (65, 128), (1031, 640)])
def test_a_value_that_is_not_finite_leaves_named_codes_and_scales_unchanged(
    client, random, shape, how, type
):
    def quantize(jobs, **outputs):
        method = jobs.quantize_blocks if how in ("mxfp4", "int8") else jobs.quantize
        return method(values.reshape(shape), how, **outputs)

    count = shape[0] * shape[1]
    whole = client.device_array(count + 9, type)
    for offset in (0, 1, 7):
        values = whole[offset:][:count]
        client.fill(whole, np.nan)
        client.convert(random.standard_normal(count), out=values)
        expected = [np.asarray(each) for each in quantize(client)]
        named = [make_array(client, "named", each.shape, each.dtype) for each in expected]
        outputs = {"out": named[0], "scales_out": named[1]}
        for index, bad in (0, np.inf), (count // 2, np.nan), (count - 1, -np.inf):
            kept = np.asarray(values[index : index + 1]).copy()
            client.fill(values[index : index + 1], bad)
            error = quantize(client.submit, **outputs).exception()
            assert (error.status, error.offenders.count) == ("not_finite", 1)
            assert error.offenders.first_index == index
            np.testing.assert_equal(error.offenders.first_value, bad)
            assert not any(any(np.asarray(each).tobytes()) for each in named)
            client.convert(kept, out=values[index : index + 1])
        quantize(client, **outputs)
        assert [np.asarray(each).tobytes() for each in named] == [e.tobytes() for e in expected]


@pytest.mark.huge
def test_a_misfit_in_a_large_convert_leaves_a_named_buffer_unchanged(client):
    count = 600_000_001
    values, named = client.device_array(count, "f32"), make_array(client, "named", count, "f16")
    client.fill(values, 3)
    client.fill(values[-1:], 1e6)
    assert client.submit.convert(values, out=named).exception().offenders.first_index == count - 1
    assert client.reduce(named, "absmax") == 0
    client.convert(values[:-1], out=named[:-1])
    assert client.reduce(named, "sum") == 3 * (count - 1)


@pytest.mark.parametrize("by", ["tensor", "row", "block"])
@pytest.mark.parametrize("shape", [(64, 64), (65, 128), (3, 20_001), (1031, 640)])
def test_chained_scale_jobs_end_as_they_do_on_the_cpu(client, cpu_client, random, shape, by):
    def run(client, tables):
        wide, back = (client.device_array(shape, type) for type in ("f32", "f16"))
        sources = [client.to_device(table) for table in tables]
        codes, scales = client.quantize(wide, by)
        futures = []
        with pytest.raises(gpujob.Error), client.batch() as batch:
            for source in sources:
                batch.convert(source, out=wide)
                futures.append(batch.quantize(wide, by, out=codes, scales_out=scales))
                futures.append(batch.dequantize(codes, scales, by=by, out=back))
                futures.append(batch.reduce(back, "norm"))
        return [ending(future, k % 3 == 2) for k, future in enumerate(futures)]

    tables = random.standard_normal((4, *shape), np.float32)
    tables[1, -1, -2], tables[2, 1, 5] = np.nan, 1e6
    before = counted(client, "medium")
    endings = run(client, tables)
    assert endings == run(cpu_client, tables)
    assert [each[0] for each in endings[3:9]] == [
        *("not_finite", "input_failed", "input_failed"),
        *("ok", "does_not_fit", "input_failed"),
    ]
    if client.device.backend == "cuda" and shape[0] > 64:
        assert counted(client, "medium") >= before + 8


@pytest.mark.gpu
def test_more_medium_jobs_than_a_bundle_holds(client, random):
    values = [random.integers(-99, 99, 33_000 + 4001 * k).astype(np.float32) for k in range(150)]
    arrays = [client.to_device(each) for each in values]
    halves = [client.device_array(each.size, "f16") for each in values]
    before = counted(client, "medium")
    with client.batch() as batch:
        for array, half in zip(arrays, halves, strict=True):
            batch.convert(array, out=half)
        sums = [batch.reduce(half, "sum") for half in halves]
    assert [each.result() for each in sums] == [each.sum(dtype=float) for each in values]
    assert counted(client, "medium") == before + 300


@pytest.mark.gpu
@pytest.mark.parametrize("writer", ["host", "small job", "medium job"])
def test_the_standing_kernel_sees_an_operand_that_is_rewritten_between_calls(client, writer):
    array = (
        client.host_array(100, "i32") if writer == "host" else client.device_array(99_000, "i32")
    )
    head, before = array[:100], counted(client, "standing")
    for value in range(200):
        if writer == "host":
            array[:] = value
        else:
            client.fill(head if writer == "small job" else array, value)
        assert [client.reduce(head, "sum") for _ in range(3)] == [100 * value] * 3
    assert counted(client, "standing") > before


@pytest.mark.gpu
def test_the_standing_kernel_gives_each_job_its_own_outcome(client):
    source, target = client.host_array(3, "f32"), client.host_array(3, "i8")
    before = counted(client, "standing")
    for value in range(-200, 200):
        source[:] = value, 0.25 * (value % 2), 1
        future = client.submit.convert(source, out=target)
        if -128 <= value < 128:
            assert (future.result().tolist(), future.tallies.flushed) == ([value, 0, 1], value % 2)
        else:
            assert future.exception().offenders.first_value == value
    assert counted(client, "standing") > before


MEDIUM_JOBS = {
    "convert": lambda jobs, a: jobs.convert(a.values, out=a.halves),
    "fill": lambda jobs, a: jobs.fill(a.singles, a.first),
    "sum": lambda jobs, a: jobs.reduce(a.values, "sum", to="f16"),
    "argmax": lambda jobs, a: jobs.reduce(a.values, "argmax"),
    "columns": lambda jobs, a: jobs.reduce(a.table, "var", axis=0, to="f16"),
    "dot": lambda jobs, a: jobs.reduce_pairs(a.values, a.values, "dot"),
    "merge": lambda jobs, a: jobs.merge(a.states, "sum", to="f32"),
    "quantize": lambda jobs, a: jobs.quantize(a.table, "tensor", out=a.codes, scales_out=a.scale),
    "add": lambda jobs, a: jobs.atomic(a.halves, "add", a.index, a.values),
}


@pytest.mark.parametrize("memory", ["device", "host", "named"])
@pytest.mark.parametrize("kind", MEDIUM_JOBS)
def test_medium_jobs_that_come_back_to_back_end_as_on_the_cpu(client, cpu_client, kind, memory):
    """The standing kernel concludes them. The inputs take turns, and the last fails most jobs."""
    shape, count = (1025, 40), 41_000
    tables = np.random.default_rng(count).standard_normal((3, *shape), np.float32) / 64
    tables[1, 7], tables[2, 0, 0], tables[2, -1, -1] = (
        1e-9,
        1e9,
        np.nan if kind == "quantize" else 0,
    )

    def run(client):
        outputs = {
            "halves": make_array(client, memory, count, "f16"),
            "singles": make_array(client, memory, count, "f32"),
            "codes": make_array(client, memory, shape, "e4m3fn"),
            "scale": make_array(client, memory, 1, "f32"),
        }
        operands = [
            SimpleNamespace(
                table=(table := client.to_device(each)),
                values=table.reshape(-1),
                first=float(each[0, 0]),
                states=client.to_device(client.reduce(each, "sum", axis=1, to_state=True)),
                index=client.to_device(np.arange(count) // 3),
                **outputs,
            )
            for each in tables
        ]
        futures, before = [], (counted(client, "standing"), counted(client, "medium"))
        for each in operands * 20 + operands[:1]:
            futures.append(MEDIUM_JOBS[kind](client.submit, each))
            futures[-1].exception()
        stood = counted(client, "standing") > before[0]
        alone = 1 if (kind, memory) == ("add", "named") else 0  # it makes room for exact totals
        were_medium = counted(client, "medium") >= before[1] + len(futures) - alone
        returns = kind not in ("convert", "fill", "quantize", "add")
        written = [np.asarray(each).tobytes() for each in outputs.values()]
        return [ending(future, returns) for future in futures], written, stood and were_medium

    *expected, _ = run(cpu_client)

    def run_and_compare():
        *found, took_that_way = run(client)
        assert found == expected
        return took_that_way or client.device.backend != "cuda"

    wait_until(run_and_compare, "a GPU that is free enough")
