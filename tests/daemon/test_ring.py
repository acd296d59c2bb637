"""Rings, through a client that follows docs/protocol.md by itself, or breaks its rules."""

# ruff: noqa: E402

import os
import random
import socket
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("zmq")

from daemon.test_bad_clients import check_served, last_word, refusal
from daemon.test_job_sockets import descriptors
from support.build import GPUJOBD
from support.daemon import wait_until
from support.ring_client import LARGEST, RING_BYTES, header
from support.wire_client import FREE, blank, inline, part, scalar


@pytest.fixture
def peer(scene):
    """Whatever it does, a client on another ring is served before and after."""
    bystander = scene.wire(ring=True)
    check_served(bystander)
    yield scene.wire(ring=True)
    check_served(bystander)


def write(peer, buffer, value, size=1):
    values = inline("u8", np.full(size, value, np.uint8))
    return peer.job("convert", None, values, part("u8", size, buffer))


def read(peer, buffer):
    return peer.job("convert", None, part("u8", 1, buffer), blank("u8", 1))


def test_messages_of_every_size_go_round_and_round(peer):
    sizes = [*range(1, 130), *random.Random(1).choices(range(60_000), k=40)]
    for size in sizes:
        values = np.random.default_rng(size).integers(256, size=size, dtype=np.uint8)
        reply = peer.run("convert", None, inline("u8", values), blank("u8", size))
        assert reply.output == values.tobytes()
    assert peer.reply_ring.position > 4 * RING_BYTES
    assert (peer.sent_by_socket, peer.replies_by_socket) == (1, 0)


def test_the_largest_entry(peer):
    buffer = peer.allocate(LARGEST)
    overhead = len(peer.message(write(peer, buffer, 0, 1 << 16))) - (1 << 16)
    for beyond in (0, 1):
        job = write(peer, buffer, 1, LARGEST - overhead + beyond)
        peer.send(job)
        assert not peer.reply_to(job).failure
        assert peer.sent_by_socket == 1 + beyond


def test_an_entry_waits_for_the_socket_message_before_it(scene, peer):
    buffer = peer.allocate(1)
    writer, reader = write(peer, buffer, 7), read(peer, buffer)
    peer.sent_by_socket += 1
    peer.send(reader)
    check_served(scene.wire(ring=True))
    peer.jobs.send(peer.message(writer))
    assert peer.reply_to(reader).output == b"\7"


def test_a_socket_message_waits_for_the_entries_before_it(peer):
    buffer = peer.allocate(1)
    time.sleep(0.01)  # so that the daemon no longer looks at the ring
    peer.ring_bell = lambda: None
    peer.send(write(peer, buffer, 6))
    peer.send(write(peer, buffer, 7))
    reader = read(peer, buffer)
    peer.send_by_socket(peer.message(reader))
    peer.send([FREE, buffer])
    assert peer.reply_to(reader).output == b"\7"


def test_replies_come_by_the_socket_until_the_ring_is_used(scene):
    peer = scene.wire(ring=True, at_once=False)
    check_served(peer)
    peer.move_to_ring()
    job = peer.job("fill", None, scalar("u8", 1), blank("u8", 1))
    peer.send_by_socket(peer.message(job))
    peer.reply_to(job)
    assert (peer.replies_by_socket, peer.replies_by_ring) == (2, 0)
    check_served(peer)
    assert (peer.replies_by_socket, peer.replies_by_ring) == (2, 1)


def test_replies_that_find_no_room_come_by_the_socket(scene, peer):
    jobs = [peer.job("fill", None, scalar("u8", n), blank("u8", 50_000)) for n in range(6)]
    for job in jobs:
        answered = scene.figure("jobs", "answered_total")
        peer.send(job)
        scene.await_figure("jobs", "answered_total", answered + 1)
    assert [peer.reply_to(job).output for job in jobs] == [bytes([n]) * 50_000 for n in range(6)]
    assert (peer.replies_by_ring, peer.replies_by_socket) == (2, 4)
    assert np.frombuffer(peer.memory, np.uint64, 1, 262_656) == 4


def test_a_job_keeps_the_operands_that_it_was_sent_with(scene, peer):
    array = scene.named(1 << 18)
    buffer = peer.request("open", name=array.name)["buffer"]
    gate = scene.gate(scene.observer, array)
    job = write(peer, buffer, 1, 4)
    with scene.adding("queued"):
        peer.send(job)
    peer.job_ring.bytes[: peer.job_ring.position] = 0xFF
    scene.open(gate)
    assert not peer.reply_to(job).failure
    assert array.read()[0] == 0x01010101


@pytest.mark.parametrize("size", [1, 100, LARGEST, LARGEST + 1, (1 << 24) - 1])
def test_an_entry_without_a_message_ends_the_connection(peer, size):
    peer.job_ring.publish(size, 1)
    peer.ring_bell()
    assert "in the ring" in last_word(peer).message


def test_a_ring_serves_only_its_own_token(scene, peer):
    victim = scene.wire(ring=True)
    buffer, memory = victim.attach(1)
    peer.send_message(victim.message(write(victim, buffer, 1)))
    assert last_word(peer).status == "protocol_error"
    check_served(victim)
    assert memory[0] == 0


def test_an_entry_that_was_never_finished_does_not_run(scene, peer):
    array = scene.named(1, "u8")
    buffer, rings = peer.request("open", name=array.name)["buffer"], scene.observer.status()
    assert peer.job_ring.write_body(peer.message(write(peer, buffer, 1)))
    peer.ring_bell()
    check_served(scene.wire(ring=False))
    peer.close()
    wait_until(lambda: scene.figure("connections", "rings") < rings["connections"]["rings"])
    assert array.read()[0] == 0


@pytest.mark.parametrize("seed", range(8))
def test_a_client_that_scribbles(scene, peer, seed):
    """It writes plausible headers, wild counters and noise, between real jobs."""
    chance, words = random.Random(seed), np.frombuffer(peer.memory, np.uint64)
    for _ in range(300):
        peer.send(peer.job("fill", None, scalar("u8", 1), blank("u8", chance.randrange(5000))))
        ring = chance.choice([peer.job_ring, peer.reply_ring])
        wild = chance.getrandbits(chance.choice([8, 17, 64]))
        ring.counters[chance.choice([0, 16])] = wild
        words[chance.randrange(len(words))] = wild
        if chance.random() < 0.01:
            ring.words[ring.word_at(ring.position)] = header(ring.position, wild % (1 << 24), wild)


def test_the_memory_cannot_be_taken_from_under_the_daemon(peer):
    with pytest.raises(PermissionError):
        os.ftruncate(peer.memfd.fileno(), 0)
    check_served(peer)


def test_a_ring_is_kept_and_counted_until_its_client_hangs_up(start, monkeypatch):
    monkeypatch.setenv("GPUJOB_RING", "never")
    scene = start()
    peer = scene.wire(ring=True)
    job = peer.job("fill", None, scalar("u8", 7), blank("u8", 1))
    peer.send(job)
    scene.await_figure("jobs", "answered_total", 1)
    peer.control.send(b"\xc1")
    scene.await_figure("connections", "open", 1)
    peer.ring_bell()
    assert scene.figure("connections", "rings") == 1
    assert peer.reply_to(job).output == b"\7"
    peer.bell.close()
    scene.await_figure("connections", "rings", 0)
    assert os.fstat(peer.memfd.fileno()).st_blocks == 0


def test_a_bell_that_is_never_cleared_holds_nobody_up(scene, peer):
    for _ in range(1000):
        peer.reply_ring.counters[16] = peer.reply_ring.position
        peer.send(peer.job("fill", None, scalar("u8", 1), blank("u8", 1)))
        while not peer.reply_ring.take():
            os.sched_yield()
    with pytest.raises(BlockingIOError):
        while True:
            peer.bell.send(bytes(1 << 16), socket.MSG_DONTWAIT)
    check_served(peer)


@pytest.mark.parametrize("scope", ["max", "max-user"])
def test_rings_count_against_a_limit(start, scope, monkeypatch):
    monkeypatch.setenv("GPUJOB_RING", "never")
    scene = start(f"--{scope}-rings", 2)
    first, second, third = (scene.wire(ring=True, at_once=n < 2) for n in range(3))
    assert scene.figure("connections", "rings") == 2
    assert refusal(second.move_to_ring).status == "exists"
    assert f"--{scope}-rings" in refusal(third.move_to_ring).message
    check_served(third)
    first.close()
    scene.await_figure("connections", "rings", 1)
    third.move_to_ring()
    check_served(third)
    assert third.replies_by_ring == 1


def test_job_sockets_are_served_and_ended_beside_an_active_ring(start, monkeypatch):
    """The loop then asks ZeroMQ only when it has a reason to."""
    monkeypatch.setenv("GPUJOB_RING", "always")
    scene = start()
    before = descriptors(scene)
    for _ in range(20):
        peer = scene.wire(ring=False)
        descriptors(scene)
        check_served(peer)
        peer.control.close()
        wait_until(lambda: descriptors(scene) <= before, "the job socket to close")


def test_a_daemon_that_stops_refuses_what_waits_in_a_resting_ring(start):
    scene = start()
    peer = scene.wire(ring=True)
    check_served(peer)
    time.sleep(0.01)
    peer.ring_bell = lambda: None
    job = peer.job("fill", None, scalar("u8", 1), blank("u8", 1))
    peer.send(job)
    assert scene.daemon.stop() == 0
    assert peer.reply_to(job).failure.effect == "did not run"


def test_quiet_rings_and_broken_ones_let_the_daemon_sleep(start):
    scene = start(program=GPUJOBD)
    peers = [scene.wire(ring=True) for _ in range(20)]
    for peer in peers:
        check_served(peer)
    peers[0].bell.shutdown(socket.SHUT_RDWR)
    peers[1].sent_by_socket += 1
    peers[1].send([FREE, 1])
    loop = Path(f"/proc/{scene.daemon.pid}/task/{scene.daemon.pid}")

    def is_still():
        before = (loop / "stat").read_text(), (loop / "status").read_text()
        time.sleep(0.2)
        return ((loop / "stat").read_text(), (loop / "status").read_text()) == before

    wait_until(is_still, "a while without a wake-up", timeout=10)
    check_served(peers[2])
