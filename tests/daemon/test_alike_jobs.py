"""A job that is like the one before it in a message takes a shortcut, which changes no reply."""

# ruff: noqa: E402

import numpy as np
import pytest

pytest.importorskip("zmq")

from support.wire_client import BIN, FREE, KNOWN_FAILED, blank, inline, part, scalar

COUNT = 300


def random_run(random, peer, buffer):
    """Jobs of one shape, some of them bad, whose offsets take every width in msgpack."""
    count = int(random.choice([0, 1, 3, 70]))
    value, kind = int(random.integers(100)), random.integers(6)

    def somewhere(type="i32"):
        far = [COUNT - count, COUNT - count + 1, 1 << 20, 1 << 58, 1 << 62, 2**64 - 1]
        offset = far[random.integers(6)] if random.random() < 0.2 else int(random.integers(200))
        return part(type, count, buffer, offset)

    def data():
        return inline("i32", random.integers(0, 140, count, np.int32))

    def axis():
        return inline("f64", np.float64([0, random.choice([1, 1, -1]), random.choice([4, 4, 9])]))

    def job():
        if kind == 0:
            return peer.job("reduce", "sum", somewhere(), blank("i64", 1))
        if kind == 1:
            return peer.job("convert", None, somewhere(), somewhere("u32"))
        if kind == 2:
            return peer.job("convert", None, data(), blank("i8", count))
        if kind == 3:
            return peer.job(
                "fill", None, scalar("i32", value + (random.random() < 0.2)), somewhere()
            )
        if kind == 4:
            return peer.job("convert", None, data(), somewhere())
        points = inline("f64", random.random(count))
        return peer.job(
            "atomic", "add", scalar("i32", 1), blank("i32", 4), points, axis(), flags=BIN
        )

    return [job() for _ in range(random.integers(1, 12))]


def replies(peer, together):
    buffer, memory = peer.attach(4 * COUNT)
    random, seen = np.random.default_rng(5), []
    for _ in range(200):
        jobs = random_run(random, peer, buffer)
        for message in [jobs] if together else [[job] for job in jobs]:
            peer.send(*message)
        for reply in map(peer.reply_to, jobs):
            seen.append(reply.failure.message if reply.failure else reply.output)
        peer.send(*([KNOWN_FAILED, job[1]] for job in jobs))
        seen.append(bytes(memory))
    return seen


def test_jobs_in_one_message_get_the_replies_of_jobs_sent_singly(scene):
    together = replies(scene.wire(), together=True)
    assert together == replies(scene.wire(), together=False)
    failures = " ".join(each for each in together if isinstance(each, str))
    assert all(cause in failures for cause in ("out of range", "overlaps", "rising", "not fit"))


def test_a_job_like_the_last_does_not_find_a_buffer_that_was_freed_between(scene):
    peer = scene.wire()
    buffer = peer.allocate(4)
    jobs = [peer.job("fill", None, scalar("u8", 1), part("u8", 1, buffer, at)) for at in range(2)]
    peer.send(jobs[0], [FREE, buffer], jobs[1])
    assert peer.reply_to(jobs[0]).failure is None
    assert peer.reply_to(jobs[1]).failure.status == "not_found"
