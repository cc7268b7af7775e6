"""One object for several chips, read back by the vendors' own tools."""

import json
import random
import re
from pathlib import Path

import pytest
from support import kernels, oracle
from support.bundles import fatbin_contents, offload_bundle_contents
from support.compiles import compile_text
from support.daemons import operator
from support.programs import BIN, EXAMPLES, SAMPLES, Daemon, check

SOFTPLUS = (EXAMPLES / "softplus.mlir").read_text()
PROGRAM = kernels.host_program(random.Random(1))


def alone(daemon: Daemon, chip: str, source: str = SOFTPLUS) -> dict[str, object]:
    return oracle.machine_code(compile_text(daemon, source, "-t", chip).data)


@pytest.mark.parametrize(
    ("chips", "with_ptx"),
    [
        ("sm_80,sm_90", ["sm_90"]),
        ("sm_120,sm_75,sm_90a", ["sm_120"]),
        # No other chip can run the PTX of sm_90a.
        ("sm_80,sm_86,sm_90a", ["sm_86", "sm_90a"]),
    ],
)
def test_a_fatbin_has_each_cubin_and_the_newest_ptx(
    daemon: Daemon, tmp_path: Path, chips: str, with_ptx: list[str]
) -> None:
    report = daemon.report(EXAMPLES / "softplus.mlir", "-t", chips, "-o", tmp_path / "k.fatbin")
    contents = fatbin_contents((tmp_path / "k.fatbin").read_bytes())
    cubins = {f"{chip}.cubin": alone(daemon, chip) for chip in chips.split(",")}
    assert set(contents) == {*cubins, *(f"{chip}.ptx" for chip in with_ptx)}
    assert {name: oracle.machine_code(contents[name]) for name in cubins} == cubins
    assert all(f".target {chip}\n".encode() in contents[f"{chip}.ptx"] for chip in with_ptx)
    (output,) = report["objects"]
    assert (output["target"], report["diagnostics"]) == (chips, [])
    assert [kernel["target"] for kernel in output["kernels"]] == chips.split(",")


@pytest.mark.parametrize("chips", ["gfx90a,gfx942", "gfx1100", "gfx90a:xnack-,gfx90a:xnack+"])
def test_a_hip_bundle_has_each_code_object(daemon: Daemon, tmp_path: Path, chips: str) -> None:
    assert daemon.report(EXAMPLES / "softplus.mlir", "-t", chips, "-o", tmp_path / "k.hipfb")["ok"]
    assert offload_bundle_contents((tmp_path / "k.hipfb").read_bytes()) == {
        chip: compile_text(daemon, SOFTPLUS, "-t", chip).data for chip in chips.split(",")
    }


def test_each_module_and_vendor_gets_a_bundle_and_hits_the_cache(daemon: Daemon) -> None:
    # The second module is compiled in pieces.
    many = kernels.module(random.Random(2), kernels=24, steps=20)
    flags = ("-t", "sm_80,gfx90a,sm_90,gfx942", "--emit=bundle")
    first, again = (compile_text(daemon, SOFTPLUS + many, *flags) for _ in range(2))
    assert [Path(each["path"]).name for each in first.report["objects"]] == [
        f"in.{module}.{chips}"
        for module in ("activations", "m")
        for chips in ("sm_80_sm_90.fatbin", "gfx90a_gfx942.hipfb")
    ]
    assert again.objects == first.objects and again.kernels == first.kernels
    assert {each["cache"] for each in again.report["objects"]} == {"memory"}
    cubin = fatbin_contents(first.objects[2])["sm_80.cubin"]
    assert oracle.machine_code(cubin) == alone(daemon, "sm_80", many)


def test_a_modules_own_targets_share_a_fatbin_file_but_not_a_folder(
    daemon: Daemon, tmp_path: Path
) -> None:
    targets = '[#nvvm.target<chip = "sm_80">, #nvvm.target<chip = "sm_90">]'
    source = SOFTPLUS.replace("@activations", f"@activations {targets}")
    one = compile_text(daemon, source, "-o", tmp_path / "k.fatbin").data
    assert set(fatbin_contents(one)) == {"sm_80.cubin", "sm_90.cubin", "sm_90.ptx"}
    assert len(compile_text(daemon, source, "--emit=fatbin").objects) == 2
    refused = daemon.kiln("compile", "-", "-o", tmp_path / "k.cubin", input=source.encode())
    assert refused.returncode == 2 and b"--emit bundle" in refused.stderr


def test_what_cannot_be_bundled(daemon: Daemon) -> None:
    twice = compile_text(
        daemon, SOFTPLUS, "-t", "gfx1100,gfx1100:wavefrontsize64+", "--emit=bundle"
    )
    assert "one object for each chip" in twice.error["message"]
    stop = "hooks { stage: ISA stop: true }"
    stopped = compile_text(daemon, SOFTPLUS, "-t", "sm_90", "--emit=bundle", policy=stop)
    assert "no object to bundle" in stopped.error["message"]


def test_a_foreign_target_passes_through(daemon: Daemon) -> None:
    source = next(SAMPLES.glob("*spirv*")).read_text()
    assert compile_text(daemon, source, "--emit=bundle").data == compile_text(daemon, source).data


def test_one_chip_over_its_budget_fails_the_bundle(tmp_path: Path) -> None:
    with operator(tmp_path, 'stage: OBJECT target: "gfx942" max_registers: 1') as guarded:
        result = compile_text(guarded, SOFTPLUS, "-t", "gfx90a,gfx942", "--emit=bundle")
    assert result.error["target"] == "gfx942"


def test_diff_compares_each_chip_of_a_bundle(daemon: Daemon, tmp_path: Path) -> None:
    for name, flags in (("old", ["-t", "sm_80"]), ("new", ["-t", "sm_80,sm_90", "--emit=bundle"])):
        (tmp_path / name).write_text(json.dumps(compile_text(daemon, SOFTPLUS, *flags).report))
    change = json.loads(check(BIN / "kiln", "diff", "old", "new", "--json", cwd=tmp_path))
    assert (change["change"], change["target"]) == ("added", "sm_90")


def embedded_in_host(mlir: bytes) -> bytes:
    """The one object that a host program holds after mlir-translate."""
    passes = ["--gpu-to-llvm", "--convert-to-llvm", "--reconcile-unrealized-casts"]
    ir = check(
        oracle.LLVM / "mlir-translate", "--mlir-to-llvmir", input=oracle.mlir_opt(mlir, *passes)
    )
    (text,) = re.findall(rb'_binary = internal constant \[\d+ x i8\] c("[^"]*")', ir)
    return oracle.embedded_objects(text + b">]")[0]


def test_the_host_program_gets_every_chip(daemon: Daemon) -> None:
    nvidia = compile_text(daemon, PROGRAM, "-t", "sm_80,sm_90", "--emit=mlir")
    assert set(fatbin_contents(embedded_in_host(nvidia.data))) == {
        "sm_80.cubin",
        "sm_90.cubin",
        "sm_90.ptx",
    }
    amd = compile_text(daemon, PROGRAM, "-t", "gfx90a,gfx942", "--emit=mlir")
    assert set(offload_bundle_contents(embedded_in_host(amd.data))) == {"gfx90a", "gfx942"}
    assert nvidia.report["diagnostics"] == amd.report["diagnostics"] == []


@pytest.mark.parametrize(
    ("flags", "lacking"),
    [("sm_80,sm_90 --object-format=bin", "sm_90"), ("sm_80,gfx942,sm_90", "gfx942")],
)
def test_a_chip_that_the_host_program_will_lack_is_named(
    daemon: Daemon, flags: str, lacking: str
) -> None:
    result = compile_text(daemon, PROGRAM, "--emit=mlir", "-t", *flags.split())
    (warning,) = result.diagnostics("warning")
    assert result.ok and f"lack the code for {lacking}:" in warning["message"]


def test_a_module_that_selects_an_object_keeps_them_apart(daemon: Daemon) -> None:
    source = SOFTPLUS.replace("@activations", "@activations <#gpu.select_object<1>>")
    result = compile_text(daemon, source, "-t", "sm_80,sm_90", "--emit=mlir")
    first = oracle.embedded_objects(result.data)[0]
    assert set(fatbin_contents(first)) == {"sm_80.cubin", "sm_80.ptx"}
    assert result.report["diagnostics"] == []
