"""Clients that misbehave. Each takes a daemon, a seeded random.Random and an ExitStack that holds
what it leaves open. The daemon may cut any of them off, at any point."""

import socket

import msgpack
import zmq
from service.control import ALLOCATE, Control
from support.ring_client import RingClient

FILL, U8 = 2, 13


def _greet(daemon, held):
    control = held.enter_context(Control(daemon))
    return control, control.hello()


def _send_entries(daemon, held, messages):
    _, token = _greet(daemon, held)
    jobs = held.enter_context(zmq.Context.instance().socket(zmq.DEALER))
    jobs.linger, jobs.rcvhwm, jobs.reconnect_ivl = 0, 1, 2**31 - 1
    jobs.connect(f"ipc://{daemon.endpoint}/jobs")
    for message in messages:
        jobs.send(msgpack.packb(token) + message, zmq.DONTWAIT)


def _fill(number, count):
    return msgpack.packb([FILL, number, 0, [[1, U8, 1], [2, U8, count]]])


def never_read(daemon, random, held):
    _send_entries(daemon, held, [_fill(number, 60000) for number in range(random.randint(1, 400))])


def ignore_credit(daemon, random, held):
    _send_entries(daemon, held, [b"".join(_fill(number, 1) for number in range(10000))])


def send_garbage_jobs(daemon, random, held):
    damaged = bytearray(b"".join(_fill(number, 100) for number in range(20)))
    damaged[random.randrange(len(damaged))] = random.randrange(256)
    _send_entries(daemon, held, [damaged, random.randbytes(100)])


def scribble_on_a_ring(daemon, random, held):
    peer = held.enter_context(RingClient(daemon.endpoint))
    for number in range(20):
        peer.send_message(peer.message() + _fill(number, 10000))
        peer.memory.seek(random.randrange(4096))
        peer.memory.write(random.randbytes(64))


def send_garbage_requests(daemon, random, held):
    control, _ = _greet(daemon, held)
    socket.send_fds(control, [random.randbytes(random.randint(1, 5000))], [0, 1, 2])


def speak_no_zeromq(daemon, random, held):
    jobs = held.enter_context(socket.socket(socket.AF_UNIX))
    jobs.connect(str(daemon.endpoint / "jobs"))
    jobs.send(random.randbytes(200))


def take_all_connections(daemon, random, held):
    while True:
        _greet(daemon, held)


def take_all_memory(daemon, random, held):
    control, _ = _greet(daemon, held)
    while True:
        control.ask(ALLOCATE, bytes=8 << 20)


ALL = [
    never_read,
    ignore_credit,
    send_garbage_jobs,
    scribble_on_a_ring,
    send_garbage_requests,
    speak_no_zeromq,
    take_all_connections,
    take_all_memory,
]
