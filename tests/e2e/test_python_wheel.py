"""The wheel, installed with pip away from the checkout, and the manual's examples run on it."""

import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.client import ELF, examples_in, names_in, new_user, wheel
from support.programs import EXAMPLES, check

Env = dict[str, str]


@pytest.fixture(scope="module")
def env(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Env]:
    """A user with kilnd on PATH, and no daemon yet."""
    venv = tmp_path_factory.mktemp("my venv")
    check(sys.executable, "-m", "venv", "--system-site-packages", venv)
    check(venv / "bin/python", "-m", "pip", "install", "--no-index", wheel())
    with new_user() as variables:
        yield variables | {"PATH": f"{venv}/bin:{variables['PATH']}"}


def test_the_manuals_examples(env: Env, tmp_path: Path) -> None:
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    script = "\n".join(["import grpc", *examples_in("python.md", "python"), "print(kiln.__file__)"])
    shown = check("python", "-W", "error::ResourceWarning", "-c", script, env=env, cwd=tmp_path)
    assert re.match(rb"softplus \d+\n", shown) and b"my venv" in shown
    assert (tmp_path / "softplus.cubin").read_bytes().startswith(ELF)


def test_the_autotuner_filters_by_registers(env: Env, tmp_path: Path) -> None:
    command = ["python", "-B", EXAMPLES / "python/autotune.py", "--warps=4", "--keep=3"]
    summary, *best = check(*command, "--max-registers=96", env=env, cwd=tmp_path).splitlines()
    fit, tried = map(int, re.findall(rb"\d+", summary)[:2])
    assert 3 <= fit < tried == 48
    assert all(int(line.split()[1]) <= 96 for line in best)
    assert len(names_in(tmp_path / "tuned")) == len(best) == 3
