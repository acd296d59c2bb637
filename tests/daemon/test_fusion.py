"""Small jobs share launches, whatever their kinds and clients."""

import numpy as np
from daemon.scene import LARGE, SMALL, UNTIL_CANCELLED


def launches(scene):
    figures = scene.observer.status()["launches"]
    return np.array([figures[name] for name in ("fused_total", "fused_jobs_total", "alone_total")])


def test_jobs_of_every_kind_from_several_clients_share_one_launch(scene):
    shared = scene.named(LARGE)
    gate = scene.gate(scene.connect(), shared)
    futures = []
    with scene.adding("queued", 3 * 5):
        for number in range(3):
            submit = scene.connect().submit
            values = np.arange(SMALL) + number
            futures += [
                (submit.fill(shared[number], 1), 1),  # holds the rest back until the gate opens
                (submit.convert(values.astype(np.float32), "f16"), values),
                (submit.reduce(values.astype(np.int8), "sum"), values.sum()),
                (submit.atomic(np.zeros(2, np.int16), "add", [1, 1], number), [0, 2 * number]),
                (submit.fill(np.zeros(3), -number), [-number] * 3),
            ]
    before = launches(scene)
    scene.open(gate)
    for future, _ in futures:
        future.result()
    assert (launches(scene) - before).tolist() == [1, 15, 0]
    for future, expected in futures:
        np.testing.assert_array_equal(np.asarray(future.result()), expected)


def test_jobs_on_slices_of_one_buffer_fuse_in_any_order(scene):
    client = scene.connect()
    array = client.device_array(LARGE, "i32")
    gate = scene.gate(client, array)
    with scene.adding("queued", 3000):
        for at in np.random.default_rng(1).permutation(3000).tolist():
            last = client.submit.fill(array[2 * at : 2 * at + 1 + at % 2], at)
    before = launches(scene)
    scene.open(gate)
    last.result()
    scene.await_figure("jobs", "running", 0)
    fused_launches, jobs, alone = launches(scene) - before
    assert fused_launches <= 3 and (jobs, alone) == (3000, 0)
    expected = [[at, at % 2 * at] for at in range(3000)]
    assert array[:6000].read().reshape(-1, 2).tolist() == expected


def test_a_job_that_fails_on_its_data_leaves_its_neighbours_alone(scene):
    client = scene.connect()
    array = client.device_array(LARGE, "i32")
    gate = scene.gate(client, array)
    with scene.adding("queued", 21):
        client.submit.fill(array[:1], 1)
        futures = [client.submit.convert(np.int32([1, 20 * n]), "i8") for n in range(20)]
    scene.open(gate)
    assert [future.result().tolist() for future in futures[:7]] == [[1, 20 * n] for n in range(7)]
    offenders = [future.exception().offenders for future in futures[7:]]
    assert [each.first_value for each in offenders] == [20 * n for n in range(7, 20)]


def test_the_largest_inline_jobs_are_spread_over_launches(start):
    scene = start("--always-device")
    peer = scene.wire()
    from support.wire_client import CANCEL, blank, inline, part, scalar

    buffer, count = peer.allocate(4 * LARGE), 16 << 10
    whole = part("i32", LARGE, buffer)
    gate = peer.job("reduce", "sum", whole, blank("i64", 1), seed=UNTIL_CANCELLED)
    arrays = [np.full(count, n, np.int32) for n in range(100)]
    jobs = [peer.job("convert", None, inline("i32", each), blank("u32", count)) for each in arrays]
    with scene.adding("queued", 1 + len(jobs)):
        peer.send(gate, peer.job("fill", None, scalar("i32", 1), part("i32", 1, buffer)))
        for job in jobs:
            peer.send(job)
    before = launches(scene)
    peer.send([CANCEL, gate[1]])
    assert [peer.reply_to(job).output for job in jobs] == [each.tobytes() for each in arrays]
    # Their 12.5 MiB need five arenas at least, and a launch takes jobs until half of one is full.
    # The fill may have a launch of its own.
    fused_launches, fused_jobs, alone = launches(scene) - before
    assert 5 <= fused_launches <= 10 + 1 and (fused_jobs, alone) == (1 + len(jobs), 0)
