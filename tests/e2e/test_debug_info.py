"""Line tables, and diagnostics that stand at the user's source."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import api, kernels, oracle
from support.compiles import CHIPS, both_vendors, compile_text, line_of
from support.programs import EXAMPLES, FAULTS, Daemon, check

SOFTPLUS = (EXAMPLES / "softplus.mlir").read_text()


def line_table(elf: bytes) -> set[tuple[str, int]]:
    """The files and lines of an object's .debug_line, as LLVM's own reader sees them."""
    dump = check(oracle.LLVM / "llvm-dwarfdump", "--debug-line", "-", input=elf).decode()
    rows = set()
    for table in dump.split("debug_line[")[1:]:
        files = dict(re.findall(r'file_names\[ *(\d+)\]:\n +name: "(.*)"', table))
        for line, file in re.findall(r"^0x\w+ +(\d+) +\d+ +(\d+)", table, flags=re.M):
            rows.add((files[file], int(line)))
    return {row for row in rows if row[1] != 0}


@both_vendors
@pytest.mark.parametrize("level", range(4))
def test_line_info_at_every_level(daemon: Daemon, chip: str, level: int) -> None:
    flags = ("--target", chip, "-O", level)
    lines = line_table(compile_text(daemon, SOFTPLUS, *flags, "--line-info").data)
    for operation in ("memref.load", "math.exp", "math.log1p", "memref.store"):
        assert ("in.mlir", line_of(SOFTPLUS, operation)) in lines
    assert {file for file, _ in lines} == {"in.mlir"}
    assert ".debug_line" not in oracle.sections(compile_text(daemon, SOFTPLUS, *flags).data)


@both_vendors
def test_locations_of_every_kind(daemon: Daemon, chip: str) -> None:
    source = SOFTPLUS
    for operation, location in {
        "%x[%i] : memref<?xf32>": '"load"("model.py":11:2)',
        "%neg : f32": 'callsite("ops.py":22:2 at "model.py":5:1)',
        "%exp : f32": 'fused["ops.py":33:2, "ops.py":34:2]',
        "%y[%i] : memref<?xf32>": '"model.py":44:2 to 45:9',
        "%zero : f32": "unknown",
    }.items():
        source = source.replace(operation, f"{operation} loc({location})")
    lines = line_table(compile_text(daemon, source, "--target", chip, "--line-info").data)
    assert {("model.py", 11), ("ops.py", 22), ("ops.py", 33), ("model.py", 44)} <= lines


@pytest.mark.parametrize("flags", [[], ["--line-info"]])
@pytest.mark.parametrize(
    "name",
    [
        f"{vendor}_debug_{kind}"
        for vendor in ("nv", "amd")
        for kind in ("full", "full_O0", "line_tables")
    ],
)
def test_own_debug_info_is_kept(daemon: Daemon, name: str, flags: list[str]) -> None:
    result = compile_text(daemon, (FAULTS / f"{name}.mlir").read_text(), *flags)
    assert line_table(result.data) == {("kernel.py", 1), ("kernel.py", 2)}
    if "full" in name and name != "nv_debug_full":
        assert ".debug_info" in oracle.sections(result.data)


@both_vendors
def test_llvm_text_is_its_own_source(daemon: Daemon, chip: str) -> None:
    source = f"""declare void @missing()
define {"amdgpu" if oracle.is_amd(chip) else "ptx"}_kernel void @k(ptr %p) {{
entry:
  ; A comment.
  store volatile i32 1, ptr %p
  call void @missing()
  ret void
}}"""
    flags = ("--target", chip, "--line-info")
    error = compile_text(daemon, source, *flags[:2], name="k.ll").error
    assert (error["file"], error["line"]) == ("k.ll", 6)
    source = source.replace("  call void @missing()\n", "")
    assert ("k.ll", 5) in line_table(compile_text(daemon, source, *flags, name="k.ll").data)


@pytest.mark.parametrize("vendor", ["nv", "amd"])
@pytest.mark.parametrize(
    ("fault", "operation"),
    [
        ("fp128", "llvm.fdiv"),
        ("asm_bad_mnemonic", "llvm.inline_asm"),
        ("asm_bad_constraint", "llvm.inline_asm"),
        ("other_vendors_devicelib", "llvm.call"),
        ("undefined_global", "llvm.load"),
        ("too_much_shared", "llvm.func"),
    ],
)
def test_late_errors_stand_at_the_operation(
    daemon: Daemon, vendor: str, fault: str, operation: str
) -> None:
    source = "\n" * 3 + (FAULTS / f"{vendor}_{fault}.mlir").read_text()
    error = compile_text(daemon, source).errors[0]
    assert (error["file"], error["line"]) == ("in.mlir", line_of(source, operation))


@pytest.mark.parametrize("isolation", ["process", "thread"])
def test_a_thousand_jobs_keep_their_own_locations(isolation: str) -> None:
    def job(client: api.Client, number: int) -> None:
        name, chip, first = f"job{number}.mlir", CHIPS[number % 2], 20 * number
        source = kernels.module(random.Random(number), steps=2, calls=0)
        # Every fifth fails: in the parser, after optimization, or (seldom) fatally in codegen.
        fault = {0: "arith.typo", 5: "func.call @missing() : () -> ()"}.get(number % 10, "")
        if number % 100 == 15:
            fault = "%w = arith.extf %v0 : f32 to f128\n%q = arith.divf %w, %w : f128"
            fault = (
                fault.replace("\n", " ")
                + ' llvm.inline_asm has_side_effects "", "v" %q : (f128) -> ()'
            )
        source = source.replace("memref.store", f"{fault}\n      memref.store")
        source = "\n" * first + source.replace("{\n", "{ func.func private @missing()\n", 1)
        options = api.pb.Options(line_info=True)
        reply = client.compile(source, chip, name=name, options=options, no_cache=True)
        if fault:
            assert reply.outcome == "FAILED"
            assert {(error.file, error.line) for error in reply.errors[:1]} == {
                (name, line_of(source, fault))
            }
            assert {each.file for each in reply.diagnostics} == {name}
        else:
            (elf,) = reply.objects
            assert set(re.findall(rb"job\d+\.mlir", elf)) == {name.encode()}
            rows = line_table(elf)
            assert rows and all(file == name and first < line <= first + 20 for file, line in rows)

    with (
        Daemon("--isolation", isolation, "--jobs", 4) as daemon,
        api.Client(daemon.address) as client,
    ):
        with ThreadPoolExecutor(200) as pool:
            list(pool.map(lambda number: job(client, number), range(1000)))
