"""`mlir-opt`, against which Kiln's machine code is checked, and readers for objects."""

import io
import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from elftools.elf.elffile import ELFFile

from support.programs import ROOT, TOOLS, check

LLVM = Path("/usr/lib/llvm-22/bin")
MLIR_OPT = LLVM / "mlir-opt"
TOOLKIT = ROOT / ".deps/toolkit"
# What ROCm's own libraries say. mlir-opt works these out wrongly.
ISA_VERSIONS = {"gfx90a": 9010, "gfx942": 9402, "gfx1100": 11000, "gfx1201": 12001}


@cache
def environment() -> dict[str, str]:
    """Shows mlir-opt the same toolkits that Kiln was built with, laid out as it expects."""
    home = ROOT / "build/tests/oracle"
    for link, target in {
        "amdgcn": TOOLKIT / "lib/amdgcn",
        "llvm/bin/ld.lld": LLVM / "ld.lld",
        "nvvm": TOOLKIT / "nvvm",
        "bin/ptxas": TOOLS / "ptxas",
        "bin/fatbinary": TOOLS / "fatbinary",
    }.items():
        (home / link).parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since test files run side by side.
        fresh = home / f"{link}.{os.getpid()}"
        fresh.symlink_to(target)
        fresh.replace(home / link)
    return os.environ | {"ROCM_PATH": str(home), "CUDA_ROOT": str(home)}


def mlir_opt(source: str | bytes, *flags: str) -> bytes:
    text = source.encode() if isinstance(source, str) else source
    return check(MLIR_OPT, *flags, input=text, env=environment())


def is_amd(chip: str) -> bool:
    return chip.startswith("gfx")


def attach_pass(chip: str, level: int = 2) -> str:
    if is_amd(chip):
        # The flag configures only the libraries, and must agree with the chip's default.
        wave64 = str(chip.startswith("gfx9")).lower()
        return f"rocdl-attach-target{{chip={chip} O={level} wave64={wave64}}}"
    return f"nvvm-attach-target{{chip={chip} O={level} features=+ptx90}}"


def lowering_passes(chip: str) -> str:
    """Upstream's passes for a gpu.module of arith, math, memref and scf."""
    dialects = "allowed-dialects=arith,cf,func,math,memref,vector"
    convert = f"rocdl{{chipset={chip} runtime=HIP " if is_amd(chip) else "nvvm{"
    return (
        "gpu.module(lower-affine,convert-scf-to-cf,"
        f"convert-gpu-to-{convert}{dialects}}},reconcile-unrealized-casts)"
    )


def lower(source: str, chip: str, level: int = 2, flags: Sequence[str] = ()) -> str:
    """`source`, lowered by upstream's passes and given its target."""
    passes = f"builtin.module({lowering_passes(chip)},{attach_pass(chip, level)})"
    return with_isa_version(mlir_opt(source, f"--pass-pipeline={passes}", *flags).decode(), chip)


def with_isa_version(lowered: str, chip: str) -> str:
    if not is_amd(chip):
        return lowered
    constant = (
        f"llvm.mlir.global linkonce_odr protected constant @__oclc_ISA_version"
        f"({ISA_VERSIONS[chip]} : i32) {{addr_space = 4 : i32}} : i32"
    )
    return re.sub(r"^( *gpu\.module .*\{)$", rf"\1\n    {constant}", lowered, flags=re.M)


def embedded_objects(module: bytes) -> list[bytes]:
    """The objects of each gpu.binary in printed MLIR."""
    strings = re.findall(rb'"((?:[^"\\]|\\.)*)">(?:, #gpu\.object|\])', module)
    return [
        re.sub(rb"\\(\\|..)", lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), text)
        for text in strings
    ]


def compile_upstream(lowered: str | bytes, form: str = "bin") -> list[bytes]:
    return embedded_objects(mlir_opt(lowered, f"--gpu-module-to-binary=format={form}"))


def sections(elf: bytes) -> dict[str, bytes]:
    return {section.name: section.data() for section in ELFFile(io.BytesIO(elf)).iter_sections()}


def machine_code(elf: bytes) -> dict[str, bytes]:
    """Each function of a cubin, or each function and kernel descriptor of an hsaco."""
    file = ELFFile(io.BytesIO(elf))
    if file["e_machine"] == "EM_CUDA":
        named = sections(elf).items()
        return {name[6:]: data for name, data in named if name.startswith(".text.")}
    code = {}
    for symbol in file.get_section_by_name(".symtab").iter_symbols():
        if symbol["st_info"]["type"] == "STT_FUNC" or symbol.name.endswith(".kd"):
            section = file.get_section(symbol["st_shndx"])
            start = section["sh_offset"] + symbol["st_value"] - section["sh_addr"]
            code[symbol.name] = elf[start : start + symbol["st_size"]]
    return code
