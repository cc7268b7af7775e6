"""OpenMP offload modules."""

import re
from pathlib import Path

import pytest
from support import oracle
from support.compiles import Compiled
from support.programs import SAMPLES, Daemon, check

each_vendor = pytest.mark.parametrize(("vendor", "chip"), [("nvidia", "sm_90"), ("amd", "gfx942")])

# How the function and its target region are located.
DEBUG_INFO = {
    "both": {},
    "neither": {
        'fused<#sp2>["axpy.f90":4:1]': '"axpy.f90":4:1',
        'fused<#sp>["axpy.f90":1:1]': '"axpy.f90":1:1',
    },
    "only the function": {'fused<#sp2>["axpy.f90":4:1]': '"axpy.f90":4:1'},
    "only the region": {'fused<#sp>["axpy.f90":1:1]': '"axpy.f90":1:1'},
    "one for both": {"fused<#sp2>": "fused<#sp>"},
}


def write_sample(folder: Path, vendor: str, changes: dict[str, str]) -> str:
    source = (SAMPLES / f"openmp_{vendor}.mlir").read_text()
    for old, new in changes.items():
        assert old in source
        source = source.replace(old, new)
    (folder / "in.mlir").write_text(source)
    return source


def kernel_name(text: str) -> str:
    (name,) = set(re.findall(r"__omp_offloading_\w+?_l4\b", text))
    return name


@each_vendor
@pytest.mark.parametrize("debug_info", DEBUG_INFO)
@pytest.mark.parametrize("line_info", [[], ["--line-info"]])
def test_each_kernel_has_a_scope_of_its_own(
    daemon: Daemon, tmp_path: Path, vendor: str, chip: str, debug_info: str, line_info: list[str]
) -> None:
    write_sample(tmp_path, vendor, DEBUG_INFO[debug_info])
    flags = ("in.mlir", "--target", chip, *line_info, "--emit")
    ir = daemon.compile(*flags, "llvm", "-O0", cwd=tmp_path)
    check(oracle.LLVM / "opt", "-passes=verify", "-disable-output", input=ir)
    scopes = re.findall(rb"^define .*!dbg (!\d+)", ir, flags=re.M)
    assert len(set(scopes)) == len(scopes)
    has_lines = line_info or debug_info not in ("neither", "only the region")
    assert len(scopes) == (4 if has_lines else 0)
    assert kernel_name(daemon.compile(*flags, "isa", cwd=tmp_path).decode())


@each_vendor
@pytest.mark.parametrize("source_exists", [False, True])
def test_names_match_the_host_compile(
    daemon: Daemon, tmp_path: Path, vendor: str, chip: str, source_exists: bool
) -> None:
    if source_exists:
        (tmp_path / "axpy.f90").touch()
    source = write_sample(tmp_path, vendor, {})
    host = re.sub(
        r"module attributes \{.*\} \{", 'module attributes {omp.target_triples = ["x"]} {', source
    )
    translate = (oracle.LLVM / "mlir-translate", "--mlir-to-llvmir")
    host_ir = check(*translate, input=host.encode(), cwd=tmp_path)
    (tmp_path / "host.bc").write_bytes(check(oracle.LLVM / "llvm-as", input=host_ir))
    for changes in ({}, {"omp.is_gpu": 'omp.host_ir_filepath = "host.bc", omp.is_gpu'}):
        write_sample(tmp_path, vendor, changes)
        ir = daemon.compile("in.mlir", "--target", chip, "--emit", "llvm", cwd=tmp_path).decode()
        assert kernel_name(ir) == kernel_name(host_ir.decode())
        assert ("deadf17e" in kernel_name(ir)) != source_exists


@each_vendor
def test_an_object_needs_the_runtime(
    daemon: Daemon, tmp_path: Path, vendor: str, chip: str
) -> None:
    write_sample(tmp_path, vendor, {})
    flags = ("in.mlir", "--target", chip)
    refused = Compiled(daemon.report(*flags, cwd=tmp_path))
    assert re.search("OpenMP device runtime.*--link", refused.errors[0]["message"])

    ir = daemon.compile(*flags, "--emit", "llvm", cwd=tmp_path).decode()
    runtime = ""
    for result, name, parameters in re.findall(
        r"^declare (\w+) (@(?:__kmpc|omp)_\w+)(\(.*?\))", ir, re.M
    ):
        value = "" if result == "void" else " -1"
        runtime += f"define {result} {name}{parameters} {{\n  ret {result}{value}\n}}\n"
    (tmp_path / "runtime.ll").write_text(runtime)
    linked = Compiled(daemon.report(*flags, "--link", "runtime.ll", cwd=tmp_path))
    assert list(linked.kernels) == [kernel_name(ir)]


def test_a_module_with_no_triple_serves_both_vendors(daemon: Daemon, tmp_path: Path) -> None:
    write_sample(tmp_path, "nvidia", {'llvm.target_triple = "nvptx64-nvidia-cuda", ': ""})
    flags = ("in.mlir", "--target", "sm_90", "--target", "gfx942", "--emit", "isa")
    ptx, amd = (each.decode() for each in Compiled(daemon.report(*flags, cwd=tmp_path)).objects)
    assert f".entry {kernel_name(ptx)}" in ptx and f".amdhsa_kernel {kernel_name(ptx)}" in amd
