"""The kiln_kernel rule under real Bazel, offline."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from support.bundles import offload_bundle_contents
from support.client import (
    BROKEN,
    ELF,
    KILN,
    SOFTPLUS,
    examples_in,
    expect,
    library,
    linking_module,
    module,
    names_in,
    write,
)
from support.programs import ROOT, TOOLS, Daemon, Run, run

# Bazel's own module depends on these, which it would otherwise download.
BUILT_IN = """rules_license buildozer platforms zlib protobuf rules_java rules_cc
    rules_python rules_shell apple_support""".split()

RULES = """
kiln_kernel(name = "linked", src = "linked.mlir", emit = "mlir", copts = ["--object-format=isa"],
            data = ["helper.ll"], policies = ["p.txtpb"], worker_protocol = "json")
kiln_kernel(name = "several", src = "several.mlir", directory = True)
kiln_kernel(name = "whole", src = "several.mlir", emit = "mlir")
kiln_kernel(name = "all_chips", src = "softplus.mlir", emit = "bundle",
            targets = ["gfx90a", "sm_90", "gfx942"])
kiln_kernel(name = "broken", src = "broken.mlir", targets = ["sm_90"], tags = ["manual"])
platform(name = "here")
"""

Build = Callable[..., Run]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("bazel") / "workspace"
    declaration, build = examples_in("build-systems.md", "starlark")
    declaration = declaration.replace("/usr/share/kiln/bazel", str(ROOT / "deploy/bazel"))
    for name in BUILT_IN:
        write(root.parent / name / "MODULE.bazel", f'module(name = "{name}")')
        declaration += f'local_path_override(module_name = "{name}", path = "../{name}")\n'
    write(root / "MODULE.bazel", declaration)
    write(root / "BUILD.bazel", build + RULES)
    shutil.copy(SOFTPLUS, root)
    write(root / "linked.mlir", linking_module("helper.ll"))
    write(root / "helper.ll", library(4711))
    write(root / "p.txtpb", "hooks { stage: ISA deny_text: 'f64' }")
    write(root / "several.mlir", module("a") + module("b"))
    write(root / "broken.mlir", BROKEN)
    return root


@pytest.fixture(scope="module")
def build(workspace: Path, daemon: Daemon) -> Iterator[Build]:
    # conda's `bazel` is a script that forbids a server, and with it lasting workers.
    bazel = [TOOLS / "bazel-real", "--ignore_all_rc_files", "--max_idle_secs=120"]
    bazel += [f"--server_javabase={TOOLS.parent}/lib/jvm", f"--output_base={workspace.parent}/base"]
    # Only there do the programs that it unpacks find their libraries.
    bazel += [f"--output_user_root={TOOLS.parent}/share/bazel"]
    bazel += ["--host_jvm_args=-XX:TieredStopAtLevel=1"]
    flags = [f"--registry=file://{workspace.parent}", "--lockfile_mode=off"]
    flags += [
        "--incompatible_autoload_externally=",
        "--host_platform=//:here",
        "--platforms=//:here",
    ]
    flags += [f"--repo_env=KILN={KILN}", f"--action_env=KILN_SERVER={daemon.address}"]
    yield lambda *more: run(*bazel, "build", *flags, *more, cwd=workspace)
    run(*bazel, "clean", "--expunge", cwd=workspace)


def test_kernels_build_in_workers(workspace: Path, build: Build) -> None:
    features = ["--experimental_worker_multiplex_sandboxing", "--experimental_worker_cancellation"]
    result = build("//:all", "--worker_verbose", *features)
    expect(result, 0, "7 worker", "sandboxed multiplex KilnCompile")
    outputs = workspace / "bazel-bin"
    assert (outputs / "softplus.sm_90.cubin").read_bytes().startswith(ELF)
    assert (outputs / "softplus.gfx942.hsaco").read_bytes().startswith(ELF)
    bundle = (outputs / "all_chips.hipfb").read_bytes()
    assert set(offload_bundle_contents(bundle)) == {"gfx90a", "gfx942"}
    assert "4711" in (outputs / "linked.out.mlir").read_text()
    assert "gpu.binary @b" in (outputs / "whole.out.mlir").read_text()
    assert names_in(outputs / "several") == ["several.a.sm_90.cubin", "several.b.sm_90.cubin"]


@pytest.mark.parametrize(("strategy", "value"), [("worker", 4712), ("local", 4713)])
def test_a_changed_library_rebuilds(
    workspace: Path, build: Build, strategy: str, value: int
) -> None:
    write(workspace / "helper.ll", library(value))
    expect(build("//:linked", f"--strategy=KilnCompile={strategy}"), 0, f"1 {strategy}")
    assert str(value) in (workspace / "bazel-bin/linked.out.mlir").read_text()


def test_errors_reach_the_user(build: Build) -> None:
    expect(build("//:broken"), 1, "broken.mlir:2:25: error")
