"""The executor fails what a GPU does not define, and the suite can be replayed elsewhere."""

import json
import os
import sys
from pathlib import Path

import pytest
from numeric import suite
from numeric.kernel import CASES, Kernel, Setting
from numeric.replay import DriverError
from support.programs import ROOT, Daemon, check, run

NVIDIA, AMD, RDNA = Setting("sm_90"), Setting("gfx942"), Setting("gfx1100:wavefrontsize64+")
GFX1250 = Setting("gfx1250")
BARRIER = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"
READ_SHARED = "%r = load i32, ptr addrspace(3) @shared"


def execute(setting: Setting, threads: int, body: str, expected: list[int]) -> list[str]:
    """`body` computes %r from the thread's number %t. %first holds in thread 0."""
    number = "nvvm.read.ptx.sreg.tid.x" if setting.is_nvidia else "amdgcn.workitem.id.x"
    ir = f"""@shared = internal addrspace(3) global [2 x i32] undef, align 4
      @barrier = internal addrspace(3) global i64 undef, align 8
      @count = addrspace(1) global i32 0
      define void @k(ptr %out) {{
        %t = call i32 @llvm.{number}()
        %first = icmp eq i32 %t, 0
        %own = getelementptr i32, ptr %out, i32 %t
        {body}
        store i32 %r, ptr %own
        ret void }}"""
    kernel = Kernel(setting)
    kernel.use_threads(threads)
    kernel.memref(f"memref<{threads}xi32>", [], expected)
    facts = {
        "name": "k",
        "parameters": [{"offset": 0, "size": 8, "argument": 0, "part": "pointer"}],
        "subgroup_size": setting.wave,
        "required_block_size": [],
        "required_grid_size": [],
        "min_block_threads": 1,
        "max_block_threads": 1024,
        "uses_dynamic_shared": False,
    }
    return suite.execute(ir.encode(), kernel, facts)


def in_first_thread(code: str) -> str:
    return f"br i1 %first, label %then, label %after\nthen:\n{code}\nbr label %after\nafter:\n"


def shuffle(mask: int, source: int) -> str:
    return f"%r = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 {mask}, i32 %t, i32 {source}, i32 31)"


def permute(source: int) -> str:
    return f"%r = call i32 @llvm.amdgcn.ds.bpermute(i32 {4 * source}, i32 %t)"


WRITE_SHARED = in_first_thread("store i32 7, ptr addrspace(3) @shared")
ZERO = "%r = add i32 0, 0"
ARRIVE = "call i64 @llvm.nvvm.mbarrier.arrive.shared(ptr addrspace(3) @barrier)\n"
WAIT = """call void asm sideeffect "mbarrier.try_wait.parity.shared.b64 P1, [$0], $1;", "r,r"
  (ptr addrspace(3) @barrier, i32 0)\n"""


def mbarrier(count: int) -> str:
    return f"call void @llvm.nvvm.mbarrier.init.shared(ptr addrspace(3) @barrier, i32 {count})\n"


def hand_over(steps: str) -> str:
    """Sets up an mbarrier for 33 threads, takes the steps, and reads shared memory."""
    set_up = in_first_thread(mbarrier(33)).replace("then", "set").replace("after", "ready")
    return f"{set_up}{BARRIER}\n{steps}{READ_SHARED}"


def tensor_load(words: int = 1) -> str:
    """Has gfx1250 copy this many words into shared memory, from a tensor of size 0."""
    address = "ptrtoint (ptr addrspace(3) @shared to i32)"
    sizes = ", ".join(f"i32 {word}" for word in (2 << 16, 0, 0, words << 16, 0, 0, 0, 0))
    return f"""call void @llvm.amdgcn.tensor.load.to.lds(
      <4 x i32> <i32 1, i32 {address}, i32 0, i32 {-(2**31)}>, <8 x i32> <{sizes}>,
      <4 x i32> zeroinitializer, <4 x i32> zeroinitializer, i32 0)\n"""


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
    "an mbarrier that is not set up": (NVIDIA, 1, ARRIVE + ZERO, "not initialized"),
    "an mbarrier set up during its use": (
        NVIDIA,
        33,
        in_first_thread(mbarrier(33)) + ARRIVE + ZERO,
        "race",
    ),
    "an arrival that never comes": (NVIDIA, 1, mbarrier(2) + ARRIVE + WAIT + ZERO, "deadlock"),
    "a write after the arrival": (NVIDIA, 33, hand_over(ARRIVE + WRITE_SHARED + WAIT), "race"),
    "a read without the wait": (NVIDIA, 33, hand_over(WRITE_SHARED + ARRIVE), "race"),
    "a tile that is still being loaded": (GFX1250, 1, tensor_load() + READ_SHARED, "in flight"),
    "a copy that nothing waits for": (GFX1250, 1, tensor_load() + ZERO, "without waiting"),
    "a tile past shared memory": (GFX1250, 1, tensor_load(3) + ZERO, "out of bounds"),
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
    assert not execute(NVIDIA, 33, hand_over(WRITE_SHARED + ARRIVE + WAIT), [7] * 33)
    wait = "call void @llvm.amdgcn.s.wait.tensorcnt(i16 0)\n"
    assert not execute(GFX1250, 1, tensor_load() + wait + READ_SHARED, [0])


@pytest.mark.parametrize(
    ("name", "chip", "right", "wrong"),
    [
        ("warpgroup_product_without_tma", "sm_90a", "undef, align 1024", "undef, align 128"),
        ("warpgroup_product_without_tma", "sm_90a", "aligned(i64 0)", "aligned(i64 1)"),
        ("tma_copies-i32-40-16-plain", "sm_90", "i32 64)", "i32 80)"),
        ("mma_sparse-f16-f32-32-1", "sm_90", "0x1;", "0x0;"),
        ("dpp-f32", "gfx942", "i32 259,", "i32 275,"),
        ("sparse_mfma-f16-16-32-3", "gfx942", "i32 0, i32 3)", "i32 0, i32 2)"),
        ("tensor_gather-i16-11", "gfx1250", "i32 -2147483647,", "i32 1073741825,"),
    ],
)
def test_a_case_notices_a_mistake_in_its_code(
    daemon: Daemon, name: str, chip: str, right: str, wrong: str
) -> None:
    (kernel,) = (case.build(Setting(chip)) for case in CASES if case.name == name)
    compiled = suite.compile_kernel(daemon, kernel, "--dump", "optimized")
    ir, facts = compiled.dump, compiled.kernels["k"]
    assert right.encode() in ir
    try:
        faults = suite.execute(ir.replace(right.encode(), wrong.encode()), kernel, facts)
    except DriverError as error:
        assert str(error).startswith("cuLaunchKernel") and "lacks" not in str(error)
    else:
        assert faults


@pytest.mark.parametrize("mistake", ["offsets", "dynamic shared memory"])
def test_a_case_notices_wrong_launch_facts(daemon: Daemon, mistake: str) -> None:
    (kernel,) = (case.build(NVIDIA) for case in CASES if case.name == "dynamic_shared_overlap")
    compiled = suite.compile_kernel(daemon, kernel, "--dump", "optimized")
    facts = compiled.kernels["k"]
    assert not suite.execute(compiled.dump, kernel, facts)
    if mistake == "offsets":
        _, pointer, offset, *_ = facts["parameters"]
        pointer["offset"], offset["offset"] = offset["offset"], pointer["offset"]
    else:
        facts["uses_dynamic_shared"] = False
    with pytest.raises(DriverError, match="cuLaunchKernel"):
        suite.execute(compiled.dump, kernel, facts)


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
    flags = ["--only", "^(clampf|printf|warpgroup_product_without_tma)$", "--emit", "llvm"]
    check(
        sys.executable, "-Bm", "numeric", tmp_path, *flags, env=os.environ | {"PYTHONPATH": paths}
    )
    replay = [sys.executable, "-IS", tmp_path / "replay.py", "--driver", suite.EXECUTOR]
    assert check(*replay) == b"18 passed, 0 failed\n"
    launch = json.loads((tmp_path / "sm_90/clampf.json").read_text())
    launch["buffers"][0]["expected"][1] = [[5, 5]]
    (tmp_path / "sm_90/clampf.json").write_text(json.dumps(launch))
    result = run(*replay)
    assert result.returncode == 1 and b"clampf.llvm: element 1 is 0x3f800000" in result.stdout
