"""The package as pip installs it, with the library compiled in, used outside the checkout."""

import os
import re
import subprocess
import sys

import pytest
from support.build import ROOT

pytest.importorskip("setuptools", minversion="70.1")


def call(*arguments):
    environment = {**os.environ, "CFLAGS": "-O1"}
    done = subprocess.run(
        [sys.executable, "-m", *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(folder):
    pytest.importorskip("build.env")
    call("build", "--no-isolation", "--outdir", folder, ROOT / "client" / "python")
    (built,) = folder.glob("gpujob-*-cp310-abi3-linux_*.whl")
    return built


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}#subdirectory=client/python"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_package_runs_jobs(source, tmp_path, run_python):
    site = tmp_path / "site"
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
    call("pip", "install", *offline, "--target", site, source(tmp_path))
    script = """
        import gpujob
        print(gpujob.__file__, "libgpujob" in open("/proc/self/maps").read())
        print(gpujob.reduce(gpujob.convert([0.1] * 10, "f16"), "sum"))
    """
    output = run_python(script, PYTHONPATH=str(site), GPUJOB_ENDPOINT="/nonexistent")
    assert output.split() == [str(site / "gpujob" / "__init__.py"), "False", "0.999755859375"]
    assert (site / "gpujob" / "py.typed").exists()
    assert (site / "gpujob" / "_strided_copy.ptx").exists()

    example = "\n".join(re.findall(r"^>>> (.*)", (ROOT / "README.md").read_text(), re.MULTILINE))
    assert "gpujob.reduce" in example
    in_workers = f"""
        import multiprocessing

        def example(_):
            exec({example!r}, {{}})

        example(None)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(example, range(2))
    """
    run_python(in_workers, PYTHONPATH=str(site), GPUJOB_ENDPOINT="/nonexistent")
    through_the_daemon = "import gpujob; print(gpujob.Client().reduce([1, 2], 'sum'))"
    assert run_python(through_the_daemon, PYTHONPATH=str(site)) == "3\n"
