"""Compiles libgpujob and the CPU kernels into the extension. A wheel needs libzmq and libgomp."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
# An sdist carries its own copy of what lies above this folder in a checkout.
ROOT = HERE / "library" if (HERE / "library").is_dir() else HERE.parents[1]
FOLDERS = ("client/lib", "proto", "kernels/cpu", "kernels/element")
FILES = ("client/gpujob.h", "kernels/*.h", "kernels/conversion.c", "kernels/outcome.c")
# As the Makefile has them. No contraction: results must not depend on the processor.
FLAGS = "-std=c11 -O3 -g0 -ffp-contract=off -fno-math-errno -fno-trapping-math -fvisibility=hidden"


def library_files() -> list[Path]:
    patterns = (*(f"{folder}/**/*.[ch]" for folder in FOLDERS), *FILES)
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def extension_files(pattern: str) -> list[str]:
    return sorted(f"extension/{path.name}" for path in (HERE / "extension").glob(pattern))


def zeromq(option: str) -> list[str]:
    try:
        return shlex.split(subprocess.check_output(["pkg-config", option, "libzmq"], text=True))
    except (OSError, subprocess.CalledProcessError):
        raise SystemExit(
            "gpujob needs ZeroMQ's headers: install pkg-config and libzmq3-dev"
        ) from None


class BuildWithLibrary(build_ext):
    def build_extension(self, extension: Extension) -> None:
        extension.sources += [str(path) for path in library_files() if path.suffix == ".c"]
        extension.extra_compile_args += zeromq("--cflags")
        extension.extra_link_args += zeromq("--libs")
        self.force = True  # setuptools does not see the headers change
        super().build_extension(extension)


class SdistWithLibrary(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, [*files, *extension_files("*.h")])
        for path in library_files():
            copy = Path(base_dir, "library", path.relative_to(ROOT))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


setup(
    version=re.findall(r'GPUJOB_VERSION "(.*)"', (ROOT / "client/gpujob.h").read_text())[0],
    ext_modules=[
        Extension(
            "gpujob._core",
            sources=extension_files("*.c"),
            include_dirs=[str(ROOT), str(ROOT / "client"), numpy.get_include()],
            define_macros=[("_GNU_SOURCE", "1")],
            extra_compile_args=[
                "-fopenmp",
                *FLAGS.split(),
                *shlex.split(os.environ.get("CFLAGS", "")),
            ],
            extra_link_args=["-fopenmp", "-lm"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildWithLibrary, "sdist": SdistWithLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
