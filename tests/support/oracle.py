"""`mlir-opt`, against which Kiln's machine code is checked, and readers for objects."""

import io
import os
import re
import struct
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import msgpack
from elftools.elf.elffile import ELFFile

from support.programs import ROOT, TOOLS, check

LLVM = Path("/usr/lib/llvm-22/bin")
MLIR_OPT = LLVM / "mlir-opt"
TOOLKIT = ROOT / ".deps/toolkit"
# The ISA version numbers in ROCm's libraries. mlir-opt computes different, wrong ones.
ISA_VERSIONS = {"gfx90a": 9010, "gfx942": 9402, "gfx1100": 11000, "gfx1201": 12001}

# Kinds of cubin attribute. PARAMETER_BANK starts with a symbol index, EXTERNAL_SYMBOLS lists symbol
# indexes, and FIGURES hold a function's resource usage.
PARAMETER_BANK = 0x0A
EXTERNAL_SYMBOLS = 0x0F
FIGURES = {0x11: "frame", 0x12: "least stack", 0x2F: "registers"}
AMDGPU_METADATA = 32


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
        # Create the link under another name and rename it, because test files run in parallel.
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


def retarget(lowered: str, chip: str, level: int = 2) -> str:
    """Lowered text, with this target in place of its own."""
    bare = re.sub(r"\[#(nvvm|rocdl)\.target<.*>\]", "", lowered)
    return mlir_opt(bare, f"--pass-pipeline=builtin.module({attach_pass(chip, level)})").decode()


def compile_upstream(lowered: str | bytes, form: str = "bin") -> list[bytes]:
    """mlir-opt's objects, with square roots rounded correctly, as Kiln's are."""
    text = lowered.encode() if isinstance(lowered, str) else lowered
    exact = text.replace(b"@__nv_sqrtf(", b"@__nv_fsqrt_rn(")
    return embedded_objects(mlir_opt(exact, f"--gpu-module-to-binary=format={form}"))


def sections(elf: bytes) -> dict[str, bytes]:
    return {section.name: section.data() for section in ELFFile(io.BytesIO(elf)).iter_sections()}


def cubin_attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The kind and the value of each record in a section .nv.info."""
    at = 0
    while at < len(data):
        is_sized, kind, size = data[at] == 4, data[at + 1], data[at + 2] | data[at + 3] << 8
        yield kind, data[at + 4 : at + 4 + size] if is_sized else data[at + 2 : at + 4]
        at += 4 + size * is_sized


def cubin_contents(file: ELFFile) -> dict[str, object]:
    """Code, constant banks, shared memory and attributes, without symbol indexes."""
    symbols = [symbol.name for symbol in file.get_section_by_name(".symtab").iter_symbols()]
    contents: dict[str, object] = {}

    def without_numbers(kind: int, value: bytes) -> bytes:
        if kind == EXTERNAL_SYMBOLS:
            return " ".join(symbols[each] for (each,) in struct.iter_unpack("<I", value)).encode()
        return value[4:] if kind == PARAMETER_BANK else value

    for section in file.iter_sections():
        name = section.name
        if name.startswith((".text.", ".nv.constant")):
            contents[name] = section.data()
        elif name.startswith(".nv.shared.") and ".reserved." not in name and section["sh_size"]:
            contents[name] = section["sh_size"], section["sh_addralign"]
        elif name.startswith(".nv.info."):
            records = cubin_attributes(section.data())
            contents[name] = sorted((k, without_numbers(k, v)) for k, v in records)
        elif name == ".nv.info":
            for kind, value in cubin_attributes(section.data()):
                if kind in FIGURES:
                    function = symbols[int.from_bytes(value[:4], "little")]
                    # Skip the assembler's internal helpers, whose numbers depend on the whole
                    # object.
                    if not function.startswith("$__internal"):
                        contents[f"{FIGURES[kind]} of {function}"] = value[4:]
    return contents


def hsaco_contents(file: ELFFile) -> dict[str, object]:
    """Code, and kernel descriptors without their offset to the code."""
    contents: dict[str, object] = {}
    for symbol in file.get_section_by_name(".symtab").iter_symbols():
        if symbol["st_info"]["type"] == "STT_FUNC" or symbol.name.endswith(".kd"):
            section = file.get_section(symbol["st_shndx"])
            start = symbol["st_value"] - section["sh_addr"]
            data = section.data()[start : start + symbol["st_size"]]
            if symbol.name.endswith(".kd"):
                entry = symbol["st_value"] + int.from_bytes(data[16:24], "little", signed=True)
                (code,) = file.get_section_by_name(".symtab").get_symbol_by_name(symbol.name[:-3])
                assert entry == code["st_value"]
                data = data[:16] + data[24:]
            contents[symbol.name] = data
    (notes,) = [list(segment.iter_notes()) for segment in file.iter_segments("PT_NOTE")]
    (metadata,) = [note["n_descdata"] for note in notes if note["n_type"] == AMDGPU_METADATA]
    unpacked = msgpack.unpackb(metadata)
    for kernel in unpacked.pop("amdhsa.kernels"):
        contents[f"metadata of {kernel['.name']}"] = kernel
    return contents | {"metadata": unpacked}


def machine_code(elf: bytes) -> dict[str, object]:
    """Everything that a driver reads from an object, independent of the file's layout."""
    file = ELFFile(io.BytesIO(elf))
    return cubin_contents(file) if file["e_machine"] == "EM_CUDA" else hsaco_contents(file)
