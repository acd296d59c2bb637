"""Runs the examples of the README and the docs, each page under its own daemon in a scratch folder.

A block's language says what becomes of it:

    sh        is run, and must succeed
    console   its lines that start with "$ " are run, and must print the others, on either stream;
              only the last may fail, with a message
    python    is run, after the page's earlier ones in the same process
    pycon     likewise, as a doctest
    c         is compiled and run if it has a main function
    bash, py  cannot run here: it installs, downloads, builds, or needs systemd or a GPU
    others    is not a command

The folder has the checkout's `client`, the build's `bin` and `lib`, and a small `model`.
"""

import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from cli.files import normal, save_model
from support.build import BUILD, ROOT, python_environment
from support.daemon import Daemon

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)

# A doctest works on a copy of the names, so later blocks need them copied back.
DOCTEST = """
import doctest
session = doctest.DocTestParser().get_doctest({!r}, globals(), "pycon", None, 0)
assert not doctest.DocTestRunner().run(session, clear_globs=False).failed
globals().update(session.globs)
"""
COMPILE_AND_RUN = """
cc -Wall -Werror example.c -Iclient -Lbuild/lib -lgpujob -Wl,-rpath,"$PWD/build/lib" -o example
./example
"""


def furnish(folder):
    (folder / "client").symlink_to(ROOT / "client")
    (folder / "build").mkdir()
    for name in ("bin", "lib"):
        (folder / "build" / name).symlink_to(BUILD / name)
    weights = {
        "model.layers.0.mlp.down_proj.weight": normal(128, 256),
        "model.norm.weight": np.ones(128, np.float32),
        "lm_head.weight": normal(10, 128),
    }
    save_model(folder / "model", weights)


def run(command, folder, environment, may_refuse=False):
    streams = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, env=environment, text=True, **streams)
    refused = may_refuse and re.search(r"^gpujobctl: .*\n\Z", done.stdout, re.MULTILINE)
    assert done.returncode == 0 or refused, f"{command[-1]}\n{done.stdout}"
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, backend):
    blocks = [(kind, textwrap.dedent(text)) for kind, text in BLOCK.findall(page.read_text())]
    for kind, text in blocks:
        assert kind or "gpujobctl " not in text, f"name the language of this block:\n{text}"
    furnish(tmp_path)
    with Daemon(backend=backend) as daemon:
        environment = {
            **daemon.environment,
            "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
            "ASAN_OPTIONS": "verify_asan_link_order=0",  # a plain cc may link a sanitized library
        }
        shell = ["bash", "-euo", "pipefail", "-c"]
        for kind, text in blocks:
            if kind == "sh":
                run([*shell, text], tmp_path, environment)
            elif kind == "console":
                commands = "".join(COMMAND.findall(text))
                printed = run([*shell, commands], tmp_path, environment, may_refuse=True)
                assert printed == COMMAND.sub("", text), text
            elif kind == "c" and "int main(" in text:
                (tmp_path / "example.c").write_text(text)
                run([*shell, COMPILE_AND_RUN], tmp_path, environment)
        script = "\n".join(
            DOCTEST.format(text) if kind == "pycon" else text
            for kind, text in blocks
            if kind in ("python", "pycon")
        )
        environment = python_environment(GPUJOB_ENDPOINT=str(daemon.endpoint))
        run([sys.executable, "-W", "error", "-c", script], tmp_path, environment)
