import os
import subprocess
import sys
import textwrap
import uuid

import pytest
from support.build import python_environment
from support.daemon import Daemon


@pytest.fixture
def default_daemon(daemon, monkeypatch):
    """Points the package's own functions at the shared daemon."""
    monkeypatch.setenv("GPUJOB_ENDPOINT", str(daemon.endpoint))


@pytest.fixture
def own_daemon():
    """A daemon that the test may stop or kill."""
    with Daemon() as daemon:
        yield daemon


@pytest.fixture
def named(client):
    """Creates named arrays, and removes them after the test."""
    names = []

    def create(shape, type):
        array = client.create_named(f"test-{uuid.uuid4().hex}", shape, type)
        names.append(array.name)
        return array

    yield create
    for name in names:
        client.remove_named(name)


@pytest.fixture
def run_python(daemon, tmp_path):
    """Runs a script, given as text or as a path, outside the checkout. Returns what it printed."""

    def run(script, python=sys.executable, **environment):
        if isinstance(script, str):
            (tmp_path / "script.py").write_text(textwrap.dedent(script))
            script = tmp_path / "script.py"
        environment = python_environment(
            **{"GPUJOB_ENDPOINT": os.fspath(daemon.endpoint), **environment}
        )
        done = subprocess.run(
            [python, script], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
