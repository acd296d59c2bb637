"""Runs this folder's cmocka programs, the example and the demo."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from service.installation import is_sanitized
from support.build import BUILD, ROOT

PROGRAMS = sorted(
    path.stem.removesuffix("_test") for path in Path(__file__).parent.glob("*_test.c")
)
ON_BOTH_TRANSPORTS = ["buffers", "fork", "jobs", "process", "recovery"]


def run(command, environment):
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_program(name):
    run([BUILD / "tests" / f"library-{name}"], {**os.environ, "GPUJOB_BUILD": str(BUILD)})


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in ON_BOTH_TRANSPORTS])
def test_program(name):
    run_program(name)


@pytest.mark.parametrize("name", ON_BOTH_TRANSPORTS)
def test_program_on(name, transport):
    run_program(name)


def test_example(daemon):
    output = run([BUILD / "examples" / "sum"], daemon.environment)
    assert output == "1e100 + 0.1 - 1e100 = 0.1\nas f16: 0x2e66\n"


def test_demo(daemon, backend):
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
    output = run([ROOT / "client" / "examples" / "demo"], {**daemon.environment, "PATH": path})
    assert f"on the {backend} backend" in output
    assert output.endswith("Every result is right.\n")


def test_library_exports_only_its_header_and_needs_no_cuda():
    library = BUILD / "lib" / "libgpujob.so"
    header = (ROOT / "client" / "gpujob.h").read_text()
    listing = run(["nm", "--dynamic", "--defined-only", "--format=posix", library], os.environ)
    symbols = [line.split()[0] for line in listing.splitlines() if line.split()[1] == "T"]
    assert "gpujob_run@@GPUJOB_0.1" in symbols
    assert [name for name in symbols if f"{name.partition('@@')[0]}(" not in header] == []
    assert "cuda" not in run(["readelf", "--dynamic", library], os.environ)


def test_the_manual_names_every_function_and_its_example_runs(daemon, tmp_path):
    page = (ROOT / "client" / "lib" / "gpujob.3.scd").read_text()
    header = (ROOT / "client" / "gpujob.h").read_text()
    assert {
        name for name in re.findall(r"(gpujob_\w+)\(", header) if f"*{name}*" not in page
    } == set()
    if is_sanitized():
        return
    source, program = tmp_path / "example.c", tmp_path / "example"
    source.write_text(page.split("```")[1].replace("\\\\", "\\"))
    library = [f"-L{BUILD}/lib", "-lgpujob", f"-Wl,-rpath,{BUILD}/lib"]
    run(["cc", source, f"-I{ROOT}/client", *library, "-o", program], os.environ)
    assert run([program], daemon.environment) == "0.1\n"
