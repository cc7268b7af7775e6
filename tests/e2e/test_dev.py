"""What ./dev installs and says before it builds.

It runs on a copy of its own files, with programs that only record their arguments in place of
apt-get, conda, CMake and Ninja. `./dev fresh-root` tries it with the real ones.
"""

import json
import shutil
from pathlib import Path

import pytest
from support.client import expect, write
from support.programs import ROOT, Run, check, run

CUDA = ["nvvm/libdevice/libdevice.10.bc", "include/nvFatbin.h", "lib64/libnvfatbin.so"]
CUDA += ["lib64/libnvJitLink.so", "lib64/libnvptxcompiler_static.a"]
ROCM = [f"amdgcn/bitcode/{name}.bc" for name in ("ocml", "ockl", "opencl")]
LARGE_TOOLS = ["bazel", "kubernetes", "etcd", "docker-compose", "buildah", "mmdebstrap"]


class Checkout:
    """A checkout on a machine that has no package, no conda and no toolkit."""

    def __init__(self, directory: Path) -> None:
        self.dir = directory
        shutil.copy(ROOT / "dev", directory)
        shutil.copytree(ROOT / "cmake/deps", directory / "cmake/deps")
        (directory / "bin").mkdir()
        real = (
            "bash cat comm dirname env flock grep mkdir nproc realpath rm sed sort tee touch xargs"
        )
        for name in real.split():
            (directory / "bin" / name).symlink_to(shutil.which(name))
        for name in ("apt-get", "ctest", "dpkg-query", "ninja", "sudo", "systemctl"):
            self.add_program(name)
        self.add_program("cmake", 'touch "$2/build/CMakeCache.txt" "$2/build/build.ninja"')

    def add_program(self, name: str, action: str = "") -> None:
        script = f'#!/bin/sh\necho {name} "$@" >>"{self.dir}/calls"\n{action}\n'
        write(self.dir / "bin" / name, script).chmod(0o755)

    def add_conda(self) -> None:
        self.add_program("micromamba", 'mkdir -p "$5/conda-meta"')

    def add_toolkit(self, name: str, files: list[str]) -> None:
        for file in files:
            write(self.dir / name / file, "")

    def dev(self, *words: str) -> tuple[Run, str]:
        """Runs ./dev, and gives its result and the commands that it ran."""
        calls = write(self.dir / "calls", "")
        env = {"PATH": "bin", "CUDA_HOME": "cuda", "ROCM_PATH": "rocm"}
        env = {name: str(self.dir / path) for name, path in env.items()}
        return run(self.dir / "dev", *words, env=env), calls.read_text()


@pytest.fixture
def checkout(tmp_path: Path) -> Checkout:
    return Checkout(tmp_path)


def test_without_a_whole_toolkit_it_says_what_to_install_and_does_nothing(
    checkout: Checkout,
) -> None:
    checkout.add_toolkit("cuda", CUDA[:-1])
    result, calls = checkout.dev("build")
    expect(result, 1, "libnvptxcompiler_static.a does not exist", "micromamba", "ROCM_PATH")
    assert calls == ""


def test_one_toolkit_is_enough_and_a_new_one_is_noticed(checkout: Checkout) -> None:
    checkout.add_toolkit("rocm", ROCM)
    result, calls = checkout.dev("build")
    expect(result, 0, "will make no cubins", f"the ROCm in {checkout.dir}/rocm")
    assert f"-DKILN_ROCM_DIR={checkout.dir}/rocm" in calls
    assert "cmake -S" not in checkout.dev("build")[1]
    checkout.add_toolkit("cuda", CUDA)
    result, calls = checkout.dev("build")
    expect(result, 0, f"the CUDA in {checkout.dir}/cuda")
    assert f"-DKILN_CUDA_DIR={checkout.dir}/cuda" in calls

    # An upgrade in the same place must leave none of the old toolkit's files in the build.
    stale = write(checkout.dir / "build/lib/kiln/libnvJitLink.so.12", "")
    library = checkout.dir / "cuda/lib64/libnvJitLink.so"
    library.symlink_to(library.rename(f"{library}.13"))
    assert "cmake -S" in checkout.dev("build")[1] and not stale.exists()


def test_the_tests_ask_for_conda_before_installing_anything(checkout: Checkout) -> None:
    checkout.add_toolkit("cuda", CUDA)
    result, calls = checkout.dev("test", "--quick")
    expect(result, 1, "put micromamba, mamba or conda on PATH")
    assert calls == ""


def test_only_the_whole_test_run_installs_the_large_tools(checkout: Checkout) -> None:
    checkout.add_conda()
    result, quick = checkout.dev("test", "--quick", "-R", "cli")
    expect(result, 0)
    assert "--label-exclude not_quick -R cli\n" in quick and "valkey-server" in quick
    assert [tool for tool in LARGE_TOOLS if tool in quick] == []
    whole = checkout.dev("test")[1]
    assert [tool for tool in LARGE_TOOLS if tool in whole] == LARGE_TOOLS
    assert "not_quick" not in whole
    # Going back and forth between the two forms downloads nothing more.
    assert "micromamba" not in checkout.dev("test", "--quick")[1] + checkout.dev("test")[1]


def test_no_quick_suite_uses_the_large_tools(tmp_path: Path) -> None:
    # A copy of the list, because ctest overwrites the log of the run that this test is part of.
    shutil.copy(ROOT / "build/tests/CTestTestfile.cmake", tmp_path)
    listed = check("ctest", "--show-only=json-v1", "-R", "^e2e", "-LE", "not_quick", cwd=tmp_path)
    suites = [Path(test["command"][-1]) for test in json.loads(listed)["tests"]]
    suites.remove(Path(__file__))
    assert suites
    signs = ("support.containers", "support.debian_root", "support.kubernetes", "bazel-real")
    assert [(s.name, sign) for s in suites for sign in signs if sign in s.read_text()] == []
