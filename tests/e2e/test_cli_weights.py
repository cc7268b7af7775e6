"""Programs with weights in their host code, which the CLI keeps from the server."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

import kiln
import pytest
from support import weights
from support.client import MLIR_OPT, NVVM, TIMINGS, expect, module
from support.programs import Daemon, check, run

ISA = "--gpu-module-to-binary=format=isa"
SIZE = 1 << 20
DIGITS = random.Random(1).randbytes(8192).hex().upper()
DENSE = f'dense<"0x{DIGITS}">'


@pytest.fixture(scope="module")
def frugal() -> Iterator[Daemon]:
    """Refuses any request that has a program's weights in it."""
    with Daemon("--max-request-size", SIZE // 4) as running:
        yield running


def upstream(source: bytes, *flags: str) -> bytes:
    return re.sub(TIMINGS, b"", check(MLIR_OPT, ISA, *flags, input=source))


def assert_as_upstream(daemon: Daemon, source: str | bytes, *flags: str) -> None:
    source = source.encode() if isinstance(source, str) else source
    ours = check(*daemon.command("opt", ISA, *flags), input=source)
    # Not `==`, whose report on a failure would take minutes.
    assert (ours != upstream(source, *flags)) is False


def to_bytecode(source: str) -> bytes:
    return check(MLIR_OPT, "--emit-bytecode", input=source.encode())


def program(**options: object) -> str:
    return weights.program(random.Random(0), SIZE, **options)


def constant(value: str, type_: str) -> str:
    return f"func.func @f() {{\n  %w = arith.constant {value} : {type_}\n  return\n}}\n"


def blob(digits: str) -> str:
    return f'{{-# dialect_resources: {{ builtin: {{ w: "0x{digits}" }} }} #-}}\n'


@pytest.mark.parametrize("flags", [[], ["--mlir-print-op-generic"]])
@pytest.mark.parametrize("forms", [weights.FORMS, *((form,) for form in weights.FORMS)], ids=str)
def test_weights_are_not_sent(frugal: Daemon, forms: tuple, flags: list[str]) -> None:
    assert_as_upstream(frugal, program(forms=forms), *flags)
    assert_as_upstream(frugal, to_bytecode(program(forms=forms)), *flags)


def test_python_does_not_send_them_either(frugal: Daemon) -> None:
    with kiln.Client(frugal.address) as client:
        (output,) = client.compile(program(), emit="mlir", mlir={"object_format": "isa"}).objects
    assert (output.data != upstream(program().encode())) is False


def test_other_spellings_are_not_sent(frugal: Daemon) -> None:
    assert_as_upstream(frugal, re.sub("0x[0-9A-F]+", lambda m: m[0].lower(), program()))
    assert_as_upstream(frugal, program().replace("\n", "\r\n"))
    assert_as_upstream(frugal, check(MLIR_OPT, "-mlir-print-op-generic", input=program().encode()))
    marked = check(*frugal.command("opt", ISA), input=("\ufeff" + program()).encode())
    assert (marked != upstream(program().encode())) is False


def test_new_weights_hit_the_cache_and_reach_the_file(frugal: Daemon, tmp_path: Path) -> None:
    for seed in (1, 2):
        source = weights.program(random.Random(seed), SIZE).encode()
        command = frugal.command("opt", ISA, "--json", "-o", tmp_path / "out")
        (output,) = json.loads(check(*command, input=source))["objects"]
        assert ((tmp_path / "out").read_bytes() != upstream(source)) is False
        assert output["bytes"] == (tmp_path / "out").stat().st_size
    assert output["cache"] == "memory"
    assert frugal.compile("-", "--emit=isa", input=source).count(b".entry k") == 1


ELEMENTS = {"i8": 1, "ui8": 1, "si16": 2, "bf16": 2, "f16": 2, "f8E4M3FN": 1, "i64": 8, "f64": 8}
UNUSUAL = {
    **{
        name: f"module attributes {{a.w = {DENSE} : tensor<{8192 // size}x{name}>}} {{}}"
        for name, size in ELEMENTS.items()
    },
    "splat": constant(f'dense<"0x{"0000803F" * 2048}">', "tensor<2048xf32>"),
    "splat_in_two_cases": constant(f'dense<"0x{"0000803F0000803f" * 1024}">', "tensor<2048xf32>"),
    "bits": constant(DENSE, "tensor<65536xi1>"),
    "vector": constant(DENSE, "vector<2048xf32>"),
    "complex": constant(DENSE, "tensor<1024xcomplex<f32>>"),
    "comment": f'// " {DENSE} : tensor<2048xf32>\n' + constant(DENSE, "tensor<2048xf32>"),
    "string": f'module attributes {{a.s = "\\"{{-#", a.t = "0x{DIGITS.lower()}"}} {{}}',
    "alias_used_twice": f"""#w = {DENSE} : tensor<2048xf32>
        module attributes {{a.a = #w, a.b = #w}} {{}}""",
    "unused_blob": "module {}\n" + blob("04000000" + DIGITS),
    "aligned_blob": constant("dense_resource<w>", "tensor<2048xf32>") + blob("10000000" + DIGITS),
    "needed_by_a_verifier": f"""spirv.module Logical GLSL450 {{ spirv.func @f() "None" {{
        %0 = spirv.Constant {DENSE} : tensor<2048xf32> : !spirv.array<2048xf32>
        spirv.Return }} }}""",
}


@pytest.mark.parametrize("source", UNUSUAL.values(), ids=UNUSUAL)
def test_unusual_constants(daemon: Daemon, source: str) -> None:
    assert_as_upstream(daemon, source)
    assert_as_upstream(daemon, to_bytecode(source))


@pytest.mark.parametrize(
    "flag",
    [
        "--mlir-print-debuginfo",
        "--mlir-elide-elementsattrs-if-larger=8",
        "--mlir-elide-resource-strings-if-larger=100",
        "--mlir-print-elementsattrs-with-hex-if-larger=-1",
        "--mlir-print-local-scope",
    ],
)
def test_flags_that_print_weights_differently(daemon: Daemon, flag: str) -> None:
    assert_as_upstream(daemon, program(), flag)


def test_an_unknown_attribute_keeps_its_case(daemon: Daemon) -> None:
    source = f"module attributes {{a.w = #a.b<{DENSE.lower()} : tensor<2048xf32>>}} {{}}"
    assert_as_upstream(daemon, source, "--allow-unregistered-dialect")


def test_a_blob_with_a_large_alignment(daemon: Daemon) -> None:
    source = constant("dense_resource<w>", "tensor<2048xf32>") + blob("00040000" + DIGITS)
    for form in (source.encode(), to_bytecode(source)):
        assert check(*daemon.command("opt", ISA), input=form) == upstream(source.encode())


def test_damaged_bytecode_is_an_error(daemon: Daemon) -> None:
    bytecode = to_bytecode(program())
    for size in (4100, len(bytecode) // 2, len(bytecode) - 20):
        expect(daemon.kiln("opt", ISA, input=bytecode[:size]), 1, "truncated")


def test_bytecode_as_output(daemon: Daemon) -> None:
    for source in (to_bytecode(program()), program().encode()):
        ours = check(*daemon.command("opt", ISA, "--emit-bytecode"), input=source)
        assert (check(MLIR_OPT, input=ours) != upstream(source)) is False


def test_resources_keep_their_names_whatever_ran_before(daemon: Daemon) -> None:
    source = constant("dense_resource<w>", "tensor<1xf32>") + blob("040000000000803F")
    bytecode = to_bytecode(source)
    for _ in range(4):
        assert b"<w>" in check(*daemon.command("opt", ISA, "--no-cache"), input=bytecode)


@pytest.mark.parametrize("resource", [False, True])
def test_weights_of_device_code_are_sent(daemon: Daemon, resource: bool) -> None:
    value = "dense_resource<w>" if resource else DENSE
    source = f"""gpu.module @m [{NVVM}] {{
      llvm.mlir.global @w({value} : tensor<8192xi8>) {{addr_space = 1 : i32}}
        : !llvm.array<8192 x i8>
    }}\n{blob("04000000" + DIGITS) if resource else ""}"""
    first = ", ".join(map(str, bytes.fromhex(DIGITS[:32])))
    for form in (source.encode(), to_bytecode(source)):
        assert first.encode() in daemon.compile("-", "--emit=isa", input=form)


BAD = {
    "short": constant(DENSE, "tensor<2049xf32>"),
    "not_hexadecimal": constant(DENSE.replace("A", "G", 1), "tensor<2048xf32>"),
    "cut_off": constant(DENSE, "tensor<2048xf32>")[:9000],
    "later_on_the_line": constant(DENSE, "tensor<2048xf32> ]"),
    "on_a_later_line": constant(DENSE, "tensor<2048xf32>") + "\n  no.such.op",
    "odd_blob": constant("dense_resource<w>", "tensor<2048xf32>") + blob("040000000" + DIGITS),
    "bad_alignment": constant("dense_resource<w>", "tensor<2048xf32>") + blob("03000000" + DIGITS),
}


@pytest.mark.parametrize("source", BAD.values(), ids=BAD)
def test_errors_are_where_mlir_opt_finds_them(daemon: Daemon, source: str) -> None:
    theirs = run(MLIR_OPT, input=source.encode()).stderr.decode()
    place = re.match(r"<stdin>:\d+:\d+: error: .{10}", theirs)
    assert place
    expect(daemon.kiln("opt", ISA, input=source.encode()), 1, place[0])


def test_errors_in_a_program_that_is_too_large_to_send(frugal: Daemon) -> None:
    for device_code, cause in [
        (module(target=NVVM.replace("sm_90", "sm_91")), "sm_91"),
        (module().replace("llvm.return", "no.such.op"), "no.such.op"),
    ]:
        source = program(device_code=device_code)
        line = source[: source.index(cause)].count("\n") + 1
        expect(frugal.kiln("opt", ISA, input=source.encode()), 1, f"<stdin>:{line}:", cause)
