"""The status report counts what happened."""

import os

import numpy as np
from daemon.scene import LARGE, error_of

from daemon import faults


def test_jobs_errors_and_latencies(start, backend):
    scene = start()
    client = scene.observer
    for array in [np.ones(3)] * 90 + [client.device_array(3, "f64")] * 7:
        client.reduce(array, "sum")
    error_of(client.convert, np.int32([999]), "i8")
    error_of(client.atomic, np.zeros(1), "add", [1], 1)
    client.fill(client.device_array(LARGE, "i32"), 1, seed=faults.taking(200))
    error_of(client.open_named, "absent")

    status = client.status()
    assert status["backend"] == backend
    totals = {"received_total": 100, "answered_total": 100, "failed_total": 2}
    assert status["jobs"] == {"queued": 0, "running": 0, **totals}
    launches = {"fused_total": 7, "fused_jobs_total": 7, "alone_total": 1, "jobs_per_launch": 1}
    paths = {"on_host_total": 92, "medium_jobs_total": 0, "chained_jobs_total": 0}
    assert status["launches"].pop("standing_jobs_total") <= (7 if backend == "cuda" else 0)
    assert status["launches"] == launches | paths | {"crowded_jobs_total": 0}
    assert status["errors"] == {"does_not_fit": 1, "bad_index": 1, "not_found": 1}
    latency = status["latency_us"]
    assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["p999"]
    assert latency["p50"] < 200_000 <= latency["p999"] == latency["max"]


def test_clients_and_memory(start):
    scene = start()
    client = scene.connect()
    host, device = client.host_array(1 << 20, "u8"), client.device_array(LARGE, "i32")
    named = scene.named(10)
    scene.gate(client, device)
    with scene.adding("queued"):
        client.submit.convert(np.ones(1000, np.int32), out=device[:1000])

    status = client.status()
    row = {"pid": os.getpid(), "uid": os.geteuid(), "buffers": 2, "jobs": 2}
    assert row | {"queued": 1, "running": 1} in status["clients"]
    memory = status["memory"]
    assert memory["pinned_bytes"] == host.nbytes
    assert memory["device_used_bytes"] >= memory["device_buffer_bytes"] == device.nbytes + 40
    assert 4000 <= memory["inline_bytes"] < 4100
    assert (memory["open_buffers"], memory["named_buffers"]) == (3, 1)
    assert [buffer["name"] for buffer in status["buffers"]] == [named.name]
