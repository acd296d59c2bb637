"""A client that breaks the protocol is told why, and the daemon serves the others on."""

# ruff: noqa: E402

import contextlib
import fcntl
import os
import socket

import numpy as np
import pytest

zmq = pytest.importorskip("zmq")

import msgpack
from daemon.scene import LARGE, UNTIL_CANCELLED
from support.daemon import wait_until
from support.wire_client import (
    CANCEL,
    FREE,
    KNOWN_FAILED,
    VERBS,
    Closed,
    Failure,
    blank,
    inline,
    part,
    scalar,
    sealed_memfd,
)

from daemon import faults

ONES = inline("i32", np.ones(3, np.int32))


def check_served(peer):
    assert peer.run("reduce", "sum", ONES, blank("i64", 1)).output == np.int64(3).tobytes()


def last_word(peer):
    with pytest.raises(Closed) as raised:
        while True:
            peer.response()
    return raised.value.last_word


def refusal(call, *arguments, **keywords):
    with pytest.raises(Failure) as raised:
        call(*arguments, **keywords)
    return raised.value


@pytest.fixture
def peer(scene):
    yield scene.wire()
    check_served(scene.wire())


@pytest.mark.usefixtures("transport")
def test_a_bad_job_fails_alone(peer):
    buffer, result = peer.allocate(16), blank("i64", 1)
    cases = [
        ("unknown type", [2, 99, 0, b""], result),
        ("out of range", part("i32", 5, buffer), result),
        ("out of range", part("i32", 1, buffer, 4), result),
        ("out of range", part("i32", 2, buffer, 2**64 - 1), result),
        ("out of range", part("i64", 2**61, buffer), result),
        ("does not have", part("i32", 1, buffer + 1), result),
        ("does not have", part("i32", 1, 0), result),
        ("too large", part("i32", 1, buffer + 2**32), result),
        ("came with 12 bytes", [*ONES[:2], 4, ONES[3]], result),
        ("host buffer", blank("u8", 1 << 30), result),
        ("overlaps", part("i32", 4, buffer), part("i64", 1, buffer, 1)),
        ("missing", ONES, None),
    ]
    jobs = [peer.job("reduce", "sum", *operands) for _, *operands in cases]
    good = peer.job("reduce", "sum", ONES, result)
    peer.send(*jobs, good)
    for job, (cause, *_) in zip(jobs, cases, strict=True):
        failure = peer.reply_to(job).failure
        assert cause in failure.message
        assert (failure.stage, failure.effect) == ("validate", "did not run")
    assert not peer.reply_to(good).failure


def test_a_refusal_names_the_kind_of_job_in_good_english(peer):
    target, index = blank("i32", 1), inline("i32", np.zeros(3, np.int32))
    refusals = [
        refusal(peer.run, "atomic", "add", ONES, target),
        refusal(peer.run, "atomic", "sum", ONES, target, index),
        refusal(peer.run, "atomic", "add", ONES, target, index, flags=1),
    ]
    assert [each.message for each in refusals] == [
        "the index array of the atomic job is missing",
        "operation 1 (sum) does not suit atomic jobs",
        "atomic jobs do not take the flag bits",
    ]


@pytest.mark.usefixtures("transport")
def test_a_freed_buffer_is_gone_and_stray_notes_are_harmless(peer):
    buffer = peer.allocate(16)
    peer.send([FREE, buffer], [FREE, buffer], [FREE, 0], [FREE, 2**64 - 1])
    peer.send([CANCEL, 12345], [KNOWN_FAILED, 12345])
    assert (
        "does not have"
        in refusal(peer.run, "fill", None, scalar("u8", 1), part("u8", 1, buffer)).message
    )


@pytest.mark.parametrize(
    "garbage",
    [
        b"\xc1",
        b"\x90",
        b"\xdd\xff\xff\xff\xff",  # an array that claims four billion elements
        b"\x94\x03\x01\x01\x92\x94\x02\x0b\x03\xc6\xff\xff\xff\xff",  # and so for inline data
        b"\x94\x03\x01" + b"\x91" * 100_000,  # nested without end
        msgpack.packb({"kind": 1}),
    ],
    ids=range(6),
)
@pytest.mark.usefixtures("transport")
def test_garbage_ends_the_connection(peer, garbage):
    peer.send_message(peer.message() + garbage)
    assert last_word(peer).status == "protocol_error"


def test_a_message_in_several_frames(peer):
    peer.jobs.send_multipart([peer.message(), b"", b"more"])
    assert "several frames" in last_word(peer).message


@pytest.mark.usefixtures("transport")
def test_a_message_past_the_limit(peer):
    peer.send_message(peer.message().ljust(peer.welcome["message_limit"] + 1))
    assert "--max-message-size" in last_word(peer).message


@pytest.mark.usefixtures("transport")
def test_only_the_token_on_its_own_socket_is_trusted(scene, peer):
    buffer, memory = peer.attach(1)
    check_served(peer)
    other = scene.wire()
    write = msgpack.packb(peer.job("fill", None, scalar("u8", 1), part("u8", 1, buffer)))
    for token in (b"", msgpack.packb(bytes(16)), msgpack.packb(peer.token[:8]), peer.message()):
        other.jobs.send(token + write)
    other.jobs.send(b"")
    check_served(other)
    check_served(peer)
    assert memory[0] == 0
    assert (
        "does not have"
        in refusal(other.run, "fill", None, scalar("u8", 1), part("u8", 1, buffer)).message
    )


@pytest.mark.parametrize("option, bytes_each", [("--credit-jobs", 4), ("--credit-bytes", 1 << 18)])
@pytest.mark.usefixtures("transport")
def test_a_client_that_ignores_its_credit(scene, peer, option, bytes_each):
    whole = part("i32", LARGE, peer.allocate(4 * LARGE))
    peer.send(peer.job("fill", None, scalar("i32", 1), whole, seed=UNTIL_CANCELLED))
    welcome, count = peer.welcome, bytes_each // 4
    allowed = min(welcome["credit_jobs"] - 1, welcome["credit_bytes"] // bytes_each)

    def read():
        return peer.job("convert", None, [*whole[:2], count, *whole[3:]], blank("i32", count))

    peer.send(*(read() for _ in range(allowed)))
    scene.await_figure("jobs", "queued", allowed)
    peer.send(read())
    assert option in last_word(peer).message
    scene.await_figure("jobs", "running", 0)
    assert scene.figure("jobs", "queued") == 0


@pytest.mark.usefixtures("transport")
def test_jobs_that_are_refused_take_credit_too(scene, peer):
    credit, received = peer.welcome["credit_jobs"], scene.figure("jobs", "received_total")
    peer.send(*([0, number] for number in range(credit)))
    assert all(peer.reply_to([0, number]).failure for number in range(credit))
    peer.send_message(peer.message() + msgpack.packb([0, 0]) * 1_000_000)
    assert "--credit-jobs" in last_word(peer).message
    assert scene.figure("jobs", "received_total") <= received + 2 * credit + 1


def silent_socket(peer):
    """Replaces the job socket with one that takes in almost nothing until it is read."""
    peer.jobs.close()
    peer.jobs = zmq.Context.instance().socket(zmq.DEALER)
    peer.jobs.linger, peer.jobs.rcvhwm = 0, 1
    peer.jobs.connect(f"ipc://{peer.endpoint}/jobs")


def test_replies_wait_for_a_client_that_is_slow_to_read(scene, peer):
    silent_socket(peer)
    answered = scene.figure("jobs", "answered_total")
    jobs = [
        peer.job("fill", None, scalar("u32", n), blank("u32", 1024))
        for n in range(peer.welcome["credit_jobs"])
    ]
    for job in jobs:
        peer.send(job)
    scene.await_figure("jobs", "answered_total", answered + len(jobs))
    for n, job in enumerate(jobs):
        assert peer.reply_to(job).output == np.full(1024, n, np.uint32).tobytes()


def test_a_client_that_sends_on_and_never_reads(scene, peer):
    silent_socket(peer)
    dropped = scene.figure("connections", "dropped_total")

    def send_more():
        if not scene.figure("jobs", "running"):
            peer.send(
                *(peer.job("fill", None, scalar("u8", 1), blank("u8", 1 << 18)) for _ in range(4))
            )
        return scene.figure("connections", "dropped_total") > dropped

    wait_until(send_more)
    assert last_word(peer).status == "limit"


def test_a_client_that_never_reads_its_responses(scene, peer):
    with pytest.raises(ConnectionError):
        while True:
            peer.control.send(msgpack.packb({"verb": 99, "id": 1}))
    assert "does not read" in scene.daemon.log


@pytest.mark.parametrize(
    "packet",
    [b"\xc1", b"\xdf\xff\xff\xff\xff", bytes(5000), msgpack.packb({"verb": VERBS["status"]})],
    ids=["garbage", "huge map", "too long", "no id"],
)
def test_a_malformed_request_ends_the_connection(peer, packet):
    peer.control.send(packet)
    assert last_word(peer).status == "protocol_error"


def test_the_last_word_is_not_hidden_by_requests_that_were_never_read(scene):
    for _ in range(20):
        peer = scene.wire(version=None)
        with contextlib.suppress(BrokenPipeError):
            for _ in range(10):
                peer.control.send(b"\xc1")
        assert last_word(peer).status == "protocol_error"


def test_requests_out_of_turn(scene, peer):
    assert "hello" in refusal(scene.wire(version=None).allocate, 1).message
    assert "hello" in refusal(peer.request, "hello", version=1).message
    assert "unknown" in refusal(peer.request, 99).message
    assert "named" in refusal(peer.request, "export", buffer=peer.allocate(1)).message
    check_served(peer)


def test_only_a_sealed_memfd_of_the_size_is_attached(peer, tmp_path):
    (tmp_path / "file").write_bytes(bytes(4096))
    read_only = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE
    cases = [
        ("sealed", os.open(tmp_path / "file", os.O_RDWR)),
        ("sealed", socket.socket(socket.AF_UNIX).detach()),
        ("sealed", sealed_memfd(4096, fcntl.F_SEAL_GROW)),
        ("fewer", sealed_memfd(4095)),
        ("cannot map", sealed_memfd(4096, read_only)),
    ]
    for cause, descriptor in cases:
        assert cause in refusal(peer.request, "attach", descriptor, bytes=4096).message
        os.close(descriptor)
    assert "sealed" in refusal(peer.request, "attach", bytes=4096).message


def test_descriptors_that_nothing_asked_for_are_closed(peer):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            peer.request("allocate", theirs.fileno(), bytes=1)
            refusal(peer.request, 99, theirs.fileno())
            packet = msgpack.packb({"verb": 99, "id": 1})
            socket.send_fds(peer.control, [packet], [theirs.fileno()] * 8)
        ours.settimeout(30)
        assert ours.recv(1) == b""


def test_empty_buffers(peer):
    device, empty = peer.allocate(0), sealed_memfd(0)
    host = peer.request("attach", empty)["buffer"]
    os.close(empty)
    assert not peer.run("convert", None, part("f32", 0, device), part("f16", 0, host)).failure


@pytest.mark.usefixtures("transport")
def test_a_write_to_a_named_buffer_outlives_its_client_and_waiting_jobs_do_not(scene, peer):
    array = scene.named(LARGE)
    whole = part("i32", LARGE, peer.request("open", name=array.name)["buffer"])
    started = scene.figure("launches", "alone_total")
    peer.send(
        peer.job("fill", None, scalar("i32", 1), whole, seed=faults.taking(500)),
        peer.job("fill", None, scalar("i32", 2), whole),
    )
    wait_until(lambda: scene.figure("launches", "alone_total") > started)
    peer.close()
    assert (array.read() == 1).all()
