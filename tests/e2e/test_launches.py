"""Every launch is checked, and no valid one is refused."""

import re

import pytest
from support.compiles import Compiled, compile_text, line_of
from support.programs import Daemon

DESCRIPTOR = "%a: !llvm.ptr, %b: !llvm.ptr, %c: {0}, %d: {0}, %e: {0}"


def program(kernel: str, types: list[str], host: str = "func.func") -> str:
    parameters = "".join(f", %x{i}: {each}" for i, each in enumerate(types))
    arguments = ", ".join(f"%x{i} : {each}" for i, each in enumerate(types))
    return f"""module {{ module attributes {{gpu.container_module}} {{
      gpu.module @m {{
        {kernel}
      }}
      {host} @host(%n: i64, %go: i1{parameters}) {{
        scf.if %go {{ scf.execute_region {{
          gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) : i64
            args({arguments})
          scf.yield
        }} }}
        {"return" if host == "func.func" else "llvm.return"}
      }}
    }} }}"""


def lowered(parameters: str, linkage: str = "", marks: str = "gpu.kernel, nvvm.kernel") -> str:
    return f"llvm.func {linkage} @k({parameters}) attributes {{{marks}}} {{ llvm.return }}"


def compile_for_nvidia(daemon: Daemon, source: str) -> Compiled:
    return compile_text(daemon, source, "--target", "sm_90", "--emit", "llvm")


@pytest.mark.parametrize(
    ("kernel", "types"),
    [
        ("gpu.func @k(%a: memref<?xf32>) kernel { gpu.return }", ["memref<?xf32>"]),
        (lowered(DESCRIPTOR.format("i64")), ["memref<?xf32>"]),
        (lowered(DESCRIPTOR.format("i32")), ["memref<?xf32>"]),
        (lowered("%a: !llvm.ptr<1>, %b: i32"), ["memref<4xf32, 1>", "index"]),
        (lowered("%a: !llvm.ptr<1>"), ["!llvm.ptr"]),
        (lowered("%a: i64, %b: !llvm.ptr"), ["memref<*xf32>"]),
        (lowered("%a: i32, %b: i8"), ["si32", "f8E4M3FN"]),
        (lowered("%a: !llvm.struct<(f32, f32)>"), ["complex<f32>"]),
        (lowered("%a: !llvm.array<2 x vector<2xf32>>"), ["vector<2x2xf32>"]),
        (lowered("%a: !llvm.ptr {llvm.byval = !llvm.struct<(i32)>}"), ["!llvm.struct<(i32)>"]),
    ],
)
def test_valid(daemon: Daemon, kernel: str, types: list[str]) -> None:
    assert "ptx_kernel void @k" in compile_for_nvidia(daemon, program(kernel, types)).text


def test_a_lowered_host_passes_64_bits_for_a_32_bit_index(daemon: Daemon) -> None:
    assert compile_for_nvidia(daemon, program(lowered("%a: i32"), ["i64"], host="llvm.func")).ok


@pytest.mark.parametrize(
    ("kernel", "types", "cause"),
    [
        ("gpu.func @k(%a: memref<4xf32>) kernel { gpu.return }", ["memref<?xf32>"], "argument 0"),
        ("gpu.func @k(%a: i32) { gpu.return }", ["i32"], "not marked"),
        ("llvm.mlir.global @k(0 : i32) {gpu.kernel} : i32", ["i32"], "not a function"),
        ("llvm.func @k(i32) attributes {gpu.kernel, nvvm.kernel}", ["i32"], "no body"),
        (lowered("%a: i32", linkage="internal"), ["i32"], "not be in the object"),
        (lowered("%a: i32", marks="gpu.kernel"), ["i32"], "not be an entry point"),
        (lowered(DESCRIPTOR.format("i64")), ["memref<?x?xf32>"], "(7 once lowered)"),
        (lowered("%a: !llvm.ptr, %b: i32"), ["memref<4xf32>", "i64"], "argument 1 has type 'i64'"),
        (lowered("%a: f32"), ["index"], "argument 0"),
        (lowered("%a: i64"), ["!llvm.ptr"], "argument 0"),
        (lowered("%a: vector<4xf32>"), ["vector<2xf32>"], "argument 0"),
    ],
)
def test_invalid(daemon: Daemon, kernel: str, types: list[str], cause: str) -> None:
    source = program(kernel, types)
    result = compile_for_nvidia(daemon, source)
    assert cause in result.error["message"]
    assert result.error["line"] == line_of(source, "gpu.launch_func")
    assert [note["line"] for note in result.diagnostics("note")] == [line_of(source, kernel)]


def test_a_kernel_that_is_compiled_already(daemon: Daemon) -> None:
    source = program(lowered("%a: i32"), ["i32"])
    flags = ("--target", "sm_90", "--emit", "mlir")
    compiled = compile_text(daemon, source, *flags).text
    assert compile_text(daemon, compiled, *flags).text == compiled


def test_ten_thousand_launches(daemon: Daemon) -> None:
    count = 10_000
    kernels = "".join(f"gpu.func @k{i}() kernel {{ gpu.return }}\n" for i in range(count))
    launch = "gpu.launch_func @m::@k{} blocks in (%n, %n, %n) threads in (%n, %n, %n)\n"
    launches = "".join(launch.format(i) for i in range(count + 1))
    source = f"""module attributes {{gpu.container_module}} {{ gpu.module @m {{ {kernels} }}
      func.func @host(%n: index) {{\n{launches} return }} }}"""
    assert compile_for_nvidia(daemon, source).error["line"] == line_of(source, f"@k{count} ")


def sized_launch(kernel: str, grid: str = "1, 1, 1", block: str = "1, 1, 1", more: str = "") -> str:
    numbers = set(re.findall(r"\d+", f"{grid}, {block}, 2"))
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in numbers)
    grid, block = (re.sub(r"(\d+)", r"%c\1", sizes) for sizes in (grid, block))
    clusters = "clusters in (%c2, %c2, %c2)" * (more == "clusters")
    shared = "dynamic_shared_memory_size %bytes" * (more == "shared")
    return f"""module attributes {{gpu.container_module}} {{
      gpu.module @m {{ {kernel} }}
      func.func @host(%n: index) {{
        {constants} %bytes = arith.constant 200000 : i32
        gpu.launch_func @m::@k {clusters} blocks in ({grid}) threads in ({block}) {shared}
        return }} }}"""


def kernel_with(attributes: str) -> str:
    return f"gpu.func @k() kernel attributes {{{attributes}}} {{ gpu.return }}"


def lowered_for_amd(attributes: str = "a.b") -> str:
    return lowered("", marks=f"gpu.kernel, rocdl.kernel, {attributes}")


@pytest.mark.parametrize(
    ("chip", "kernel", "sizes", "cause"),
    [
        ("sm_90", kernel_with(""), {"block": "64, 32, 1"}, "2048 threads"),
        ("gfx942", kernel_with(""), {"block": "2048, %n, 1"}, "2048 in x"),
        ("sm_90", kernel_with(""), {"block": "1, 1, 128"}, "128 in z"),
        ("sm_90", kernel_with(""), {"block": "0, 1, 1"}, "0 in x"),
        ("sm_90", kernel_with(""), {"grid": "1, 65536, 1"}, "65536 in y"),
        ("sm_80", kernel_with(""), {"more": "clusters"}, "no clusters"),
        ("sm_80", kernel_with(""), {"more": "shared"}, "200000 bytes"),
        ("gfx942", kernel_with(""), {"more": "shared"}, "200000 bytes"),
        ("sm_90", kernel_with("known_grid_size = array<i32: 4, 1, 1>"), {}, "declares 4"),
        (
            "sm_90",
            kernel_with("nvvm.reqntid = array<i32: 32>"),
            {"block": "32, 2, 1"},
            "declares 1",
        ),
        ("sm_90", kernel_with("nvvm.maxntid = array<i32: 32>"), {"block": "16, 4, 1"}, "1 to 32"),
        ("gfx942", lowered_for_amd('rocdl.flat_work_group_size = "64,128"'), {}, "64 to 128"),
        (
            "gfx942",
            lowered_for_amd("rocdl.max_flat_work_group_size = 64"),
            {"block": "128, 1, 1"},
            "1 to 64",
        ),
    ],
)
def test_a_launch_of_the_wrong_size(
    daemon: Daemon, chip: str, kernel: str, sizes: dict[str, str], cause: str
) -> None:
    source = sized_launch(kernel, **sizes)
    error = compile_text(daemon, source, "--target", chip).error
    assert cause in error["message"] and error["line"] == line_of(source, "gpu.launch_func")


def test_launches_that_only_some_chips_allow(daemon: Daemon) -> None:
    for chip, sizes in [
        ("gfx942", {"block": "1, 1, 128", "grid": "1, 65536, 1"}),
        ("sm_90", {"more": "clusters", "grid": "2, 2, 2"}),
        ("sm_90", {"more": "shared"}),
    ]:
        assert compile_text(daemon, sized_launch(kernel_with(""), **sizes), "--target", chip).ok


@pytest.mark.parametrize(
    ("kernel", "block", "allowed"),
    [
        (kernel_with(""), "64, 1, 1", 1024),
        (kernel_with("known_block_size = array<i32: 64, 1, 1>"), "64, 1, 1", 64),
        (lowered_for_amd(), "64, 1, 1", 256),
        (lowered_for_amd(), "32, 16, 1", 512),
        (lowered_for_amd("rocdl.reqd_work_group_size = array<i32: 512, 1, 1>"), "%n, 1, 1", 512),
    ],
)
def test_an_amd_kernel_allows_its_launch(
    daemon: Daemon, kernel: str, block: str, allowed: int
) -> None:
    assembly = compile_text(
        daemon, sized_launch(kernel, block=block), "-t", "gfx942", "--emit=isa"
    ).text
    assert f".max_flat_workgroup_size: {allowed}\n" in assembly
