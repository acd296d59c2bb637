"""Fails on a call or an #include against the layers, on a cycle of more than two files, and on a
struct, union or enum tag that is defined twice.

usage: layers.py FOLDER OBJECT..., where FOLDER holds the objects as the tree holds their sources
"""

import ctypes
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

# Each part's layers from the top; those in one word, split by |, do not know of each other.
LAYERS = {
    "daemon/": "main process/ server intake/ schedule/ execute/ client/ named/ transport/ base/",
    "client/ctl/": "main command/ operand/ checkpoint/ option stream/ format/ base/",
    "client/lib/": "api/ chunk/ job/ buffer/ connection/ transport/ base/",
    "client/python/extension/": "module call|connection|dlpack shortcut future|single "
    "queue|holds|local submission|arguments plan options|buffer errors|waiting core",
    "kernels/": "backend.c merged_add cpu/|cuda/ conversion.c|outcome element/ backend.h task.h",
}
# What each part may include of the others.
USES = {
    "daemon/": ("kernels/", "proto/"),
    "client/ctl/": ("client/gpujob.h",),
    "client/examples/": ("client/gpujob.h",),
    "client/python/extension/": (
        "client/gpujob.h",
        "client/lib/base/public.h",
        "kernels/",
        "proto/",
    ),
    "client/lib/": ("client/gpujob.h", "proto/"),
    "kernels/": ("proto/",),
    "proto/": (),
}
DEFINED_BY_EACH_BACKEND = {"stream"}
LIBC = ctypes.CDLL("libc.so.6")

Graph = dict[str, set[str]]


def part_of(file: str) -> str:
    return next((part for part in USES if file.startswith(part)), file)


def place_of(file: str) -> tuple[int, str]:
    part = part_of(file)
    for depth, word in enumerate(LAYERS.get(part, "|").split()):
        for layer in word.split("|"):
            if file.startswith(part + layer):
                return depth, layer
    sys.exit(f"{file} is in no layer; add its folder to {__file__}")


def may_use(user: str, used: str) -> bool:
    if part_of(user) != part_of(used):
        return used.startswith(USES[part_of(user)]) and not used.endswith(".cuh")
    return place_of(user) == place_of(used) or place_of(user)[0] < place_of(used)[0]


def find_calls(sources: dict[str, str], folder: str, objects: list[str]) -> Graph:
    by_stem = {file.rsplit(".", 1)[0]: file for file in sources if file.endswith((".c", ".cu"))}
    definers: Graph = defaultdict(set)
    needs: Graph = defaultdict(set)
    for line in subprocess.check_output(
        ["nm", "-APg", "--quiet", *objects], text=True
    ).splitlines():
        path, symbol, kind = line.split()[:3]
        file = by_stem[path.removeprefix(f"{folder}/").removesuffix(".o:")]
        if kind == "U" and not hasattr(LIBC, symbol):  # the daemon wraps some, for ZeroMQ
            needs[file].add(symbol)
        elif kind in "TDBRCi":
            definers[symbol].add(file)
    calls: Graph = defaultdict(set)
    for file, symbols in needs.items():
        for symbol in symbols:
            # Two programs may each have a function of one name. Between parts, includes tell.
            calls[file] |= {other for other in definers[symbol] if part_of(other) == part_of(file)}
    return calls


def find_cycles(calls: Graph) -> set[frozenset[str]]:
    reach: Graph = defaultdict(set)
    for start in list(calls):
        waiting = [start]
        while waiting:
            found = calls.get(waiting.pop(), set()) - reach[start]
            reach[start] |= found
            waiting += found
    return {frozenset(b for b in reach[a] if a in reach.get(b, ())) for a in calls}


def find_faults(sources: dict[str, str], calls: Graph) -> list[str]:
    faults = []
    homes = defaultdict(list)
    for file, text in sources.items():
        included = re.findall(r'^#include "(.*)"', text, re.MULTILINE)
        uses = {"client/gpujob.h" if name == "gpujob.h" else name for name in included}
        uses = {name if "/" in name else str(Path(file).with_name(name)) for name in uses}
        for used in uses | calls.get(file, set()):
            if not may_use(file, used):
                faults.append(f"{file} uses {used}, against the layers")
        for tag in re.findall(r"\b(?:struct|union|enum) (?:alignas\S+ )?(\w+)(?: : .*)? \{", text):
            homes[tag].append(file)
    for cycle in find_cycles(calls):
        if len(cycle) > 2:
            faults.append(f"these files call each other in a cycle: {' '.join(sorted(cycle))}")
    for tag, files in homes.items():
        if len(files) > 1 and tag not in DEFINED_BY_EACH_BACKEND:
            faults.append(f"the tag {tag} is defined in {' and '.join(files)}")
    return sorted(faults)


if __name__ == "__main__":
    paths = sorted(path for part in USES for path in Path().glob(f"{part}**/*"))
    sources = {
        str(path): path.read_text()
        for path in paths
        if path.suffix in (".c", ".h", ".cu", ".cuh") and "build" not in path.parts
    }
    sys.exit("\n".join(find_faults(sources, find_calls(sources, sys.argv[1], sys.argv[2:]))) or 0)
