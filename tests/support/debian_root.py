"""Minimal Debian root file systems, made by mmdebstrap and kept under .deps."""

import fcntl
import os
import platform
import tempfile
from pathlib import Path

import pytest

from support.programs import ROOT, check, run

# The code name of the Debian release that this machine runs.
THIS_RELEASE = platform.freedesktop_os_release()["VERSION_CODENAME"]
# Being root is not enough, since root in an ordinary container may not make namespaces.
NEEDS_ROOT = pytest.mark.skipif(
    os.geteuid() != 0 or run("unshare", "--mount", "true").returncode != 0,
    reason="needs root, with the right to make namespaces and mounts",
)


def apt_sources(fields: str, *conditions: str) -> list[str]:
    """The sources of Debian's own packages that this machine's apt uses."""
    query = ["--format", fields, "Origin: Debian", "Identifier: Packages", *conditions]
    found = sorted(set(check("apt-get", "indextargets", *query).decode().splitlines()))
    assert found, f"apt knows no mirror of Debian {THIS_RELEASE}; run apt-get update"
    return found


def make_root(release: str, root: Path) -> None:
    mirror = apt_sources("$(REPO_URI)", f"Codename: {THIS_RELEASE}")[0]
    # The private mount namespace takes mmdebstrap's mounts with it if the run is interrupted.
    check("unshare", "--mount", "mmdebstrap", "--variant=minbase", release, root, mirror)
    sources = "\n".join(apt_sources("deb $(REPO_URI) $(RELEASE) main")) + "\n"
    (root / "etc/apt/sources.list").write_text(sources.replace(THIS_RELEASE, release))


def debian_root(release: str = THIS_RELEASE) -> Path:
    """The root of a release, such as "trixie". It is shared, so copy it before changing it."""
    kept = ROOT / ".deps" / release
    kept.parent.mkdir(exist_ok=True)
    # Suites run side by side, and two of them can ask for the same release.
    with open(kept.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
                make_root(release, Path(scratch) / "root")
                (Path(scratch) / "root").rename(kept)
    return kept
