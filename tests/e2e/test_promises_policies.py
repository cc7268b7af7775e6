"""What docs/policies.md and policy.proto say, where no other test shows it."""

from pathlib import Path

import pytest
from support.client import ELF, SOFTPLUS, expect, module, write
from support.compiles import compile_text
from support.daemons import KILND, operator
from support.programs import SAMPLES, Daemon, run

SOURCE = SOFTPLUS.read_text()
USES = """module asm "// at the top level"
declare float @llvm.trunc.f32(float)
define void @taken() { ret void }
define ptx_kernel void @k(ptr %p, float %x) {
  store ptr @taken, ptr %p
  %y = call float @llvm.trunc.f32(float %x)
  ret void
}"""


@pytest.mark.parametrize(
    ("rule", "ok"),
    [
        ('deny_call: "taken"', False),
        ('deny_call: "trunc"', False),
        ('allow_call: "taken"', True),
        ("deny_inline_asm: true", False),
        ('require_text: "^  ret void$"', True),
        ('require_text: "^ret void"', False),
        *((f'run_passes: "default<O{level}>"', True) for level in range(4)),
    ],
)
def test_what_a_rule_covers(daemon: Daemon, rule: str, ok: bool) -> None:
    policy = f"hooks {{ stage: INITIAL {rule} }}"
    result = compile_text(daemon, USES, "-t", "sm_90", "--emit=llvm", policy=policy)
    assert result.ok == ok
    assert ok or f"[{rule.partition(':')[0]} at INITIAL]" in result.error["message"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("verify: true severity: NOTE", "must be ERROR or WARNING"),
        ('verify: true kernel: "k"', "no kernel filter"),
        ('capture: true kernel: "k"', "no kernel filter"),
        ('run_passes: "globaldce" kernel: "k"', "no kernel filter"),
    ],
)
def test_an_invalid_hook_is_refused(daemon: Daemon, rule: str, cause: str) -> None:
    result = compile_text(daemon, module(), policy=f"hooks {{ stage: INITIAL {rule} }}")
    assert cause in result.error["message"]


@pytest.mark.parametrize("rule", ["capture", "stop"])
def test_the_operator_cannot_capture_or_stop(tmp_path: Path, rule: str) -> None:
    write(tmp_path / "policy", f"hooks {{ stage: ISA {rule}: true }}")
    flags = ["-j1", "--no-cache", "--listen=unix:s", "--policy=policy", "--idle-exit=0.01"]
    expect(run(KILND, *flags, cwd=tmp_path), 1, "capture and stop are for clients")


def test_a_client_hook_comes_after_its_stages_rules_and_before_later_ones(
    daemon: Daemon, tmp_path: Path
) -> None:
    hooks = [f"--hook={stage}=touch '{tmp_path}/{stage}'" for stage in ("linked", "isa")]
    result = compile_text(daemon, module(), *hooks, policy='hooks { stage: ISA deny_text: "ret" }')
    assert result.error["stage"] == "ISA"
    assert [path.name for path in tmp_path.iterdir()] == ["linked"]


@pytest.mark.parametrize("stage", ["optimized", "isa"])
def test_a_replacement_keeps_the_kernels_and_meets_the_rules(daemon: Daemon, stage: str) -> None:
    renamed = compile_text(daemon, module(kernel="old"), f"--hook={stage}=sed s/old/new/g")
    assert "kernel 'old' is missing" in renamed.error["message"]
    policy = f'hooks {{ stage: {stage.upper()} deny_text: "new" }}'
    hook = f"--hook={stage}=sed 's/old/new/g'"
    denied = compile_text(daemon, module(kernel="old"), hook, policy=policy)
    assert "deny_text" in denied.errors[0]["message"]


def test_a_replaced_object_has_no_reports(daemon: Daemon) -> None:
    result = compile_text(daemon, module(), "--hook=object=cat; echo")
    assert result.data.startswith(ELF) and result.kernels == {}


def test_the_operators_warnings_come_last_and_only_where_they_can_run(tmp_path: Path) -> None:
    warn = 'stage: ISA deny_text: "ret" severity: WARNING message: '
    early = 'stage: INITIAL deny_text: "unique-words" severity: WARNING'
    with operator(tmp_path, f'{warn} "theirs" }} hooks {{ {early}') as daemon:
        result = compile_text(daemon, module(), "--explain", policy=f'hooks {{ {warn} "ours" }}')
        messages = [each["message"].partition(":")[0] for each in result.diagnostics("warning")]
        assert result.ok and messages == ["ours", "theirs"]
        # --explain shows the operator's policy only as a digest.
        keys = str(result.report["cache_keys"])
        assert "ours" in keys and "unique-words" not in keys
        assert compile_text(daemon, module(), "--emit=llvm").report["diagnostics"] == []
        assert compile_text(daemon, compile_text(daemon, module(), "--emit=isa").text).ok


def test_the_operators_mlir_rule_refuses_ir_and_assembly(daemon: Daemon, tmp_path: Path) -> None:
    assembly = compile_text(daemon, module(), "--emit=isa").text
    with operator(tmp_path, 'stage: MLIR verify: true target: "^(sm_|gfx)"') as guarded:
        assert compile_text(guarded, module()).ok
        assert "is assembly" in compile_text(guarded, assembly).error["message"]
        assert "is LLVM IR" in compile_text(guarded, USES, "-t", "sm_90").error["message"]
        # The filter names no SPIR-V target, so the rule does not apply to one.
        assert compile_text(guarded, (SAMPLES / "spirv.mlir").read_text()).ok


@pytest.mark.parametrize("budget", ["max_spill_bytes", "max_code_bytes"])
def test_two_budgets_refuse_amd_assembly(daemon: Daemon, tmp_path: Path, budget: str) -> None:
    hook = f"stage: OBJECT {budget}: 1000000"
    ptx, amd = (
        compile_text(daemon, SOURCE, "-t", chip, "--emit=isa").text for chip in ("sm_90", "gfx942")
    )
    assert compile_text(daemon, amd, policy=f"hooks {{ {hook} }}").ok
    with operator(tmp_path, hook) as guarded:
        assert "cannot be enforced" in compile_text(guarded, amd).error["message"]
        assert compile_text(guarded, ptx).ok
