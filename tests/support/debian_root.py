"""A minimal Debian 12 root file system, made by debootstrap and kept under .deps."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.programs import ROOT, check, run

SUITE = "bookworm"
# Root in an ordinary container cannot make them either.
NEEDS_ROOT = pytest.mark.skipif(
    os.geteuid() != 0 or run("unshare", "--mount", "true").returncode != 0,
    reason="needs root, with the right to make namespaces and mounts",
)


def apt_sources(fields: str, *conditions: str) -> list[str]:
    """The sources of Debian's own packages that this machine's apt uses."""
    query = ["--format", fields, "Origin: Debian", "Identifier: Packages", *conditions]
    found = sorted(set(check("apt-get", "indextargets", *query).decode().splitlines()))
    assert found, f"apt knows no mirror of Debian {SUITE}; run apt-get update"
    return found


def debian_root() -> Path:
    """The root, which callers must copy before they change it."""
    kept = ROOT / ".deps" / SUITE
    if kept.exists():
        return kept
    mirror = apt_sources("$(REPO_URI)", f"Codename: {SUITE}")[0]
    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        root = Path(scratch) / "root"
        # If debootstrap is interrupted, its mounts go with the namespace.
        check("unshare", "--mount", "debootstrap", "--variant=minbase", SUITE, root, mirror)
        sources = apt_sources("deb $(REPO_URI) $(RELEASE) main")
        (root / "etc/apt/sources.list").write_text("\n".join(sources) + "\n")
        # As in Debian's slim container image.
        for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/locale"):
            shutil.rmtree(root / unused)
            (root / unused).mkdir()
        root.rename(kept)
    return kept
