"""No option, assembler flag, input form or output form gets code past an operator's rule."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from kiln.v1 import policy_pb2
from support import oracle
from support.api import Client, Reply, pb
from support.compiles import both_vendors, compile_text
from support.daemons import operator
from support.programs import CASES, ROOT, Daemon, check

# All that the rules below forbid is in a callee, where it is easiest to hide.
CALLEE = """
  llvm.mlir.global internal @tile() {addr_space = 3 : i32} : !llvm.array<2048 x i32>
  llvm.func @culprit(%p: !llvm.ptr, %n: i64) attributes {no_inline} {
    %size = llvm.mlir.constant(2048 : i64) : i64
    %marker = llvm.mlir.constant(54321 : i32) : i32
    %slots = llvm.alloca %size x i32 : (i64) -> !llvm.ptr
    %slot = llvm.getelementptr %slots[%n] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    llvm.store volatile %marker, %slot : i32, !llvm.ptr
    %tile = llvm.mlir.addressof @tile : !llvm.ptr<3>
    %cell = llvm.getelementptr %tile[%n] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i32
    llvm.store volatile %marker, %cell : i32, !llvm.ptr<3>
    %wide = llvm.load volatile %p : !llvm.ptr -> f64
    %whole = llvm.intr.trunc(%wide) : (f64) -> f64
    llvm.store volatile %whole, %p : f64, !llvm.ptr
    llvm.inline_asm has_side_effects "", "" : () -> ()
    EXTRA
    llvm.return
  }"""
UNBOUNDED = """%more = llvm.alloca %n x i32 : (i64) -> !llvm.ptr
    %target = llvm.load volatile %p : !llvm.ptr -> !llvm.ptr
    llvm.call %target(%more) : !llvm.ptr, (!llvm.ptr) -> ()
    llvm.call @culprit(%more, %size) : (!llvm.ptr, i64) -> ()
    llvm.store volatile %size, %p : i64, !llvm.ptr"""
KERNEL = """gpu.module @m {{ {callee}
  llvm.func @k(%p: !llvm.ptr, %n: i64) attributes {{gpu.kernel, {dialect}.kernel}} {{
    {call}
    llvm.return }} }}"""
CALL = "llvm.call @culprit(%p, %n) : (!llvm.ptr, i64) -> ()"

# For each field of a hook that can fail a unit, a rule that the callee breaks.
RULES = {
    "deny_call": 'stage: OPTIMIZED deny_call: "culprit"',
    "allow_call": 'stage: INITIAL allow_call: "^innocent$"',
    "deny_intrinsic": 'stage: INITIAL deny_intrinsic: "trunc"',
    "allow_intrinsic": 'stage: LINKED allow_intrinsic: "^llvm.(nvvm|amdgcn)"',
    "deny_inline_asm": "stage: LINKED deny_inline_asm: true",
    "deny_f64": "stage: OPTIMIZED deny_f64: true",
    "deny_recursion": "stage: OPTIMIZED deny_recursion: true",
    "deny_indirect_calls": "stage: INITIAL deny_indirect_calls: true",
    "deny_dynamic_stack": "stage: LINKED deny_dynamic_stack: true",
    "max_instructions": "stage: INITIAL max_instructions: 8",
    "deny_text": 'stage: MLIR deny_text: "54321"',
    "deny_text at ISA": 'stage: ISA kernel: "^k$" deny_text: "54321|0xd431"',
    "require_text": 'stage: ISA kernel: "^k$" require_text: "no such text"',
    "max_registers": "stage: OBJECT max_registers: 1",
    "max_stack_bytes": "stage: OBJECT max_stack_bytes: 4096",
    "max_shared_bytes": "stage: OBJECT max_shared_bytes: 4096",
    "max_code_bytes": "stage: OBJECT max_code_bytes: 120",
}
NEEDS_UNBOUNDED = {"deny_recursion", "deny_indirect_calls", "deny_dynamic_stack"}
# Filters and actions, and a budget that has a test of its own below.
OTHER_HOOK_FIELDS = (
    "stage severity message kernel target verify capture stop run_passes max_spill_bytes"
)

# Values to try for each option. One that is added to the API needs a line here.
OPTIONS: dict[str, list[Any]] = {
    "emit": list(pb.Emit.values()),
    "opt_level": [0, 1, 3],
    "line_info": [True],
    "fast_math": [True],
    "flush_to_zero": [True],
    "unordered_atomics": [True],
    "fp_contract": [True],
    "ptx_version": ["8.0"],
    "code_object_version": [5],
    "allow_unregistered_dialects": [True],
    "bare_pointers": [True],
    "index_bits": [32],
    "printf_runtime": [pb.PRINTF_OPENCL],
    "pass_pipeline": ["canonicalize,strip-debuginfo"],
    "assembler_flags": [],
    "mlir": [],
}
# The same for the options of --emit mlir.
MLIR_OPTIONS: dict[str, list[Any]] = {
    "object_format": [pb.EMIT_BIN, pb.EMIT_FATBIN, pb.EMIT_ISA, pb.EMIT_BITCODE],
    "section": ["s"],
    "bytecode": [True],
    "pass_pipeline": ["canonicalize"],
    "print_locations": [True],
    "print_generic": [True],
    "pretty_debuginfo": [True],
    "print_local_scope": [True],
    "print_unique_ssa_ids": [True],
    "print_value_users": [True],
    "use_nameloc_as_prefix": [True],
    "elide_elementsattrs_if_larger": [1],
    "elide_resource_strings_if_larger": [1],
    "print_elementsattrs_with_hex_if_larger": [1],
}
# The other fields of a request are tried in `requests` or, for hooks, in test_enforcement.py.
REQUEST_FIELDS = "input targets options libraries attachments policy client_hooks no_cache"
# These cannot change what is compiled, or which rules it is under.
INERT_REQUEST_FIELDS = "timeout_seconds toolchain_fingerprint explain"
ASSEMBLER_FLAGS = """--compile-only -c
    --device-debug -g --disable-optimizer-constants --disable-warnings -w
    --dont-merge-basicblocks --generate-line-info -lineinfo --legacy-bar-warp-wide-behavior
    --optimize-float-atomics --override-directive-values --preserve-relocs --return-at-end
    --sp-bounds-check --suppress-stack-size-warning --verbose -v --warn-on-spills --warning-as-error
    --allow-expensive-optimizations=false --def-load-cache=cg --def-store-cache=wt
    --device-function-maxrregcount=24 --fmad=false --force-load-cache=cg --force-store-cache=wt
    --maxntid=32 --maxrregcount=24 --minnctapersm=4 --Ofast-compile=0 --opt-level=0 -O0
    --position-independent-code=false --register-usage-level=0
    --compiler-annotations --extensible-whole-program -ewp --g-tensor-memory-access-check
    --gno-tensor-memory-access-check --make-errors-visible-at-exit --device-stack-protector=true
    --entry=k --sanitize=memcheck --Ofast-compile=max""".split()


def source_for(chip: str, callee: str, call: str = CALL) -> str:
    return KERNEL.format(
        callee=callee, call=call, dialect="rocdl" if oracle.is_amd(chip) else "nvvm"
    )


def requests(plain: Daemon, chip: str, callee: str) -> Iterator[dict[str, Any]]:
    source = source_for(chip, callee)
    stop = "hooks { stage: INITIAL stop: true }"
    ir = compile_text(plain, source, "-t", chip, policy=stop).data
    assembly = compile_text(plain, source, "-t", chip, "--emit=isa").data
    for text in (
        assembly,
        oracle.mlir_opt(source, "--emit-bytecode"),
        ir,
        check(oracle.LLVM / "llvm-as", input=ir),
    ):
        yield {"text": text}
    declared = source_for(chip, "llvm.func @culprit(!llvm.ptr, i64)")
    library = pb.File(name="library.ll", content=ir)
    yield {"text": declared, "libraries": [library]}
    dialect = "rocdl" if oracle.is_amd(chip) else "nvvm"
    features = "" if oracle.is_amd(chip) else ', features = "+ptx90"'
    own_target = f'@m [#{dialect}.target<chip = "{chip}"{features}, link = ["library.ll"]>]'
    yield {
        "text": declared.replace("@m", own_target, 1),
        "attachments": [library],
        "own_targets": True,
    }
    yield {"text": source, "no_cache": True}
    for name, values in OPTIONS.items():
        yield from ({"text": source, "options": {name: value}} for value in values)
    for name, values in MLIR_OPTIONS.items():
        for value in values:
            yield {"text": source, "options": {"emit": pb.EMIT_MLIR, "mlir": {name: value}}}
    for flag in () if oracle.is_amd(chip) else ASSEMBLER_FLAGS:
        level = 0 if flag in ("--device-debug", "-g") else None
        yield {"text": source, "options": {"assembler_flags": [flag], "opt_level": level}}
    for stage in policy_pb2.Stage.values()[1:]:
        for action in ("stop", "capture"):
            yield {"text": source, "policy": {"hooks": [{"stage": stage, action: True}]}}


def send(
    client: Client, chip: str, text: str | bytes, own_targets: bool = False, **fields: Any
) -> Reply:
    content = text.encode() if isinstance(text, str) else text
    message = pb.CompileRequest(
        input={"name": "in", "content": content}, targets=[] if own_targets else [chip], **fields
    )
    return client.start(message).finish()


def test_everything_is_classified() -> None:
    def fields(message: Any) -> set[str]:
        return set(message.DESCRIPTOR.fields_by_name)

    assert fields(pb.Options) == set(OPTIONS)
    assert fields(pb.MlirOptions) == set(MLIR_OPTIONS)
    assert fields(pb.CompileRequest) == set(f"{REQUEST_FIELDS} {INERT_REQUEST_FIELDS}".split())
    assert fields(policy_pb2.Hook) == {
        *(name.split()[0] for name in RULES),
        *OTHER_HOOK_FIELDS.split(),
    }
    allow_list = (ROOT / "common/ptxas_flags.cc").read_text().partition("ChangesCode")[0]
    patterns = "|".join(re.findall(r'"--\((.*?)\)\|"', re.sub(r'"\n\s*"(?!-\()', "", allow_list)))
    tried = [flag.lstrip("-").partition("=")[0] for flag in ASSEMBLER_FLAGS]
    assert len(patterns.split("|")) > 25
    assert [
        each for each in patterns.split("|") if not any(re.fullmatch(each, name) for name in tried)
    ] == []


@both_vendors
@pytest.mark.parametrize("rule", RULES)
def test_rule(daemon: Daemon, tmp_path: Path, chip: str, rule: str) -> None:
    callee = CALLEE.replace("EXTRA", UNBOUNDED if rule in NEEDS_UNBOUNDED else "")
    with operator(tmp_path, RULES[rule]) as guarded, Client(guarded.address) as client:
        for request in requests(daemon, chip, callee):
            reply = send(client, chip, **request)
            shown = {
                name: value for name, value in request.items() if name in ("options", "policy")
            }
            assert reply.outcome == "FAILED" and not reply.outputs, shown
            assert any("operator's" in error.message for error in reply.errors), (
                shown,
                reply.errors,
            )


def test_relocatable_code_has_no_figures(daemon: Daemon) -> None:
    source = (CASES / "stack_in_callee.ll").read_text()
    for figure in ("registers", "spill_bytes", "stack_bytes", "shared_bytes", "code_bytes"):
        policy = f"hooks {{ stage: OBJECT max_{figure}: 100000 }}"
        assert compile_text(daemon, source, "-t", "sm_90", policy=policy).ok
        result = compile_text(daemon, source, "-t", "sm_90", "--assembler-flag=-c", policy=policy)
        assert "does not count" in result.error["message"]


@both_vendors
def test_spills_in_a_callee_count(daemon: Daemon, chip: str) -> None:
    count = 600
    loads = "".join(f"%v{i} = load volatile i32, ptr %p\n" for i in range(count))
    stores = "".join(f"store volatile i32 %v{i}, ptr %p\n" for i in range(count))
    source = f"""define internal void @crowded(ptr %p) noinline {{ {loads} {stores} ret void }}
      define {"amdgpu" if oracle.is_amd(chip) else "ptx"}_kernel void @k(ptr %p) {{
        call void @crowded(ptr %p)
        ret void }}"""
    result = compile_text(
        daemon, source, "-t", chip, policy="hooks { stage: OBJECT max_spill_bytes: 0 }"
    )
    assert "max_spill_bytes" in result.error["message"]


def test_assembly_does_not_leave_on_the_strength_of_a_flag(tmp_path: Path) -> None:
    source = source_for("sm_90", "", "")
    with operator(tmp_path, "stage: OBJECT max_registers: 32") as daemon:
        limited = ("--target=sm_90", "--assembler-flag=--maxrregcount=32")
        assert compile_text(daemon, source, *limited).ok
        for form in ("--emit=isa", "--emit=fatbin", "--emit=llvm", "--emit=mlir", "--dump=isa"):
            assert (
                "does not hold that flag"
                in compile_text(daemon, source, *limited, form).error["message"]
            )
            assert compile_text(daemon, source, "--target=sm_90", "--assembler-flag=-v", form).ok


@pytest.mark.parametrize(
    ("guarded", "covered", "free"),
    [
        ("gfx942", ["gfx942:xnack-", "gfx9-4-generic"], ["gfx950", "gfx9-generic"]),
        ("gfx1151", ["gfx11-generic"], ["gfx1100", "gfx12-generic"]),
        ("gfx1030", ["gfx10-3-generic"], ["gfx10-1-generic"]),
        (
            "sm_90",
            ["sm_90a", "sm_80 --emit=fatbin", "sm_80 --emit=isa"],
            ["sm_80", "sm_100 --emit=isa"],
        ),
        ("sm_86", ["sm_80"], ["sm_75", "sm_89"]),
        ("sm_103", ["sm_100", "sm_100f"], ["sm_100a"]),
    ],
)
def test_a_rule_covers_all_code_that_runs_on_its_chip(
    tmp_path: Path, guarded: str, covered: list[str], free: list[str]
) -> None:
    with operator(
        tmp_path, f'stage: ISA target: "^{guarded}$" require_text: "no such text"'
    ) as daemon:
        for flags in covered + free:
            result = compile_text(daemon, "define void @f() { ret void }", "-t", *flags.split())
            assert result.ok == (flags in free), flags
