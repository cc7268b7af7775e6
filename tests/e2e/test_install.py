"""Installations and packages, used away from the checkout, and projects built on them.

The tarball is tested on other systems, in test_portability.py.
"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.bundles import fatbin_contents
from support.client import (
    ELF,
    SOFTPLUS,
    examples_in,
    library,
    linking_module,
    module,
    names_in,
    new_user,
    package,
    write,
)
from support.programs import ROOT, Daemon, check, run

BUILD = ROOT / "build"
Env = dict[str, str]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    scratch = tmp_path_factory.mktemp("install")
    check("cmake", "--install", BUILD, "--prefix", scratch / "first")
    yield (scratch / "first").rename(scratch / "moved here")
    shutil.rmtree(scratch)


@pytest.fixture(scope="module")
def env(prefix: Path) -> Iterator[Env]:
    with new_user(prefix / "bin/kiln") as variables:
        yield variables | {"PREFIX": str(prefix)}


def check_installation(prefix: Path, scratch: Path) -> None:
    """Runs the manual's check, and sees that it touches nothing in the checkout."""
    script = "\n".join([*examples_in("install.md", "sh"), "kiln stop"])
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=%file", "-o", scratch / "trace"]
    with new_user(prefix / "bin/kiln") as env:
        env["PREFIX"] = str(prefix)
        script = "trap 'kiln stop' EXIT\n" + script
        shown = check(*trace, "bash", "-ec", script, env=env, cwd=scratch).decode()
    assert re.search(r"LLVM.* 22\.", shown)
    assert [path.read_bytes()[:4] for path in (scratch / "out").iterdir()] == [ELF, ELF]
    touched = (scratch / "trace").read_text(errors="replace")
    assert "lib/kiln/libdevice" in touched
    assert "lib/kiln/libcurl.so" in touched and "-linux-gnu/libcurl.so" not in touched
    assert f'"{ROOT}/' not in touched
    licences = names_in(prefix / "share/doc/kiln/licenses")
    for name in ["llvm-22", "libgrpc", "libc6", "nvptxcompiler", "libdevice", "rocm-device-libs"]:
        assert f"{name}.txt" in licences


def test_cmake_install(prefix: Path, tmp_path: Path) -> None:
    check_installation(
        Path(shutil.copytree(prefix, tmp_path / "p", copy_function=os.link)), tmp_path
    )


def test_debian_package(tmp_path: Path) -> None:
    deb = package("DEB", "kiln_*.deb", tmp_path)
    check("dpkg-deb", "-x", deb, tmp_path / "root")
    check_installation(tmp_path / "root/usr", tmp_path)
    depends = check("dpkg-deb", "-f", deb, "Depends").decode()
    asked = check("objdump", "-p", tmp_path / "root/usr/bin/kilnd").decode()
    only_glibc = re.fullmatch(r"libc6 \(>= 2\.(\d+)\)\n", depends)
    assert only_glibc, depends
    assert int(only_glibc[1]) >= max(map(int, re.findall(r"GLIBC_2\.(\d+)", asked)))


def test_plugin_and_library_examples(env: Env, daemon: Daemon, tmp_path: Path) -> None:
    shutil.copytree(Path(env["PREFIX"]) / "share/doc/kiln/examples", tmp_path / "examples")
    plugin, cpp = examples_in("build-systems.md", "sh")
    check("bash", "-ec", plugin, env=env, cwd=tmp_path)
    assert "gpu.binary @activations" in (tmp_path / "binary.mlir").read_text()

    (kernel,) = daemon.report(SOFTPLUS, "-t", "gfx942")["objects"][0]["kernels"]
    shown = check("bash", "-ec", cpp, env=env, cwd=tmp_path).decode()
    assert shown.endswith(f"\nsoftplus {kernel['registers']}\n")


def test_kiln_add_kernels_with_ninja(env: Env, tmp_path: Path) -> None:
    source, build = tmp_path / "the source", tmp_path / "the build"
    (project,) = examples_in("build-systems.md", "cmake")
    write(source / "CMakeLists.txt", project + "add_subdirectory(more)\n")
    shutil.copy(SOFTPLUS, source)
    more = """
        kiln_add_kernels(linked SOURCES k.mlir EMIT mlir OPTIONS --object-format=isa
            POLICIES p.txtpb)
        kiln_add_kernels(several SOURCES two.mlir ALL_MODULES OUTPUT_DIRECTORY objects)
        kiln_add_kernels(all_chips SOURCES ../softplus.mlir EMIT bundle TARGETS sm_80 gfx942 sm_90)
        kiln_add_kernels(whole SOURCES two.mlir EMIT mlir OUTPUTS_VARIABLE made)
        file(WRITE ${PROJECT_BINARY_DIR}/made "${made}")"""
    write(source / "more/CMakeLists.txt", more)
    write(source / "more/k.mlir", linking_module("a helper.ll"))
    helper = write(source / "more/a helper.ll", library(4711))
    policy = write(source / "more/p.txtpb", "")
    two = write(source / "more/two.mlir", module("a") + module("b"))
    check("cmake", "-G", "Ninja", "-S", source, "-B", build, env=env)

    def rebuilt() -> list[str]:
        return sorted(re.findall(r"GPU code (\S+)", check("ninja", "-C", build, env=env).decode()))

    assert len(rebuilt()) == 7
    fatbin = (build / "more/all_chips.kernels/softplus.fatbin").read_bytes()
    assert set(fatbin_contents(fatbin)) == {"sm_80.cubin", "sm_90.cubin", "sm_90.ptx"}
    assert names_in(build / "more/objects/two") == ["two.a.sm_90.cubin", "two.b.sm_90.cubin"]
    assert (build / "activations.kernels/softplus.gfx942.hsaco").read_bytes().startswith(ELF)
    assert "gpu.binary @b" in Path((build / "made").read_text()).read_text()
    assert rebuilt() == []
    write(helper, library(4712))
    assert rebuilt() == ["k.out.mlir"]
    assert "4712" in (build / "more/linked.kernels/k.out.mlir").read_text()
    write(two, module("a"))
    write(policy, "hooks { stage: ISA require_text: 'ret' }")
    assert rebuilt() == ["k.out.mlir", "two.out.mlir", "two.stamp"]
    assert names_in(build / "more/objects/two") == ["two.a.sm_90.cubin"]


def test_make(env: Env, tmp_path: Path) -> None:
    write(tmp_path / "Makefile", examples_in("build-systems.md", "make")[0])
    write(tmp_path / "k.mlir", linking_module("a $ #.ll"))
    helper = write(tmp_path / "a $ #.ll", library(1))
    check("make", "KILNFLAGS=", "k.cubin", env=env, cwd=tmp_path)
    check("make", "--question", "k.cubin", env=env, cwd=tmp_path)
    os.utime(helper, (2**32, 2**32))
    assert run("make", "--question", "k.cubin", env=env, cwd=tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("kiln st", "status stop"),
        ("kiln compile k.mlir --fa", "--fast-math --fallback-local"),
        ("kiln compile --emit bi", "bin bitcode"),
        ("kiln compile --emit = l", "llvm"),
        ("kiln compile --policy F", ""),
        ("kiln compile k", ""),
    ],
)
def test_completion(env: Env, line: str, offered: str) -> None:
    words = line.split()
    bash = f"""source "$PREFIX/share/bash-completion/completions/kiln"
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}
        _kiln kiln {words[-1]} {words[-2]}; echo "${{COMPREPLY[*]}}" """
    assert check("bash", "-c", bash, env=env).decode().strip() == offered
    # The two functions stand in for zsh's completion system, which needs a terminal.
    zsh = f"""compadd() {{ echo ${{(P)2}} }}; _files() {{ }}; words=({line}) CURRENT={len(words)}
        script=$PREFIX/share/zsh/vendor-completions/_kiln PREFIX={words[-1]}; source $script"""
    if "=" not in words:
        assert check("zsh", "-fc", zsh, env=env).decode().strip() == offered
