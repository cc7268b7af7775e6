"""Ordinary mistakes get a clear error, from a daemon that carries on."""

import random
import re
import threading
from collections.abc import Iterator

import pytest
from support import kernels, oracle
from support.compiles import CHIPS, Compiled, both_vendors, compile_text
from support.programs import FAULTS, Daemon

ROWS = [row.split("\t")[:3] for row in (FAULTS / "expected.tsv").read_text().splitlines()[1:]]
OK_NV = (FAULTS / "ok_nv.mlir").read_text()

# What the error must say, by the first pattern that matches the file's name.
CAUSES = {
    "abi_bad|abi_500": "ABI",
    "asm_bad_constraint": "constraint '[lv]'",
    "asm_bad_mnemonic": "mvo",
    "asm_percent": "%0|'mov'",
    "asm_too_many": "constraints .* do not fit",
    "operand_out_of_range": r"\$2",
    "amd_bad_feature|target_id_style": r"did you mean '\+xnack'",
    "nv_bad_feature": r"did you mean '\+ptx80'",
    "syncscope": 'scope "device"',
    "both_wave_sizes": r"\+wavefrontsize32 and \+wavefrontsize64",
    "wave32_on_cdna": "no wave size 32",
    "wave32_library": "conflicts with the flag no_wave64",
    "debug_wrong_sub|subprogram_shared|declared_wrong": "verifier rejects the module: .",
    "debug_call_without": "must have a debug location",
    "devicelib_typo": "'__ocml_tanhf'",
    "wrong_signature": r"'__ocml_tanh_f32'.*'double \(double\)'.*'float \(float\)'",
    "other_vendors": "undefined function '__(nv|ocml)_tanh",
    "fp128": "'llvm.fdiv'",
    "has_nvvm_op|both_vendors": "'nvvm.read.ptx.sreg.tid.x'.*gfx942",
    "has_rocdl_op": "'rocdl.workgroup.id.y'.*sm_90",
    "huge_stack": r"\(67108868\) exceeds limit \(\d+\)",
    "amd_too_much": r"\(262144\) exceeds limit \(65536\)",
    "nv_too_much": "0x40000 bytes, 0xc000 max",
    "amd_intrinsic_not_on_chip": "mfma.*gfx1100",
    "nv_intrinsic_not_on_chip|cluster_op": "clusterid.*sm_80",
    "redux": "redux.*sm_75",
    "intrinsic_needs_newer": "elect.sync.*PTX version 7.8",
    "default_ptx": "PTX ISA version 7.3",
    "chip_needs_newer": "8.7",
    "ptx_newer|ptx_unknown": r"\+ptx9[19].*\+ptx90",
    "kernel_calls_kernel": "'inner' is a kernel",
    "returns_value": "must return void",
    "libc_printf": "'printf'",
    "malloc": "'malloc'",
    "link_empty|undefined_function": "undefined function 'my_activation'",
    "undefined_global": "undefined global 'table'",
    "link_host": "x86_64-unknown-linux-gnu.*(amdgcn-amd-amdhsa|nvptx64-nvidia-cuda)",
    "link_not_a_string": "`link`",
    "link_directory": "directory",
    "link_missing": "nowhere.bc",
    "link_not_bitcode": "neither LLVM bitcode nor LLVM IR",
    "link_truncated": "truncated",
    "outside_function": "outside any function",
    "triple": "triple '.*' is not valid.*; use '",
    "amd_unknown_chip.mlir": "'mi300x'; did you mean 'gfx942'",
    "nv_unknown_chip": "'sm90'; did you mean 'sm_90'",
    "unknown_chip|not_in_llvm": "unknown chip '(gfx999|sm_99)'",
    "dropped_by_toolkit|second_module": "ptxas: .*sm_70",
    "workgroup_size": "work group size",
    "data_layout": "data layout",
    "asm_inc": "cannot read the server's files|'.include'",
    "dependent_library": "dependent_libraries",
    "flags_as_numbers": "takes strings",
    "host_ptxas": "flag '-.*' is not on the allow list",
    "latin1": "llvm.stoer",
    "arg_count": "takes 1 argument.*passes 2",
    "arg_type": "'f32'.*'i32'",
    "missing_container": "no kernel container @kernel",
    "missing_kernel": "no such kernel",
    "no_container_attr": "gpu.container_module",
    "not_a_kernel": "not marked as a kernel",
    "no_gpu_module": "nothing to compile",
    "initialized_shared": "'tile' is in shared memory",
    "libm_intrinsic": "'llvm.intr.pow'",
    "opt_level": "optimization level",
    "constant_space": "store writes to constant memory",
    "underaligned": "atomicrmw.*aligned to 4",
    "address_space": "address space 42",
    "select_object": "select_object<3",
    "truncated_text": "expected",
    "unknown_intrinsic": "tid.q",
    "zero_bytes": "empty",
}

# Where a row allows more than one outcome: the first diagnostic that Kiln gives, if any.
CHOICES = {
    "amd_asm_immediate_via_call_O0": ("error", "constraint 'n'"),
    "nv_asm_immediate_via_call_O0": ("error", "constraint 'n'"),
    "amd_ballot32_on_wave64": ("error", "ballot"),
    "amd_dead_undefined_call_O0": ("error", "debug_hook"),
    "nv_dead_undefined_call_O0": ("error", "debug_hook"),
    "amd_kernel_mark_missing": ("warning", "not an entry point"),
    "nv_kernel_mark_missing": ("warning", "not an entry point"),
    "amd_no_wave64_flag_on_cdna": ("warning", "only wave size 64"),
    "amd_workgroup_size_too_big": ("error", "work group size"),
    "host_ptxas_flags_as_string": ("error", "allow list"),
    "omp_target_unknown_location": ("error", "no file and line"),
    "utf16": ("error", "UTF-16"),
    "amd_chip_with_target_id": ("", ""),
    "host_amd_asm_print": ("", ""),
    "host_amd_linker_options": ("", ""),
    "host_location_names_file": ("", ""),
    "leftover_unrealized_cast": ("", ""),
    "nv_asm_space_in_constraints": ("", ""),
}


@pytest.fixture(scope="module")
def busy_daemon(daemon: Daemon) -> Iterator[Daemon]:
    """The daemon, while a stream of good jobs runs on it and must get the right bytes."""
    source = kernels.module(random.Random(0))
    flags = ("--target", CHIPS[0], "--target", CHIPS[1], "--no-cache")
    expected = compile_text(daemon, source, *flags).objects
    results: list[bool] = []
    done = threading.Event()

    def stream() -> None:
        while not done.wait(0.05):
            try:
                results.append(compile_text(daemon, source, *flags).objects == expected)
            except AssertionError:
                results.append(False)

    thread = threading.Thread(target=stream)
    thread.start()
    yield daemon
    done.set()
    thread.join()
    assert all(results)


@pytest.mark.parametrize(("name", "verdict", "answer"), ROWS, ids=[row[0] for row in ROWS])
def test_row(busy_daemon: Daemon, name: str, verdict: str, answer: str) -> None:
    before = sorted((FAULTS / "files").iterdir())
    timeout = ["--timeout", 1] if verdict == "limit" else []
    result = Compiled(busy_daemon.report(name, "--emit", "bin", *timeout, cwd=FAULTS))
    assert sorted((FAULTS / "files").iterdir()) == before
    assert (FAULTS / "files/note.txt").read_text().strip() not in str(result.report)
    if verdict == "object":
        assert all(each[:4] in (b"\x7fELF", b"\x03\x02\x23\x07") for each in result.objects)
        if "same object as ok_nv" in answer:
            assert result.data == compile_text(busy_daemon, OK_NV).data
        if "a warning that" in answer:
            assert result.diagnostics("warning")
    elif verdict == "limit":
        assert "limit" in result.error["message"]
    elif verdict == "error":
        cause = next(cause for pattern, cause in CAUSES.items() if re.search(pattern, name))
        assert re.search(cause, result.errors[0]["message"])
        if "located" in answer:
            assert result.errors[0]["line"] > 0
        if "at the launch" in answer:
            line = (FAULTS / name).read_text().splitlines()[result.error["line"] - 1]
            assert "gpu.launch_func" in line
    else:
        severity, cause = CHOICES[name.removesuffix(".mlir")]
        assert result.ok == (severity != "error")
        first = next(iter(result.report["diagnostics"]), {"severity": "", "message": ""})
        assert first["severity"] == severity and re.search(cause, first["message"])


@pytest.mark.parametrize(("abi", "version"), [(400, 2), (500, 3), (600, 4)])
def test_the_abi_reaches_the_elf_header(daemon: Daemon, abi: int, version: int) -> None:
    assert compile_text(daemon, (FAULTS / f"amd_abi_{abi}.mlir").read_text()).data[8] == version


@pytest.mark.parametrize("emit", ["bin", "fatbin", "isa", "llvm", "bitcode", "mlir"])
@pytest.mark.parametrize(
    ("target", "advice"),
    [
        ('#nvvm.target<chip = "sm_91">', "did you mean 'sm_90'"),
        ('#nvvm.target<chip = "sm_90", features = "+ptx70">', "7.8"),
        ('#nvvm.target<chip = "sm_90", features = "+sm_80">', "contradicts"),
        ('#xevm.target<linkFiles = ["/etc/passwd"]>', "open files"),
        ('#xevm.target<triple = "nvptx64-nvidia-cuda">', "spirv64"),
        ('#rocdl.target<chip = "gfx1100", features = "+xnack">', "does not have"),
        ('#rocdl.target<chip = "gfx942", features = "+xnack,-xnack">', "both on and off"),
        ('#rocdl.target<chip = "gfx942", triple = "amdgcn-amd-amdpal">', "amdgcn-amd-amdhsa"),
    ],
)
def test_bad_targets_in_every_form(daemon: Daemon, emit: str, target: str, advice: str) -> None:
    result = compile_text(daemon, f"gpu.module @m [{target}] {{}}", "--emit", emit)
    assert advice in result.error["message"]


@both_vendors
def test_a_kernel_that_optimization_drops(daemon: Daemon, chip: str) -> None:
    convention = "amdgpu_kernel" if oracle.is_amd(chip) else "ptx_kernel"
    source = f"define linkonce_odr {convention} void @lost() {{\n  ret void\n}}\n"
    assert "'lost' is missing" in compile_text(daemon, source, "--target", chip).error["message"]


@both_vendors
@pytest.mark.parametrize("table", ["addrspace(4) global", "addrspace(1) constant"])
def test_a_store_to_a_constant_through_a_cast(daemon: Daemon, chip: str, table: str) -> None:
    source = f"""@table = {table} [4 x i32] zeroinitializer
    define void @f(i32 %i) {{
      %generic = addrspacecast ptr {table.split()[0]} @table to ptr
      %p = getelementptr i32, ptr %generic, i32 %i
      store i32 1, ptr %p
      ret void
    }}"""
    assert "read-only" in compile_text(daemon, source, "--target", chip).error["message"]


@both_vendors
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("@g = thread_local global i32 7", "'g' is thread-local"),
        ("@g = addrspace(5) global i32 7", "'g' is in address space 5"),
        ("@g = addrspace(42) global i32 7", "'g' is in address space 42"),
        ("@g = addrspace(3) global i32 0", "'g' is in shared memory"),
        ("declare void @f()\n@table = addrspace(1) global ptr @f", "undefined function 'f'"),
        ('define KERNEL void @"a b"() { ret void }', "'a b' has a name that the"),
        (
            "define ptr addrspace(1) @f(ptr addrspace(3) %p) {\n"
            "%q = addrspacecast ptr addrspace(3) %p to ptr addrspace(1)\nret ptr addrspace(1) %q }",
            "between address spaces 1 and 3",
        ),
        (
            "declare i32 @malloc(i32)\n"
            "define i32 @f() { %p = call i32 @malloc(i32 1)\nret i32 %p }",
            "'malloc'",
        ),
    ],
)
def test_more_that_would_be_quietly_wrong(
    daemon: Daemon, chip: str, source: str, cause: str
) -> None:
    source = source.replace("KERNEL", "amdgpu_kernel" if oracle.is_amd(chip) else "ptx_kernel")
    error = compile_text(daemon, source, "--target", chip).error
    assert cause in error["message"] and error["line"] > 0


def test_a_symbol_that_only_inline_assembly_names(daemon: Daemon) -> None:
    source = """define amdgpu_kernel void @k() {
      call void asm sideeffect "s_add_u32 s0, s0, nowhere@gotpcrel32@lo", ""()
      ret void
    }"""
    assert "nowhere" in compile_text(daemon, source, "--target", "gfx942").error["message"]


@pytest.mark.parametrize(
    "source",
    [
        "module {" * 20_000 + "}" * 20_000,
        "module attributes {a.b = " + "[" * 20_000 + "]" * 20_000 + "} {}",
        "func.func private @f(" + "tuple<" * 20_000 + "i1" + ">" * 20_000 + ")",
        "@g = global " + "[1 x " * 20_000 + "i8" + "]" * 20_000 + " undef",
        'module attributes {a.b = "\\"", a.c = ' + "[" * 20_000 + "]" * 20_000 + "} {}",
    ],
    ids=["modules", "arrays", "types", "llvm", "after-a-string"],
)
def test_deep_nesting(daemon: Daemon, source: str) -> None:
    assert "nests deeper" in compile_text(daemon, source, "--target", "sm_90").error["message"]


def test_deep_nesting_in_bytecode(daemon: Daemon) -> None:
    bytecode = oracle.mlir_opt("module {" * 1100 + "}" * 1100, "--emit-bytecode")
    assert "nests deeper" in compile_text(daemon, bytecode, "--target", "sm_90").error["message"]


def test_nesting_below_the_limit_and_brackets_in_text(daemon: Daemon) -> None:
    noise = "// " + "(" * 2000 + '\nmodule attributes {a.b = "' + "[" * 2000 + '"} {}\n'
    assert compile_text(daemon, noise + "module {\n" * 900 + OK_NV + "}" * 900).kernels


def test_bytecode_from_a_newer_mlir(daemon: Daemon) -> None:
    bytecode = bytearray(oracle.mlir_opt(OK_NV, "--emit-bytecode"))
    bytecode[4] += 2
    message = compile_text(daemon, bytes(bytecode)).errors[0]["message"]
    assert "newer" in message and "22." in message


@pytest.mark.parametrize("kind", ["bytecode", "bitcode"])
def test_truncated_and_damaged_binary_input(daemon: Daemon, kind: str) -> None:
    whole = oracle.mlir_opt(OK_NV, "--emit-bytecode")
    if kind == "bitcode":
        whole = compile_text(daemon, OK_NV, "--emit", "bitcode").data
    rng = random.Random(kind)
    for size in rng.sample(range(5, len(whole) // 2), 15):
        assert compile_text(daemon, whole[:size], "--target", "sm_90").errors
    for at in rng.sample(range(8, len(whole)), 25):
        damaged = whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :]
        result = compile_text(daemon, damaged, "--target", "sm_90", "--timeout", 5)
        # A flipped bit can leave valid input. Any other outcome must blame the input.
        if not result.ok:
            assert result.report["outcome"] in ("failed", "limit"), result.errors


def test_diagnostics_are_capped(daemon: Daemon) -> None:
    calls = "".join(f"  call void @f{i}{'f' * 5000}()\n" for i in range(300))
    declarations = "".join(f"declare void @f{i}{'f' * 5000}()\n" for i in range(300))
    source = f"{declarations}define ptx_kernel void @k() {{\n{calls}  ret void\n}}\n"
    result = compile_text(daemon, source, "--target", "sm_90")
    assert 10 < len(result.errors) <= 100
    assert max(len(error["message"]) for error in result.errors) < 4200
    assert "left out" in result.report["diagnostics"][-1]["message"]


def test_assembler_warnings_reach_the_user(daemon: Daemon) -> None:
    result = compile_text(daemon, OK_NV, "--assembler-flag=--maxrregcount=1")
    assert result.ok and "ptxas: " in result.diagnostics("warning")[0]["message"]
    source = (FAULTS / "host_amd_asm_print.mlir").read_text().replace(".print", ".warning")
    result = compile_text(daemon, source)
    assert result.ok and "hello from" in result.diagnostics("warning")[0]["message"]
