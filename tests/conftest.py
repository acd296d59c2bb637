"""Options, markers and fixtures for all the tests. The helpers are in support/."""

import os
import shlex
import signal
from pathlib import Path

import hypothesis
import pytest
from support.build import ROOT, python_environment
from support.daemon import Daemon

hypothesis.settings.register_profile(
    "gpujob",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("gpujob")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=["auto", "cuda", "cpu"],
        default="auto",
        help="the backend of the daemon that the tests share",
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """xdist's workers are Python processes too, and this one then runs no tests."""
    os.environ.update(python_environment())


@pytest.fixture(scope="session")
def daemon(pytestconfig):
    """The daemon that the tests share. It must end cleanly, or the run fails with its log."""
    prefix = shlex.split(os.environ.get("GPUJOB_DAEMON_PREFIX", ""))
    with Daemon(backend=pytestconfig.getoption("backend"), prefix=prefix) as shared:
        yield shared


@pytest.fixture(scope="session")
def client(daemon):
    with daemon.connect() as connected:
        yield connected


@pytest.fixture(scope="session")
def backend(client):
    """The shared daemon's backend: "cuda" or "cpu"."""
    return client.device.backend


@pytest.fixture(scope="session")
def cpu_client(client, backend):
    """A client of the CPU backend, to compare the GPU's bits with."""
    if backend == "cpu":
        yield client
        return
    with Daemon(backend="cpu") as reference, reference.connect() as connected:
        yield connected


@pytest.fixture(scope="session")
def ctl(daemon):
    """Runs gpujobctl against the shared daemon; see Daemon.ctl."""
    return daemon.ctl


@pytest.fixture(params=["zeromq", "ring"])
def transport(request, monkeypatch):
    """Runs a test twice. Other tests' connections move to a ring when they get busy."""
    monkeypatch.setenv("GPUJOB_RING", "always" if request.param == "ring" else "never")
    return request.param


@pytest.fixture(scope="session")
def vectors():
    """The folder of public test vectors."""
    folder = Path(os.environ.get("GPUJOB_VECTORS", ROOT.parent / "shared" / "vectors"))
    if not folder.is_dir():
        pytest.skip(f"no test vectors in {folder}; GPUJOB_VECTORS names their folder")
    return folder


@pytest.fixture(autouse=True)
def _skip_without_gpu(request):
    if request.node.get_closest_marker("gpu") and request.getfixturevalue("backend") != "cuda":
        pytest.skip("needs the cuda backend")


@pytest.fixture(autouse=True)
def _signals_are_not_ignored():
    """A script's background job ignores SIGINT, and nohup SIGHUP. Their children would too."""
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL}
    previous = {number: signal.signal(number, action) for number, action in usual.items()}
    yield
    for number, action in previous.items():
        signal.signal(number, action)
