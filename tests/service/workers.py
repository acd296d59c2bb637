"""Runs copies of worker.c, and audits the named buffer that they add to."""

import math
import signal
import subprocess

import numpy as np
from support.build import BUILD
from support.daemon import PATIENCE, wait_until

SHARED, FEW, MARKS, ROUND, LARGE_EVERY = 20000, 8, 1 << 17, 8, 32  # as in worker.c


def terms_of(worker):
    number = np.arange(MARKS)
    exponent = np.where(number % LARGE_EVERY, (7 * number + worker) % 41 * 4 - 80, 0)
    return np.ldexp(np.where(number % 2, -1, 1) * (1 + number % 96) / 97, exponent)


class Worker:
    def __init__(self, daemon, number, seeds):
        self.number = number
        self.killed = False
        self._progress = daemon.folder / f"worker-{number}"
        with open(self._progress, "w") as progress:
            command = [BUILD / "tests" / "worker", *map(str, (number, *seeds))]
            self.process = subprocess.Popen(command, env=daemon.environment, stdout=progress)

    @property
    def acknowledged(self):
        return self._progress.read_text().count("\n") * ROUND

    def kill(self):
        assert not self.process.poll(), f"worker {self.number} gave up"
        self.killed = True
        self.process.kill()
        self.process.wait()


class Workers:
    """Creates the buffer, with room for `most` workers in all, and starts `count` of them."""

    def __init__(self, daemon, count, most=None):
        self._daemon = daemon
        self.most = most or count
        cells = SHARED + self.most * MARKS
        daemon.ctl("buffer", "create", "totals", "--type", "f64", "--count", cells)
        self.all = []
        for _ in range(count):
            self.add()

    def add(self, seeds=()):
        self.all.append(Worker(self._daemon, len(self.all), seeds))

    @property
    def living(self):
        return [worker for worker in self.all if not worker.killed]

    def wait_for_progress(self):
        """Waits until every living worker has finished a round that it began after now."""
        goals = {worker: worker.acknowledged + 2 * ROUND for worker in self.living}

        def reached():
            assert not any(worker.process.poll() for worker in goals), "a worker gave up"
            return all(worker.acknowledged >= min(goal, MARKS) for worker, goal in goals.items())

        wait_until(reached, "the workers to make progress")

    def finish_and_audit(self):
        """Requires each acknowledged job exactly once, and any other wholly in or wholly out."""
        self.wait_for_progress()
        for worker in self.living:
            worker.process.send_signal(signal.SIGTERM)
        assert [worker.process.wait(PATIENCE) for worker in self.living] == [0] * len(self.living)

        saved = self._daemon.folder / "totals.npy"
        self._daemon.ctl("submit", "convert", "--to", "f64", "@totals", "-o", saved)
        shared, marks = np.split(np.load(saved), [SHARED])
        marks = marks.reshape(self.most, MARKS)
        for worker in self.all:
            own, certain = marks[worker.number], worker.acknowledged
            possible = certain + (ROUND if worker.killed else 0)
            assert own[:certain].all() and not own[possible:].any()
            assert ((own == 0) | (own == terms_of(worker.number))).all()
        assert (shared[:FEW] == math.fsum(marks.flat)).all()
        assert (shared[FEW:] == math.fsum(marks[:, ::LARGE_EVERY].flat)).all()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        for worker in self.all:
            worker.process.kill()
            worker.process.wait()
