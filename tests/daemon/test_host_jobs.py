"""Small jobs on host memory run on the daemon's CPU kernels, and nothing shows it but the time."""

import math
from pathlib import Path

import gpujob
import numpy as np
from daemon.scene import LARGE, SMALL
from support.build import GPUJOBD
from support.daemon import wait_until


def places(scene):
    figures = scene.observer.status()["launches"]
    return np.array(
        [figures[name] for name in ("on_host_total", "fused_jobs_total", "alone_total")]
    )


def place_of(scene, call, *arguments):
    before = places(scene)
    call(*arguments)
    return ["host", "batch", "lane"][(places(scene) - before).tolist().index(1)]


def test_where_jobs_run(scene):
    client = scene.observer
    assert place_of(scene, client.reduce, np.ones(5000, np.float32), "sum") == "host"
    assert place_of(scene, client.reduce, np.ones(16_000, np.float32), "sum") == "host"
    assert place_of(scene, client.reduce, np.ones(16_000, np.float32), "var") == "batch"
    assert place_of(scene, client.convert, np.ones(5000, np.float32), "f16") == "host"
    assert place_of(scene, client.fill, client.host_array(SMALL, "i32"), 1) == "host"
    assert place_of(scene, client.atomic, np.zeros(4), "add", [1, 1], 1) == "host"
    assert place_of(scene, client.reduce, client.host_array(30_000, "u8"), "sum") == "batch"
    assert place_of(scene, client.reduce, client.device_array(SMALL, "i32"), "sum") == "batch"
    assert place_of(scene, client.fill, scene.named(SMALL), 1) == "batch"


def test_an_option_keeps_them_on_the_device(start):
    scene = start("--always-device")
    assert place_of(scene, scene.observer.reduce, np.ones(3), "sum") == "batch"


def test_many_at_once_share_a_launch_instead(scene):
    peer = scene.wire()
    from support.wire_client import blank, inline

    values = inline("i32", np.ones(1000, np.int32))
    jobs = [peer.job("reduce", "sum", values, blank("i64", 1)) for _ in range(100)]
    before = places(scene)
    peer.send(*jobs)
    assert {peer.reply_to(job).output for job in jobs} == {np.int64(1000).tobytes()}
    assert (places(scene) - before).tolist() == [0, 100, 0]


def test_one_waits_for_a_job_in_flight_on_its_memory(scene):
    client = scene.connect()
    array = client.host_array(LARGE, "i32")
    gate = scene.gate(client, array)
    before = places(scene)
    with scene.adding("queued"):
        fill = client.submit.fill(array[:1], 7)
    assert np.asarray(array)[0] == 0
    scene.open(gate)
    fill.result()
    assert np.asarray(array)[0] == 7
    assert (places(scene) - before).tolist() == [1, 0, 0]


def test_one_that_reads_a_failed_output_fails(scene):
    peer = scene.wire()
    from support.wire_client import blank, part, scalar

    array = part("i8", 4, peer.attach(4)[0])
    jobs = [
        peer.job("fill", None, scalar("i32", 999), array),
        peer.job("reduce", "sum", array, blank("i64", 1)),
    ]
    before = places(scene)
    peer.send(*jobs)
    assert [peer.reply_to(job).failure.status for job in jobs] == ["does_not_fit", "input_failed"]
    assert (places(scene) - before).tolist() == [1, 0, 0]


def test_a_sum_is_exact_where_a_column_of_a_sheet_just_is_or_is_not(scene):
    """Large values cancel between two of the 32 columns, and leave a small one's last bit."""
    for gap in range(18, 34):
        values = np.zeros((130, 32), np.float32)
        values[:, 3], values[:, 4] = np.nextafter(np.float32([2, -2]), np.float32(0))
        values[127, 3:5] = np.nextafter(np.float32(2.0**-gap), np.float32(1)), 0
        assert scene.observer.reduce(values.ravel(), "sum") == math.fsum(values.ravel().tolist())


def test_a_sum_of_sheets_keeps_the_sign_of_zero_and_finds_what_is_not_finite(scene):
    for type in np.float32, np.float16:
        for odd_one, expected in (-0.0, "-0.0"), (0, "0.0"), (-np.inf, "-inf"), (np.nan, "nan"):
            values = np.full(4500, -0.0, type)
            values[2100] = odd_one
            assert str(float(scene.observer.reduce(values, "sum"))) == expected


def random_job(random):
    count = int(2 ** random.uniform(0, 14))
    values = (random.normal(size=count) * np.exp(3 * random.normal(size=count))).astype(np.float32)
    rows = values[: count - count % 4].reshape(-1, 4)
    index = random.integers(0, 17 if random.random() < 0.2 else 16, count)
    target, op = random.choice(["f16", "bf16", "e4m3fn", "i16"]), random.choice(["sum", "norm"])
    return random.choice(
        [
            lambda client: client.convert(values, target),
            lambda client: client.convert(values, target, round="stochastic", seed=1),
            lambda client: client.reduce(values, op),
            lambda client: client.reduce(values, "std"),
            lambda client: client.reduce(rows, op, axis=0),
            lambda client: client.reduce(rows, op, axis=1),
            lambda client: client.atomic(np.zeros(16, np.float32), "add", index, values),
            lambda client: client.fill(np.zeros(count, np.float16), float(values[0])),
        ]
    )


def result_of(job, client):
    try:
        return np.asarray(job(client)).tobytes()
    except gpujob.Error as error:
        return error.status, error.stage, error.effect, str(error)


def test_they_give_the_bits_and_failures_of_the_device_and_start_no_thread(start):
    host, device = start(program=GPUJOBD), start("--always-device", program=GPUJOBD)
    random, on_host = np.random.default_rng(3), []
    for job in [random_job(random) for _ in range(400)]:
        before = places(host)[0]
        assert result_of(job, host.observer) == result_of(job, device.observer)
        on_host += [job] * (places(host)[0] - before)
    assert 200 < len(on_host) < 390 and places(device)[0] == 0

    fresh = start(program=GPUJOBD, environment={"OMP_NUM_THREADS": "4"})
    threads = Path(f"/proc/{fresh.daemon.pid}/task")

    def unnamed_threads():  # the daemon names its own, and OpenMP does not
        return sum(name.read_text() == "gpujobd\n" for name in threads.glob("*/comm"))

    before = unnamed_threads()
    for job in on_host:
        result_of(job, fresh.observer)
    wait_until(lambda: unnamed_threads() <= before, timeout=5)
