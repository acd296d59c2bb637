"""Chains of random atomic jobs, with sizes on both sides of the limits of each of the GPU's paths,
end as they do on the CPU backend."""

import contextlib

import gpujob
import numpy as np
import pytest
from conformance.atomic_oracle import FUSED_UPDATES, any_bits, suits
from conformance.test_atomic_large import indices, spread
from conformance.test_totals import unnamed
from support import oracle
from support.memory import assert_same_bits

pytestmark = pytest.mark.gpu

TYPES = ["f32", "f32", "f64", "f64", "i32", "i32", "i32", "bf16", "e5m2", "i64", "u8"]
OPS = ["add"] * 6 + ["max", "xor", "exchange"]
ELEMENTS_AN_UPDATE = [0.002, 0.14, 0.14, 1, 2, 3, 4, 5]
SMALL = [1, 300, 1024, 1025, FUSED_UPDATES, FUSED_UPDATES + 1]
LARGEST_COUNT = (2**31 - 1) // FUSED_UPDATES  # of a value that a small add sums in 32 bits
MEDIUM = [20_001, 1 << 17, (1 << 17) + 1, 1 << 19, (1 << 19) + 1]


def draw_values(random, count, type, is_wild):
    if type not in oracle.FLOATS:
        tame = random.integers(-2, 3, count) * (type != "u8") + (random.random(count) < 0.01)
        return any_bits(random, count, type) if is_wild else tame.astype(gpujob.dtype(type))
    binades = random.choice([2, 2, 20, 200 if type in ("f32", "f64") else 8])
    values = spread(random, count, gpujob.dtype(type), binades)
    if is_wild:
        values[::97] = any_bits(random, len(values[::97]), type)
    return values


def draw_job(random, updates, elements, type):
    op = random.choice([op for op in OPS if suits(op, type)])
    index = indices(random, random.choice(["uniform", "crowded", "skewed"]), updates, elements)
    if random.random() < 0.1:
        index[random.integers(0, updates, 2)] = random.choice([-1, elements])
    own_type = type if op != "add" or random.random() < 0.9 else "i8"
    values = draw_values(random, updates, own_type, random.random() < 0.15)
    options = {"overflow": "saturate"} if random.random() < 0.2 else {}
    if op == "add" and type in oracle.FLOATS and random.random() < 0.1:
        options["skip_nan"] = True
    index = index.astype(random.choice([np.int32, np.int64]))
    return op, index, 1 if random.random() < 0.1 else values, options


def placed(client, array, memory):
    if not np.ndim(array):
        return array
    if memory == "device":
        return client.to_device(array)
    copy = client.host_array(array.shape, array.dtype)
    copy[:] = array
    return copy


def ending(future):
    error = future.exception()
    return (error.status, repr(error.offenders)) if error else future.tallies


def run_jobs(client, start, jobs, memories):
    if memories[0] == "named":
        target = unnamed(client, start.shape, start.dtype)
        target.write(start)
    else:
        target = placed(client, start, memories[0])
    jobs = [
        (op, placed(client, index, memories[1]), placed(client, values, memories[1]), options)
        for op, index, values, options in jobs
    ]
    with contextlib.suppress(gpujob.Error), client.batch() as batch:
        futures = [batch.atomic(target, *operands, **options) for *operands, options in jobs]
    return [ending(future) for future in futures], np.array(target)


def assert_same_ending(client, cpu_client, start, jobs, memories):
    context = start.dtype, start.shape, memories, [(job[0], job[3]) for job in jobs]
    endings, result = run_jobs(client, start, jobs, memories)
    expected, reference = run_jobs(cpu_client, start, jobs, memories)
    assert endings == expected, context
    assert_same_bits(result, reference, context)


@pytest.mark.parametrize("updates", SMALL + MEDIUM)
def test_random_chains_end_as_on_the_cpu(client, cpu_client, updates):
    random = np.random.default_rng(updates)
    for _ in range(max(4, min(40, 1_000_000 // updates))):
        type, elements = random.choice(TYPES), int(updates * random.choice(ELEMENTS_AN_UPDATE)) + 1
        memories = (
            random.choice(["device", "named", "named", "host"]),
            random.choice(["device", "device", "host"]),
        )
        start = draw_values(random, elements, type, False)
        jobs = [draw_job(random, updates, elements, type) for _ in range(3)]
        assert_same_ending(client, cpu_client, start, jobs, memories)


@pytest.mark.parametrize(
    "type, updates, elements, is_medium",
    [
        ("f32", 1 << 19, 1 << 18, True),
        ("f32", 1 << 19, (1 << 18) + 1, False),
        ("f32", (1 << 19) + 1, 5000, False),
        ("i32", 1 << 23, 1 << 20, True),
        ("i32", 1 << 23, (1 << 20) + 1, False),
        ("i32", (1 << 23) + 1, 5000, False),
        ("i64", 1 << 17, 1 << 22, True),
        ("i64", (1 << 17) + 1, 1 << 22, False),
    ],
)
def test_the_largest_medium_jobs_and_the_next(client, random, type, updates, elements, is_medium):
    index, values = indices(random, "crowded", updates, elements), random.integers(-9, 9, updates)
    operands = client.to_device(index), client.to_device(values.astype(gpujob.dtype(type)))
    target = client.device_array(elements, type)
    before = client.status()["launches"]["medium_jobs_total"]
    client.atomic(target, "add", *operands)
    assert client.status()["launches"]["medium_jobs_total"] == before + is_medium
    assert (target.read() == np.bincount(index, values, elements)).all()


@pytest.mark.parametrize("type", ["i32", "i64"])
@pytest.mark.parametrize("value", [LARGEST_COUNT, LARGEST_COUNT + 1, -LARGEST_COUNT - 2])
@pytest.mark.parametrize("elements", [1, 100_000])
def test_small_counts_whose_sum_nearly_fills_32_bits(client, cpu_client, type, value, elements):
    start = np.zeros(elements, gpujob.dtype(type))
    jobs = [("add", np.zeros(FUSED_UPDATES // parts, np.int32), value, {}) for parts in (1, 2)]
    assert_same_ending(client, cpu_client, start, jobs, ("named", "device"))


@pytest.mark.parametrize("count", [1 << 27, (1 << 27) + 1])
def test_the_most_points_that_one_kernel_counts_and_the_next(client, count):
    with client.device_array(count, "f32") as points:
        client.fill(points, 1.5, stride=3)
        counts = client.bin(unnamed(client, 2, "i64"), points, (0, 2))
        assert counts.read().tolist() == [count * 2 // 3, (count + 2) // 3]
