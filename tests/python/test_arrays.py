"""Host, device and named arrays."""

import gc
import pickle

import gpujob
import numpy as np
import pytest
from support.daemon import Daemon, wait_until
from support.memory import assert_same_bits, from_bits

MATRIX = np.arange(24, dtype="i4").reshape(4, 6)


def test_a_host_array_is_numpy_and_its_views_keep_it_alive(client):
    array = client.host_array((4, 6), "i32")
    assert type(array) is np.ndarray and not array.any()
    array[...] = MATRIX
    row = array[2]
    del array
    gc.collect()
    assert client.reduce(row, "sum") == MATRIX[2].sum()


@pytest.mark.parametrize(
    "derive",
    [
        lambda array: array[1],
        lambda array: array[-1][2],
        lambda array: array[1:3],
        lambda array: array[3:99],
        lambda array: array[3:1],
        lambda array: array.reshape(-1)[5:17].reshape((3, 2, 2))[1:],
        lambda array: array[1:].view(np.uint8),
        lambda array: array[1:].view(np.int64)[1],
    ],
)
def test_views_of_a_device_array_follow_numpy(client, derive):
    view = derive(client.to_device(MATRIX))
    assert_same_bits(view.read(), derive(MATRIX))
    assert client.reduce(view, "sum") == derive(MATRIX).sum()


def test_views_that_a_device_array_cannot_have(client):
    array = client.to_device(MATRIX)
    for key in (4, slice(None, None, 2), (1, 2)):
        with pytest.raises(IndexError):
            array[key]
    with pytest.raises(ValueError):
        array.reshape(5, 5)
    with pytest.raises(gpujob.InvalidError, match="whole i64"):
        array.reshape(-1)[1:3].view("i64")


def test_copies_keep_bits_in_any_layout(client):
    nans = from_bits([[0x7F800001, 0xFFC12345], [1, 2]], "f32")
    array = client.to_device(nans.T)
    assert_same_bits(np.asarray(array), nans.T)
    out = np.zeros((2, 2), ">f4")
    assert array.read(out) is out
    assert out.view(">u4").tolist() == nans.T.view("u4").tolist()
    array[0].write(array[1])
    assert_same_bits(array.read(), nans.T[[1, 1]])
    with pytest.raises(gpujob.InvalidError, match="convert"):
        array.write(np.zeros((2, 2), "i4"))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_the_smallest_arrays(client, named, shape):
    for array in (
        client.host_array(shape, "f32"),
        client.device_array(shape, "f32"),
        named(shape, "f32"),
    ):
        assert_same_bits(client.fill(array, 2), np.full(shape, 2, "f4"))


@pytest.mark.parametrize("memory", ["plain", "swapped", "host", "device"])
def test_an_array_of_no_dimensions_is_a_value_once_it_is_written(client, memory):
    make = {"host": client.host_array, "device": client.device_array}.get(memory)
    value = make((), "i64") if make else np.zeros((), ">i8" if memory == "swapped" else "i8")
    large = 2**53 + 1
    with client.batch() as batch:
        batch.fill(value, large)
        filled = batch.fill(client.device_array(2, "u64"), value)
        several = batch.fill_each([np.zeros(1, "i8"), np.zeros(2, "u8")], value)
        added = batch.atomic(np.zeros(1, "i8"), "add", [0, 0], value)
    assert filled.result().read().tolist() == gpujob.fill(np.zeros(2, int), value).tolist()
    assert [each.tolist() for each in several.result()] == [[large], [large, large]]
    assert (filled.result().read()[0], added.result()[0]) == (large, 2 * large)
    with pytest.raises(TypeError, match="one value"):
        client.fill(np.zeros(1), value.reshape(1))


@pytest.mark.parametrize("shape", [(0, 2**63), (2**70, 0), (0, 2**32 + 1, 2**32)])
def test_an_empty_axis_does_not_excuse_the_others(client, shape):
    with pytest.raises(gpujob.InvalidError, match="no array can have shape"):
        client.device_array(shape, "u8")
    assert client.fill(client.device_array((0, 2**59), "u8"), 1).shape == (0, 2**59)


def test_a_freed_array_is_refused_but_its_jobs_finish(client):
    with client.batch() as batch, client.to_device(MATRIX) as array:
        row = array[1]
        total = batch.reduce(array, "sum")
    assert total.result() == MATRIX.sum()
    with pytest.raises(gpujob.InvalidError, match="freed"):
        row.read()


def test_dropped_arrays_give_their_memory_back():
    def allocate():
        try:
            return client.device_array(40 << 20, "u8")
        except gpujob.LimitError:
            return None

    with Daemon("--max-device-memory", "64M") as daemon, daemon.connect() as client:
        array = allocate()
        assert array and not allocate()
        del array
        assert wait_until(allocate, "the memory to come back").nbytes == 40 << 20


def test_a_private_array_stays_with_its_client(client, daemon):
    array = client.device_array(3, "f32")
    with daemon.connect() as other, pytest.raises(gpujob.InvalidError, match="another client"):
        other.fill(array, 1)
    with pytest.raises(TypeError, match="named"):
        pickle.dumps(array)


def test_a_named_array_is_shared(daemon, named):
    array = named((4, 6), "i32")
    array.write(MATRIX)
    with daemon.connect() as other:
        opened = other.open_named(array.name)
        assert (opened.shape, opened.dtype) == ((4, 6), np.int32)
        other.fill(array[0], -1)
    assert opened.read()[:2].tolist() == [[-1] * 6, MATRIX[1].tolist()]


def test_a_view_of_a_named_array_can_be_pickled(named):
    array = named((4, 6), "i32")
    gpujob.fill(pickle.loads(pickle.dumps(array[2].view("u16")[2:4])), 1)
    assert np.argwhere(array.read()).tolist() == [[2, 1]]


def test_a_pickled_handle_never_reaches_a_later_buffer_of_its_name(client):
    pickled = pickle.dumps(client.create_named("reused", 1, "i32"))
    client.remove_named("reused")
    with pytest.raises(gpujob.NotFoundError):
        pickle.loads(pickled).read()
    client.create_named("reused", 1, "i32")
    with pytest.raises(gpujob.NotFoundError, match="another buffer"):
        pickle.loads(pickled).read()
    client.accept_named("reused")
    assert "reused" in str(client.status())
    client.remove_named("reused")
