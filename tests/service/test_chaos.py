"""Everything goes wrong, in a seeded order, while workers add floats into a named buffer.

CHAOS_SEEDS=N runs N seeds. Every client is a C program or a bare socket, so that the test also
runs on a build with ThreadSanitizer.
"""

import contextlib
import os
import signal
import time
from random import Random

import pytest
from service.manager import ManagedDaemon
from service.workers import ROUND, Workers
from support.daemon import wait_until

from daemon import faults

pytest.importorskip("zmq")
from service import rogues  # noqa: E402
from support.wire_client import Closed, Failure  # noqa: E402

PASSES, WORKERS = 2, 4
FAULTS = [faults.REJECTED_LAUNCH, faults.STICKY_BEFORE, faults.STICKY_MIDWAY, faults.STICKY_AFTER]


class Chaos:
    def __init__(self, daemon, workers, random):
        self.daemon, self.workers, self.random = daemon, workers, random

    def kill_a_worker(self):
        """Its successor's first jobs fail in each way that the backend can."""
        self.random.choice(self.workers.living).kill()
        self.workers.add(self.random.sample(FAULTS, len(FAULTS)))
        wait_until(lambda: self.workers.all[-1].acknowledged > len(FAULTS) * ROUND, "its faults")

    def kill_the_daemon(self):
        assert self.daemon.stop(signal.SIGKILL) == -signal.SIGKILL
        self.daemon.start()

    def kill_the_daemon_twice(self):
        self.kill_the_daemon()
        time.sleep(self.random.random() / 100)
        self.kill_the_daemon()

    def restart_the_daemon(self):
        assert self.daemon.stop() in (0, 4)  # a worker may fault the device as it drains
        self.daemon.start()

    def stop_the_service(self):
        """That empties the descriptor store, and leaves only the saved state."""
        if self.daemon.stop() == 0:
            self.daemon.empty_store()
        self.daemon.start()

    def kill_the_daemon_behind_a_stopped_worker(self):
        sleeper = self.random.choice(self.workers.living).process
        sleeper.send_signal(signal.SIGSTOP)
        self.kill_the_daemon()
        sleeper.send_signal(signal.SIGCONT)

    def fault_the_device(self):
        job = (
            f"fill --type f16 --value 1 --count 1 --round stochastic --seed {faults.STICKY_BEFORE}"
        )
        assert self.daemon.ctl("submit", *job.split(), status=None).returncode != 0

    @property
    def disasters(self):
        return [
            self.kill_a_worker,
            self.kill_the_daemon,
            self.kill_the_daemon_twice,
            self.restart_the_daemon,
            self.stop_the_service,
            self.kill_the_daemon_behind_a_stopped_worker,
            self.fault_the_device,
        ]

    def strike(self, disaster):
        """Lets a rogue loose, and then the disaster. Afterwards the workers must go on."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(ConnectionError, Closed, Failure):
                self.random.choice(rogues.ALL)(self.daemon, self.random, held)
            time.sleep(self.random.random() / 20)
            if self.random.random() < 0.5:
                held.close()
            disaster()
        self.workers.wait_for_progress()


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_SEEDS", 1))))
@pytest.mark.usefixtures("transport")
def test_no_update_is_lost_or_applied_twice(seed, pytestconfig, tmp_path):
    random = Random(seed)
    daemon = ManagedDaemon(
        "--max-device-memory=64M",
        f"--state-dir={tmp_path}",
        program=faults.TEST_DAEMON,
        backend=pytestconfig.getoption("backend"),
        prefix=["prlimit", "--nofile=256"],
        environment={"GPUJOB_TEST_DELAY_US": "300"},
    )
    with daemon, Workers(daemon, WORKERS, most=WORKERS + PASSES) as workers:
        chaos = Chaos(daemon, workers, random)
        for _ in range(PASSES):
            for disaster in random.sample(chaos.disasters, len(chaos.disasters)):
                chaos.strike(disaster)
        workers.finish_and_audit()
        assert daemon.stop() == 0
        assert "Sanitizer" not in daemon.log and "runtime error" not in daemon.log
