"""Named arrays as other libraries' tensors: NumPy's on the CPU backend, CUDA's on the GPU."""

import ctypes
import gc
from pathlib import Path

import gpujob
import numpy as np
import pytest
from support import oracle
from support.daemon import Daemon, wait_until

from daemon import faults


@pytest.fixture
def shared(own_daemon):
    with own_daemon.connect() as client:
        yield client.create_named("shared", (3, 4), "i32")


def mappings():
    return Path("/proc/self/maps").read_text().count("/memfd:")


def test_numpy_and_jobs_see_each_others_writes(shared):
    whole, row = np.from_dlpack(shared), np.from_dlpack(shared[1])
    gpujob.fill(shared[1:], 7)
    assert (whole.shape, whole.dtype, row.tolist()) == ((3, 4), np.int32, [7] * 4)
    whole[2, 3] = 1000
    assert gpujob.reduce(shared, "sum") == 1049


@pytest.mark.parametrize("type", ["f64", "f32", "f16", "bool", *oracle.INTEGERS])
def test_types(cpu_client, type):
    array = cpu_client.create_named(f"dlpack-{type}", 2, type)
    cpu_client.remove_named(array.name)
    assert np.from_dlpack(array).dtype == gpujob.dtype(type)


def test_a_consumer_of_the_unversioned_capsule(shared):
    class Older:
        def __dlpack__(self, stream=None):
            return shared.__dlpack__()

        __dlpack_device__ = shared.__dlpack_device__

    gpujob.fill(shared, 2)
    assert np.from_dlpack(Older()).tolist() == [[2] * 4] * 3


def test_a_strided_tensor_waits_for_earlier_jobs_on_its_buffer(own_daemon):
    with own_daemon.connect() as client:
        array = client.create_named("ordered", (3, 4), "i32")
        column = np.from_dlpack(array)[:, 0]

        class Tensor:
            __dlpack__, __dlpack_device__ = column.__dlpack__, column.__dlpack_device__

        with client.batch() as batch:
            batch.fill(array, 7)
            assert gpujob.reduce(Tensor(), "sum") == 21


READS = {
    "whole": (lambda jobs, view: jobs.reduce(view, "sum"), 12),
    "row": (lambda jobs, view: jobs.reduce(view[1].view("u4"), "sum"), 4),
    "strided": (lambda jobs, view: jobs.reduce(view[:, 0], "sum"), 3),
    "swapped": (lambda jobs, view: jobs.reduce(view.view(">i4"), "sum"), 12 << 24),
    "lent again": (lambda jobs, view: jobs.reduce(np.frombuffer(view.data, "i4"), "sum"), 12),
    "apart axes": (lambda jobs, view: jobs.reduce(view.reshape(3, 1, 4), "sum", axis=(0, 2)), 12),
    "list": (lambda jobs, view: jobs.reduce(list(view), "sum"), 12),
    "stacked list": (lambda jobs, view: jobs.reduce([[view[0]], [view[2]]], "sum"), 8),
    "index tuple": (lambda jobs, view: jobs.atomic(np.zeros(2), "add", (view[0],), 1)[1], 4),
}


@pytest.mark.parametrize("jobs", ["package", "client"])
@pytest.mark.parametrize(("read", "expected"), READS.values(), ids=READS)
def test_a_job_on_a_numpy_view_follows_earlier_jobs_on_its_buffer(cpu_client, jobs, read, expected):
    array = cpu_client.create_named("viewed", (3, 4), "i32")
    cpu_client.remove_named("viewed")
    view = np.from_dlpack(array)
    with cpu_client.batch() as batch:
        batch.fill(array, 1)
        assert read(gpujob if jobs == "package" else cpu_client, view) == expected


def test_a_numpy_view_is_its_buffer_to_later_jobs_too(cpu_client):
    array = cpu_client.create_named("viewed", (3, 4), "i32")
    cpu_client.remove_named("viewed")
    view = np.from_dlpack(array)
    with cpu_client.batch() as batch:
        for _ in range(50):
            batch.atomic(array, "add", [4], 1)
            batch.atomic(view[1], "add", np.zeros(1, int), 10)
        total = batch.reduce(array, "sum")
        failed = batch.fill(array, 1e30)
        assert batch.reduce(view, "sum").exception().status == "input_failed"
        assert (failed.exception().status, total.result()) == ("does_not_fit", 550)
    with pytest.raises(gpujob.InvalidError, match="strided"):
        gpujob.atomic(view[:, 0], "add", [0], 1)
    view.flags.writeable = False
    with pytest.raises(gpujob.InvalidError, match="read-only"):
        gpujob.fill(view, 0)


def test_each_of_many_mappings_is_known_from_end_to_end(own_daemon):
    with own_daemon.connect() as client:
        arrays = [client.create_named(f"many-{place}", 2 << 20, "u8") for place in range(6)]
        views = list(map(np.from_dlpack, arrays))
        del arrays[2], views[2]
        for array, view in zip(arrays, views, strict=True):
            for end in (view[:1], view[-1:]):
                failed = client.submit.fill(array, 256)
                assert client.submit.reduce(end, "sum").exception().status == "input_failed"
                assert failed.exception().status == "does_not_fit"


def test_a_view_whose_buffer_is_out_of_reach_is_ordinary_memory(own_daemon, cpu_client):
    with own_daemon.connect() as client:
        view = np.from_dlpack(client.fill(client.create_named("gone", 4, "i32"), 2))
        assert cpu_client.reduce(view, "sum") == 8
        client.remove_named("gone")
    assert gpujob.reduce(view, "sum") == 8


def test_the_mapping_goes_with_its_last_user(shared):
    gc.collect()
    before = mappings()
    tensor, unused = np.from_dlpack(shared), shared.__dlpack__(max_version=(1, 0))
    assert mappings() == before + 2
    del tensor, unused
    assert mappings() == before


def test_the_mapping_outlives_the_handle_and_the_daemon(shared, own_daemon):
    tensor = np.from_dlpack(gpujob.fill(shared, 5))
    shared.free()
    own_daemon.kill()
    assert tensor.sum() == 60


def test_the_mapping_stays_shared_when_the_daemon_recovers():
    with Daemon(program=faults.TEST_DAEMON) as daemon, daemon.connect() as client:
        array = client.create_named("kept", 4, "i32")
        tensor = np.from_dlpack(array)
        fault = client.submit.fill(np.empty(1), 0, seed=faults.STICKY_BEFORE).exception()
        assert isinstance(fault, gpujob.DeviceError) and fault.cuda.code and fault.cuda.name
        tensor[0] = 9
        wait_until(lambda: not client.submit.fill(array[1:], 1).exception(), "the recovery")
        assert (tensor.tolist(), client.reduce(array, "sum")) == ([9, 1, 1, 1], 12)


def test_a_copy_or_another_device_is_refused(shared):
    for request in ({"copy": True}, {"dl_device": (2, 0)}):
        with pytest.raises(BufferError):
            shared.__dlpack__(**request)


@pytest.mark.parametrize("type", oracle.TYPES)
def test_pytorch_sees_every_type(client, named, backend, type):
    torch = pytest.importorskip("torch")
    array = client.fill(named((2, 3), type), 1)
    tensor = torch.from_dlpack(array)
    assert (tensor.device.type, gpujob.type_name(str(tensor.dtype))) == (backend, type)
    assert tensor.cpu().float().tolist() == [[1] * 3] * 2


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_kernels_and_jobs_see_each_others_writes(client, named, name):
    library = pytest.importorskip(name)
    synchronize = (
        library.cuda.synchronize if name == "torch" else library.cuda.runtime.deviceSynchronize
    )
    array = named((3, 1 << 20), "f32")
    whole, row = library.from_dlpack(array), library.from_dlpack(array[2])
    client.fill(array[1:], 2)
    assert (float(whole.sum()), float(row.sum())) == (4 << 20, 2 << 20)
    row *= 3
    synchronize()
    assert client.reduce(array, "sum") == 8 << 20
    row += 1
    del row  # while its kernel may still run
    assert float(whole.sum()) == 9 << 20


@pytest.mark.gpu
def test_a_cuda_mapping_outlives_the_daemon_and_then_frees_its_memory():
    torch = pytest.importorskip("torch")
    with Daemon(backend="cuda") as daemon, daemon.connect() as client:
        tensor = torch.from_dlpack(client.fill(client.create_named("kept", 1 << 20, "i32"), 3))
        daemon.kill()
    assert tensor.add_(1).sum().item() == 4 << 20
    address = tensor.data_ptr()
    assert is_mapped(address)
    del tensor
    assert not is_mapped(address)


def is_mapped(address):
    mapped, attribute = ctypes.c_int(), 13  # CU_POINTER_ATTRIBUTE_MAPPED
    query = ctypes.CDLL("libcuda.so.1").cuPointerGetAttribute
    return query(ctypes.byref(mapped), attribute, ctypes.c_uint64(address)) == 0 and mapped.value


def test_a_private_array_says_why_it_is_not_shared(client):
    with pytest.raises(BufferError, match="create_named"):
        np.from_dlpack(client.device_array(1, "f32"))


def test_a_pytorch_dtype_names_a_type(client):
    torch = pytest.importorskip("torch")
    assert client.convert(torch.ones(2), torch.half).dtype == np.float16
