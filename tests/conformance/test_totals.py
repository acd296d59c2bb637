"""A named float buffer holds exact totals: rounded once, whatever jobs brought the updates."""

import itertools
import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import gpujob
import numpy as np
import pytest
from conformance.atomic_oracle import FUSED_UPDATES, any_bits, moderate, type_of, typed
from conformance.test_atomic_large import MANY, spread, sums_by_fsum
from hypothesis import given, settings
from hypothesis import strategies as st
from support import oracle
from support.memory import assert_same_bits, bits_of, from_bits

NAMES = (f"totals-{number}" for number in itertools.count())
HIDDEN = 2.0**-60  # beside 1, in any type


def unnamed(client, shape, type):
    name = next(NAMES)
    array = client.create_named(name, shape, type)
    client.remove_named(name)
    return array


def totals_bytes(client, array):
    (own,) = (each for each in client.status()["buffers"] if each["name"] == array.name)
    return own["totals_bytes"]


class Model:
    """The terms of each element, and what a job must come to."""

    def __init__(self, start):
        self.type = type_of(start)
        self.bits = bits_of(start).tolist()
        self.terms = [[value] for value in oracle.values_of(start, self.type)]

    def add(self, index, values):
        """Returns the count of flushed totals, or None if the job must fail."""
        more = defaultdict(list)
        for element, value in zip(index, oracle.values_of(values, type_of(values)), strict=True):
            more[element].append(value)
        totals = {at: oracle.exact_sum(self.terms[at] + more[at]) for at in more}
        try:
            rounded = {at: oracle.encode(total, self.type) for at, total in totals.items()}
        except oracle.DoesNotFit:
            return None
        for at in more:
            self.terms[at], self.bits[at] = [totals[at]], rounded[at].bits
        return sum(each.flushed for each in rounded.values())


def awkward(random, count, type):
    """Finite values over the whole range, each of which another cancels."""
    values = any_bits(random, count, type)
    with np.errstate(invalid="ignore"):
        values[~np.isfinite(values.astype(np.float64))] = 0
    half = count // 2
    values[half : 2 * half] = -values[:half]
    return random.permutation(values)


@pytest.mark.parametrize("type", oracle.FLOATS)
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), data=st.data())
def test_each_job_leaves_the_exact_total_rounded_once(client, type, seed, data):
    """The jobs are in flight together, and each fails or succeeds as it would by itself."""
    random = np.random.default_rng(seed)
    source = data.draw(st.sampled_from([type, type, "f64", "f32"]))
    draw = data.draw(st.sampled_from([moderate, awkward, awkward, any_bits]))
    elements = data.draw(st.sampled_from([1, 9, 400]))
    start = data.draw(st.sampled_from([moderate, any_bits]))(random, elements, type)
    index, values = random.integers(0, elements, 200), draw(random, 200, source)
    parts = np.split(np.arange(200), np.sort(random.integers(0, 200, 12)))
    model = Model(start)
    with unnamed(client, elements, type) as target:
        target.write(start)
        while parts:
            futures = [client.submit.atomic(target, "add", index[at], values[at]) for at in parts]
            errors = [future.exception() for future in futures]
            for future, error in zip(futures, errors, strict=True):
                at = parts.pop(0)
                flushed = model.add(index[at].tolist(), values[at])
                if flushed is None:
                    assert error.status == "does_not_fit"
                    break  # the jobs behind it have failed for its sake, and are sent again
                assert not error and future.tallies.flushed == flushed
        assert_same_bits(target.read(), from_bits(model.bits, type))


@pytest.mark.parametrize("type", [np.float64, np.float32])
@pytest.mark.parametrize("binades", [2, 70, 230])
@pytest.mark.parametrize("elements", [50, 6000, 300_000])
def test_the_order_and_division_of_the_updates_change_no_bit(
    client, random, type, binades, elements
):
    updates = 5 * FUSED_UPDATES
    index, values = random.integers(0, elements, updates), spread(random, updates, type, binades)
    expected = client.atomic(np.zeros(elements, type), "add", index, values)
    if type is np.float64:
        assert_same_bits(expected, sums_by_fsum(np.zeros(elements), index, values))
    for jobs in 3, 10, 200:
        order = np.split(random.permutation(updates), np.sort(random.integers(0, updates, jobs)))
        with unnamed(client, elements, type) as target:
            with client.batch() as batch:
                for at in order:
                    batch.atomic(target, "add", index[at], values[at])
            assert_same_bits(target.read(), expected, f"in {jobs} jobs")


@pytest.mark.parametrize("elements, binades", [(40_000, 2), (1_000_000, 40), (100_000, 1900)])
def test_large_jobs_end_with_fsums_values(client, random, elements, binades):
    index = random.integers(0, elements, 2 * MANY)
    values = spread(random, 2 * MANY, np.float64, binades)
    with unnamed(client, elements, "f64") as target:
        for half in slice(MANY), slice(MANY, None):
            client.atomic(target, "add", index[half], values[half])
        assert_same_bits(target.read(), sums_by_fsum(np.zeros(elements), index, values))


@pytest.mark.parametrize("type", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize("binades", [2, 20, 230])
def test_rows_keep_exact_totals(client, random, type, binades):
    index = (random.zipf(1.2, 1500) - 1) % 700
    values = spread(random, 1500 * 24, np.float64, binades).reshape(1500, 24)
    values = values / abs(values).max() if type is np.float16 else values.astype(type)
    expected = np.zeros((700, 24), type)
    client.job("atomic", "add", input=values, output=expected, index=index, inner=24)
    with unnamed(client, (701, 24), type) as whole:
        for at in np.split(random.permutation(1500), [20, 500, 1000]):
            client.job(
                "atomic", "add", input=values[at], output=whole[1:], index=index[at], inner=24
            )
        assert_same_bits(whole.read()[1:], expected)


def test_three_thousand_jobs_add_one_to_a_half(client):
    with unnamed(client, 1, "f16") as target:
        with client.batch() as batch:
            for _ in range(3000):
                batch.atomic(target, "add", [0], 1)
        assert target.read()[0] == 3000


def hide(client, target):
    """Makes every element 1, and a little more than it shows."""
    client.fill(target, 1)
    client.atomic(target, "add", np.arange(target.size), HIDDEN)


def still_hidden(client, target):
    client.atomic(target, "add", np.arange(target.size), -1)
    left = target.read().astype(float)
    assert np.isin(left, [0, HIDDEN]).all()
    return np.flatnonzero(left).tolist()


def ones(count, type="f32"):
    return typed([1] * count, type)


WRITES = {  # each leaves the bits of elements 2 and 3 as they are
    "fill": lambda client, at: client.fill(at[2:4], 1),
    "convert": lambda client, at: client.convert(ones(2, "f64"), out=at[2:4]),
    "copy": lambda client, at: at[2:4].write(ones(2)),
    "reduce": lambda client, at: client.reduce(ones(2).reshape(1, 2), "sum", axis=0, out=at[2:4]),
    "bytes": lambda client, at: at.view("u8")[11:13].write(at.view("u8")[11:13].read()),
    "old values": lambda client, at: client.atomic(ones(2), "add", [0, 1], 5, fetch=at[2:4]),
}
UPDATES = {
    "max": lambda client, at, index: client.atomic(at, "max", index, 0),
    "exchange": lambda client, at, index: client.atomic(at[1:], "exchange", index - 1, 1),
    "relaxed": lambda client, at, index: client.atomic(at, "add", index, 0, relaxed=True),
    "fetch": lambda client, at, index: client.atomic(at, "add", index, 0, fetch=True),
    "round": lambda client, at, index: client.atomic(at, "add", index, 0, round="zero"),
    "overflow": lambda client, at, index: client.atomic(at, "add", index, 0, overflow="saturate"),
    "narrower view": lambda client, at, index: client.atomic(at.view("u8"), "or", 4 * index + 1, 0),
    "wider view": lambda client, at, index: client.atomic(at.view("f64"), "add", index // 2, 0),
}


@pytest.mark.parametrize("write", WRITES)
def test_another_write_starts_what_it_overlaps_afresh(client, write):
    with unnamed(client, 6, "f32") as target:
        hide(client, target)
        WRITES[write](client, target)
        assert still_hidden(client, target) == [0, 1, 4, 5]


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("repeats", [1, FUSED_UPDATES])
def test_another_update_starts_only_its_elements_afresh(client, update, repeats):
    with unnamed(client, 6, "f32") as target:
        hide(client, target)
        UPDATES[update](client, target, np.tile([2, 3], repeats))
        assert still_hidden(client, target) == [0, 1, 4, 5]


@pytest.mark.parametrize("view", ["u8", "u16", "u32", "u64"])
@pytest.mark.parametrize("stride", [2, 3, 4, 7, 1000])
def test_a_strided_fill_starts_only_what_it_writes_afresh(client, view, stride):
    size = gpujob.dtype(view).itemsize
    with unnamed(client, 40, "f32") as target:
        hide(client, target)
        client.fill(target.view(view)[1:], 0, stride=stride)
        written = np.zeros((160 // size, size), bool)
        written[1::stride] = True
        afresh = written.reshape(40, 4).any(axis=1)
        shown = target.read()
        client.atomic(target, "add", np.arange(40), -shown)
        assert target.read().tolist() == np.where(afresh, 0, HIDDEN).tolist()


def test_a_write_that_fails_starts_nothing_afresh(client):
    with unnamed(client, 3, "f32") as target:
        hide(client, target)
        for failing in (
            lambda: client.convert(np.array([1, 1e300, 1]), out=target),
            lambda: client.fill(target, 1e300),
            lambda: client.atomic(target, "exchange", [0, 3], 1),
            lambda: client.atomic(target, "add", [0, 1], [1, 1e300]),
        ):
            with pytest.raises(gpujob.Error):
                failing()
        assert still_hidden(client, target) == [0, 1, 2]


def test_a_store_through_a_mapping_starts_afresh_what_it_changes(client, backend):
    library = pytest.importorskip("torch") if backend == "cuda" else np
    with unnamed(client, 3, "f32") as target:
        hide(client, target)
        mapped = library.from_dlpack(target)
        mapped[0], mapped[1] = 1, 2
        assert float(mapped[1]) == 2  # which also waits for the device
        client.atomic(target, "add", [0, 1, 2], [-1, -2, -1])
        assert target.read().tolist() == [HIDDEN, 0, HIDDEN]


def test_memory_is_taken_only_as_sums_need_it(client):
    elements = 1 << 16
    with client.create_named(next(NAMES), elements, "f64") as target:
        everything = np.arange(elements)
        client.atomic(target, "add", everything, 1)
        client.atomic(target, "add", everything, 0.25)
        assert totals_bytes(client, target) == 0
        client.atomic(target, "add", everything, HIDDEN)
        usual = totals_bytes(client, target)
        assert 0 < usual <= 18 * elements
        for outlier in [1e300, 1e-300, -1e300] * 500:
            client.atomic(target, "add", [5], outlier)
        assert totals_bytes(client, target) == usual
        client.atomic(target, "add", [5, 5], [-1.25, -HIDDEN])
        assert target.read()[5] == math.fsum([1e-300] * 500)
        client.remove_named(target.name)


def test_large_jobs_of_several_clients_each_count_once_or_fail_alone(daemon):
    """On the GPU each uploads its updates while another client's job has the target."""
    elements, updates, rounds = 700_000, 600_000, 6

    def add(seed):
        random = np.random.default_rng(seed)
        added = np.zeros(elements)
        with daemon.connect() as own:
            target = own.open_named("in-turn")
            index, values = own.host_array(updates, "i64"), own.host_array(updates, "f64")
            for round in range(rounds):
                index[:] = random.integers(0, elements, updates)
                values[:] = random.integers(-9, 10, updates)
                if round == seed:
                    index[-1] = elements
                    with pytest.raises(gpujob.Error, match="out of range"):
                        own.atomic(target, "add", index, values)
                else:
                    own.atomic(target, "add", index, values)
                    added += np.bincount(index, values, elements)
        return added

    with daemon.connect() as owner, owner.create_named("in-turn", elements, "f64") as target:
        with ThreadPoolExecutor(5) as pool:
            expected = sum(pool.map(add, range(5)))
        owner.remove_named("in-turn")
        assert_same_bits(target.read(), expected)
