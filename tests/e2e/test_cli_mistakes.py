"""Easy mistakes get a plain answer, or do no harm."""

import json
from pathlib import Path

import pytest
from support.client import ELF, KILN, SOFTPLUS, expect, library, linking_module, module, write
from support.programs import Daemon, check

CUDA = "#include <cuda.h>\n__global__ void k(float* x) { *x = 1; }\n"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("chip", "form", "kind"),
    [("sm_90", "bin", "a cubin"), ("sm_90", "fatbin", "a fatbin"), ("gfx942", "bin", "an AMD")],
)
def test_compiled_code_is_named(daemon: Daemon, chip: str, form: str, kind: str) -> None:
    Path("k").write_bytes(daemon.compile(SOFTPLUS, "-t", chip, "--emit", form))
    expect(daemon.kiln("compile", "k", "-t", chip), 1, f"k: error: this is {kind}")


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_a_bundle_is_named(daemon: Daemon, flags: list[str]) -> None:
    Path("k").write_bytes(daemon.compile(SOFTPLUS, "-t", "gfx942"))
    bundler = ["clang-offload-bundler-22", "--type=o", "--output=bundle", *flags]
    inputs = ["--input=/dev/null", "--input=k"]
    check(
        *bundler, *inputs, "--targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx942"
    )
    expect(daemon.kiln("compile", "bundle", "-t", "gfx942"), 1, "this is an offload bundle")


@pytest.mark.parametrize(
    ("name", "kind"),
    [("k.cu", "CUDA source"), ("k.hip", "HIP source"), ("k.txt", "C, CUDA or HIP")],
)
def test_source_code_is_named(daemon: Daemon, name: str, kind: str) -> None:
    expect(daemon.kiln("compile", write(name, CUDA), "-t", "sm_90"), 1, f"this is {kind}", "clang")
    assert daemon.compile(write(name, module())).startswith(ELF)


@pytest.mark.parametrize(
    ("chip", "name", "warning"),
    [
        ("gfx942", "x.cubin", "the output for gfx942 is a .hsaco file"),
        ("sm_90", "x.hsaco", "the output for sm_90 is a .cubin file"),
        ("gfx942", "x.ptx", "named as a .ptx file"),
        ("sm_90", "x.cubin", ""),
        ("gfx942", "x.o", ""),
    ],
)
def test_a_misleading_output_name(daemon: Daemon, chip: str, name: str, warning: str) -> None:
    result = daemon.kiln("compile", SOFTPLUS, "-t", chip, "-o", name)
    expect(result, 0, warning)
    assert Path(name).exists() and bool(result.stderr) == bool(warning)


def test_make_survives_a_renamed_library(daemon: Daemon) -> None:
    recipe = " ".join(daemon.command("compile", "k.mlir -o k.ptx --depfile k.d"))
    write("Makefile", f"k.ptx: k.mlir\n\t{recipe}\n-include k.d\n")
    for name, value in [("old name.ll", 4711), ("new.ll", 4712)]:
        write(name, library(value))
        write("k.mlir", linking_module(name))
        check("make")
        assert str(value) in Path("k.ptx").read_text()
        Path(name).unlink()


def test_status_has_the_address(daemon: Daemon) -> None:
    assert json.loads(check(*daemon.command("status", "--json")))["address"] == daemon.address


def test_spaces_at_the_ends_of_an_argument_files_lines(daemon: Daemon) -> None:
    lines = [*daemon.command("compile", SOFTPLUS, "-t", "sm_90", "-o", "a b.cubin")[1:], ""]
    check(KILN, "@" + str(write("arguments", " \t\r\n".join(lines))))
    assert Path("a b.cubin").read_bytes().startswith(ELF)
