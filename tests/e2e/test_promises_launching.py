"""What docs/launching.md and docs/ptxas.md say, where no other test shows it."""

import re
from pathlib import Path

import pytest
from support import oracle
from support.bundles import fatbin_contents
from support.client import ELF, SOFTPLUS, expect, module, write
from support.compiles import compile_text
from support.daemons import operator
from support.programs import BIN, Daemon, Run, check, run

SOURCE = SOFTPLUS.read_text()
PTX = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n"


def test_a_launch_with_constant_sizes_fixes_them(daemon: Daemon) -> None:
    source = """func.func @main() {
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c64 = arith.constant 64 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c3, %gy = %c1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) { gpu.terminator }
      return }"""
    (kernel,) = compile_text(daemon, source, "-t", "sm_90").kernels.values()
    assert (kernel["required_block_size"], kernel["required_grid_size"]) == ([64, 1, 1], [3, 1, 1])


def test_what_assembly_says_of_a_launch(daemon: Daemon) -> None:
    ptx = PTX.replace("k()", "k(.param .align 16 .b8 a[24], .param .align 4 .b8 b[8])")
    parameters = compile_text(daemon, ptx).kernels["k"]["parameters"]
    assert [
        (each["offset"], each["size"], each["alignment"], each["part"]) for each in parameters
    ] == [
        (0, 24, 8, "value"),
        (24, 8, 8, "value"),
    ]
    amd = compile_text(daemon, SOURCE, "-t", "gfx942", "--emit=isa").text
    assert compile_text(daemon, amd).kernels["softplus"]["unknown_figures"] == [
        "uses_dynamic_shared"
    ]


def test_opt_bundles_the_chips_too(daemon: Daemon) -> None:
    command = daemon.command("opt", "--gpu-module-to-binary", "-t", "sm_80,sm_90")
    first = oracle.embedded_objects(check(*command, input=module().encode()))[0]
    assert set(fatbin_contents(first)) == {"sm_80.cubin", "sm_90.cubin", "sm_90.ptx"}


def test_only_ir_is_tied_to_code_object_version_4(daemon: Daemon) -> None:
    ir = """define amdgpu_kernel void @k() { ret void }
      !llvm.module.flags = !{!0}
      !0 = !{i32 1, !"amdhsa_code_object_version", i32 400}"""
    refused = compile_text(daemon, ir, "-t", "gfx90a", "--code-object-version=5")
    assert "amdhsa_code_object_version" in refused.error["message"]
    mlir = SOURCE.replace(
        "@activations", '@activations [#rocdl.target<chip = "gfx90a", abi = "500">]'
    )
    # The ELF header's ABI version starts at 0 for version 2.
    assert compile_text(daemon, mlir, "--code-object-version=4").data[8] + 2 == 4


def ptxas(daemon: Daemon, folder: Path, *words: str, text: str = PTX) -> Run:
    write(folder / "k.ptx", text)
    command = [BIN / "kiln-ptxas", "-arch=sm_80", "k.ptx", "-o", "k.cubin", *words]
    return run(*command, cwd=folder, env={"KILN_SERVER": daemon.address})


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("k.ptx", "one input at a time"),
        ("--compile-as-tools-patch", "--compile-as-tools-patch"),
        ("--list-version", "--list-version"),
        ("-arch=lto_80", "lto_80"),
    ],
)
def test_what_kiln_ptxas_refuses(daemon: Daemon, tmp_path: Path, word: str, cause: str) -> None:
    expect(ptxas(daemon, tmp_path, word), 255, cause)


def test_kiln_ptxas_ignores_split_compile(daemon: Daemon, tmp_path: Path) -> None:
    cubins = []
    for words in ([], ["--split-compile", "8"]):
        expect(ptxas(daemon, tmp_path, *words), 0)
        cubins.append((tmp_path / "k.cubin").read_bytes())
    assert cubins[0] == cubins[1] and cubins[0].startswith(ELF)


def test_kiln_ptxas_refuses_a_stack_that_no_thread_can_have(daemon: Daemon, tmp_path: Path) -> None:
    body = """.local .align 4 .b8 slots[600000]; .reg .b64 %a, %b; .reg .b32 %x;
      mov.u64 %a, slots; mov.u64 %b, %clock64; add.u64 %a, %a, %b;
      ld.local.u32 %x, [%a]; st.global.u32 [%b], %x; ret;"""
    expect(ptxas(daemon, tmp_path, text=PTX.replace("ret;", body)), 255, "stack")


@pytest.mark.parametrize(
    ("hook", "error"),
    [
        ("stage: OBJECT max_code_bytes: 1", r"ptxas k\.ptx, line 4; error   : .*max_code_bytes"),
        ("stage: OPTIMIZED deny_f64: true", r"ptxas error   : .*the input is assembly"),
    ],
)
def test_kiln_ptxas_under_an_operators_rule(tmp_path: Path, hook: str, error: str) -> None:
    with operator(tmp_path, hook) as guarded:
        result = ptxas(guarded, tmp_path)
    assert result.returncode == 255 and re.match(error, result.stderr.decode())
