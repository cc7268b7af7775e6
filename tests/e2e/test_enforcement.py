"""Client hooks change what is compiled, and nothing gets round the operator's policy."""

import re
from pathlib import Path

import pytest
from support import oracle
from support.compiles import Compiled, both_vendors, compile_text
from support.daemons import operator
from support.programs import SAMPLES, Daemon

STORE = """gpu.module @m {
  func.func private @outside(f32) -> f32
  gpu.func @k(%m: memref<i32>) kernel {
    %c = arith.constant 12345 : i32
    memref.store %c, %m[] : memref<i32>
    gpu.return
  }
}"""
CHANGE = "sed 's/12345/54321/; s/0x3039/0xd431/'"
DENY = 'deny_text: "54321|0xd431"'
BAD = STORE.replace("12345", "54321")


@both_vendors
@pytest.mark.parametrize("stage", ["MLIR", "INITIAL", "LINKED", "OPTIMIZED", "ISA"])
def test_a_hook_replaces_or_rejects(daemon: Daemon, chip: str, stage: str) -> None:
    replaced = compile_text(daemon, STORE, "--target", chip, "--hook", f"{stage}={CHANGE}")
    expected = compile_text(daemon, BAD, "--target", chip)
    assert oracle.machine_code(replaced.data) == oracle.machine_code(expected.data)
    rejected = compile_text(
        daemon,
        STORE,
        "--target",
        chip,
        "--hook",
        f"{stage}=echo not today >&2; exit 1",
        "--dump",
        "OBJECT",
    )
    assert (rejected.error["stage"], rejected.error["message"]) == (stage, "not today")
    assert rejected.error["line"] == 1 and not rejected.report.get("dumps")
    assert not compile_text(daemon, STORE, "--target", chip, "--hook", f"{stage}=echo junk").ok


@pytest.mark.parametrize(("chip", "other"), [("sm_90", "sm_80"), ("gfx942", "gfx90a")])
def test_a_replaced_object_must_fit(daemon: Daemon, tmp_path: Path, chip: str, other: str) -> None:
    def replace_by(data: bytes) -> Compiled:
        (tmp_path / "object").write_bytes(data)
        return compile_text(daemon, STORE, "-t", chip, "--hook", f"object=cat {tmp_path}/object")

    good = compile_text(daemon, BAD, "-t", chip).data
    assert replace_by(good).data == good
    for data in (b"OK\n", good[:200], compile_text(daemon, STORE, "-t", other).data):
        assert re.search(
            f"is no object for {chip}|lacks the kernel", replace_by(data).error["message"]
        )
    renamed = compile_text(daemon, STORE.replace("@k", "@other"), "-t", chip).data
    assert "lacks the kernel 'k'" in replace_by(renamed).error["message"]


@both_vendors
def test_no_output_form_or_stop_avoids_a_later_rule(tmp_path: Path, chip: str) -> None:
    stop = "hooks { stage: MLIR stop: true }"
    with operator(tmp_path, f"stage: ISA {DENY}") as daemon:
        for emit in ("bin", "fatbin", "isa", "llvm", "bitcode", "mlir"):
            assert compile_text(daemon, STORE, "--target", chip, "--emit", emit).ok
            result = compile_text(daemon, BAD, "--target", chip, "--emit", emit, "--dump", "LINKED")
            assert "operator's deny_text at ISA" in result.error["message"]
            assert not result.report.get("dumps")
        assert "llvm.func @k" in compile_text(daemon, STORE, "--target", chip, policy=stop).text
        assert not compile_text(daemon, BAD, "--target", chip, policy=stop).ok
        # Nor does a rule of the client's that ends the unit first.
        early = "hooks { stage: LINKED capture: true max_instructions: 0 }"
        assert not compile_text(daemon, BAD, "--target", chip, policy=early).report.get("dumps")
        weaker = f"hooks {{ stage: ISA {DENY} severity: WARNING }}"
        assert not compile_text(daemon, BAD, "--target", chip, policy=weaker).ok
        assert not compile_text(daemon, (SAMPLES / "spirv.mlir").read_text()).ok


@both_vendors
@pytest.mark.parametrize("enforced", ["MLIR", "INITIAL", "OPTIMIZED", "ISA"])
def test_no_replacement_avoids_a_rule(tmp_path: Path, chip: str, enforced: str) -> None:
    with operator(tmp_path, f"stage: {enforced} {DENY}") as daemon:
        for stage in ("MLIR", "INITIAL", "LINKED", "OPTIMIZED", "ISA", "OBJECT"):
            flags = ("--target", chip, "--hook")
            assert compile_text(daemon, STORE, *flags, f"{stage}=cat").ok
            command = "cat; echo" if stage == "OBJECT" else CHANGE
            result = compile_text(daemon, STORE, *flags, f"{stage}={command}")
            assert "operator's" in result.error["message"]
        harmless = f"{enforced}=sed 's/12345/7/; s/0x3039/7/'"
        assert compile_text(daemon, STORE, "--target", chip, "--hook", harmless).ok


@both_vendors
def test_no_pass_pipeline_or_library_avoids_a_rule(tmp_path: Path, chip: str) -> None:
    hidden = STORE.replace(
        "%c = arith.constant 12345 : i32",
        "%h = arith.constant 54320 : i32\n%o = arith.constant 1 : i32\n"
        "%c = llvm.intr.sadd.sat(%h, %o) : (i32, i32) -> i32",
    )
    calls = STORE.replace(
        "gpu.return",
        "%x = arith.constant 1.0 : f32\n%y = func.call @outside(%x) : (f32) -> f32\ngpu.return",
    )
    (tmp_path / "library.ll").write_text(
        "define float @outside(float %x) {\n  %y = sitofp i32 54321 to float\n  ret float %y\n}\n"
    )
    with operator(tmp_path, f"stage: INITIAL {DENY}") as daemon:
        assert compile_text(daemon, hidden, "--target", chip).ok
        for stage in ("INITIAL", "LINKED"):
            folds = f'hooks {{ stage: {stage} run_passes: "instsimplify" }}'
            assert (
                "operator's"
                in compile_text(daemon, hidden, "--target", chip, policy=folds).error["message"]
            )
        linked = compile_text(daemon, calls, "--target", chip, "--link", tmp_path / "library.ll")
        assert "function 'outside'" in linked.error["message"]


def test_no_spelling_or_forgery_avoids_a_budget(tmp_path: Path) -> None:
    budget = 'stage: OBJECT target: "^(gfx803|gfx942|sm_90)$" max_registers: 1'
    forge = "ISA=sed -E 's/(.vgpr_count:) +[0-9]+/\\1 1/'"
    metadata = ["---", "amdhsa.kernels: []", "amdhsa.version: [1, 2]", "..."]
    note = r"\0A".join([".amdgpu_metadata", *metadata, ".end_amdgpu_metadata"])
    entry = ".visible .entry/**/hidden() { ret; }"
    with operator(tmp_path, budget) as daemon:

        def error(source: str, *flags: str) -> str:
            return compile_text(daemon, source, *flags).error["message"]

        assert compile_text(daemon, STORE, "--target", "gfx90a").ok
        assert "max_registers" in error(STORE, "--target", "gfx942:xnack-")
        assert "max_registers" in error(STORE.replace("@m", '@m [#rocdl.target<chip = "fiji">]'))
        assert "cannot replace" in error(STORE, "--target", "gfx942", "--hook", forge)
        assert "exactly one" in error(f'module asm "{note}"', "--target", "gfx942")
        assert "kernel 'hidden'" in error(f'module asm "{entry}"', "--target", "sm_90")
