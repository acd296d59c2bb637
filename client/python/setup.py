"""Compiles libgpujob's sources into the extension, so that a wheel needs only libzmq."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
# An sdist carries its own copy of what lies above this folder in a checkout.
ROOT = HERE / "library" if (HERE / "library").is_dir() else HERE.parents[1]
LIBRARY_FOLDERS = ("client/lib", "proto")


def zeromq(option: str) -> list[str]:
    try:
        return shlex.split(subprocess.check_output(["pkg-config", option, "libzmq"], text=True))
    except (OSError, subprocess.CalledProcessError):
        raise SystemExit(
            "gpujob needs ZeroMQ's headers: install pkg-config and libzmq3-dev"
        ) from None


class BuildWithLibrary(build_ext):
    def build_extension(self, extension: Extension) -> None:
        for folder in LIBRARY_FOLDERS:
            extension.sources += sorted(map(str, (ROOT / folder).rglob("*.c")))
        extension.extra_compile_args += zeromq("--cflags")
        extension.extra_link_args += zeromq("--libs")
        self.force = True  # setuptools does not see the headers change
        super().build_extension(extension)


class SdistWithLibrary(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, [*files, "extension/core.h"])
        for folder in LIBRARY_FOLDERS:
            shutil.copytree(ROOT / folder, Path(base_dir, "library", folder))
        shutil.copy(ROOT / "client/gpujob.h", Path(base_dir, "library/client"))


setup(
    version=re.findall(r'GPUJOB_VERSION "(.*)"', (ROOT / "client/gpujob.h").read_text())[0],
    ext_modules=[
        Extension(
            "gpujob._core",
            sources=sorted(f"extension/{path.name}" for path in HERE.glob("extension/*.c")),
            include_dirs=[str(ROOT), str(ROOT / "client")],
            define_macros=[("_GNU_SOURCE", "1")],
            extra_compile_args=["-std=c11", "-pthread", "-ffp-contract=off", "-fvisibility=hidden"],
            extra_link_args=["-pthread", "-lm"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildWithLibrary, "sdist": SdistWithLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
