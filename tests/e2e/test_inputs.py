"""The forms of input that users have, and the options for lowering them."""

import random
import re
from pathlib import Path

import pytest
from support import kernels, oracle
from support.compiles import CHIPS, both_vendors, compile_text, corpus, line_of
from support.programs import EXAMPLES, FAULTS, ROOT, SAMPLES, Daemon, check

SOFTPLUS = (EXAMPLES / "softplus.mlir").read_text()
ONLY_FOR = {"nvidia": ["sm_80", "sm_90"], "amd": ["gfx942"], "rdna": ["gfx1100"]}
LOWERING = [
    pytest.param(path, chip, id=f"{path.stem}-{chip}")
    for path in sorted((ROOT / "tests/data/lowering").iterdir())
    for chip in ONLY_FOR.get(path.stem.split("_")[0], [*CHIPS, "gfx1100"])
]


def isa(daemon: Daemon, source: str, chip: str, *flags: object) -> str:
    return compile_text(daemon, source, "--target", chip, "--emit", "isa", *flags).text


@pytest.mark.parametrize(("path", "chip"), LOWERING)
def test_lowering(daemon: Daemon, path: Path, chip: str) -> None:
    # With line tables, since every operation that lowering adds needs a valid location.
    verify = "".join(f"hooks {{ stage: {s} verify: true }}" for s in ("MLIR", "OPTIMIZED"))
    result = compile_text(daemon, path.read_text(), "--target", chip, "--line-info", policy=verify)
    assert result.kernels["k"]["code_bytes"] > 64
    assert not result.report["diagnostics"]


@pytest.mark.parametrize(("path", "chip"), corpus("lowered", "high-level", "llvm-ir"))
def test_corpus(daemon: Daemon, path: Path, chip: str) -> None:
    result = compile_text(daemon, path.read_bytes(), "--target", chip, name=path.name)
    assert result.data.startswith(b"\x7fELF")
    assert result.kernels or "not an entry point" in str(result.diagnostics("warning"))


@pytest.mark.parametrize("name", ["assert_and_shuffle", "launch_mixed"])
def test_one_input_for_both_vendors(daemon: Daemon, name: str) -> None:
    source = (SAMPLES / f"{name}.mlir").read_text()
    together = compile_text(
        daemon, source, "--target", CHIPS[0], "--target", CHIPS[1], "--no-cache"
    )
    apart = [compile_text(daemon, source, "--target", chip).objects for chip in CHIPS]
    assert together.objects == [each for pair in zip(*apart, strict=True) for each in pair]


def test_a_whole_program_goes_on_through_upstream_tools(daemon: Daemon) -> None:
    source = kernels.host_program(random.Random(1), launches=2)
    output = compile_text(daemon, source, "--target", "sm_90", "--emit", "mlir").text
    assert output.count("gpu.binary") == output.count("gpu.launch_func") == 2
    host = oracle.mlir_opt(output, "--gpu-to-llvm", "--reconcile-unrealized-casts")
    assert b"mgpuLaunchKernel" in check(
        oracle.LLVM / "mlir-translate", "--mlir-to-llvmir", input=host
    )


@both_vendors
def test_modules_at_any_depth(daemon: Daemon, chip: str) -> None:
    rng = random.Random(2)
    plain = (
        "builtin.module @plain { func.func @p(%m: memref<f32>) attributes {gpu.kernel} { return } }"
    )
    inner = kernels.module(rng, "outer").replace("{\n", "{\n" + plain + "\n", 1)
    source = f"module @a {{ module {{ module @b {{ {kernels.module(rng)} }} }} }}\n{inner}"
    result = compile_text(daemon, source, "--target", chip)
    assert [each["module"] for each in result.report["objects"]] == ["a::b::m", "outer", "plain"]
    assert list(result.kernels) == ["m_k0", "outer_k0", "p"]
    output = compile_text(daemon, source, "--target", chip, "--emit", "mlir").text
    assert oracle.mlir_opt(output).count(b"gpu.binary") == 3


@pytest.mark.parametrize(
    ("chip", "flags", "callee"),
    [
        ("sm_90", [], "@vprintf"),
        ("gfx942", [], "@__ockl_printf_begin"),
        ("gfx942", ["--printf-runtime", "opencl"], "@printf"),
    ],
)
def test_printf_in_a_plain_module(daemon: Daemon, chip: str, flags: list[str], callee: str) -> None:
    source = (SAMPLES / "printf_without_gpu_module.mlir").read_text()
    stop = "hooks { stage: INITIAL stop: true }"
    initial = compile_text(daemon, source, "--target", chip, *flags, policy=stop).text
    assert re.search(f"call .*{callee}", initial) and "x=%f" in initial
    unmarked = compile_text(daemon, source, "--target", chip, *flags)
    assert "no entry point" in unmarked.diagnostics("warning")[0]["message"]
    marked = source.replace("f32) {", "f32) attributes {gpu.kernel} {")
    result = compile_text(daemon, marked, "--target", chip, *flags)
    assert list(result.kernels) == ["k"] and b"x=%f" in result.data


@both_vendors
def test_each_of_many_messages_keeps_its_own_text(daemon: Daemon, chip: str) -> None:
    lines = "".join(
        f'cf.assert %c, "message {n}."\n'
        if n % 3
        else f'gpu.printf "message {n}. %lld", %i : index\n'
        for n in range(200)
    )
    source = f"""gpu.module @m {{ gpu.func @k(%c: i1, %i: index) kernel {{
      scf.if %c {{ {lines} }}
      gpu.return }} }}"""
    stop = "hooks { stage: MLIR stop: true }"
    lowered = compile_text(daemon, source, "--target", chip, policy=stop).text
    numbers = dict(re.findall(r'constant (@\w+)\(".*message (\d+)\.', lowered))
    used = [
        int(numbers[name]) for name in re.findall(r"addressof (@\w+)", lowered) if name in numbers
    ]
    assert sorted(used) == list(range(200))
    assert compile_text(daemon, source, "--target", chip, "--emit", "llvm", "-O0").ok


@both_vendors
def test_options_that_change_the_abi(daemon: Daemon, chip: str) -> None:
    source = """gpu.module @m { gpu.func @k(%m: memref<8xf32>, %i: index, %v: f32) kernel {
      memref.store %v, %m[%i] : memref<8xf32>
      gpu.return } }"""

    def parameters(*flags: object) -> list[str]:
        text = compile_text(daemon, source, "--target", chip, "--emit", "llvm", *flags).text
        header = re.sub(
            r"\w+\([^()]*(\([^()]*\)[^()]*)*\)", "", text.split("@k(")[1].split("\n")[0]
        )
        return [parameter.split()[0] for parameter in header.split(",")]

    assert parameters() == ["ptr", "ptr", "i64", "i64", "i64", "i64", "float"]
    dynamic = compile_text(daemon, SOFTPLUS, "--target", chip, "--bare-pointers")
    assert "static shape" in dynamic.error["message"]
    assert parameters("--bare-pointers") == ["ptr", "i64", "float"]
    assert parameters("--bare-pointers", "--index-bits", 32) == ["ptr", "i32", "float"]


@pytest.mark.parametrize("lowered", [False, True])
@pytest.mark.parametrize(
    ("chip", "exact", "flushing"),
    [("sm_90", "div.rn.f32", ".ftz.f32"), ("gfx942", "v_div_fixup", "denorm_mode_32 0")],
)
def test_options_that_change_numerics(
    daemon: Daemon, chip: str, exact: str, flushing: str, lowered: bool
) -> None:
    source = """gpu.module @m {
    gpu.func @k(%m: memref<f32>, %a: f32, %b: f32) kernel {
      %q = arith.divf %a, %b : f32
      memref.store %q, %m[] : memref<f32>
      gpu.return } }"""
    source = oracle.lower(source, chip) if lowered else source
    plain = isa(daemon, source, chip)
    assert exact in plain and flushing not in plain
    assert exact not in isa(daemon, source, chip, "--fast-math")
    assert flushing in isa(daemon, source, chip, "--ftz")


@pytest.mark.parametrize(
    ("flag", "advice"), [("ftz", "--ftz"), ("fast", "--fast-math"), ("ftzz", "ftz")]
)
def test_flags_that_upstream_ignores_draw_a_warning(daemon: Daemon, flag: str, advice: str) -> None:
    source = f'gpu.module @m [#nvvm.target<chip = "sm_90", flags = {{{flag}}}>] {{}}'
    (warning,) = compile_text(daemon, source).diagnostics("warning")
    assert advice in warning["message"]


def test_math_for_amd_beside_an_nvidia_module(daemon: Daemon) -> None:
    source = (FAULTS / "amd_tanh_beside_nvidia_module.mlir").read_text()
    _, amd = compile_text(daemon, source, policy="hooks { stage: INITIAL stop: true }").objects
    assert b"@__ocml_tanh_f32" in amd


def test_a_custom_pipeline(daemon: Daemon) -> None:
    source = """func.func @main(%m: memref<64xf32>, %v: f32) {
      affine.parallel (%i) = (0) to (64) { affine.store %v, %m[%i] : memref<64xf32> }
      return }"""
    passes = "lower-affine,func.func(gpu-map-parallel-loops),convert-parallel-loops-to-gpu"
    for pipeline in (passes, f"builtin.module({passes})"):
        result = compile_text(daemon, source, "--target", "gfx942", "--pass-pipeline", pipeline)
        assert list(result.kernels) == ["main_kernel"]


@pytest.mark.parametrize(
    "pipeline",
    [
        "snapshot-op-locations{filename=x}",
        "gpu.module(print-ir)",
        "gpu-module-to-binary",
        "gpu-lower-to-nvvm-pipeline",
        "transform-preload-library{transform-library-paths=x}",
        "inline{default-pipeline=print-ir}",
        'canonicalize{disable-patterns="{"},print-ir,cse{"}"}',
    ],
)
def test_passes_that_touch_files_are_refused(daemon: Daemon, pipeline: str) -> None:
    result = compile_text(daemon, SOFTPLUS, "--target", "sm_90", "--pass-pipeline", pipeline)
    assert re.search("not (allowed|on the list)", result.error["message"])


@both_vendors
def test_bytecode_and_llvm_ir_give_what_text_gives(daemon: Daemon, chip: str) -> None:
    expected = compile_text(daemon, SOFTPLUS, "--target", chip).data
    bytecode = oracle.mlir_opt(SOFTPLUS, "--emit-bytecode")
    assert compile_text(daemon, bytecode, "--target", chip).data == expected
    ir = compile_text(
        daemon, SOFTPLUS, "--target", chip, policy="hooks { stage: INITIAL stop: true }"
    ).text
    bitcode = check(oracle.LLVM / "llvm-as", input=ir.encode())
    for source in (
        ir,
        bitcode,
        re.sub("^target .*", "", ir, flags=re.M),
        "\ufeff" + ir.replace("\n", "\r\n"),
    ):
        result = compile_text(daemon, source, "--target", chip)
        assert oracle.machine_code(result.data) == oracle.machine_code(expected)
    (other,) = set(CHIPS) - {chip}
    assert "triple" in compile_text(daemon, ir, "--target", other).error["message"]
    assert "--target" in compile_text(daemon, ir).error["message"]
    assert "gpu.binary" in compile_text(daemon, ir, "--target", chip, "--emit", "mlir").text


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_as_people_save_it(daemon: Daemon, ending: str) -> None:
    saved = "\ufeff// Größe\n" + SOFTPLUS
    flags = ("--target", "sm_90")
    result = compile_text(daemon, saved.replace("\n", ending), *flags, name="größe 1.mlir")
    assert result.data == compile_text(daemon, SOFTPLUS, *flags).data
    broken = saved.replace("math.exp", "math.exq")
    error = compile_text(daemon, broken.replace("\n", ending), *flags, name="größe 1.mlir").error
    assert (error["file"], error["line"]) == ("größe 1.mlir", line_of(broken, "math.exq"))


def test_private_dialects(daemon: Daemon) -> None:
    source = SOFTPLUS + '"acme.run"() {mode = #acme.fast} : () -> ()\n'
    flags = ("--target", "sm_90", "--emit", "mlir")
    for text in (source, SOFTPLUS + "acme.run\n", SOFTPLUS + "gpu.invented_later\n"):
        message = compile_text(daemon, text, *flags).errors[0]["message"]
        assert "private dialect" in message and "MLIR 22." in message
    output = compile_text(daemon, source, *flags, "--allow-unregistered-dialect").text
    assert '"acme.run"() {mode = #acme.fast}' in output and "gpu.binary" in output


@pytest.mark.parametrize("path", [SAMPLES / "spirv.mlir", FAULTS / "xevm_target.mlir"])
def test_other_targets_go_through_upstream(daemon: Daemon, path: Path) -> None:
    source = path.read_text()
    assert compile_text(daemon, source).objects == oracle.compile_upstream(source)
    policy = "hooks { stage: OPTIMIZED deny_f64: true }"
    assert "can never run" in compile_text(daemon, source, policy=policy).error["message"]


@pytest.mark.parametrize("form", ["fatbin", "bin", "isa", "llvm"])
def test_opt_prints_what_upstream_prints(daemon: Daemon, form: str) -> None:
    source = oracle.lower(kernels.module(random.Random(3)), "gfx942").replace(
        "gpu.module @m [", 'gpu.module @m <#gpu.select_object<1>> [#rocdl.target<chip = "gfx950">, '
    )
    flag = f"--gpu-module-to-binary=format={form}"
    assert check(*daemon.command("opt", "-", flag), input=source.encode()) == oracle.mlir_opt(
        source, flag
    )


def test_libraries_serve_the_vendor_that_they_are_for(daemon: Daemon) -> None:
    source = """gpu.module @m { func.func private @my_activation(f32) -> f32
      gpu.func @k(%m: memref<f32>, %x: f32) kernel {
        %y = func.call @my_activation(%x) : (f32) -> f32
        memref.store %y, %m[] : memref<f32>
        gpu.return } }"""
    flags = [word for chip in CHIPS for word in ("--target", chip)]
    flags += [f"--link={FAULTS}/files/helper_{vendor}.bc" for vendor in ("amd", "nv")]
    ptx, amd = compile_text(daemon, source, *flags, "--emit", "isa").objects
    assert b"0f43D48000" in ptx and b"0x43d48000" in amd
