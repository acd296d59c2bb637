"""Past a limit the refusal names its option, and what is given back can be had again."""

import resource
import subprocess

import gpujob
import numpy as np
import pytest
from daemon.scene import LARGE, error_of
from support.build import GPUJOBD
from support.daemon import wait_until

either_scope = pytest.mark.parametrize("scope", ["--max-", "--max-user-"])


def check_refusal(failure, option):
    assert (failure.status, failure.effect) == ("limit", "did not run")
    assert f"{option} is" in str(failure)


@either_scope
def test_connections(start, scope):
    scene = start(f"{scope}connections", 3)
    scene.await_figure("connections", "open", 1)
    second, _ = scene.connect(), scene.connect()
    for _ in range(50):
        failure = error_of(scene.daemon.connect)
        assert failure.status == "limit" and f"{scope}connections is 3" in str(failure)
    second.close()
    scene.await_figure("connections", "open", 2)
    assert scene.connect().reduce(np.ones(3), "sum") == 3


@either_scope
def test_buffers(start, scope):
    client = start(f"{scope}buffers", 2).observer
    held = [client.device_array(1, "u8"), client.host_array(1, "u8")]
    check_refusal(error_of(client.device_array, 1, "u8"), f"{scope}buffers")
    check_refusal(error_of(client.host_array, 1, "u8"), f"{scope}buffers")
    held[0].free()
    assert client.device_array(1, "u8").read() == 0


@either_scope
def test_named_buffers(start, scope):
    scene = start(f"{scope}named-buffers", 1)
    first = scene.named(1)
    check_refusal(error_of(scene.named, 1), f"{scope}named-buffers")
    scene.observer.remove_named(first.name)
    first.free()
    assert scene.named(1).read() == 0


@either_scope
@pytest.mark.parametrize("memory", ["device-memory", "pinned-memory"])
def test_memory_that_was_just_freed_can_be_had_again(start, scope, memory):
    client = start(scope + memory, "3M").observer
    allocate = client.device_array if memory == "device-memory" else client.host_array
    array = allocate(2 << 20, "u8")
    failure = error_of(allocate, 2 << 20, "u8")
    check_refusal(failure, scope + memory)
    assert failure.stage == "allocate"
    del array
    for _ in range(30):
        assert allocate(2 << 20, "u8").size == 2 << 20


@either_scope
def test_a_journal_counts_as_device_memory_while_its_buffer_is_open(start, scope):
    scene = start(f"{scope}device-memory", "8M")
    client, bins = scene.observer, scene.named(1 << 20)
    failure = error_of(client.atomic, bins, "add", np.arange(1 << 20, dtype=np.int32), 1)
    check_refusal(failure, f"{scope}device-memory")
    assert "journal" in str(failure)

    client.atomic(bins, "add", np.arange(1 << 18, dtype=np.int32), 1)
    assert client.reduce(bins, "sum") == 1 << 18
    assert scene.figure("memory", "device_buffer_bytes") == 8 << 20
    bins.free()
    scene.await_figure("memory", "device_buffer_bytes", 4 << 20)


def test_a_small_atomic_job_runs_when_device_memory_is_used_up(start):
    scene = start("--max-device-memory", 8)
    bins = scene.named(2)
    scene.observer.atomic(bins, "add", [1, 1], 3)
    assert bins.read().tolist() == [0, 6]


def test_a_job_can_take_scratch_from_memory_that_was_just_freed(start):
    scene = start("--max-device-memory", 8 * LARGE)
    peer = scene.wire()
    from support.wire_client import FREE, part

    target = part("i32", LARGE, peer.request("open", name=scene.named(LARGE).name)["buffer"])
    source = part("i64", LARGE, peer.attach(8 * LARGE)[0])
    for _ in range(30):
        job = peer.job("convert", None, source, target)
        peer.send([FREE, peer.allocate(4 * LARGE)], job)
        assert peer.reply_to(job).failure is None


@either_scope
def test_jobs(start, scope):
    scene = start(f"{scope}jobs", 3)
    client = scene.connect()
    gates = [scene.gate(client), scene.gate(client), scene.gate(client, state="queued")]
    check_refusal(error_of(scene.observer.reduce, np.ones(3), "sum"), f"{scope}jobs")
    scene.open(gates[2])
    assert scene.observer.reduce(np.ones(3), "sum") == 3


@either_scope
@pytest.mark.usefixtures("transport")
def test_inline_memory(start, scope):
    scene = start(f"{scope}inline-memory", 6000)
    client, values = scene.connect(), np.ones(1000, np.int32)
    array = client.device_array(LARGE, "i32")
    gate = scene.gate(client, array)
    with scene.adding("queued"):
        waiting = client.submit.convert(values, out=array[: values.size])
    check_refusal(error_of(scene.observer.reduce, values, "sum"), f"{scope}inline-memory")
    scene.open(gate)
    waiting.result()
    assert scene.observer.reduce(values, "sum") == values.size


@pytest.mark.usefixtures("transport")
def test_a_client_that_is_out_of_credit_waits(start):
    scene = start("--credit-jobs", 4, "--credit-bytes", "2M")
    with scene.observer.batch() as batch:
        futures = [batch.convert(np.full(60_000, n, np.uint8), "u32") for n in range(100)]
    assert all((future.result() == n).all() for n, future in enumerate(futures))
    assert scene.observer.status()["errors"] == {}


def allow_few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 256))


def test_few_descriptors_leave_one_user_half_by_default(start):
    limits = start(preexec_fn=allow_few_descriptors).observer.status()["limits"]
    for what in ("connections", "named-buffers"):
        assert limits[f"max-user-{what}"] == (limits[f"max-{what}"] + 1) // 2 < 64


def test_few_descriptors_leave_a_lone_command_all():
    done = subprocess.run(
        [GPUJOBD, "--log-level", "info", "--", "true"],
        preexec_fn=allow_few_descriptors,
        capture_output=True,
        text=True,
    )
    assert "--max-connections is lowered" in done.stderr and "--max-user" not in done.stderr


def test_few_descriptors_lower_the_limit_on_connections(start):
    scene = start("--max-user-connections", 4096, preexec_fn=allow_few_descriptors)
    most = scene.figure("limits", "max-connections")
    assert 16 < most < 128
    wait_until(lambda: scene.figure("connections", "open") == 1)
    for client in [scene.connect() for _ in range(most - 1)]:
        assert client.reduce(client.host_array(1, "u8"), "sum") == 0
    with pytest.raises(gpujob.LimitError, match="--max-connections"):
        scene.connect()


@pytest.mark.parametrize(
    "option, value",
    [
        ("--credit-bytes", "1K"),
        ("--max-message-size", "1K"),
        ("--credit-jobs", "100000"),
        ("--max-connections", "100000"),
        ("--max-named-buffers", "100000"),
    ],
)
def test_a_limit_that_cannot_be_kept_is_refused(option, value):
    done = subprocess.run([GPUJOBD, option, value, "--", "true"], capture_output=True, text=True)
    assert done.returncode != 0 and f"{option} must be from" in done.stderr
