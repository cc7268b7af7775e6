"""What a report says about launching a kernel, checked against the object by other readers."""

import random
import re
from pathlib import Path
from typing import Any

import pytest
from support import kernels, oracle
from support.compiles import both_vendors, compile_text, corpus
from support.programs import EXAMPLES, TOOLS, Daemon, check


def mlir_kernel(arguments: str = "", attributes: str = "", body: str = "") -> str:
    header = f"gpu.func @k({arguments}) kernel attributes {{{attributes}}}"
    return f"gpu.module @m {{ {header} {{ {body}\n gpu.return }} }}"


def ir_kernel(chip: str, arguments: str = "", attributes: str = "", body: str = "") -> str:
    convention = "amdgpu_kernel" if oracle.is_amd(chip) else "ptx_kernel"
    return f"define {convention} void @k({arguments}) {attributes} {{\n{body}\nret void }}"


def places_in_object(code: bytes, chip: str, folder: Path) -> dict[str, list[tuple[int, int]]]:
    """The offset and size of each kernel's parameters, from cuobjdump or the metadata note."""
    if oracle.is_amd(chip):
        return {
            kernel[".name"]: [
                (each[".offset"], each[".size"])
                for each in kernel.get(".args", [])
                if not each[".value_kind"].startswith("hidden_")
            ]
            for name, kernel in oracle.machine_code(code).items()
            if name.startswith("metadata of ")
        }
    (folder / "k.cubin").write_bytes(code)
    dump = check(TOOLS / "cuobjdump", "--dump-elf", folder / "k.cubin").decode()
    record = r"Ordinal\s*: (0x\w+)\s+Offset\s*: (0x\w+)\s+Size\s*: (0x\w+)"
    return {
        name: [
            place[1:]
            for place in sorted(
                tuple(int(n, 16) for n in each) for each in re.findall(record, text)
            )
        ]
        for name, text in re.findall(r"^\.nv\.info\.(\S+)\n(.*?)(?=^\.|\Z)", dump, re.M | re.S)
    }


def check_against_object(
    daemon: Daemon, source: str, chip: str, folder: Path, *flags: str
) -> dict[str, Any]:
    result = compile_text(daemon, source, "-t", chip, *flags)
    reported = {
        name: [(each["offset"], each["size"]) for each in kernel["parameters"]]
        for name, kernel in result.kernels.items()
    }
    assert reported == places_in_object(result.data, chip, folder)
    return result.kernels


def parts(kernel: dict[str, Any]) -> list[str]:
    return ["{argument} {part} {dimension}".format(**each) for each in kernel["parameters"]]


@both_vendors
def test_each_part_of_each_memref(daemon: Daemon, tmp_path: Path, chip: str) -> None:
    source = mlir_kernel("%n: i8, %a: memref<?x4xf32>, %x: f64, %b: memref<f16>, %u: memref<*xf32>")
    kernel = check_against_object(daemon, source, chip, tmp_path, "--index-bits=32")["k"]
    assert parts(kernel) == [
        "0 value 0",
        *(
            "1 allocated 0",
            "1 pointer 0",
            "1 offset 0",
            "1 size 0",
            "1 size 1",
            "1 stride 0",
            "1 stride 1",
        ),
        "2 value 0",
        *("3 allocated 0", "3 pointer 0", "3 offset 0"),
        *("4 rank 0", "4 descriptor 0"),
    ]
    sizes = [1, 8, 8, 4, 4, 4, 4, 4, 8, 8, 8, 4, 4, 8]
    assert [each["size"] for each in kernel["parameters"]] == sizes
    assert [each["alignment"] for each in kernel["parameters"]] == sizes


@both_vendors
def test_bare_pointers(daemon: Daemon, tmp_path: Path, chip: str) -> None:
    source = mlir_kernel("%a: memref<4x4xf32>, %n: index")
    kernel = check_against_object(daemon, source, chip, tmp_path, "--bare-pointers")["k"]
    assert parts(kernel) == ["0 pointer 0", "1 value 0"]


@pytest.mark.parametrize("chip", ["sm_80", "sm_90", "sm_120", "gfx942", "gfx1100"])
@pytest.mark.parametrize("count", [16, 2000], ids=["small", "over_4_kib"])
def test_aggregates_and_vectors(daemon: Daemon, tmp_path: Path, chip: str, count: int) -> None:
    by_value = "ptr addrspace(4) byref" if oracle.is_amd(chip) else "ptr byval"
    arguments = (
        f"i1 %flag, {by_value}([{count} x i32]) align 64 %table, <4 x float> %v, {{i16, i16}} %pair"
    )
    kernel = check_against_object(daemon, ir_kernel(chip, arguments), chip, tmp_path)["k"]
    assert [(each["size"], each["alignment"]) for each in kernel["parameters"]] == [
        (1, 1),
        (4 * count, 64),
        (16, 16),
        (4, 2),
    ]
    assert parts(kernel) == [f"{number} value 0" for number in range(4)]


@both_vendors
@pytest.mark.parametrize("calls", [0, 3], ids=["divided_early", "divided_late"])
def test_kernels_in_pieces_keep_their_facts(
    daemon: Daemon, tmp_path: Path, chip: str, calls: int
) -> None:
    source = kernels.module(random.Random(1), kernels=24, steps=20, calls=calls)
    for kernel in check_against_object(daemon, source, chip, tmp_path).values():
        assert parts(kernel)[-2:] == ["2 size 0", "2 stride 0"]


@pytest.mark.parametrize(("path", "chip"), corpus("lowered", "high-level"))
def test_corpus(daemon: Daemon, tmp_path: Path, path: Path, chip: str) -> None:
    result = compile_text(daemon, path.read_text(), "-t", chip)
    for output, code in zip(result.report["objects"], result.objects, strict=True):
        assert places_in_object(code, chip, tmp_path) == {
            kernel["name"]: [(each["offset"], each["size"]) for each in kernel["parameters"]]
            for kernel in output["kernels"]
        }


def test_amds_hidden_parameters_are_left_out(daemon: Daemon) -> None:
    source = mlir_kernel("%x: i32", body='gpu.printf "%d", %x : i32')
    result = compile_text(daemon, source, "-t", "gfx942")
    assert len(oracle.machine_code(result.data)["metadata of k"][".args"]) > 1
    assert parts(result.kernels["k"]) == ["0 value 0"]


def block_facts(kernel: dict[str, Any]) -> tuple[list[int], int, int]:
    return kernel["required_block_size"], kernel["min_block_threads"], kernel["max_block_threads"]


@pytest.mark.parametrize(
    ("chip", "attributes", "facts"),
    [
        ("sm_90", "", ([], 1, 1024)),
        ("sm_90", '"nvvm.maxntid"="64,2"', ([], 1, 128)),
        ("sm_90", '"nvvm.reqntid"="32,4"', ([32, 4, 1], 128, 128)),
        ("gfx942", "", ([], 1, 1024)),
        ("gfx942", '"amdgpu-flat-work-group-size"="64,256"', ([], 64, 256)),
    ],
)
def test_the_block_size_that_ir_declares(
    daemon: Daemon, chip: str, attributes: str, facts: tuple[Any, ...]
) -> None:
    source = ir_kernel(chip, attributes=attributes)
    assert block_facts(compile_text(daemon, source, "-t", chip).kernels["k"]) == facts


@both_vendors
def test_sizes_that_the_code_takes_for_granted_are_required(daemon: Daemon, chip: str) -> None:
    known = "known_block_size = array<i32: 8, 4, 2>, known_grid_size = array<i32: 3, 1, 1>"
    kernel = compile_text(daemon, mlir_kernel(attributes=known), "-t", chip).kernels["k"]
    assert (block_facts(kernel), kernel["required_grid_size"]) == (([8, 4, 2], 64, 64), [3, 1, 1])
    free = compile_text(daemon, mlir_kernel(), "-t", chip).kernels["k"]
    assert (block_facts(free), free["required_grid_size"]) == (([], 1, 1024), [])


def test_registers_limit_an_nvidia_block(daemon: Daemon) -> None:
    body = "".join(f"%v{i} = load volatile i32, ptr %p\n" for i in range(300))
    body += "".join(f"store volatile i32 %v{i}, ptr %p\n" for i in range(300))
    # A block has 65,536 registers.
    for registers, threads in ((64, 1024), (72, 896), (128, 512), (255, 256)):
        flag = f"--assembler-flag=--maxrregcount={registers}"
        kernel = compile_text(
            daemon, ir_kernel("sm_90", "ptr %p", body=body), "-t", "sm_90", flag
        ).kernels["k"]
        assert (kernel["registers"], kernel["max_block_threads"]) == (registers, threads)


@pytest.mark.parametrize(
    ("target", "size"),
    [("sm_90", 32), ("gfx942", 64), ("gfx1100", 32), ("gfx1100:wavefrontsize64+", 64)],
)
def test_subgroup_size(daemon: Daemon, target: str, size: int) -> None:
    assert compile_text(daemon, mlir_kernel(), "-t", target).kernels["k"]["subgroup_size"] == size


@both_vendors
def test_only_the_kernels_that_reach_dynamic_shared_memory_use_it(
    daemon: Daemon, chip: str
) -> None:
    other = ir_kernel(chip, body="store volatile i32 1, ptr addrspace(3) @static")
    source = f"""@dynamic = external addrspace(3) global [0 x i32]
      @static = internal addrspace(3) global [8 x i32] undef
      define void @helper() noinline {{
        store volatile i32 1, ptr addrspace(3) getelementptr (i32, ptr addrspace(3) @dynamic, i32 3)
        ret void }}
      {ir_kernel(chip, body="call void @helper()")}
      {other.replace("@k", "@other")}"""
    reports = compile_text(daemon, source, "-t", chip).kernels
    assert {name: kernel["uses_dynamic_shared"] for name, kernel in reports.items()} == {
        "k": True,
        "other": False,
    }
    mixed = kernels.mixed_module(random.Random(1), ["dynamic"], calls=0)
    used = [
        each["uses_dynamic_shared"]
        for each in compile_text(daemon, mixed, "-t", chip).kernels.values()
    ]
    assert used == [True, False, False] * 8


def test_report_prints_the_facts(daemon: Daemon) -> None:
    command = ("compile", EXAMPLES / "softplus.mlir", "-t", "gfx942", "-o", "/dev/null", "--report")
    lines = [" ".join(line.split()) for line in daemon.kiln(*command).stdout.decode().splitlines()]
    for line in (
        "block 1 to 1024 threads",
        "subgroup 64 threads",
        "dynamic shared memory no",
        "1 stride 0 72 8 8",
    ):
        assert line in lines
