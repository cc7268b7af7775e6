"""Expands tests/data/operations.txt into inputs, and lists the operations of MLIR's dialects."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from support.oracle import LLVM
from support.programs import ROOT

# The usual types come first.
INTEGERS = "i32 i8 i64 i1 i4 i16 i24 i128 index si8".split()
FLOATS = "f32 f16 bf16 f64 f80 f128 tf32 f8E4M3FN f8E5M2 f8E4M3FNUZ f4E2M1FN f8E8M0FNU".split()
SHAPES = ["{}", "vector<4x{}>", "vector<3x{}>", "vector<{}>", "vector<2x2x{}>"]
ODD_SHAPES = ["vector<[4]x{}>", "tensor<4x{}>"]
SECOND_ELEMENTS = "f32 i32 f16 i8 f64 i64 index i1 i128 bf16 f8E4M3FN f8E4M3FNUZ f128".split()


def shaped(elements: list[str]) -> list[tuple[str, str]]:
    return [*itertools.product(SHAPES, elements), *itertools.product(ODD_SHAPES, elements[:1])]


# Each type is a shape, with {} for the element, and an element.
TYPES = {
    "none": [("{}", "")],
    "int": shaped(INTEGERS),
    "float": shaped(FLOATS),
    "any": shaped(FLOATS + INTEGERS),
    "element": [("{}", each) for each in FLOATS + INTEGERS],
    "matrix": [
        (f'!gpu.mma_matrix<{size}x{{}}, "{role}Op">', element)
        for size in ("16x16", "32x8", "16x8", "8x8", "8x4", "5x3")
        for role in "CAB"
        for element in ("f16", "f32", "f64", "si8", "ui8", "i32")
    ],
    "other": [
        ("{}", each)
        for each in ["memref<?xf32>", "memref<4xf32, #gpu.address_space<workgroup>>"]
        + ["memref<*xf32>", "complex<f32>", "!llvm.ptr<3>", "tuple<>", "vector<2x!llvm.ptr>"]
    ],
}
ALIASES = {
    "!map": "!nvgpu.tensormap.descriptor<tensor = !tile, swizzle = swizzle_128b, l2promo = none, "
    "oob = zero, interleave = none>",
    "!operand": "!nvgpu.warpgroup.descriptor<tensor = !tile>",
    "!factor": "!nvgpu.warpgroup.descriptor<tensor = memref<64x64x$E, 3>>",
    "!tile": "memref<64x64xf16, 3>",
    "!barriers": "!nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>",
    "!sums": "!nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>",
}
DIALECT_FOLDERS = "AMDGPU Affine Arith Complex ControlFlow Func GPU Index Linalg Math MemRef NVGPU"


def all_operations() -> set[str]:
    """Of the dialects that Kiln lowers, from MLIR's generated headers."""
    names = set()
    for folder in [*DIALECT_FOLDERS.split(), "SCF", "UB", "Vector"]:
        for header in (LLVM.parent / "include/mlir/Dialect" / folder / "IR").glob("*.h.inc"):
            pattern = r'getOperationName\(\) \{\s*return ::llvm::StringLiteral\("(.*?)"'
            names.update(re.findall(pattern, header.read_text()))
    return names


def operations_in(code: str) -> set[str]:
    """Names that look like operations. Not all are."""
    return set(re.findall(r"(?<![!#\w.])[a-z]+(?:\.\w+)+", code))


@dataclass(frozen=True)
class Use:
    """A line of the file, with one of each of its alternatives."""

    types: str
    result: str
    code: str

    def sources(self) -> Iterator[str]:
        """One for each type. The function's signature is on line 2, and the rest follows."""
        seconds = SECOND_ELEMENTS if "$U" in self.code else [""]
        for (shape, element), second in itertools.product(TYPES[self.types], seconds):
            names = {"$T": element, "$B": "i1", "$U": second}
            names = {name: shape.format(each) for name, each in names.items()}
            text = f"{self.result}|{self.code}"
            for name, type_ in (ALIASES | names | {"$E": element}).items():
                text = text.replace(name, type_)
            yield function(*text.split("|", 1))


def function(result: str, code: str) -> str:
    arguments: list[str] = []

    def argument(match: re.Match[str]) -> str:
        arguments.append(f"%a{len(arguments)}: {match[1] or 'index'}")
        return f"%a{len(arguments) - 1}"

    *steps, last = re.sub(r"@i|@\(((?:[^()]|\([^()]*\))*)\)", argument, code).split(";")
    depths = itertools.accumulate((c == "<") - (c == ">") for c in result)
    count = bool(result) + sum(c == "," and not d for c, d in zip(result, depths, strict=True))
    results = ", ".join(f"%r{i}" for i in range(count))
    steps += [f"{results} = {last}", f"return {results} : {result}"] if count else [last, "return"]
    header = f"func.func @f({', '.join(arguments)}) -> ({result}) {{"
    return "\n".join(["gpu.module @m {", header, *steps, "} }"])


def join_modules(sources: list[str]) -> str:
    """One module with the function of each source that `function` made."""
    if len(sources) == 1:
        return sources[0]
    bodies = (source.partition("\n")[2].removesuffix("}") for source in sources)
    functions = (body.replace("@f(", f"@f{number}(") for number, body in enumerate(bodies))
    return "\n".join(["gpu.module @m {", *functions, "}"])


def all_uses() -> list[Use]:
    uses = []
    for line in (ROOT / "tests/data/operations.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        groups = list(dict.fromkeys(re.findall("`(.*?)`", line)))
        for picks in itertools.product(*(group.split("|") for group in groups)):
            text = line
            for group, pick in zip(groups, picks, strict=True):
                text = text.replace(f"`{group}`", pick)
            uses.append(Use(*(part.strip() for part in text.split(" | "))))
    return uses
