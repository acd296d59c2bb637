"""What ZeroMQ holds for a client counts against a limit: its socket, its messages, its replies."""

# ruff: noqa: E402

import contextlib
import os
import resource
import socket
import struct

import numpy as np
import pytest

zmq = pytest.importorskip("zmq")

from daemon.scene import error_of
from daemon.test_bad_clients import check_served, last_word, silent_socket
from daemon.test_resources import SANITIZED, process_field
from support.daemon import wait_until
from support.wire_client import blank, scalar

MIB = 1 << 20
GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")
READY = b"\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
PING = b"\x04\x07\x04PING\0\0"


@pytest.fixture(autouse=True)
def _no_rings(monkeypatch):
    """A ring takes a descriptor of its own, whenever its connection gets busy."""
    monkeypatch.setenv("GPUJOB_RING", "never")


def descriptors(scene):
    scene.observer.reduce(np.ones(1), "sum")
    return len(os.listdir(f"/proc/{scene.daemon.pid}/fd"))


def peak_bytes(scene):
    return 0 if SANITIZED else process_field(f"/proc/{scene.daemon.pid}/status", "VmHWM") << 10


@pytest.fixture
def plain_socket():
    """Connects to a daemon's job socket without ZeroMQ."""
    with contextlib.ExitStack() as stack:

        def connect(scene, says=b""):
            plain = stack.enter_context(socket.socket(socket.AF_UNIX))
            plain.connect(f"{scene.daemon.endpoint}/jobs")
            plain.settimeout(30)
            if says:
                plain.sendall(says)
            return plain

        yield connect


def frame_header(size, more=False):
    return struct.pack(">BQ", 2 + more, size)


def await_end(plain):
    with contextlib.suppress(ConnectionResetError):
        while plain.recv(4096):
            pass


def test_a_job_socket_ends_with_its_connection(start):
    scene = start("--max-connections", 4)
    before = descriptors(scene)
    for _ in range(60):
        peer = scene.wire()
        check_served(peer)
        peer.control.close()
        wait_until(lambda: descriptors(scene) <= before, "the job socket to close")


def test_job_sockets_without_a_connection_cannot_use_up_the_descriptors(start, plain_socket):
    scene = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    most, before = scene.figure("limits", "max-user-connections"), descriptors(scene)
    strays = [plain_socket(scene) for _ in range(400)]
    await_end(strays[-1])
    assert descriptors(scene) <= before + most + 16
    failure = error_of(scene.daemon.connect)
    assert failure.status == "limit" and "--max-user-connections" in str(failure)
    assert "job sockets" in str(failure)

    for stray in strays:
        stray.close()
    wait_until(lambda: descriptors(scene) <= before)
    check_served(scene.wire())


def test_unread_replies_count_as_inline_memory(start):
    scene = start("--max-inline-memory", "16M")
    before = peak_bytes(scene)
    peers = [scene.wire() for _ in range(20)]
    sent = {}
    for peer in peers:
        silent_socket(peer)
        sent[peer] = [
            peer.job("fill", None, scalar("u8", 1), blank("u8", 1 << 18)) for _ in range(64)
        ]
        for job in sent[peer]:
            peer.send(job)
    scene.await_figure("jobs", "answered_total", 20 * 64)
    assert 8 * MIB < scene.figure("memory", "inline_bytes") < 20 * MIB
    assert peak_bytes(scene) - before < 64 * MIB

    replies = [peer.reply_to(job) for peer in peers for job in sent[peer]]
    assert {reply.output for reply in replies if not reply.failure} == {b"\1" * (1 << 18)}
    refusals = [reply.failure for reply in replies if reply.failure]
    assert refusals and all("--max-inline-memory" in each.message for each in refusals)
    scene.await_figure("memory", "inline_bytes", 0)


def test_unread_replies_go_with_their_connection(start):
    scene = start()
    peer = scene.wire()
    silent_socket(peer)
    for _ in range(60):
        peer.send(peer.job("fill", None, scalar("u8", 1), blank("u8", 1 << 18)))
    scene.await_figure("jobs", "answered_total", 60)
    assert scene.figure("memory", "inline_bytes") > 8 * MIB
    peer.control.close()
    scene.await_figure("memory", "inline_bytes", 0)


def test_far_past_the_limit_a_client_that_does_not_read_is_disconnected(start, plain_socket):
    scene = start("--max-inline-memory", "1M")
    plain_socket(scene, GREETING + READY + frame_header(67 * MIB))
    peer = scene.wire()
    silent_socket(peer)

    def dropped():
        return scene.figure("connections", "dropped_total")

    def send_more():
        answered = scene.figure("jobs", "answered_total")
        peer.send(*([0, number] for number in range(2000)))
        wait_until(lambda: dropped() or scene.figure("jobs", "answered_total") > answered)
        return dropped()

    wait_until(send_more)
    assert "--max-inline-memory" in last_word(peer).message


def test_unfinished_messages_count_as_inline_memory(start, plain_socket):
    scene = start("--max-user-inline-memory", "16M")
    first = plain_socket(scene, GREETING + READY + frame_header(60 * MIB))
    scene.await_figure("memory", "inline_bytes", 60 * MIB)
    peer = scene.wire()
    peer.jobs.send(peer.message().ljust(30 * MIB))
    assert "--max-user-inline-memory" in last_word(peer).message
    first.close()
    scene.await_figure("memory", "inline_bytes", 0)
    check_served(scene.wire())


def test_a_client_is_told_of_a_message_that_is_cut_off_for_its_size(scene):
    peer = scene.wire()
    peer.jobs.send(peer.message().ljust(80 * MIB))
    assert "--max-message-size" in last_word(peer).message


@pytest.mark.parametrize("size, between", [(0, b""), (40, b""), (MIB, b""), (MIB, PING)])
def test_a_message_whose_frames_never_end_is_cut_off(start, plain_socket, size, between):
    scene = start()
    before, plain = peak_bytes(scene), plain_socket(scene, GREETING + READY)
    with pytest.raises(ConnectionError):
        for _ in range(200 if size == MIB else 1_000_000):
            plain.sendall(frame_header(size, more=True) + bytes(size) + between)
    assert peak_bytes(scene) - before < 80 * MIB
    scene.await_figure("memory", "inline_bytes", 0)


@pytest.mark.parametrize(
    "says",
    [bytes(64), GREETING[:10] + b"\x01\x05", GREETING + b"\x06" + struct.pack(">Q", MIB)],
    ids=["no greeting", "an old version", "a huge handshake"],
)
def test_a_peer_whose_frames_cannot_be_followed_is_cut_off(scene, plain_socket, says):
    await_end(plain_socket(scene, says))
    assert "closed a job socket" in scene.daemon.log


def test_clients_that_choose_the_same_routing_id_are_all_served(scene):
    for _ in range(3):
        peer = scene.wire()
        peer.jobs.close()
        peer.jobs = zmq.Context.instance().socket(zmq.DEALER)
        peer.jobs.linger, peer.jobs.routing_id = 0, b"worker"
        peer.jobs.connect(f"ipc://{peer.endpoint}/jobs")
        check_served(peer)
