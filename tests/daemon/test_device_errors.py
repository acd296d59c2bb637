"""An error that the device survives reaches its client whole, and the next job succeeds."""

import errno
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemon.faults import REJECTED_LAUNCH
from daemon.scene import LARGE, SMALL, error_of

pytestmark = pytest.mark.usefixtures("transport")

REJECTIONS = {
    "cpu": {(errno.EINVAL, "EINVAL")},
    "cuda": {(1, "cudaErrorInvalidValue"), (9, "cudaErrorInvalidConfiguration")},
}
EXHAUSTION = {"cpu": (errno.ENOMEM, "ENOMEM"), "cuda": (2, "cudaErrorMemoryAllocation")}


@pytest.mark.parametrize("count", [SMALL, LARGE])
def test_a_rejected_launch(scene, backend, count):
    client = scene.connect()
    array = client.to_device(np.ones(count, np.int32))
    failure = error_of(client.reduce, array, "sum", seed=REJECTED_LAUNCH)
    assert (failure.status, failure.stage) == ("device_error", "launch")
    assert (failure.cuda.code, failure.cuda.name) in REJECTIONS[backend]
    assert failure.cuda.text and failure.cuda.text in str(failure)
    assert count == LARGE or failure.effect == "did not run"
    assert client.reduce(array, "sum") == count


@pytest.mark.parametrize("count", [SMALL, LARGE])
def test_a_rejected_atomic_job_leaves_a_named_buffer_in_use(scene, count):
    client, array = scene.connect(), scene.named(2)
    index = client.device_array(count, "i32")
    client.atomic(array, "add", index, 1)
    failure = error_of(client.atomic, array, "add", index, 1, seed=REJECTED_LAUNCH)
    assert (failure.stage, failure.effect) == ("launch", "did not run")
    scene.observer.atomic(array, "add", [1], 5)
    assert array.read().tolist() == [count, 5]


@pytest.mark.parametrize("named", [False, True])
def test_an_allocation_larger_than_the_device(scene, backend, named):
    client = scene.observer
    too_many = scene.figure("memory", "device_total_bytes") + (1 << 30)
    held = scene.figure("memory", "device_buffer_bytes")
    failure = error_of(scene.named if named else client.device_array, too_many, "u8")
    assert (failure.status, failure.stage) == ("device_error", "allocate")
    assert (failure.cuda.code, failure.cuda.name) == EXHAUSTION[backend]
    assert scene.figure("memory", "device_buffer_bytes") <= held
    assert client.reduce(client.to_device(np.ones(LARGE)), "sum") == LARGE


@pytest.mark.gpu
@pytest.mark.parametrize("beyond", [1 << 30, -(1 << 30)], ids=["the device", "what is free"])
def test_an_allocation_that_cannot_fit_takes_no_memory_on_its_way_to_failing(scene, beyond):
    client, total = scene.connect(), scene.figure("memory", "device_total_bytes")
    held = client.device_array(2 << 30, "u8")
    with ThreadPoolExecutor() as threads:
        failure = threads.submit(error_of, client.device_array, total + beyond, "u8")
        used = [scene.figure("memory", "device_used_bytes")]
        while not failure.done():
            used.append(scene.figure("memory", "device_used_bytes"))
    assert (failure.result().cuda.code, failure.result().cuda.name) == EXHAUSTION["cuda"]
    assert held.nbytes <= max(used) < used[0] + (total - used[0]) // 2
