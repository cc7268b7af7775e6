"""`kiln opt`, the pass plugin, and the files that modules name."""

import re
from pathlib import Path

import pytest
from support.client import MLIR_OPT, NVVM, expect, library, linking_module, module, write
from support.programs import BIN, SAMPLES, Daemon, Run, check, run

PLUGIN = BIN.parent / "lib/libKilnPlugin.so"
ISA = "--gpu-module-to-binary=format=isa"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def without_timings(text: bytes) -> bytes:
    return re.sub(rb"\w+TimeInMs = \d+ : i64, ", b"", text)


def opt(daemon: Daemon, *arguments: object, **options: object) -> bytes:
    return check(*daemon.command("opt", *arguments), **options)


def plugin(daemon: Daemon, source: Path, options: str = "format=isa") -> Run:
    pipeline = f"builtin.module(kiln-module-to-binary{{{options} server={daemon.address}}})"
    flags = [f"--load-pass-plugin={PLUGIN}", "--allow-unregistered-dialect"]
    return run(MLIR_OPT, source, *flags, f"--pass-pipeline={pipeline}")


@pytest.mark.parametrize(
    "options",
    ["format=isa", "format=assembly section='a b'", 'section="a"  format={isa}', "format=isa l={}"],
)
def test_options_are_read_as_mlir_opt_reads_them(daemon: Daemon, options: str) -> None:
    arguments = [write("k.mlir", module()), f"-gpu-module-to-binary={options}"]
    assert opt(daemon, *arguments).strip() == without_timings(check(MLIR_OPT, *arguments)).strip()


@pytest.mark.parametrize(
    ("flag", "embedded"),
    [
        ("--gpu-module-to-binary", rb'"P\\EDU\\BA'),
        ("--gpu-module-to-binary=", rb'"P\\EDU\\BA'),
        ("--gpu-module-to-binary=format=binary", rb'bin = "\\7FELF'),
        ("--gpu-module-to-binary=format=llvm", rb'offload = "BC\\C0\\DE'),
    ],
)
def test_formats(daemon: Daemon, flag: str, embedded: bytes) -> None:
    assert re.search(embedded, opt(daemon, flag, write("k.mlir", module())))


def test_streams_and_printing(daemon: Daemon) -> None:
    source = module().encode()
    text = opt(daemon, ISA, input=source)
    bytecode = opt(daemon, ISA, "-emit-bytecode", "-", input=source)
    assert check(MLIR_OPT, input=bytecode).strip() == text.strip()
    assert b'"gpu.binary"' in opt(daemon, ISA, "-mlir-print-op-generic", input=source)
    assert b'loc("<stdin>":1:1)' in opt(daemon, ISA, "--mlir-print-debuginfo", input=source)
    opt(daemon, ISA, "-o=k.cubin", input=source)
    assert Path("k.cubin").read_bytes() == text


def test_libraries_flags_and_toolkit(daemon: Daemon) -> None:
    source = write("k.mlir", re.sub(r", link = \[.*?\]", "", linking_module("")))
    write("empty.ll", 'target triple = "nvptx64-nvidia-cuda"')
    write("two words.ll", library(4711))
    assert b"4711" in opt(daemon, source, ISA + " l=empty.ll,'two words.ll'")
    flags = "--gpu-module-to-binary=l={two words.ll} opts='-O1 --no-such-flag'"
    expect(daemon.kiln("opt", source, flags), 1, "--no-such-flag")
    expect(
        daemon.kiln("opt", write("k.mlir", module()), ISA + " toolkit=/a"), 0, "toolkit= is ignored"
    )


@pytest.mark.parametrize("bytecode", [False, True])
def test_named_files_are_attached(daemon: Daemon, bytecode: bool) -> None:
    source = write("src/k.mlir", linking_module("lib/a \\C3\\A9.ll"))
    if bytecode:
        source.write_bytes(check(MLIR_OPT, source, "--emit-bytecode"))
    for value in [4711, 4712]:
        write("lib/a é.ll", library(value))
        result = daemon.kiln("compile", source, "-o", "k.ptx", "--depfile", "k.d")
        assert (result.returncode, result.stderr) == (0, b"")
        assert str(value) in Path("k.ptx").read_text()
    rules = "k.ptx: lib/a\\ é.ll \\\n  src/k.mlir\nlib/a\\ é.ll:\nsrc/k.mlir:\n"
    assert Path("k.d").read_text() == rules


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent.bc", "No such file"), (".", "a directory"), ("notes", "neither LLVM bitcode")],
)
def test_a_named_file_that_cannot_be_sent(daemon: Daemon, name: str, cause: str) -> None:
    write("notes", "private words")
    result = daemon.kiln("compile", write("k.mlir", linking_module(name)))
    expect(result, 1, "k.mlir:1:74: error: ", f"'{name}'", cause)
    assert b"private" not in result.stderr


@pytest.mark.parametrize("bytecode", [False, True])
def test_openmp_kernels_are_named_for_the_clients_file(daemon: Daemon, bytecode: bool) -> None:
    text = (SAMPLES / "openmp_nvidia.mlir").read_text()
    source = write(
        "k.mlir", text.replace("omp.is_gpu", 'omp.host_ir_filepath = "host.bc", omp.is_gpu')
    )
    if bytecode:
        source.write_bytes(check(MLIR_OPT, source, "--emit-bytecode"))
    expect(daemon.kiln("compile", source, "-t", "sm_90", "--emit=llvm"), 1, "cannot read 'host.bc'")

    write(source, text)
    if bytecode:
        source.write_bytes(check(MLIR_OPT, source, "--emit-bytecode"))
    inode = write("axpy.f90", "").stat().st_ino
    assert f"_{inode:x}_axpy_l4".encode() in daemon.compile(source, "-t", "sm_90", "--emit=llvm")


def test_plugin_gives_what_upstream_gives(daemon: Daemon) -> None:
    host = '"private.op"() : () -> ()\n'
    source = write(
        "k.mlir", module("a") + host + module("b").replace("[", "<#gpu.select_object<0>> [", 1)
    )
    result = plugin(daemon, source)
    expect(result, 0)
    upstream = check(MLIR_OPT, source, ISA, "--allow-unregistered-dialect")
    assert result.stdout == without_timings(upstream)


def test_plugin_reaches_nested_modules_and_attaches(daemon: Daemon) -> None:
    write("helper.ll", library(4711))
    result = plugin(
        daemon, write("k.mlir", module() + f"module @inner {{ {linking_module('helper.ll')} }}")
    )
    expect(result, 0)
    outer, inner = result.stdout.split(b"module @inner")
    assert b"gpu.binary @m" in outer and b"4711" not in outer
    assert b"gpu.binary @m" in inner and b"4711" in inner


def test_plugin_takes_the_nearest_data_layout_of_any_ancestor(daemon: Daemon) -> None:
    def within(layout: str, body: str) -> str:
        return f"module attributes {{dlti.dl_spec = #dlti.dl_spec<{layout}>}} {{ {body} }}"

    kernel = f"gpu.module @m [{NVVM}] {{ gpu.func @k(%i: index) kernel {{ gpu.return }} }}"
    narrow = within("index = 32 : i32", f"module {{ {kernel} }}")
    result = plugin(daemon, write("k.mlir", within('"dlti.endianness" = "little"', narrow)))
    expect(result, 0)
    assert b".param .u32 k_param_0" in result.stdout


def test_plugin_reports_through_mlir(daemon: Daemon) -> None:
    source = write("k.mlir", "\n" + module(target=NVVM.replace("sm_90", "sm_91")))
    # The quoted line is the work of mlir-opt's own handler.
    expect(plugin(daemon, source), 1, "k.mlir:2:1: error: ", "sm_91", '\ngpu.module @"m"')
    write("k.mlir", module())
    write("p.txtpb", 'hooks { stage: ISA deny_text: "ret" severity: WARNING message: "mind" }')
    expect(plugin(daemon, source, "policy=p.txtpb"), 0, "warning: ", "mind")
    expect(plugin(daemon, source, "format=elf"), 1, "no such format")
