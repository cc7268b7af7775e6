"""Compiles text through the CLI, and reads what comes back."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from support.programs import CORPUS, Daemon

CHIPS = ["sm_90", "gfx942"]
both_vendors = pytest.mark.parametrize("chip", CHIPS)


@dataclass
class Compiled:
    report: dict[str, Any]

    @property
    def ok(self) -> bool:
        return self.report["ok"]

    def diagnostics(self, severity: str) -> list[dict[str, Any]]:
        return [each for each in self.report["diagnostics"] if each["severity"] == severity]

    @property
    def errors(self) -> list[dict[str, Any]]:
        assert not self.ok and not self.report["objects"]
        return self.diagnostics("error")

    @property
    def error(self) -> dict[str, Any]:
        (only,) = self.errors
        return only

    @property
    def objects(self) -> list[bytes]:
        assert self.ok, self.report["diagnostics"]
        return [Path(each["path"]).read_bytes() for each in self.report["objects"]]

    @property
    def data(self) -> bytes:
        (only,) = self.objects
        return only

    @property
    def dump(self) -> bytes:
        assert self.ok, self.report["diagnostics"]
        (only,) = self.report["dumps"]
        return Path(only["path"]).read_bytes()

    @property
    def text(self) -> str:
        return self.data.decode()

    @property
    def kernels(self) -> dict[str, dict[str, Any]]:
        assert self.ok, self.report["diagnostics"]
        return {k["name"]: k for each in self.report["objects"] for k in each.get("kernels", [])}


def compile_text(
    daemon: Daemon, source: str | bytes, *flags: object, policy: str = "", name: str = "in.mlir"
) -> Compiled:
    """Compiles `source` as the file `name`, in a new directory."""
    folder = Path(tempfile.mkdtemp(dir=daemon.dir))
    (folder / name).write_bytes(source.encode() if isinstance(source, str) else source)
    if policy:
        (folder / "policy").write_text(policy)
        flags += ("--policy", "policy")
    return Compiled(daemon.report(name, *flags, cwd=folder))


def line_of(source: str, text: str) -> int:
    """The number of the one line of `source` that holds `text`."""
    (number,) = [n for n, line in enumerate(source.splitlines(), 1) if text in line]
    return number


def corpus(*forms: str) -> list[Any]:
    """Returns pytest parameters (path, chip) for each target of each corpus file in `forms`."""
    if CORPUS is None:
        return [pytest.param(None, None, marks=pytest.mark.skip("KILN_CORPUS is not set"))]
    rows = [row.split("\t") for row in (CORPUS / "manifest.tsv").read_text().splitlines()[1:]]
    return [
        pytest.param(CORPUS / file, chip, id=f"{file}-{chip}")
        for file, chips, form, *_ in rows
        for chip in chips.split()
        if form in forms
    ]
