"""The kernel reports of rejected units, with a fake compiler."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from support.daemons import UNDER_SANITIZERS, Served

pytestmark = UNDER_SANITIZERS


@pytest.fixture(scope="module")
def served(program: Path) -> Iterator[Served]:
    with Served(program, "--jobs", 2) as daemon:
        yield daemon


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a reject 2", [(0, "a", 2)]),
        ("a echo\nb reject 1\nc fail why\nd reject 3", [(1, "b", 1), (3, "d", 3)]),
    ],
)
def test_rejected_units_keep_their_reports(served: Served, source: str, expected: list) -> None:
    rejected = served.client.compile(source).result.rejected
    assert [(unit.index, unit.module, len(unit.kernels)) for unit in rejected] == expected


def test_too_many_reports_are_cut_with_a_note(served: Served) -> None:
    reply = served.client.compile("a reject 200000\nb reject 5")
    (unit,) = reply.result.rejected
    assert len(unit.kernels) > 5000 and reply.result.ByteSize() < 2 << 20
    left_out = 200005 - len(unit.kernels)
    assert reply.diagnostics[-1].message.startswith(f"{left_out} more reports")


def test_the_cli_shows_them(served: Served) -> None:
    arguments = ["-", "-t", "sm_90", "-o", "/dev/null"]
    (unit,) = served.report(*arguments, input=b"a reject 2")["rejected"]
    assert (unit["module"], unit["target"], unit["kernels"][1]["registers"]) == ("a", "sm_90", 201)
    result = served.kiln("compile", *arguments, "--report", input=b"a reject 2")
    lines = result.stdout.decode().splitlines()
    assert (result.returncode, lines[0]) == (1, "<stdin>, rejected:")
    assert lines[3].split()[:4] == ["kernel1", "a", "sm_90", "201"]
