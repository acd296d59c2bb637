"""Stopping a daemon, which stands in for a slow job, and interrupting a wait."""

import contextlib
import os
import signal
import threading


@contextlib.contextmanager
def stopped(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
    try:
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


@contextlib.contextmanager
def soon(action):
    timer = threading.Timer(0.1, action)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
