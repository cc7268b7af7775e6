"""Each rule, at each stage where it applies, on both vendors."""

import re
from pathlib import Path

import pytest
from support import oracle
from support.compiles import Compiled, both_vendors, compile_text, line_of
from support.programs import CASES, FAULTS, ROOT, TOOLS, Daemon, check, run

IR_STAGES = ["INITIAL", "LINKED", "OPTIMIZED"]
STAGES = ["MLIR", *IR_STAGES, "ISA", "OBJECT"]
SHARED = "memref<64xf32, #gpu.address_space<workgroup>>"


def module(body: str = "", attributions: str = "") -> str:
    """A kernel `bad` with `body` in it, which may set %y, after a kernel `good` without."""
    return f"""gpu.module @m {{
  llvm.func @helper(%x: f32) -> f32 attributes {{no_inline}} {{
    llvm.return %x : f32
  }}
  gpu.func @good(%m: memref<?xf32>, %x: f32) kernel {{
    %i = gpu.thread_id x
    memref.store %x, %m[%i] : memref<?xf32>
    gpu.return
  }}
  gpu.func @bad(%m: memref<?xf32>, %x: f32, %n: index, %p: !llvm.ptr){attributions} kernel {{
    {body or "%y = arith.addf %x, %x : f32"}
    memref.store %y, %m[%n] : memref<?xf32>
    gpu.return
  }}
}}"""


CALL = """llvm.call @sink(%p) : (!llvm.ptr) -> () // here
    %y = arith.addf %x, %x : f32"""
SINK = """llvm.func @sink(%p: !llvm.ptr) attributes {no_inline} {
    %v = llvm.load volatile %p : !llvm.ptr -> i1
    llvm.store volatile %v, %p : i1, !llvm.ptr
    llvm.return
  }
  gpu.func @good"""
SPIRAL = SINK.replace(
    "llvm.return",
    """llvm.cond_br %v, ^again, ^done
  ^again:
    llvm.call @sink(%p) : (!llvm.ptr) -> () // there
    llvm.store volatile %v, %p : i1, !llvm.ptr
    llvm.br ^done
  ^done:
    llvm.return""",
)
CALLS = module(CALL).replace("gpu.func @good", SINK)
RECURSES = (
    module(CALL.replace("// here", "")).replace("gpu.func @good", SPIRAL).replace("there", "here")
)
INTRINSIC = module("%y = llvm.intr.trunc(%x) : (f32) -> f32 // here")
DOUBLE = module("""%d = llvm.load volatile %p : !llvm.ptr -> f64 // here
    %y = arith.truncf %d : f64 to f32""")
STACK = """%s = memref.alloca({size}) : memref<{shape}xf32> // here
    %t = gpu.thread_id x
    memref.store %x, %s[%t] : memref<{shape}xf32>
    %y = memref.load %s[%n] : memref<{shape}xf32>"""
DYNAMIC = module(STACK.format(size="%n", shape="?"))
WIDE = module("""%v = llvm.load volatile %p : !llvm.ptr -> vector<96xf32>
    %w = llvm.load volatile %p : !llvm.ptr -> vector<96xf32>
    %sum = llvm.fadd %v, %w : vector<96xf32>
    %product = llvm.fmul %v, %w : vector<96xf32>
    llvm.store volatile %sum, %p : vector<96xf32>, !llvm.ptr
    llvm.store volatile %product, %p : vector<96xf32>, !llvm.ptr
    %y = arith.addf %x, %x : f32""")
SPILLS = WIDE.replace("96", "256")
TILE = module(
    f"""memref.store %x, %s[%n] : {SHARED}
    gpu.barrier
    %t = gpu.thread_id x
    %y = memref.load %s[%t] : {SHARED}""",
    f" workgroup(%s: {SHARED})",
)

# Each rule, an input that breaks it at the line marked "here", and what the error must say.
IR_RULES = {
    'deny_call: "^sink$"': (CALLS, "calls 'sink'"),
    'allow_call: "^helper$"': (CALLS, "calls 'sink'"),
    'deny_intrinsic: "trunc"': (INTRINSIC, "calls 'llvm.trunc.f32'"),
    'allow_intrinsic: "nvvm|amdgcn"': (INTRINSIC, "calls 'llvm.trunc.f32'"),
    "deny_inline_asm: true": (
        module(
            'llvm.inline_asm has_side_effects "", "" : () -> () // here\n'
            "%y = arith.addf %x, %x : f32"
        ),
        "inline assembly",
    ),
    "deny_f64: true": (DOUBLE, "f64"),
    "deny_recursion: true": (RECURSES, "'sink' (reached from kernel 'bad') is recursive"),
    "deny_indirect_calls: true": (
        module("%y = llvm.call %p(%x) : !llvm.ptr, (f32) -> f32 // here"),
        "pointer",
    ),
    "deny_dynamic_stack: true": (DYNAMIC, "at run time"),
    'deny_text: "load volatile double"': (DOUBLE, "load volatile double"),
}


def under(daemon: Daemon, source: str, chip: str, *hooks: str, emit: str = "bin") -> Compiled:
    policy = "".join(f"hooks {{ {hook} }}\n" for hook in hooks)
    return compile_text(daemon, source, "--target", chip, "--emit", emit, policy=policy)


def assert_violation(result: Compiled, stage: str, rule: str, finding: str, line: int) -> None:
    error = result.error
    assert (error["stage"], error["file"], error["line"]) == (stage, "in.mlir", line)
    assert f"[{rule.split(':')[0]} at {stage}]" in error["message"]
    assert "kernel 'bad'" in error["message"] and finding in error["message"]


@both_vendors
@pytest.mark.parametrize("stage", IR_STAGES)
@pytest.mark.parametrize("rule", IR_RULES)
def test_ir_rule(daemon: Daemon, chip: str, stage: str, rule: str) -> None:
    source, finding = IR_RULES[rule]
    hook = f"stage: {stage} {rule}"
    assert under(daemon, module(), chip, hook, emit="llvm").ok
    assert_violation(
        under(daemon, source, chip, hook), stage, rule, finding, line_of(source, "// here")
    )
    assert under(daemon, source, chip, f'{hook} kernel: "^good$"', emit="llvm").ok
    assert not under(daemon, source, chip, f'{hook} kernel: "^bad$"', emit="llvm").ok


@both_vendors
@pytest.mark.parametrize("stage", IR_STAGES)
def test_max_instructions(daemon: Daemon, chip: str, stage: str) -> None:
    def found(limit: int) -> Compiled:
        return under(daemon, CALLS, chip, f'stage: {stage} kernel: "bad" max_instructions: {limit}')

    result = found(0)
    assert_violation(result, stage, "max_instructions", "limit of 0", line_of(CALLS, "@bad"))
    count = int(re.findall(r"has (\d+) instructions", result.error["message"])[0])
    assert found(count).ok and not found(count - 1).ok


@both_vendors
@pytest.mark.parametrize("stage", STAGES[:-1])
def test_text_rules(daemon: Daemon, chip: str, stage: str) -> None:
    pattern = {"MLIR": "fptrunc", "ISA": r"cvt.*f32.f64"}.get(stage, "fptrunc")
    deny, require = (f'stage: {stage} {verb}_text: "{pattern}"' for verb in ("deny", "require"))
    assert under(daemon, module(), chip, deny).ok
    assert_violation(
        under(daemon, DOUBLE, chip, deny), stage, "deny_text", pattern, line_of(DOUBLE, "truncf")
    )
    assert under(daemon, DOUBLE, chip, f'{deny} kernel: "good"').ok
    assert under(daemon, DOUBLE, chip, require).ok
    assert "require_text" in under(daemon, module(), chip, require).error["message"]
    assert "kernel 'good'" in under(daemon, DOUBLE, chip, f'{require} kernel: "."').error["message"]


@both_vendors
@pytest.mark.parametrize("stage", STAGES[:-1])
def test_a_kernel_filter_covers_what_the_kernel_calls(
    daemon: Daemon, chip: str, stage: str
) -> None:
    hook = f'stage: {stage} deny_text: "volatile|flat_store_byte" kernel: '
    assert under(daemon, CALLS, chip, hook + '"good"').ok
    assert (
        "'sink' (reached from kernel 'bad')"
        in under(daemon, CALLS, chip, hook + '"bad"').error["message"]
    )


@both_vendors
@pytest.mark.parametrize(
    ("figure", "source"),
    [
        ("registers", WIDE),
        ("spill_bytes", SPILLS),
        ("stack_bytes", module(STACK.format(size="", shape=512))),
        ("shared_bytes", TILE),
        ("code_bytes", WIDE),
    ],
    ids=lambda value: value[:12],
)
def test_budget(daemon: Daemon, chip: str, figure: str, source: str) -> None:
    kernels = under(daemon, source, chip).kernels
    value = kernels["bad"][figure]
    assert value > kernels["good"][figure]
    assert under(daemon, source, chip, f"stage: OBJECT max_{figure}: {value}").ok
    result = under(daemon, source, chip, f"stage: OBJECT max_{figure}: {value - 1}")
    finding = f"over the limit of {value - 1}"
    assert_violation(result, "OBJECT", f"max_{figure}", finding, line_of(source, "@bad"))
    assert f"uses {value} " in result.error["message"]


@both_vendors
@pytest.mark.parametrize("source", [RECURSES, DYNAMIC], ids=["recursion", "alloca"])
def test_an_unbounded_stack_is_over_any_budget(daemon: Daemon, chip: str, source: str) -> None:
    hook = "stage: OBJECT max_stack_bytes: 100000"
    assert under(daemon, CALLS, chip, hook).ok
    assert (
        "kernel 'bad' has a stack with no bound"
        in under(daemon, source, chip, hook).error["message"]
    )


@pytest.mark.parametrize("source", [SPILLS, TILE], ids=["spills", "tile"])
def test_reports_agree_with_ptxas(daemon: Daemon, tmp_path: Path, source: str) -> None:
    (tmp_path / "k.ptx").write_bytes(under(daemon, source, "sm_90", emit="isa").data)
    log = run(
        TOOLS / "ptxas", "-v", "-O2", "-arch=sm_90", "k.ptx", "-o", "k.cubin", cwd=tmp_path
    ).stderr.decode()
    sections = oracle.sections((tmp_path / "k.cubin").read_bytes())
    kernels = under(daemon, source, "sm_90").kernels
    assert set(kernels) == {"good", "bad"}
    for name, report in kernels.items():
        section = log.split(f"properties for {name}")[1].split("Compil")[0]
        units = {
            "registers": "registers",
            "spill_bytes": "bytes spill stores",
            "stack_bytes": "bytes stack frame",
            "shared_bytes": "bytes smem",
        }
        for field, unit in units.items():
            assert report[field] == int([*re.findall(rf"(\d+) {unit}", section), 0][0])
        assert report["code_bytes"] == len(sections[f".text.{name}"])


@pytest.mark.parametrize("source", [SPILLS, TILE], ids=["spills", "tile"])
def test_reports_agree_with_the_hsaco(daemon: Daemon, source: str) -> None:
    result = under(daemon, source, "gfx942")
    notes = check(oracle.LLVM / "llvm-readelf", "--notes", "-", input=result.data).decode()
    entries = notes.split("- .agpr_count")[1:]
    assert len(entries) == 2
    for entry in entries:
        field = dict(re.findall(r"^    \.(\w+): +(\w+)", entry, flags=re.M))
        report = result.kernels[field["name"]]
        assert report["registers"] == int(field["vgpr_count"])
        assert report["scalar_registers"] == int(field["sgpr_count"])
        assert report["spill_bytes"] == 4 * (
            int(field["vgpr_spill_count"]) + int(field["sgpr_spill_count"])
        )
        assert report["stack_bytes"] == int(field["private_segment_fixed_size"])
        assert report["shared_bytes"] == int(field["group_segment_fixed_size"])
        assert report["code_bytes"] == len(oracle.machine_code(result.data)[field["name"]])


@both_vendors
@pytest.mark.parametrize("stage", STAGES)
def test_capture_and_stop(daemon: Daemon, chip: str, stage: str) -> None:
    captured = compile_text(daemon, module(), "--target", chip, "--dump", stage)
    assert captured.data == under(daemon, module(), chip).data
    (dump,) = captured.report["dumps"]
    stopped = under(daemon, module(), chip, f"stage: {stage} stop: true").data
    assert stopped == Path(dump["path"]).read_bytes()
    mark = {"MLIR": b"llvm.func @bad", "ISA": b"bad", "OBJECT": b"\x7fELF"}.get(
        stage, b"_kernel void @bad"
    )
    assert mark in stopped


@both_vendors
@pytest.mark.parametrize("stage", IR_STAGES)
def test_run_passes(daemon: Daemon, chip: str, stage: str) -> None:
    named = f'stage: {stage} require_text: "%arg1"'
    assert not under(daemon, module(), chip, named).ok
    assert under(
        daemon, module(), chip, named, f'stage: {stage} run_passes: "function(instnamer)"'
    ).ok


@both_vendors
@pytest.mark.parametrize("stage", STAGES[:4])
def test_verify(daemon: Daemon, chip: str, stage: str) -> None:
    flags = ("--target", chip)
    policy = f"hooks {{ stage: {stage} verify: true }}"
    assert compile_text(daemon, RECURSES, *flags, policy=policy).ok
    # Only a hook can bring broken IR this far.
    damage = (
        "s/llvm.return loc/llvm.return %arg0 : !llvm.ptr loc/"
        if stage == "MLIR"
        else "s/ret void/%z = add i8 %z, 1\\nret void/"
    )
    broken = compile_text(
        daemon, RECURSES, *flags, "--hook", f"{stage}=sed '{damage}'", policy=policy
    )
    assert broken.errors[0]["stage"] == stage


@both_vendors
def test_severity_message_and_target(daemon: Daemon, chip: str) -> None:
    hook = 'stage: OPTIMIZED deny_f64: true message: "too slow hère"'
    warned = under(daemon, DOUBLE, chip, hook + " severity: WARNING")
    assert warned.data == under(daemon, DOUBLE, chip).data
    (warning,) = warned.diagnostics("warning")
    assert warning["message"].startswith("too slow hère: ")
    assert warning["line"] == line_of(DOUBLE, "// here")
    assert under(daemon, DOUBLE, chip, hook + ' target: "^gfx"').ok != oracle.is_amd(chip)


@both_vendors
def test_a_stage_reports_all_its_violations_and_ends_the_unit(daemon: Daemon, chip: str) -> None:
    hooks = [
        "stage: LINKED deny_f64: true max_instructions: 1",
        'stage: LINKED deny_text: "fptrunc"',
        "stage: LINKED capture: true",
        'stage: ISA deny_text: "." capture: true',
    ]
    result = under(daemon, DOUBLE, chip, *hooks)
    rules = sorted(
        re.findall(r"\[(\w+) at LINKED\]", error["message"])[0] for error in result.errors
    )
    assert rules == ["deny_f64", "deny_text", "max_instructions", "max_instructions"]
    assert len(result.report["dumps"]) == 1


@pytest.mark.parametrize(
    ("hook", "emit", "cause"),
    [
        ('stage: ISA deny_txet: "x"', "bin", "deny_txet"),
        ('stage: ISA deny_text: "("', "bin", "bad pattern"),
        ('stage: ISA deny_text: "x" kernel: "["', "bin", "bad pattern"),
        ('deny_text: "x"', "bin", "needs a stage"),
        ("stage: ISA", "bin", "no rule"),
        ("stage: ISA deny_f64: true", "bin", "cannot run at stage ISA"),
        ("stage: OPTIMIZED max_registers: 9", "bin", "use OBJECT"),
        ('stage: OBJECT deny_text: "x"', "bin", "cannot run"),
        ('stage: LINKED stop: true kernel: "k"', "bin", "no kernel filter"),
        ("stage: OBJECT max_registers: 9", "isa", "can never run"),
        ("stage: ISA capture: true", "llvm", "can never run"),
        (
            "stage: LINKED stop: true } hooks { stage: OPTIMIZED deny_f64: true",
            "bin",
            "can never run",
        ),
        ("stage: LINKED stop: true", "mlir", "no object"),
        ('stage: LINKED run_passes: "function(gvn"', "bin", "run_passes"),
        ('stage: LINKED run_passes: ""', "bin", "run_passes"),
        ('stage: LINKED run_passes: "function(dot-cfg)"', "bin", "'dot-cfg' is not on the list"),
    ],
)
def test_a_policy_that_cannot_work_is_refused(
    daemon: Daemon, hook: str, emit: str, cause: str
) -> None:
    assert cause in under(daemon, module(), "sm_90", hook, emit=emit).error["message"]


def test_an_mlir_rule_cannot_run_on_llvm_ir(daemon: Daemon) -> None:
    source = (FAULTS / "files/helper_nv.ll").read_text()
    assert (
        "input is LLVM IR"
        in under(daemon, source, "sm_90", "stage: MLIR verify: true").error["message"]
    )


@both_vendors
def test_the_policies_in_the_manual(daemon: Daemon, chip: str) -> None:
    policies = re.findall(
        r"```(?:textproto|json)\n(.*?)```", (ROOT / "docs/policies.md").read_text(), re.S
    )
    assert len(policies) >= 4
    for policy in [*policies, (ROOT / "examples/strict.policy").read_text()]:
        assert compile_text(daemon, module(), "--target", chip, policy=policy).ok, policy


@both_vendors
@pytest.mark.parametrize("stage", ["INITIAL", "OPTIMIZED", "ISA"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_neighbours_text_is_not_the_kernels(
    daemon: Daemon, chip: str, stage: str, order: int
) -> None:
    text = (CASES / "fma_in_neighbour.ll").read_text().replace("unrelated", "fma_elsewhere")
    text = text if oracle.is_amd(chip) else text.replace("amdgpu_kernel", "ptx_kernel")
    source = "define".join(["", *text.split("define")[1:][::order]])

    def passes(rule: str, source: str) -> bool:
        policy = f'hooks {{ stage: {stage} kernel: "gemm" {rule}: "fma" }}'
        return compile_text(daemon, source, "--target", chip, policy=policy).ok

    assert passes("deny_text", source) and not passes("require_text", source)
    call = "%y = call float @fma_elsewhere(float 1.0)\nstore float %y, ptr %p"
    calling = source.replace("store i32 %x, ptr %p", call).replace("fma_elsewhere", "callee")
    calling = calling.replace("float 1.0", "float %x").replace("i32 %x)", "float %x)")
    assert passes("require_text", calling) and not passes("deny_text", calling)


def test_inline_assembly_cannot_pass_its_text_off_as_another_functions(daemon: Daemon) -> None:
    for name in ("made_up", "other"):
        source = f"""define ptx_kernel void @k() {{
          call void asm sideeffect "// .func {name}()\\0A{{ trap;\\0A}}", ""()
          ret void }}
        define void @other() {{ ret void }}"""
        policy = 'hooks { stage: ISA kernel: "^k$" deny_text: "trap" }'
        assert "trap" in compile_text(daemon, source, "-t", "sm_90", policy=policy).error["message"]


def test_a_chain_of_calls_has_a_bounded_stack(daemon: Daemon) -> None:
    result = compile_text(daemon, (CASES / "call_chain.ll").read_text(), "--target", "sm_90")
    assert not result.kernels["k"]["unbounded_stack"]


def test_a_target_filter_must_match_some_chip(daemon: Daemon) -> None:
    policy = 'hooks { stage: OBJECT target: "sm90" max_registers: 1 }'
    message = compile_text(daemon, module(), "-t", "sm_90", policy=policy).error["message"]
    assert "matches no chip; did you mean 'sm_90'" in message


@both_vendors
def test_a_rejected_unit_keeps_its_reports(daemon: Daemon, chip: str) -> None:
    expected = compile_text(daemon, module(), "-t", chip).kernels
    result = compile_text(
        daemon, module(), "-t", chip, policy="hooks { stage: OBJECT max_registers: 1 }"
    )
    (rejected,) = result.report["rejected"]
    assert result.errors and rejected["kernels"] == list(expected.values())
