"""Runs a command on a copy of this checkout, in a Debian that has only its base packages.

This shows that ./dev installs everything that it needs. It has to be run as root.
"""

import argparse
import os
import shutil
from pathlib import Path

from support.debian_root import debian_root
from support.programs import CORPUS, ROOT, check

# Behind a proxy that inspects TLS, downloads need the authorities that the administrator added.
LOCAL_AUTHORITIES = "/usr/local/share/ca-certificates"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev fresh-root", description=__doc__)
    parser.add_argument("--no-conda", action="store_true", help="leave micromamba out of PATH")
    parser.add_argument("release", help="Debian's code name: bookworm for 12, trixie for 13")
    parser.add_argument("directory", type=Path, help="where the root is kept between runs")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="runs in the root's /src")
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("give a command to run")
    if not arguments.no_conda and not shutil.which("micromamba"):
        parser.error("put micromamba on PATH, or give --no-conda")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    root = arguments.directory
    if not root.exists():
        check("cp", "--archive", debian_root(arguments.release), root)
    # Files are compared by content, so that the build in the root redoes only what has changed.
    copy = ["rsync", "--recursive", "--links", "--perms", "--checksum", "--delete"]
    check(
        *copy, "--exclude=/build", "--exclude=/.deps", "--exclude=/.git", f"{ROOT}/", root / "src"
    )

    words = ["bwrap", "--bind", root, "/", "--dev", "/dev", "--proc", "/proc", "--chdir", "/src"]
    words += ["--unshare-pid", "--die-with-parent", "--cap-add", "ALL"]
    for path in ("/sys", "/etc/hosts", "/etc/resolv.conf", LOCAL_AUTHORITIES):
        words += ["--ro-bind-try", path, path]
    env = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"}
    if not arguments.no_conda:
        words += ["--ro-bind", shutil.which("micromamba"), "/opt/conda/micromamba"]
        env["PATH"] += ":/opt/conda"
    if CORPUS:
        words += ["--ro-bind", CORPUS, "/corpus"]
        env["KILN_CORPUS"] = "/corpus"
    os.execvpe("bwrap", [str(word) for word in words + arguments.command], env)


if __name__ == "__main__":
    main()
