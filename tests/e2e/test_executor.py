"""The executor fails what a GPU does not define, and the suite can be replayed elsewhere."""

import json
import os
import sys
from pathlib import Path

import pytest
from numeric import suite
from numeric.kernel import Kernel, Setting
from numeric.replay import DriverError
from support.programs import ROOT, check, run

NVIDIA, AMD, RDNA = Setting("sm_90"), Setting("gfx942"), Setting("gfx1100:wavefrontsize64+")
BARRIER = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"
READ_SHARED = "%r = load i32, ptr addrspace(3) @shared"


def execute(setting: Setting, threads: int, body: str, expected: list[int]) -> list[str]:
    """`body` computes %r from the thread's number %t. %first holds in thread 0."""
    number = "nvvm.read.ptx.sreg.tid.x" if setting.is_nvidia else "amdgcn.workitem.id.x"
    ir = f"""@shared = internal addrspace(3) global [2 x i32] undef, align 4
      @count = addrspace(1) global i32 0
      define void @k(ptr %out) {{
        %t = call i32 @llvm.{number}()
        %first = icmp eq i32 %t, 0
        %own = getelementptr i32, ptr %out, i32 %t
        {body}
        store i32 %r, ptr %own
        ret void }}"""
    kernel = Kernel(Setting(setting.target, ("--bare-pointers",)))
    kernel.use_threads(threads)
    kernel.memref(f"memref<{threads}xi32>", [], expected)
    return suite.execute(ir.encode(), kernel)


def in_first_thread(code: str) -> str:
    return f"br i1 %first, label %then, label %after\nthen:\n{code}\nbr label %after\nafter:\n"


def shuffle(mask: int, source: int) -> str:
    return f"%r = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 {mask}, i32 %t, i32 {source}, i32 31)"


def permute(source: int) -> str:
    return f"%r = call i32 @llvm.amdgcn.ds.bpermute(i32 {4 * source}, i32 %t)"


WRITE_SHARED = in_first_thread("store i32 7, ptr addrspace(3) @shared")
ZERO = "%r = add i32 0, 0"
FAULTS = {
    "an absent lane": (NVIDIA, 8, shuffle(-1, 9), "lane 9 is read"),
    "a lane outside the mask": (NVIDIA, 1, shuffle(1, 1), "lane 1 is read"),
    "a lane that never comes": (
        NVIDIA,
        2,
        in_first_thread(shuffle(3, 0).replace("%r", "%x")) + ZERO,
        "deadlock",
    ),
    "an inactive lane": (
        AMD,
        2,
        in_first_thread(permute(1).replace("%r", "%x")) + ZERO,
        "lane 1 is read",
    ),
    "past the end": (
        NVIDIA,
        2,
        "%p = getelementptr i32, ptr %own, i32 1\n%r = load i32, ptr %p",
        "out of bounds",
    ),
    "under-aligned": (NVIDIA, 1, READ_SHARED + ", align 8", "under-aligned"),
    "a read after a write": (NVIDIA, 33, WRITE_SHARED + READ_SHARED, "race"),
    "a write after a read": (NVIDIA, 33, f"{READ_SHARED}\n{WRITE_SHARED}", "race"),
    "two barriers": (NVIDIA, 2, f"{in_first_thread(BARRIER)}{BARRIER}\n{ZERO}", "deadlock"),
    "no end": (NVIDIA, 1, f"br label %spin\nspin:\nbr label %spin\nnever:\n{ZERO}", "deadlock"),
    "poison": (NVIDIA, 1, f"br i1 poison, label %a, label %a\na:\n{ZERO}", "poison"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_fails(fault: str) -> None:
    setting, threads, body, message = FAULTS[fault]
    with pytest.raises(DriverError, match=message):
        execute(setting, threads, body, [])


def test_what_is_defined_passes() -> None:
    assert not execute(NVIDIA, 33, f"{WRITE_SHARED}{BARRIER}\n{READ_SHARED}", [7] * 33)
    assert not execute(NVIDIA, 32, shuffle(-1, 9), [9] * 32)
    assert not execute(AMD, 64, permute(9), [9] * 64)
    assert not execute(RDNA, 64, permute(9), [9] * 32 + [41] * 32)


@pytest.mark.parametrize("body", [READ_SHARED, "%r = freeze i32 poison", "%r = add i32 undef, 0"])
@pytest.mark.parametrize("junk", [0x5A5A5A5A, -1])
def test_an_undefined_value_is_wrong_in_one_round(body: str, junk: int) -> None:
    assert len(execute(NVIDIA, 1, body, [junk])) == 1


def test_a_result_that_depends_on_the_schedule_is_wrong_in_one_round() -> None:
    body = "%r = atomicrmw add ptr addrspace(1) @count, i32 1 monotonic"
    assert len(execute(NVIDIA, 64, body, list(range(64)))) == 64


def test_a_folder_replays_with_only_python_and_a_driver(tmp_path: Path) -> None:
    """The executor stands in for the driver, and so the folder holds IR in place of cubins."""
    paths = os.pathsep.join(map(str, [ROOT / "tests", ROOT / "build/tests/python"]))
    flags = ["--only", "^(clampf|printf)$", "--emit", "llvm"]
    check(
        sys.executable, "-Bm", "numeric", tmp_path, *flags, env=os.environ | {"PYTHONPATH": paths}
    )
    replay = [sys.executable, "-IS", tmp_path / "replay.py", "--driver", suite.EXECUTOR]
    assert check(*replay) == b"12 passed, 0 failed\n"
    launch = json.loads((tmp_path / "sm_90/clampf.json").read_text())
    launch["buffers"][0]["expected"][1] = [[5, 5]]
    (tmp_path / "sm_90/clampf.json").write_text(json.dumps(launch))
    result = run(*replay)
    assert result.returncode == 1 and b"clampf.llvm: element 1 is 0x3f800000" in result.stdout
