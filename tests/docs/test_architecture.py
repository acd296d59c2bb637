"""The architecture page names only files and folders that exist."""

import re

from support.build import ROOT

FOLDERS = ("proto", "kernels", "daemon", "client", "tests")


def test_every_path_exists():
    known = [f"{path}/" for folder in FOLDERS for path in (ROOT / folder).glob("**/")]
    known += [str(path) for folder in FOLDERS for path in (ROOT / folder).rglob("*.*")]
    page = (ROOT / "docs/architecture.md").read_text()
    named = re.findall(r"`([\w/]+(?:/|\.(?:c|h|cu|cuh|py)))`", page)
    assert len(named) > 50
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in known)] == []
