"""make install, make uninstall and make deb."""

import os
import subprocess

import pytest
from service.installation import is_sanitized, make, require
from support.build import BUILD, ROOT


def output_of(*command, **run):
    return subprocess.check_output([str(word) for word in command], text=True, **run)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_install_and_uninstall(tmp_path):
    settings = [f"DESTDIR={tmp_path}", "PREFIX=/opt/gpujob"]
    prefix = tmp_path / "opt/gpujob"
    make("install", *settings)
    assert files_in(prefix) >= {
        "bin/gpujobd",
        "bin/gpujobctl",
        "include/gpujob.h",
        "lib/libgpujob.so.0",
        "lib/pkgconfig/gpujob.pc",
        "lib/systemd/system/gpujobd@.socket",
        "lib/systemd/user/gpujobd@.service",
        "lib/sysusers.d/gpujob.conf",
        "share/man/man1/gpujobd.1",
        "share/man/man1/gpujobctl.1",
        "share/man/man3/gpujob.3",
    }
    unit = (prefix / "lib/systemd/system/gpujobd@.service").read_text()
    assert "ExecStart=/opt/gpujob/bin/gpujobd " in unit
    output_of(prefix / "bin/gpujobd", "--backend", "cpu", "--", prefix / "bin/gpujobctl", "status")
    make("uninstall", *settings)
    assert not files_in(tmp_path)


@pytest.fixture(scope="module")
def units(tmp_path_factory):
    require("systemd-analyze")
    prefix = tmp_path_factory.mktemp("prefix")
    make("install-daemon", f"PREFIX={prefix}")
    return prefix / "lib/systemd"


@pytest.mark.parametrize("manager", ["system", "user"])
def test_the_units_are_valid(units, manager, tmp_path):
    command = ["systemd-analyze", f"--{manager}", "verify", "--recursive-errors=no", "--man=no"]
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(tmp_path)}
    assert output_of(*command, *(units / manager).iterdir(), env=environment) == ""


def test_no_unit_can_hold_a_start_up_for_ever(units):
    for service in units.glob("*/*.service"):
        text = service.read_text()
        assert "Type=oneshot" not in text or "\nTimeoutStartSec=" in text, service.name
        assert "=infinity" not in text


def test_the_service_is_hardened(units):
    service = units / "system/gpujobd@.service"
    assert output_of("systemd-analyze", "security", "--offline=true", "--threshold=25", service)


def test_the_packages_run_a_job_and_build_the_example(tmp_path):
    require("dpkg-deb", "dpkg-shlibdeps", "pkg-config", "cc")
    if is_sanitized():
        pytest.skip("a sanitized build is not packaged")
    make("deb")
    packages = {path.name.split("_")[0]: path for path in (BUILD / "deb").glob("*.deb")}
    assert set(packages) == {"gpujob-client", "gpujob-daemon", "gpujob-dev"}
    needs = output_of("dpkg-deb", "--field", packages["gpujob-client"], "Depends")
    assert "libzmq" in needs and "cuda" not in needs and "nvidia" not in needs
    for package in packages.values():
        output_of("dpkg-deb", "--extract", package, tmp_path)

    (libraries,) = (path.parent for path in tmp_path.rglob("libgpujob.so"))
    assert b"libcuda.so" not in (libraries / "libgpujob.so").read_bytes()
    environment = {
        "PATH": f"{tmp_path}/usr/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(libraries),
        "PKG_CONFIG_PATH": str(libraries / "pkgconfig"),
        "PKG_CONFIG_SYSROOT_DIR": str(tmp_path),
    }
    run = {"env": environment, "cwd": tmp_path}
    private = ["gpujobd", "--backend", "cpu", "--"]
    job = ["gpujobctl", "submit", "convert", "--to", "f16", "--bits", "-"]
    assert output_of(*private, *job, input="1\n0.1\n", **run).split() == ["0x3c00", "0x2e66"]

    flags = output_of("pkg-config", "--cflags", "--libs", "gpujob", **run).split()
    for example in (ROOT / "client/examples").glob("*.c"):
        output_of("cc", example, *flags, "-o", example.stem, **run)
        assert output_of(*private, tmp_path / example.stem, **run)
