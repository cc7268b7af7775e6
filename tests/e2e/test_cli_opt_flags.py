"""`kiln opt` with the command lines that people have for mlir-opt."""

import re

import pytest
from support.client import BROKEN, MLIR_OPT, TIMINGS, expect, module
from support.programs import Daemon, check

ISA = "--gpu-module-to-binary=format=isa"
NVVM_PIPELINE = (
    "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_90 cubin-features=+ptx80 cubin-format=isa"
)
PROGRAM = b"""
func.func @main(%x: memref<64xf32>, %scale: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %t0 = gpu.wait async
  %y, %t1 = gpu.alloc async [%t0] () : memref<64xf32>
  %t2 = gpu.memcpy async [%t1] %y, %x : memref<64xf32>, memref<64xf32>
  gpu.wait [%t2]
  affine.for %round = 0 to 3 {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
      %v = memref.load %y[%tx] : memref<64xf32>
      %w = arith.mulf %v, %scale : f32
      memref.store %w, %y[%tx] : memref<64xf32>
      gpu.terminator
    }
  }
  %first = memref.load %x[%c1] : memref<64xf32>
  %root = math.sqrt %first : f32
  return %root : f32
}
"""


def opt(daemon: Daemon, source: bytes, *flags: str) -> bytes:
    return check(*daemon.command("opt", *flags), input=source)


def upstream(source: bytes, *flags: str) -> bytes:
    return re.sub(TIMINGS, b"", check(MLIR_OPT, *flags, input=source))


def without_device_code(text: bytes) -> tuple[bytes, list[bytes]]:
    """The host code with the target, and the kernel's parameters."""
    return re.sub(rb'assembly = ".*"', b"", text), re.findall(rb"\.param \.\w+", text)


@pytest.mark.parametrize(
    "flags",
    [
        "-mlir-disable-threading --mlir-print-op-on-diagnostic=false --verify-each=0",
        "--mlir-timing --mlir-timing-display=list --mlir-pass-statistics",
        "--mlir-print-ir-after-all --mlir-print-ir-before=cse",
        "--mlir-print-debuginfo --mlir-print-local-scope",
        "--mlir-print-debuginfo --mlir-pretty-debuginfo",
        "--mlir-print-debuginfo=false --mlir-print-value-users",
        "--mlir-use-nameloc-as-prefix",
        "--mlir-print-unique-ssa-ids",
        "--mlir-elide-elementsattrs-if-larger 2",
        "--mlir-print-elementsattrs-with-hex-if-larger=2",
    ],
)
def test_mlir_flags(daemon: Daemon, flags: str) -> None:
    host = """func.func @f() -> tensor<3xi8> {
      %0 = arith.constant dense<[1, 2, 3]> : tensor<3xi8>
      %1 = arith.addi %0, %0 : tensor<3xi8> loc("sum")
      return %1 : tensor<3xi8>
    }
    func.func @g(%a: i8) { return }"""
    source = (module() + host).encode()
    assert opt(daemon, source, ISA, *flags.split()) == upstream(source, ISA, *flags.split())


@pytest.mark.parametrize(
    "flags",
    [
        [
            "--pass-pipeline=builtin.module(gpu-kernel-outlining, lower-affine, convert-scf-to-cf,"
            " nvvm-attach-target{chip=sm_90 features=+ptx80}, gpu.module(convert-gpu-to-nvvm, cse),"
            " reconcile-unrealized-casts, gpu-module-to-binary{format=isa section='a,(b'},"
            " gpu-to-llvm, func.func(cse), canonicalize)"
        ],
        [
            "-gpu-kernel-outlining",
            "--nvvm-attach-target=chip=sm_90 features=+ptx80",
            "--convert-gpu-to-nvvm",
            "--reconcile-unrealized-casts",
            ISA,
            "--lower-affine",
            "--canonicalize",
        ],
    ],
    ids=["pipeline", "flags"],
)
def test_passes_before_and_after(daemon: Daemon, flags: list[str]) -> None:
    assert opt(daemon, PROGRAM, *flags) == upstream(PROGRAM, *flags)


@pytest.mark.parametrize(
    "options", ["", " opt-level=3", " kernel-bare-ptr-calling-convention", " index-bitwidth=32"]
)
def test_nvvm_pipeline_gives_upstreams_host_code(daemon: Daemon, options: str) -> None:
    ours = opt(daemon, PROGRAM, NVVM_PIPELINE + options)
    assert b"mgpuMemAlloc" in ours and b"mul.rn.f32" in ours
    assert without_device_code(ours) == without_device_code(
        upstream(PROGRAM, NVVM_PIPELINE + options)
    )


def test_nvvm_pipeline_passes_a_tma_descriptor_to_a_kernel(daemon: Daemon) -> None:
    source = b"""!map = !nvgpu.tensormap.descriptor<tensor = memref<64x32xf32, 3>, swizzle = none,
                                       l2promo = none, oob = zero, interleave = none>
    func.func @main(%x: memref<*xf32>, %n: index) {
      %map = nvgpu.tma.create.descriptor %x box[%n, %n] : memref<*xf32> -> !map
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
                 threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
        nvgpu.tma.prefetch.descriptor %map : !map
        gpu.terminator
      }
      return
    }"""
    ours = opt(daemon, source, NVVM_PIPELINE)
    assert b"prefetch.tensormap" in ours
    assert without_device_code(ours) == without_device_code(upstream(source, NVVM_PIPELINE))


def test_nvvm_pipeline_lowers_device_code_as_kiln_does(daemon: Daemon) -> None:
    source = PROGRAM.replace(
        b"arith.mulf %v, %scale : f32", b"gpu.subgroup_reduce add %v : (f32) -> f32"
    )
    assert b'chip = "sm_80"' in opt(daemon, source, "--gpu-lower-to-nvvm-pipeline", "-t", "sm_80")
    inside = "--pass-pipeline=gpu-lower-to-nvvm-pipeline{cubin-chip=sm_80 cubin-format=isa}"
    assert b"shfl.sync" in opt(daemon, source, inside)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--cse"], 2, "--gpu-module-to-binary or --gpu-lower-to-nvvm-pipeline is required"),
        ([ISA, "--no-cahce"], 2, "--no-cahce"),
        ([ISA, "--view-op-graph"], 2, "--view-op-graph"),
        ([ISA, "--convert-nothing"], 1, "convert-nothing"),
        (["--pass-pipeline=gpu-module-to-binary,view-op-graph"], 1, "not on the list"),
        (["--pass-pipeline=builtin.module(gpu-module-to-binary"], 2, "unbalanced"),
        (["--gpu-lower-to-nvvm-pipeline=chip=sm_90"], 2, "no such option 'chip'"),
        (["--gpu-lower-to-nvvm-pipeline=cubin-format=elf"], 2, "no such format"),
        ([ISA, "--split-input-file", "--emit-bytecode"], 2, "--emit-bytecode"),
    ],
)
def test_mistakes(daemon: Daemon, flags: list[str], status: int, cause: str) -> None:
    expect(daemon.kiln("opt", *flags, input=module().encode()), status, cause)


@pytest.mark.parametrize(
    ("marker", "flags"),
    [
        ("// -----\n", ["-split-input-file"]),
        ("\r\n// -----\r\n", ["--split-input-file", "--output-split-marker=// next"]),
        ("// =====\n", ["--split-input-file=// ====="]),
    ],
)
def test_split_input_file(daemon: Daemon, marker: str, flags: list[str]) -> None:
    source = marker.join([module("m", "a"), module("m", "b"), "", "// last"]).encode()
    assert opt(daemon, source, ISA, *flags) == upstream(source, ISA, *flags)


def test_every_bad_chunk_is_reported_at_its_line_in_the_file(daemon: Daemon) -> None:
    source = "// -----\n".join([module(), BROKEN, module(), BROKEN]).encode()
    result = daemon.kiln("opt", ISA, "--split-input-file", input=source)
    expect(result, 1, "<stdin>:6:25: error", "<stdin>:14:25: error")
    assert result.stdout == b""
