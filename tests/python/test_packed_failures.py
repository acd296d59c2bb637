"""A failure reaches the readers of its job's output, also where either job works on a copy."""

import gpujob
import numpy as np
import pytest

VIEWS = {
    "whole": lambda array: array,
    "strided": lambda array: array[::2],
    "reversed": lambda array: array[::-1],
    "swapped": lambda array: array.view(array.dtype.newbyteorder()),
}
TOO_LARGE = 1e300


@pytest.fixture(params=["plain", "large", "host"])
def array(client, request):
    if request.param == "host":
        return client.host_array(8, "i16")
    return np.zeros(8 if request.param == "plain" else 1 << 20, np.int16)


def fail_on(client, array):
    return client.submit.convert(np.full(array.shape, TOO_LARGE), out=array)


def status_of(future):
    error = future.exception()
    return error.status if error else "ok"


def status_of_call(call, *arguments):
    with pytest.raises(gpujob.Error) as raised:
        call(*arguments)
    return raised.value.status


@pytest.mark.parametrize("written", VIEWS)
@pytest.mark.parametrize("read", VIEWS)
def test_readers_fail_until_the_failure_is_seen(client, array, written, read):
    source = VIEWS[read](array)
    device = client.device_array(source.shape, "i16")
    failed = fail_on(client, VIEWS[written](array))
    assert status_of(client.submit.reduce(source, "sum")) == "input_failed"
    assert status_of_call(client.reduce, source, "sum") == "input_failed"
    assert status_of_call(device.write, source) == "input_failed"
    assert status_of(failed) == "does_not_fit"
    assert client.reduce(source, "sum") == source.sum()


def test_a_failure_passes_along_a_chain(client, array):
    device, last = client.device_array(array.size // 2, "i16"), np.zeros_like(array)
    chain = [
        fail_on(client, array),
        client.submit.convert(array[::2], out=device),
        client.submit.convert(device, out=last[::2]),
    ]
    assert status_of(chain[0]) == "does_not_fit"
    assert status_of_call(device.read) == status_of(chain[1]) == "input_failed"
    assert status_of(client.submit.reduce(last, "sum")) == status_of(chain[2]) == "input_failed"


def test_the_elements_between_are_not_failed_writes(client, array):
    failed = fail_on(client, array[::2])
    client.fill(array[1::2], 1)
    assert client.reduce(array[1::2], "sum") == array.size // 2
    assert client.reduce(array[1:2], "sum") == 1
    assert status_of(client.submit.reduce(array[::2], "sum")) == "input_failed"
    assert status_of(failed) == "does_not_fit"


@pytest.mark.parametrize(
    "written, overwritten",
    [("strided", "strided"), ("strided", "whole"), ("whole", "reversed"), ("whole", "whole")],
)
def test_what_is_overwritten_can_be_read(client, array, written, overwritten):
    failed = fail_on(client, VIEWS[written](array))
    client.fill(VIEWS[overwritten](array), 1)
    assert client.reduce(array[::2], "sum") == client.reduce(array[:1], "sum") * array.size // 2 > 0
    assert status_of(failed) == "does_not_fit"


def test_a_dropped_future_lets_go_of_its_failure(client, array):
    with pytest.warns(RuntimeWarning, match="nobody asked"):
        fail_on(client, array[::2])
    assert client.reduce(array, "sum") == array.sum()


def test_one_failure_does_not_run_on_through_atomic_jobs(client):
    target = np.zeros(8, np.int32)[::2]
    failed = client.submit.atomic(target, "add", [9], 1)
    passed_over = client.submit.atomic(target, "add", [0], 1)
    assert status_of(failed) == "bad_index"
    assert client.atomic(target, "add", [1], 1).tolist() == [0, 1, 0, 0]
    assert status_of(passed_over) == "input_failed"


@pytest.mark.parametrize(
    "type, update",
    [
        ("i2", lambda jobs, target, axis: jobs.atomic(target, "add", (axis, axis), 1)),
        ("f4", lambda jobs, target, axis: jobs.bin(target, (axis, axis), [(0, 2), (0, 2)])),
    ],
    ids=["indices", "points"],
)
def test_a_tuple_of_arrays_is_read_after_earlier_jobs(client, type, update):
    target, axis = np.zeros((2, 2), np.int32), np.zeros(3, type)
    with client.batch() as batch:
        batch.fill(axis, 1)
        update(batch, target, axis)
        failed = fail_on(client, axis)
        assert status_of(update(batch, target, axis)) == "input_failed"
        assert status_of(failed) == "does_not_fit"
    assert target.tolist() == [[0, 0], [0, 3]]


READS_OF_LISTS = {
    "whole": lambda jobs, rows: jobs.reduce(rows, "sum"),
    "axis": lambda jobs, rows: jobs.reduce(rows, "sum", axis=(0, 1)),
    "nested": lambda jobs, rows: jobs.reduce([[rows[0]], (rows[1],)], "sum"),
    "elements": lambda jobs, rows: jobs.reduce([rows[0][0, ...], 1, 1, rows[1][0, ...]], "sum"),
    "values": lambda jobs, rows: jobs.atomic(np.zeros(1), "add", np.zeros((2, 2), int), rows),
    "indices": lambda jobs, rows: jobs.atomic(np.zeros(2), "add", (rows,), 1),
    "points": lambda jobs, rows: jobs.bin(np.zeros((1, 1)), rows, [(1, 2)] * 2, 2),
}


@pytest.mark.parametrize("read", READS_OF_LISTS.values(), ids=READS_OF_LISTS)
def test_a_list_of_arrays_is_read_after_earlier_jobs(client, read):
    rows = [np.zeros(2, "i4"), np.zeros(2, "i4")]
    with client.batch() as batch:
        batch.fill_each(rows, 1)
        assert read(batch, rows).result().reshape(-1)[-1] == 4
        failed = fail_on(client, rows[1])
        assert status_of(read(batch, rows)) == "input_failed"
        assert status_of(failed) == "does_not_fit"


@pytest.mark.parametrize("as_list", [False, True])
def test_merge_takes_its_type_from_states_that_were_still_to_come(client, as_list):
    states = np.zeros((2, 296), "u1")
    with client.batch() as batch:
        for state, value in zip(states, [2**53, 1], strict=True):
            batch.reduce([value], "sum", to_state=True, out=state)
        total = batch.merge(list(states) if as_list else states, "sum")
    assert (type(total.result()), total.result()) == (np.int64, 2**53 + 1)


def test_thousands_of_strided_failures_stay_apart(client):
    table = np.zeros((2, 6000), np.int16)
    failed = [fail_on(client, column) for column in table.T[::2]]
    assert [client.reduce(column, "sum") for column in table.T[1:200:2]] == [0] * 100
    assert status_of(client.submit.reduce(table[:, 5998], "sum")) == "input_failed"
    assert set(map(status_of, failed)) == {"does_not_fit"}
    assert client.reduce(table, "sum") == 0
