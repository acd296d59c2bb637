"""The installed units under a real systemd, on the CPU backend."""

import shutil

import pytest
from service.installation import make
from service.systemd import boot
from support.daemon import wait_until

from daemon import faults

SERVICE, SOCKET = "gpujobd@0.service", "gpujobd@0.socket"
MEMBER = {"user": 61001, "groups": "gpujob"}

# The leak checker needs ptrace, which the unit forbids.
DROP_IN = """[Service]
Environment="GPUJOBD_OPTIONS=--backend cpu" ASAN_OPTIONS=detect_leaks=0
WatchdogSec=2s
"""


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """An installation whose daemon can be made to fault."""
    folder = tmp_path_factory.mktemp("tree")
    make("install", f"DESTDIR={folder}", "PREFIX=/usr")
    shutil.copy(faults.TEST_DAEMON, folder / "usr/bin/gpujobd")
    drop_ins = folder / "usr/lib/systemd/system/gpujobd@.service.d"
    drop_ins.mkdir()
    (drop_ins / "test.conf").write_text(DROP_IN)
    return folder


@pytest.fixture
def systemd(tree):
    with boot(tree) as booted:
        booted.run("systemctl", "start", SOCKET)
        yield booted
        print(booted.journal())


def ctl(systemd, line, **options):
    return systemd.run("gpujobctl", *line.split(), **{**MEMBER, **options})


def cause(systemd, fault):
    line = f"submit fill --type f16 --value 1 --count 1 --round stochastic --seed {fault}"
    return ctl(systemd, line, status=None)


def test_a_named_buffer_survives_everything(systemd):
    def add_and_check():
        nonlocal total
        total += 1
        ctl(systemd, "submit atomic --op add --index - --value 1 @counts", input="1")
        assert ctl(systemd, "submit convert --to i64 @counts").stdout.split() == ["0", str(total)]

    def restarts_become(count):
        wait_until(lambda: systemd.show(SERVICE, "NRestarts") == str(count), "a restart")

    assert systemd.show(SERVICE, "ActiveState") == "inactive"
    ctl(systemd, "buffer create counts --type i64 --count 2")
    assert systemd.show(SERVICE, "ActiveState") == "active"
    assert systemd.show(SERVICE, "StatusText").startswith("Serving on CPU")
    total = 0
    add_and_check()

    systemd.run("systemctl", "kill", "--signal=KILL", SERVICE)
    restarts_become(1)
    add_and_check()

    assert cause(systemd, faults.HANG).returncode != 0
    restarts_become(2)
    assert "Watchdog timeout" in systemd.journal()
    add_and_check()

    process = systemd.show(SERVICE, "MainPID")
    assert cause(systemd, faults.STICKY_BEFORE).returncode == 4
    add_and_check()
    assert systemd.show(SERVICE, "MainPID") == process
    assert "starting afresh" in systemd.journal("--priority=err")
    assert "serving on" not in systemd.journal("--priority=notice")

    systemd.run("systemctl", "restart", SERVICE)
    add_and_check()

    systemd.run("systemctl", "stop", SERVICE)
    assert systemd.show(SERVICE, "Result") == "success"
    assert "saved the named buffer 61001/counts" in systemd.journal()
    assert systemd.path("/var/lib/gpujob/0").stat().st_mode & 0o777 == 0o700
    add_and_check()
    assert "loaded the named buffer 61001/counts" in systemd.journal()


def test_only_the_group_connects_and_removal_empties_the_store(systemd):
    assert "denied" in ctl(systemd, "status", groups="", status=None).stderr
    ctl(systemd, "buffer create brief --type u8 --count 1")
    assert systemd.show(SERVICE, "NFileDescriptorStore") == "2"
    ctl(systemd, "buffer remove brief")
    wait_until(lambda: systemd.show(SERVICE, "NFileDescriptorStore") == "1", "the removal")
