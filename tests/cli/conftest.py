import shlex

import pytest


@pytest.fixture
def run(ctl, tmp_path, monkeypatch):
    """Runs a gpujobctl command line in an empty folder, which is also the test's own."""
    monkeypatch.chdir(tmp_path)
    return lambda line, **options: ctl(*shlex.split(line), **options)


@pytest.fixture
def words(run):
    """The words that a command prints."""
    return lambda line, **options: run(line, **options).stdout.split()


@pytest.fixture
def refusal(run):
    """The message of a command that must fail and print no result."""

    def refused(line, status=1, **options):
        done = run(line, status=status, **options)
        assert not done.stdout
        return done.stderr

    return refused


@pytest.fixture
def named(run):
    """Creates a named buffer for one test."""
    names = []

    def create(name, options):
        run(f"buffer create {name} {options}")
        names.append(name)

    yield create
    for name in names:
        run(f"buffer remove {name}", status=None)


@pytest.fixture
def cases(vectors):
    """Small files with the traits of public bug reports."""
    folder = vectors.parent / "cases"
    if not folder.is_dir():
        pytest.skip(f"no cases in {folder}")
    return folder
