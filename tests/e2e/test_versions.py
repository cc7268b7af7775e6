"""Output that fits an older driver: PTX and code object versions. Also --fp-contract."""

import random
import re

import pytest
from support import kernels, oracle
from support.compiles import both_vendors, compile_text
from support.programs import EXAMPLES, Daemon

SOFTPLUS = (EXAMPLES / "softplus.mlir").read_text()


def with_target(target: str) -> str:
    return SOFTPLUS.replace("@activations", f"@activations [{target}]")


def nvvm(features: str, chip: str = "sm_80") -> str:
    return f'#nvvm.target<chip = "{chip}", features = "{features}">'


def ir_with(features: str) -> str:
    attributes = f'"target-cpu"="sm_80" "target-features"="{features}"'
    return f"define ptx_kernel void @k() {attributes} {{ ret void }}"


@pytest.mark.parametrize(
    ("source", "flags", "version"),
    [
        (SOFTPLUS, "-t sm_90", "9.0"),
        (SOFTPLUS, "-t sm_90 --ptx-version 8.0", "8.0"),
        # CUDA 13 has dropped these chips.
        (SOFTPLUS, "-t sm_70", "8.0"),
        (SOFTPLUS, "-t sm_101", "8.6"),
        (with_target(nvvm("+ptx78")), "", "7.8"),
        (with_target(nvvm("+ptx78")), "-t sm_90", "7.8"),
        (with_target(nvvm("+ptx78")), "-t sm_100", "8.6"),
        (with_target(nvvm("+ptx78")), "--ptx-version 8.2", "8.2"),
        (with_target(nvvm("")), "-t sm_90", "9.0"),
        (with_target(f"{nvvm('+ptx71')}, {nvvm('+ptx83', 'sm_90')}"), "-t sm_80", "7.1"),
        (SOFTPLUS, "-t sm_90 --pass-pipeline nvvm-attach-target{features=+ptx81}", "8.1"),
        (ir_with("+ptx78,+sm_80"), "", "7.8"),
        (ir_with("+ptx78,+sm_80"), "-t sm_90a", "8.0"),
        (ir_with("+ptx78,+sm_80"), "--ptx-version 8.4", "8.4"),
        (ir_with("+ptx99,+sm_80"), "", "9.0"),
    ],
    ids=lambda value: "" if len(value) > 70 else value,
)
def test_ptx_version(daemon: Daemon, source: str, flags: str, version: str) -> None:
    assert (
        f".version {version}\n" in compile_text(daemon, source, "--emit=isa", *flags.split()).text
    )


def code_object_version(hsaco: bytes) -> int:
    # The ELF header's ABI version starts at 0 for version 2.
    return hsaco[8] + 2


def amd_ir(abi: int) -> str:
    return f"""define amdgpu_kernel void @k() {{ ret void }}
      !llvm.module.flags = !{{!0}}
      !0 = !{{i32 1, !"amdhsa_code_object_version", i32 {abi}}}"""


ABI_500 = with_target('#rocdl.target<chip = "gfx90a", abi = "500">')


@pytest.mark.parametrize(
    ("source", "flags", "version"),
    [
        (SOFTPLUS, "-t gfx942", 6),
        (SOFTPLUS, "-t gfx942 --code-object-version 5", 5),
        (SOFTPLUS, "-t gfx90a --code-object-version 4", 4),
        (
            kernels.module(random.Random(1), kernels=24, steps=20),
            "-t gfx942 --code-object-version 5",
            5,
        ),
        (ABI_500, "-t gfx942", 5),
        (ABI_500, "-t gfx9-generic", 6),
        (ABI_500, "--code-object-version 6", 6),
        (amd_ir(500), "-t gfx942", 5),
        (amd_ir(600), "-t gfx942 --code-object-version 5", 5),
        (amd_ir(500), "-t gfx942 --code-object-version 6", 6),
    ],
    ids=lambda value: "" if len(str(value)) > 70 else None,
)
def test_code_object_version(daemon: Daemon, source: str, flags: str, version: int) -> None:
    if "generic" in flags:
        # ROCm's libraries are not needed, to keep this independent of their release.
        source = re.sub(r"math\.\w+", "arith.negf", source).replace("maximumf", "addf")
    assert code_object_version(compile_text(daemon, source, *flags.split()).data) == version


def test_an_older_code_object_is_mlir_opts(daemon: Daemon) -> None:
    lowered = oracle.lower(SOFTPLUS, "gfx942")
    (expected,) = oracle.compile_upstream(lowered.replace('"gfx942"', '"gfx942", abi = "500"'))
    ours = compile_text(daemon, lowered, "--code-object-version=5").data
    assert oracle.machine_code(ours) == oracle.machine_code(expected)


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        (SOFTPLUS, "-t sm_90 --ptx-version 7.0", "sm_90 needs PTX version 7.8 or later"),
        (SOFTPLUS, "-t sm_90 --ptx-version 9.9", "up to 9.0"),
        (SOFTPLUS, "-t sm_90 --ptx-version 80", "such as 8.0"),
        (SOFTPLUS, "-t gfx11-generic --code-object-version 5", "code object version 6"),
        (
            amd_ir(500),
            "-t gfx942 --code-object-version 4",
            "the module's amdhsa_code_object_version",
        ),
    ],
    ids=lambda value: "" if len(value) > 70 else value,
)
def test_a_version_that_cannot_be_had(daemon: Daemon, source: str, flags: str, words: str) -> None:
    assert words in compile_text(daemon, source, *flags.split()).error["message"]


ARITHMETIC = """gpu.module @m { gpu.func @k(%m: memref<f32>, %a: f32, %b: f32, %c: f32) kernel {
  %product = arith.mulf %a, %b : f32
  %sum = arith.OPERATION %product, %c : f32
  memref.store %sum, %m[] : memref<f32>
  gpu.return } }"""


@both_vendors
def test_fp_contract_fuses_and_does_nothing_else(daemon: Daemon, chip: str) -> None:
    def assembly(source: str, *flags: str) -> str:
        return compile_text(daemon, source, "-t", chip, "--emit=isa", *flags).text

    for operation in ("addf", "subf"):
        source = ARITHMETIC.replace("OPERATION", operation)
        fused = r"\b(fma\.rn\.f32|v_fmac?_f32)"
        assert re.search(fused, assembly(source, "--fp-contract"))
        assert not re.search(fused, assembly(source))
    root_and_quotient = ARITHMETIC.replace("arith.mulf %a, %b", "math.sqrt %a").replace(
        "OPERATION", "divf"
    )
    assert assembly(root_and_quotient, "--fp-contract") == assembly(root_and_quotient)
