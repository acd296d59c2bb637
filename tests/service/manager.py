"""What gpujobd needs of systemd, for tests that run without root: listeners that are passed in, a
descriptor store and a socket for notifications."""

import fcntl
import os
import signal
import socket
import threading

from support.daemon import Daemon

# Where the daemon's descriptors wait, clear of the numbers that they will get.
_HIGH_DESCRIPTOR = 300


def _moved_high(descriptor):
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
    os.close(descriptor)
    return moved


class ManagedDaemon(Daemon):
    """A Daemon whose `store` (descriptors by name) outlasts `kill` and `stop`, as in a restart."""

    def __init__(self, *arguments, store=None, serves=True, **options):
        self.store = {name: _moved_high(number) for name, number in (store or {}).items()}
        self.notifications = []
        self.serves = serves
        self._listeners = []
        super().__init__(*arguments, **options)

    def start(self):
        if not self._listeners:
            self._open_sockets()
        self.notifications.clear()
        passed = [("socket", listener) for listener in self._listeners] + list(self.store.items())

        def line_up():
            for place, (_, descriptor) in enumerate(passed, 3):
                os.dup2(descriptor, place)

        self._popen |= {"preexec_fn": line_up, "close_fds": False}
        self._popen["env"] |= {
            "LISTEN_FDS": str(len(passed)),
            "LISTEN_FDNAMES": ":".join(name for name, _ in passed),
            "NOTIFY_SOCKET": str(self.folder / "notify"),
        }
        super().start()

    def _open_sockets(self):
        self.command = ["sh", "-c", 'LISTEN_PID=$$ exec "$@"', "sh", *self.command]
        self.endpoint.mkdir()
        for name, kind in (("control", socket.SOCK_SEQPACKET), ("jobs", socket.SOCK_STREAM)):
            listener = socket.socket(socket.AF_UNIX, kind)
            listener.bind(str(self.endpoint / name))
            listener.listen(4096)
            self._listeners.append(_moved_high(listener.detach()))
        self._notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notify.bind(str(self.folder / "notify"))
        self._caught_up = threading.Semaphore(0)
        self._listening = threading.Thread(target=self._listen, daemon=True)
        self._listening.start()

    def _listen(self):
        while True:
            message, descriptors, _, _ = socket.recv_fds(self._notify, 4096, 1)
            if not message:
                return
            lines = message.decode().splitlines()
            name = dict(line.split("=", 1) for line in lines).get("FDNAME")
            if "FDSTORE=1" in lines:
                assert "FDPOLL=0" in lines and name not in self.store
                self.store[name] = _moved_high(descriptors.pop())
            elif "FDSTOREREMOVE=1" in lines and name in self.store:
                os.close(self.store.pop(name))
            elif "CAUGHT_UP=1" in lines:
                self._caught_up.release()
            for barrier in descriptors:
                os.close(barrier)
            self.notifications += lines

    def catch_up(self):
        """Waits until all that the daemon has sent so far has been handled."""
        self._notify.sendto(b"CAUGHT_UP=1", str(self.folder / "notify"))
        assert self._caught_up.acquire(timeout=60)

    def _serves(self):
        assert self.process.poll() is None, f"the daemon ended as it started:\n{self.log}"
        return not self.serves or "READY=1" in self.notifications

    def stop(self, number=signal.SIGTERM):
        status = super().stop(number)
        self.catch_up()
        return status

    def empty_store(self):
        while self.store:
            os.close(self.store.popitem()[1])

    def _clean_up(self):
        super()._clean_up()
        self._notify.shutdown(socket.SHUT_RD)
        self._listening.join()
        self._notify.close()
        for descriptor in (*self._listeners, *self.store.values()):
            os.close(descriptor)
