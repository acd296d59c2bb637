"""A WireClient that moves to a ring, written from docs/protocol.md alone."""

import mmap
import socket

import msgpack
import numpy as np
import zmq

from .wire_client import PACKET_LIMIT, WireClient

RING_BYTES, LINE, HEADER = 128 << 10, 64, 8
LARGEST = RING_BYTES - LINE - HEADER
FIELD = 1 << 24


def header(position, size, by_socket):
    return position // RING_BYTES % (1 << 16) << 48 | by_socket % FIELD << 24 | size


def end_of_entry(position, size):
    return position + -(-(HEADER + size) // LINE) * LINE


class Ring:
    """One direction. NumPy reads and writes an aligned word whole, and x86 keeps their order."""

    def __init__(self, memory, offset):
        self.counters = np.frombuffer(memory, np.uint64, 32, offset)  # taken, and at 16 sleeps_at
        self.bytes = np.frombuffer(memory, np.uint8, RING_BYTES, offset + 256)
        self.words = self.bytes.view(np.uint64)
        self.position = 0

    def word_at(self, position):
        return position % RING_BYTES // HEADER

    def _body(self, size):
        return np.arange(self.position + HEADER, self.position + HEADER + size) % RING_BYTES

    def write_body(self, message):
        """Returns False if there is no room."""
        end = end_of_entry(self.position, len(message))
        if end - int(self.counters[0]) >= RING_BYTES:
            return False
        self.words[self.word_at(end)] = 0
        self.bytes[self._body(len(message))] = np.frombuffer(message, np.uint8)
        return True

    def publish(self, size, by_socket):
        self.words[self.word_at(self.position)] = header(self.position, size, by_socket)
        self.position = end_of_entry(self.position, size)

    def take(self):
        word = int(self.words[self.word_at(self.position)])
        size = word % FIELD
        if not size or word >> 48 != header(self.position, 0, 0) >> 48:
            return None
        message = self.bytes[self._body(size)].tobytes()
        self.counters[0] = self.position = end_of_entry(self.position, size)
        return message


class RingClient(WireClient):
    """It rings the bell for every entry, which needs no fence."""

    bell = None

    def __init__(self, endpoint, at_once=True, **options):
        super().__init__(endpoint, **options)
        self.sent_by_socket = self.replies_by_ring = self.replies_by_socket = 0
        try:
            if at_once:
                self.send_by_socket(self.message())
                self.move_to_ring()
        except BaseException:
            self.close()
            raise

    def move_to_ring(self):
        self.bell = socket.socket(fileno=self.request("ring")["descriptor"])
        packet, (memfd,), _, _ = socket.recv_fds(self.bell, PACKET_LIMIT, 1)
        self.memfd = open(memfd, "r+b")  # noqa: SIM115
        self.memory = mmap.mmap(memfd, msgpack.unpackb(packet)["bytes"])
        self.job_ring, self.reply_ring = Ring(self.memory, 0), Ring(self.memory, 256 + RING_BYTES)

    def close(self):
        super().close()
        if self.bell:
            self.bell.close()
            self.memfd.close()

    def send_by_socket(self, message):
        self.jobs.send(message)
        self.sent_by_socket += 1

    def ring_bell(self):
        try:
            self.bell.send(b"\0", socket.MSG_DONTWAIT)
        except (BlockingIOError, ConnectionError):
            return

    def send_message(self, message):
        if self.bell and self.job_ring.write_body(message):
            self.job_ring.publish(len(message), self.sent_by_socket)
            self.ring_bell()
        else:
            self.send_by_socket(message)

    def _ask_for_bell(self):
        self.reply_ring.counters[16] = self.reply_ring.position
        try:
            self.bell.recv(4096, socket.MSG_DONTWAIT)  # with the system call for a fence
        except (BlockingIOError, ConnectionError):
            return

    def receive_message(self):
        while self.bell:
            self._ask_for_bell()
            if message := self.reply_ring.take():
                self.replies_by_ring += 1
                return message
            watched = [self.jobs, self.control.fileno(), self.bell.fileno()]
            ready = zmq.select(watched, [], [], self.timeout)[0]
            assert ready, "timed out waiting for a reply"
            if ready != [self.bell.fileno()]:
                break
        self.replies_by_socket += 1
        return super().receive_message()
