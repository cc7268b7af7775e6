"""The README's examples print what it shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.client import examples_in
from support.programs import BIN, EXAMPLES, ROOT, Daemon, run

# Relative to docs/.
README = "../README.md"


@pytest.fixture
def variables(daemon: Daemon, tmp_path: Path) -> dict[str, str]:
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    return {
        "PATH": f"{BIN}:{os.defpath}",
        "PYTHONPATH": str(ROOT / "build/python"),
        "KILN_SERVER": daemon.address,
    }


def test_shell_sessions(tmp_path: Path, variables: dict[str, str]) -> None:
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(examples_in(README, "console")), re.M)
    assert len(steps) >= 4
    for command, shown in steps:
        printed = subprocess.run(
            ["sh", "-c", command],
            cwd=tmp_path,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        ).stdout
        assert printed == shown, command


def test_python_session(tmp_path: Path, variables: dict[str, str]) -> None:
    (session,) = examples_in(README, "pycon")
    (tmp_path / "session.txt").write_text(session)
    doctest = (sys.executable, "-B", "-m", "doctest", "-v", "session.txt")
    result = run(*doctest, cwd=tmp_path, env=variables)
    assert result.returncode == 0 and b"4 passed" in result.stdout, result.stdout.decode()
