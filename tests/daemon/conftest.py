import contextlib

import pytest
from daemon.faults import TEST_DAEMON
from daemon.scene import Scene
from support.daemon import Daemon


@pytest.fixture
def start(backend):
    """Starts a test daemon with these options, and returns its Scene."""
    with contextlib.ExitStack() as stack:

        def starter(*options, **keywords):
            keywords = {"program": TEST_DAEMON, "backend": backend, **keywords}
            daemon = stack.enter_context(Daemon(*options, **keywords))
            return stack.enter_context(Scene(daemon))

        yield starter


@pytest.fixture(scope="module")
def _shared_daemon(backend):
    with Daemon(program=TEST_DAEMON, backend=backend) as daemon:
        yield daemon


@pytest.fixture
def scene(_shared_daemon):
    """A Scene on an idle test daemon with the default limits."""
    with Scene(_shared_daemon) as scene:
        yield scene
