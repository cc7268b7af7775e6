"""Helpers that the client's tests share."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.programs import BIN, EXAMPLES, ROOT, Run, check, run

KILN = BIN / "kiln"
SOFTPLUS = EXAMPLES / "softplus.mlir"
ELF = b"\x7fELF"
MLIR_OPT = "mlir-opt-22"
NVVM = '#nvvm.target<chip = "sm_90", features = "+ptx80">'
# What mlir-opt records in a gpu.binary, and Kiln does not.
TIMINGS = rb"(LLVMIRToISA|ISAToBinary)TimeInMs = \d+ : i64, "
BROKEN = "gpu.module @m {\n\tgpu.func @k() kernel { no.such.op }\n}\n"


def module(name: str = "m", kernel: str = "k", target: str = NVVM) -> str:
    """A lowered module with one empty kernel."""
    function = f"llvm.func @{kernel}() attributes {{gpu.kernel, nvvm.kernel}} {{ llvm.return }}"
    return f'gpu.module @"{name}" [{target}] {{\n  {function}\n}}\n'


def linking_module(library: str) -> str:
    """A module that links `library`, and whose kernel stores the result of its `helper`."""
    target = NVVM.replace(">", f', link = ["{library}"]>')
    return f"""gpu.module @m [{target}] {{
  llvm.func @helper() -> i32
  llvm.func @k(%out: !llvm.ptr) attributes {{gpu.kernel, nvvm.kernel}} {{
    %value = llvm.call @helper() : () -> i32
    llvm.store %value, %out : i32, !llvm.ptr
    llvm.return
  }}
}}
"""


def library(value: int) -> str:
    return f'target triple = "nvptx64-nvidia-cuda"\ndefine i32 @helper() {{ ret i32 {value} }}\n'


def write(path: Path | str, text: str) -> Path:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def names_in(directory: Path | str) -> list[str]:
    return sorted(os.listdir(directory))


def expect(result: Run, status: int, *phrases: str) -> None:
    """Checks a command's exit status, and that its standard error has each phrase."""
    errors = result.stderr.decode()
    assert result.returncode == status, errors
    for phrase in phrases:
        assert phrase in errors


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def examples_in(page: str, language: str) -> list[str]:
    """The fenced blocks of one language in a page of the manual."""
    blocks = re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S
    )
    assert blocks
    return blocks


def package(generator: str, pattern: str, directory: Path) -> Path:
    check("cpack", "--config", ROOT / "build/CPackConfig.cmake", "-G", generator, "-B", directory)
    shutil.rmtree(directory / "_CPack_Packages")
    (made,) = directory.glob(pattern)
    return made


def wheel() -> Path:
    return max((ROOT / "build/packages").glob("kiln-*.whl"), key=lambda path: path.stat().st_mtime)


@contextmanager
def new_user(kiln: Path = KILN) -> Iterator[dict[str, str]]:
    """Yields the environment of a user with no daemon, and stops any that `kiln` starts."""
    with tempfile.TemporaryDirectory(prefix="kiln") as home:
        env = {"PATH": f"{kiln.parent}:/usr/bin:/bin", "HOME": home, "XDG_RUNTIME_DIR": home}
        try:
            yield env
        finally:
            run(kiln, "stop", env=env)
