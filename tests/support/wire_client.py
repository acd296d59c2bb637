"""A client on pyzmq and msgpack, written from docs/protocol.md alone.

It checks nothing that it sends, so that tests can also use it to break the page's rules.
"""

import fcntl
import itertools
import json
import mmap
import os
import socket
import struct
from typing import NamedTuple

import msgpack
import zmq


def _numbered(names, first=1):
    return {name: number for number, name in enumerate(names.split(), first) if name != "-"}


def _name_of(number, table):
    return next(name for name in table if table[name] == number)


VERBS = _numbered("hello recall attach allocate create open accept remove export status ring")
KINDS = _numbered("convert fill reduce atomic scale")
TYPES = _numbered(
    "f64 f32 f16 bf16 e4m3fn e5m2 e4m3fnuz e5m2fnuz i8 i16 i32 i64 u8 u16 u32 u64 bool"
)
OPS = _numbered(
    "sum mean var std norm min max absmax argmin argmax stats add and or xor exchange cas "
    "quantize quantize_with dequantize dot sqdist dist maxdiff"
)
OPTIONS = _numbered(
    "flags round overflow deadline outer length inner base seed stride ddof tile_rows tile_columns"
    " format",
    first=0,
)
ROUNDS = _numbered("nearest zero up down stochastic")
OVERFLOWS = _numbered("error saturate ieee wrap", first=0)
STATUSES = _numbered(
    "invalid does_not_fit bad_index fraction empty not_finite bad_state input_failed cancelled "
    "timed_out - limit device_error - disconnected recovering buffer_lost buffer_interrupted "
    "not_found exists denied protocol_error system_error"
)
STAGES = _numbered("none validate allocate copy launch execute", first=0)
EFFECTS = {"ran": 0, "did not run": 1, "may have run": 2}
BITS, SKIP_NAN, TO_STATE, FROM_STATES, RELAXED, BIN = 1, 2, 4, 8, 16, 32
FREE, CANCEL, KNOWN_FAILED = 64, 65, 66
PACKET_LIMIT = 4096


def scalar(type, bits):
    return [1, TYPES[type], bits]


def inline(type, array):
    """An operand with a NumPy array's data."""
    return [2, TYPES[type], array.size, array.tobytes()]


def blank(type, count):
    """An inline operand for the job to write."""
    return [2, TYPES[type], count]


def part(type, count, buffer, offset=0):
    """A slice of a buffer."""
    return [3, TYPES[type], count, buffer, offset]


def sealed_memfd(size, seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW):
    descriptor = os.memfd_create("wire-client", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
    return descriptor


class Failure(Exception):
    def __init__(self, fields):
        status, stage, effect, self.message = fields[:4]
        super().__init__(self.message)
        self.status = _name_of(status, STATUSES)
        self.stage = _name_of(stage, STAGES)
        self.effect = _name_of(effect, EFFECTS)
        self.device_code, self.device_name, self.device_text = fields[4:7]
        self.bad_count, self.first_bad_index, self.first_bad_type, self.first_bad_bits = fields[
            7:11
        ]


class Closed(Exception):
    """The connection has ended. `last_word` is the daemon's reason, a Failure, if it gave one."""

    def __init__(self, last_word=None):
        super().__init__(last_word)
        self.last_word = last_word


class Reply(NamedTuple):
    id: int
    failure: Failure | None = None
    output: bytes | None = None
    extra: bytes | None = None
    clamped: int = 0
    flushed: int = 0
    left_out: int = 0


class WireClient:
    """With `version=None` it connects the control socket and says nothing."""

    def __init__(self, endpoint, version=1, timeout=30):
        self.endpoint, self.timeout = endpoint, timeout
        self._ids = itertools.count(1)
        self._replies = {}
        self.jobs = None
        self.control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        try:
            self.control.settimeout(timeout)
            self.control.connect(f"{endpoint}/control")
            if version is not None:
                self.welcome = self.request("hello", version=version)
                self.token = self.welcome["token"]
                self.jobs = self.job_socket()
        except BaseException:
            self.close()
            raise

    def job_socket(self):
        jobs = zmq.Context.instance().socket(zmq.DEALER)
        jobs.linger, jobs.reconnect_ivl, jobs.sndhwm, jobs.rcvhwm = 0, 2**31 - 1, 0, 0
        jobs.connect(f"ipc://{self.endpoint}/jobs")
        return jobs

    def close(self):
        self.control.close()
        if self.jobs:
            self.jobs.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def request(self, verb, descriptor=None, **fields):
        """Returns the response, with any descriptor under "descriptor". Raises Failure."""
        packet = {"verb": VERBS.get(verb, verb), "id": next(self._ids), **fields}
        socket.send_fds(self.control, [msgpack.packb(packet)], [descriptor] if descriptor else [])
        response = self.response()
        assert response["id"] == packet["id"]
        if "failure" in response:
            raise Failure(response["failure"])
        return response

    def response(self):
        """The next packet on the control socket. Raises Closed."""
        try:
            packet, descriptors, _, _ = socket.recv_fds(self.control, PACKET_LIMIT, 1)
        except ConnectionResetError:
            raise Closed() from None
        if not packet:
            raise Closed()
        response = msgpack.unpackb(packet)
        if not response.get("id"):
            raise Closed(Failure(response["failure"]))
        return response | {"descriptor": descriptors[0]} if descriptors else response

    def _read_memfd(self, verb, **fields):
        with open(self.request(verb, **fields)["descriptor"], "rb") as memfd:
            memfd.seek(0)
            return memfd.read()

    def status(self):
        return json.loads(self._read_memfd("status"))

    def recall(self, token):
        """`left_out` by id, for the lost connection's atomic jobs that took effect."""
        return dict(struct.iter_unpack("<QQ", self._read_memfd("recall", token=token)))

    def attach(self, size):
        """A new host buffer: its number and its mapping."""
        with open(sealed_memfd(size), "r+b") as memfd:
            buffer = self.request("attach", memfd.fileno(), bytes=size).get("buffer", 0)
            return buffer, mmap.mmap(memfd.fileno(), size)

    def allocate(self, size):
        return self.request("allocate", bytes=size).get("buffer", 0)

    def job(self, kind, op, *operands, **options):
        """An entry for `send`, whose id is its element 1. Options go by the names in OPTIONS."""
        names = {"round": ROUNDS, "overflow": OVERFLOWS}
        keyed = {OPTIONS[key]: names.get(key, {}).get(each, each) for key, each in options.items()}
        entry = [KINDS[kind], next(self._ids), OPS[op] if op else 0, list(operands)]
        return [*entry, keyed] if keyed else entry

    def message(self, *entries):
        return b"".join(map(msgpack.packb, (self.token, *entries)))

    def send(self, *entries):
        """Sends jobs and notes as one message."""
        self.send_message(self.message(*entries))

    def send_message(self, message):
        self.jobs.send(message)

    def reply_to(self, job):
        """Waits for a job's reply. Raises Closed."""
        while job[1] not in self._replies:
            self._receive()
        return self._replies.pop(job[1])

    def receive_message(self):
        ready = zmq.select([self.jobs, self.control], [], [], self.timeout)[0]
        assert ready, "timed out waiting for a reply"
        if self.jobs not in ready:
            raise AssertionError(f"a response that nothing asked for: {self.response()}")
        return self.jobs.recv()

    def _receive(self):
        unpacker = msgpack.Unpacker()
        unpacker.feed(self.receive_message())
        for fields in unpacker:
            reply = Reply(*fields[: len(Reply._fields)])
            assert reply.id not in self._replies, "a second reply to one job"
            self._replies[reply.id] = reply._replace(
                failure=reply.failure and Failure(reply.failure)
            )

    def run(self, kind, op, *operands, **options):
        """Runs one job, and returns its Reply. Raises Failure."""
        job = self.job(kind, op, *operands, **options)
        self.send(job)
        reply = self.reply_to(job)
        if reply.failure:
            raise reply.failure
        return reply
