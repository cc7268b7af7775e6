"""`kiln diff`, on the reports of real compiles."""

import json
import random
from pathlib import Path

import pytest
from support import kernels
from support.client import KILN, expect, module, write
from support.programs import Daemon, check, run


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def report(daemon: Daemon, name: str, sources: dict[str, str]) -> list[dict]:
    inputs = [write(path, text) for path, text in sources.items()]
    lines = daemon.kiln("compile", *inputs, "-t", "sm_90", "--json", "-o", "/dev/null").stdout
    Path(name).write_bytes(lines)
    return [json.loads(line) for line in lines.splitlines()]


def kernel(steps: int) -> str:
    return f"gpu.module @m {{ {kernels.kernel(random.Random(0), 'k', steps=steps)} }}"


def test_changed_added_and_removed(daemon: Daemon) -> None:
    same = module("same")
    (old,) = report(daemon, "old.json", {"a/k.mlir": kernel(4) + same + module("gone")})
    (new,) = report(daemon, "new.json", {"b/k.mlir": kernel(40) + same + module("é")})
    before, after = (job["objects"][0]["kernels"][0]["code_bytes"] for job in (old, new))
    _, gone, changed, added, total = (
        check(KILN, "diff", "old.json", "new.json").decode().splitlines()
    )
    assert gone.split()[:5] == ["removed", "a/k.mlir", "k", "gone", "sm_90"]
    assert added.split()[:5] == ["added", "b/k.mlir", "k", "é", "sm_90"]
    assert changed.split()[0] == "changed" and changed.endswith(f"{before} -> {after}")
    assert total == "1 changed, 1 added, 1 removed, 1 unchanged"

    lines = check(KILN, "diff", "old.json", "new.json", "--json").splitlines()
    gone, changed, added = map(json.loads, lines)
    assert (gone["new"], added["old"], changed["new"]["code_bytes"]) == (None, None, after)


def test_kernels_of_one_name_are_paired_by_input(daemon: Daemon) -> None:
    report(daemon, "old.json", {"a.mlir": kernel(4), "b.mlir": kernel(40)})
    report(daemon, "new.json", {"b.mlir": kernel(40), "a.mlir": kernel(4), "c.mlir": "broken"})
    # As jq or an editor might have saved it.
    jobs = map(json.loads, Path("old.json").read_text().splitlines())
    write("old.json", "\ufeff" + "\r\n".join(json.dumps(job, indent=2) for job in jobs))
    result = run(KILN, "diff", "old.json", "new.json")
    expect(result, 0, "in 'new.json', c.mlir failed")
    assert result.stdout == b"0 changed, 0 added, 0 removed, 2 unchanged\n"


@pytest.mark.parametrize("text", ["", "kernel registers", '{"version": "0.1.0"}', "[1]"])
def test_what_is_not_a_report(text: str) -> None:
    write("x.json", text)
    expect(run(KILN, "diff", "x.json", "x.json"), 1, "'x.json' is not the output of")
    expect(run(KILN, "diff", "absent", "x.json"), 1, "cannot read 'absent'")
    expect(run(KILN, "diff", "x.json"), 2, "NEW is required")
