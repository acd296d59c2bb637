"""What the conformance tests share."""

import os
import shlex

import numpy as np
import pytest
from support.daemon import Daemon


@pytest.fixture(scope="session")
def client(pytestconfig):
    """A client whose every job reaches the device, however small."""
    backend = pytestconfig.getoption("backend")
    prefix = shlex.split(os.environ.get("GPUJOB_DAEMON_PREFIX", ""))
    with Daemon("--always-device", backend=backend, prefix=prefix) as own, own.connect() as client:
        yield client
        assert client.status()["launches"]["on_host_total"] == 0


@pytest.fixture
def random():
    return np.random.default_rng(7)
