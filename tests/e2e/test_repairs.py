"""What the executor cannot see: layouts, orderings, target IDs and the assembler's view."""

import re
from pathlib import Path

import pytest
from support import oracle, sweep
from support.compiles import Compiled, both_vendors, compile_text, line_of
from support.programs import CASES, Daemon, check


def compile_case(daemon: Daemon, name: str, *flags: object) -> Compiled:
    return compile_text(daemon, (CASES / name).read_text(), *flags, name=name)


def ptx(daemon: Daemon, source: str, *flags: object) -> str:
    """Of a compile that also gives a cubin."""
    return compile_text(daemon, source, "--target=sm_90", "--dump=isa", *flags).dump.decode()


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("strided_copy.mlir", "-t sm_80,gfx942"),
        ("wmma_elementwise_sub.mlir", "-t sm_80"),
        ("global_id_32.mlir", "-t gfx942 --index-bits 32"),
        ("index32_async.mlir", "-t sm_80 --index-bits 32"),
        ("all_reduce_f16.mlir", "-t sm_80"),
        ("all_reduce_in_function.mlir", "-t sm_80,gfx942"),
        ("shuffle_wide_types.mlir", "-t sm_80"),
        ("subgroup_vector.mlir", "-t sm_80,gfx942,gfx1100:wavefrontsize64+"),
        ("subgroup_broadcast.mlir", "-t sm_80"),
        ("tensormap_argument.mlir", "-t sm_90"),
        ("mma_sync_bf16.mlir", "-t sm_80"),
        ("contract_mixed_precision.mlir", "-t sm_80,gfx942"),
        ("fp8_load.mlir", "-t sm_89,sm_90,gfx950,gfx1201"),
        ("fpowi_i64.mlir", "-t sm_80,gfx942"),
        ("isnormal.mlir", "-t sm_80,gfx942"),
        ("atomic_mul.mlir", "-t sm_80,gfx942"),
        ("bf16_compare_ftz.mlir", "-t sm_90 --ftz"),
        ("generic_alloca_amd.mlir", ""),
        ("two_bit_global.ll", "-t sm_80"),
    ],
)
def test_gives_an_object(daemon: Daemon, name: str, flags: str) -> None:
    result = compile_case(daemon, name, *flags.split())
    assert {each[:4] for each in result.objects} == {b"\x7fELF"}
    has_kernel = bool(re.search(r"kernel|gpu\.launch", (CASES / name).read_text()))
    assert all(bool(each.get("kernels")) == has_kernel for each in result.report["objects"])


@pytest.mark.parametrize(
    ("name", "chip", "place", "cause"),
    [
        ("shuffle_wider_than_warp.mlir", "sm_90", "gpu.shuffle", "width of 64.*32 lanes"),
        ("launch_against_known_size.mlir", "sm_80", "gpu.launch_func", "1024 in x.*declares 128"),
        ("launch_against_known_size.mlir", "gfx942", "gpu.launch_func", "1024 in x.*declares 128"),
        ("nested_launch.mlir", "sm_80", "gpu.launch_func", "only the host can launch"),
        ("exp_intrinsic.ll", "sm_80", "= call", "^cannot compile llvm.exp.f32[^\n]*$"),
        ("fp8_load.mlir", "sm_80", "arith.extf", "'arith.extf' on 'f8E4M3FN'.*sm_80"),
        ("old_printf_syntax.mlir", "sm_80", 'gpu.printf "', "expected"),
    ],
)
def test_gives_one_error(daemon: Daemon, name: str, chip: str, place: str, cause: str) -> None:
    error = compile_case(daemon, name, "--target", chip).error
    assert re.search(cause, error["message"])
    assert error["line"] == line_of((CASES / name).read_text(), place)


def test_a_parse_error_names_the_servers_mlir(daemon: Daemon) -> None:
    (note,) = compile_case(daemon, "old_printf_syntax.mlir", "-t", "sm_80").diagnostics("note")
    assert "reads MLIR 22." in note["message"]


@both_vendors
@pytest.mark.parametrize("lowered", [False, True])
def test_shared_memory(daemon: Daemon, chip: str, lowered: bool) -> None:
    source = (CASES / "dynamic_shared_overlap.mlir").read_text()
    source = oracle.lower(source, chip) if lowered else source
    result = compile_text(daemon, source, "--target", chip, "--dump", "optimized")
    assert re.search(rb"@__dynamic_shmem\w+ = external .*\[0 x i8\], align 16", result.dump)
    assert result.kernels["k"]["shared_bytes"] == 128
    assert (
        compile_case(daemon, "alloc_workgroup.mlir", "-t", chip).kernels["k"]["shared_bytes"] == 256
    )


@pytest.mark.parametrize(
    ("use", "size", "alignment"),
    [
        ("store <4 x i32> zeroinitializer, ptr addrspace(3) @v, align 16", 16, 16),
        (
            "call void @llvm.nvvm.cp.async.cg.shared.global.16"
            "(ptr addrspace(3) @v, ptr addrspace(1) %p)",
            16,
            16,
        ),
        ('call void asm sideeffect "// ldmatrix $0", "l"(ptr addrspace(3) @v)', 16, 16),
        (
            'call void asm sideeffect "// cp.async.bulk.tensor $0", "l"(ptr addrspace(3) @v)',
            640,
            128,
        ),
        (
            'call void asm sideeffect "// cp.async.bulk.tensor $0", "l"(ptr addrspace(3) @v)',
            2048,
            1024,
        ),
    ],
)
def test_a_variable_is_aligned_for_its_accesses(
    daemon: Daemon, use: str, size: int, alignment: int
) -> None:
    source = f"""@v = addrspace(3) global [{size} x i8] undef, align 1
      define ptx_kernel void @k(ptr addrspace(1) %p) {{ {use}
      ret void }}"""
    assert f".shared .align {alignment} .b8 v[" in ptx(daemon, source)


def test_a_tile_that_tma_fills_is_aligned(daemon: Daemon) -> None:
    source = """!tile = memref<32x32xf32, 3>
    !map = !nvgpu.tensormap.descriptor<tensor = !tile, swizzle = swizzle_128b,
      l2promo = none, oob = zero, interleave = none>
    !barriers = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>
    gpu.module @m { gpu.func @k(%map: !map, %i: index) kernel {
      %tile = memref.alloc() : !tile
      %barriers = nvgpu.mbarrier.create -> !barriers
      nvgpu.tma.async.load %map[%i, %i], %barriers[%i] to %tile : !map, !barriers -> !tile
      gpu.return } }"""
    assert re.search(r"\.shared \.align 1024 \.b8 \w+\[4096\]", ptx(daemon, source))


@pytest.mark.parametrize(
    ("ordering", "expected"),
    [
        ("monotonic", "atom"),
        ("acquire", "atom fence.acquire.sys"),
        ("release", "fence.release.sys atom"),
        ('syncscope("block") acq_rel', "fence.release.cta atom fence.acquire.cta"),
        ("seq_cst", "fence.sc.sys atom fence.acquire.sys"),
    ],
)
def test_atomic_orderings(daemon: Daemon, ordering: str, expected: str) -> None:
    source = (CASES / "seq_cst_atomics.ll").read_text().replace("seq_cst", ordering)
    assert re.findall(r"\b(?:atom\b|fence[.\w]+)", ptx(daemon, source)) == expected.split()
    assert "fence" not in ptx(daemon, source, "--unordered-atomics")


def atomic_kernel(operation: str, scope: str = "", space: int = 1) -> str:
    name, type_ = operation.split()
    return f"""define ptx_kernel void @k(ptr addrspace({space}) %p, {type_} %x, ptr %out) {{
      %old = atomicrmw {name} ptr addrspace({space}) %p, {type_} %x {scope} monotonic
      store {type_} %old, ptr %out
      ret void }}"""


def atoms(assembly: str) -> list[str]:
    return re.findall(r"\batom\.\S+", assembly)


@pytest.mark.parametrize(
    ("operation", "instruction"),
    [
        ("add i32", "add.u32"),
        ("sub i64", "add.u64"),
        ("max i32", "max.s32"),
        ("umin i64", "min.u64"),
        ("uinc_wrap i32", "inc.u32"),
        ("xchg float", "exch.b32"),
        ("xchg ptr", "exch.b64"),
        ("and i8", "and.b32"),
        ("fadd half", "add.noftz.f16"),
        ("fadd bfloat", "add.noftz.bf16"),
        ("fadd double", "add.f64"),
    ],
)
def test_an_atomic_keeps_the_scope_of_the_system(
    daemon: Daemon, operation: str, instruction: str
) -> None:
    source = atomic_kernel(operation)
    assert atoms(ptx(daemon, source)) == [f"atom.sys.global.{instruction}"]
    narrow = [f"atom.global.{instruction}"]
    assert atoms(ptx(daemon, source, "--unordered-atomics")) == narrow
    assert atoms(ptx(daemon, atomic_kernel(operation, 'syncscope("device")'))) == narrow


def test_only_global_memory_needs_the_scope_of_the_system(daemon: Daemon) -> None:
    source = "@v = addrspace(3) global i32 undef\n" + atomic_kernel("add i32", space=3)
    source = source.replace("ptr addrspace(3) %p, i32 %x, ", "i32 %x, ").replace("%p", "@v")
    assert atoms(ptx(daemon, source)) == ["atom.shared.add.u32"]


@pytest.mark.parametrize("operation", ["and", "or", "xor"])
def test_an_atomic_on_a_byte_changes_only_that_byte(daemon: Daemon, operation: str) -> None:
    """Kiln widens it to its word. The address is constant, so the PTX shows the word's operand."""
    source = f"""@v = addrspace(1) global [4 x i8] zeroinitializer, align 4
      define ptx_kernel void @k() {{
        %p = getelementptr i8, ptr addrspace(1) @v, i32 2
        %old = atomicrmw {operation} ptr addrspace(1) %p, i8 90 seq_cst
        ret void }}"""
    assembly = ptx(daemon, source)
    assert re.findall(r"\b(?:atom\b|fence)", assembly) == ["fence", "atom", "fence"]
    word = 90 << 16 if operation != "and" else ~(~90 % 256 << 16)
    assert re.search(rf"mov\.b32\s+%r\d+, {word};", assembly)


@pytest.mark.parametrize("type_", ["double", "float"])
def test_a_copysign_of_one_element(daemon: Daemon, type_: str) -> None:
    source = """define V @f(V %a, <1 x double> %b) {
      %sign = CAST <1 x double> %b to V
      %s = call V @llvm.copysign(V %a, V %sign)
      %r = fadd V %s, %a
      ret V %r }""".replace("V", f"<1 x {type_}>")
    source = source.replace("CAST", "bitcast" if type_ == "double" else "fptrunc")
    assert "v_bfi_b32" in compile_text(daemon, source, "-t", "gfx942", "--emit=isa").text


@pytest.mark.parametrize("bits", [1, 4, 8])
@pytest.mark.parametrize("operation", ["and", "or", "xor", "add"])
def test_narrow_arithmetic_on_one_element_ends(daemon: Daemon, operation: str, bits: int) -> None:
    source = f"""define <1 x i32> @f(<1 x i{bits}> %a, <1 x i{bits}> %b) {{
      %narrow = {operation} <1 x i{bits}> %a, %b
      %wide = zext <1 x i{bits}> %narrow to <1 x i32>
      ret <1 x i32> %wide }}"""
    assembly = compile_text(daemon, source, "-t", "gfx90a", "--emit=isa", "--timeout=60").text
    assert f"v_{'xor' if (operation, bits) == ('add', 1) else operation}_" in assembly


SUMS = "!nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>"


def warpgroup_product(a: str, b: str) -> tuple[str, str]:
    a, b = (f"!nvgpu.warpgroup.descriptor<tensor = memref<{each}, 3>>" for each in (a, b))
    types = f"{a}, {b}, {SUMS} -> {SUMS}"
    return SUMS, f"nvgpu.warpgroup.mma @({a}), @({b}), @({SUMS}) {{transposeB}} : {types}"


@pytest.mark.parametrize(
    ("chip", "result", "code", "cause"),
    [
        ("sm_90a", *warpgroup_product("64x24xf16", "24x64xf16"), "a multiple of 64x16"),
        ("sm_90a", *warpgroup_product("64x64xf8E5M2", "64x64xf8E5M2"), "transpose only f16"),
        ("sm_90", "", "gpu.warp_execute_on_lane_0(@i)[64] { }", "warp size of 64"),
        (
            "gfx950",
            "vector<2xf32>",
            "amdgpu.ext_packed_fp8 @(vector<4xf8E5M2>)[2] : vector<4xf8E5M2> to vector<2xf32>",
            "picks pair 2 of a word that holds 2",
        ),
        (
            "gfx950",
            "vector<8xf4E2M1FN>",
            "amdgpu.packed_scaled_trunc @(vector<2xf32>) into undef[4], @(f32)"
            " : vector<2xf32> to vector<8xf4E2M1FN>",
            "picks pair 4 of a word that holds 4",
        ),
    ],
)
def test_what_an_instruction_cannot_do_is_refused(
    daemon: Daemon, chip: str, result: str, code: str, cause: str
) -> None:
    error = compile_text(daemon, sweep.function(result, code), "-t", chip).error
    assert cause in error["message"] and error["line"] == 3


def test_a_plain_atomic_is_as_quick_as_upstreams(daemon: Daemon) -> None:
    source = (CASES / "atomic_mul.mlir").read_text().replace("mulf", "addf")
    lowered = oracle.lower(source, "sm_90")
    (expected,) = map(oracle.machine_code, oracle.compile_upstream(lowered))
    assert oracle.machine_code(compile_text(daemon, source, "--target=sm_90").data) == expected
    assert (
        oracle.machine_code(compile_text(daemon, lowered, "--unordered-atomics").data) == expected
    )


def test_short_pointers_are_honoured(daemon: Daemon) -> None:
    source = (CASES / "short_pointers.ll").read_text()
    assert "slots[8]" in ptx(daemon, source)
    assert "slots[16]" in ptx(daemon, re.sub("target datalayout.*", "", source))


@both_vendors
@pytest.mark.parametrize("layout", ["E", "e-p:32:32", "e-i64:32"])
def test_a_layout_that_matters_is_refused(daemon: Daemon, chip: str, layout: str) -> None:
    library = f"""target datalayout = "{layout}-n32"
      define void @f(ptr %p) {{ %q = getelementptr {{i32, i64, ptr}}, ptr %p, i32 1
      store i8 0, ptr %q
      ret void }}"""
    assert "data layout of the module" in compile_text(daemon, library, "-t", chip).error["message"]
    (daemon.dir / "library.ll").write_text(library)
    linked = compile_text(
        daemon, "declare void @f(ptr)", "-t", chip, "--link", daemon.dir / "library.ll"
    )
    assert "data layout of library" in linked.error["message"]
    harmless = library.replace("{i32, i64, ptr}", "i32")
    assert compile_text(daemon, harmless, "-t", chip).ok == (layout != "E")


@pytest.mark.parametrize(
    ("chip", "features", "target", "expected"),
    [
        ("gfx906", "+sramecc", None, "gfx906:sramecc+"),
        ("gfx906", "+sramecc", "gfx906", "gfx906:sramecc+"),
        ("gfx90a", "-xnack,+sramecc", "gfx90a:xnack-", "gfx90a:sramecc+:xnack-"),
        ("gfx1100", "+wavefrontsize64", None, ".wavefront_size: 64"),
        ("gfx90a", "+xnack", "gfx90a:xnack-", "error: contradicts"),
        ("gfx1100", "+wavefrontsize64", "gfx1100", "error: wave size is 32"),
        ("gfx942", "+wavefrontsize64", "gfx1100", "error: wave size is 32"),
    ],
)
def test_target_ids(
    daemon: Daemon, chip: str, features: str, target: str | None, expected: str
) -> None:
    source = (
        (CASES / "function_sramecc.ll")
        .read_text()
        .replace("gfx906", chip)
        .replace("+sramecc", features)
    )
    result = compile_text(daemon, source, "--dump=isa", *([f"--target={target}"] if target else []))
    found = result.dump.decode() if result.ok else "error: " + result.error["message"]
    assert all(part in found for part in expected.split(": "))
    assert result.ok != expected.startswith("error")


def test_ftz_leaves_halves_alone(daemon: Daemon) -> None:
    source = """define ptx_kernel void @k(ptr %p, half %h, float %f) {
      %a = fadd half %h, %h
      store volatile half %a, ptr %p
      %b = fadd float %f, %f
      store volatile float %b, ptr %p
      ret void }"""
    assert re.findall(r"add\S+f\d\d", ptx(daemon, source, "--ftz")) == [
        "add.rn.f16",
        "add.rn.ftz.f32",
    ]


def test_a_fast_division_on_amd_takes_no_bare_reciprocal(daemon: Daemon) -> None:
    """0 / tiny would be 0 * infinity, and in f64, 1 / infinity would be NaN too."""
    for type_, guard in (("float", "v_frexp_mant_f32"), ("double", "v_div_fixup_f64")):
        source = "define T @f(T %a, T %b) { %q = fdiv T %a, %b\nret T %q }".replace("T", type_)
        assert (
            guard in compile_text(daemon, source, "-t", "gfx942", "--fast-math", "--emit=isa").text
        )


@both_vendors
def test_a_stack_that_the_chip_cannot_give(daemon: Daemon, chip: str) -> None:
    source = """gpu.module @m {
      gpu.func @k(%i: index, %j: index, %out: memref<index>) kernel {
      %slots = memref.alloca() : memref<SIZExindex>
      memref.store %i, %slots[%i] : memref<SIZExindex>
      %x = memref.load %slots[%j] : memref<SIZExindex>
      memref.store %x, %out[] : memref<index>
      gpu.return } }"""
    assert compile_text(daemon, source.replace("SIZE", "1000"), "-t", chip).ok
    error = compile_text(daemon, source.replace("SIZE", "70000"), "-t", chip).error
    assert "exceeds limit" in error["message"] and error["line"] == 2


def test_a_whole_wave_keeps_the_short_reduction(daemon: Daemon) -> None:
    source = (CASES / "subgroup_partial.mlir").read_text()
    source = source.replace(
        "kernel {", "kernel attributes {known_block_size = array<i32: 64, 1, 1>} {"
    )
    assembly = ptx(daemon, source)
    assert re.findall(r"shfl\.sync\.\w+|activemask|\bbra\b", assembly) == ["shfl.sync.bfly"] * 5


@pytest.mark.parametrize("printing", ["", 'printf("%f", p[i]);'])
def test_opencl_built_in_functions_link(daemon: Daemon, printing: str) -> None:
    source = f"""kernel void k(global float* p) {{
      int i = get_global_id(0); p[i] = sin(p[i]); {printing} }}"""
    flags = "-x cl -cl-std=CL2.0 -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -S -emit-llvm"
    ir = check(oracle.LLVM / "clang", *flags.split(), "-", "-o", "-", input=source.encode())
    assert list(compile_text(daemon, ir).kernels) == ["k"]


@pytest.mark.parametrize(
    "operation",
    [
        "nvvm.wgmma.fence.aligned",
        'llvm.inline_asm has_side_effects "wgmma.fence.sync.aligned;", "" : () -> ()',
    ],
)
def test_wgmma_suggests_its_chip(daemon: Daemon, operation: str) -> None:
    source = f"gpu.module @m {{ gpu.func @k() kernel {{ {operation}\n gpu.return }} }}"
    assert compile_text(daemon, source, "-t", "sm_90").error["message"].endswith("; use sm_90a")
    assert "; use" not in compile_text(daemon, source, "-t", "sm_120").error["message"]
    assert compile_text(daemon, source, "-t", "sm_90a").ok


def test_a_librarys_kernels_are_not_dropped_silently(daemon: Daemon, tmp_path: Path) -> None:
    (tmp_path / "more.ll").write_text("define ptx_kernel void @other() { ret void }")
    source = "define ptx_kernel void @k() { ret void }"
    result = compile_text(daemon, source, "-t", "sm_90", "--link", tmp_path / "more.ll")
    assert list(result.kernels) == ["k"]
    assert "kernel 'other'" in result.diagnostics("warning")[0]["message"]
