"""kiln-ptxas, beside the real ptxas and under clang."""

import os
import random
import re
from pathlib import Path

import pytest
from support import kernels, oracle
from support.compiles import compile_text
from support.daemons import operator
from support.programs import BIN, TOOLS, Daemon, Run, check, run

PROGRAMS = {"ours": BIN / "kiln-ptxas", "real": TOOLS / "ptxas"}


@pytest.fixture(scope="module")
def ptx(daemon: Daemon) -> str:
    source = kernels.mixed_module(random.Random(1), ["shared", "helper", "printf"], count=9)
    return compile_text(daemon, source, "-t", "sm_80", "--emit=isa", "--fp-contract").text


def served_by(daemon: Daemon) -> dict[str, str]:
    return os.environ | {"KILN_SERVER": daemon.address}


def run_both(daemon: Daemon, folder: Path, text: str, *words: str) -> tuple[Run, Run]:
    """Runs each program in a folder of its own, where `text` is the file k.ptx."""
    results = []
    for name, program in PROGRAMS.items():
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "k.ptx").write_text(text)
        (folder / name / "options").write_text("-arch sm_86\n--maxrregcount 24\n")
        results.append(
            run(program, *words, cwd=folder / name, env=served_by(daemon), input=text.encode())
        )
    return results[0], results[1]


@pytest.mark.parametrize(
    "words",
    [
        "-arch=sm_80 k.ptx",
        "-m64 -O3 --gpu-name sm_90 --output-file out.cubin k.ptx",
        "-lineinfo -v --gpu-name=sm_90a k.ptx -o out.cubin",
        "-lineinfo -suppress-debug-info --fmad=false -arch sm_120 k.ptx",
        "-O1 -arch sm_80 -maxrregcount 24 -dlcm=cg --warn-on-spills k.ptx",
        "--opt-level 0 -arch sm_80 -",
        "-g -arch sm_80 --dont-merge-basicblocks --return-at-end k.ptx",
        "-c -arch sm_80 k.ptx",
        "-Ofc max -arch sm_80 k.ptx",
        "--options-file options k.ptx",
        "-arch=compute_90 -m64 k.ptx",
    ],
)
def test_the_same_code_and_the_same_messages(
    daemon: Daemon, tmp_path: Path, ptx: str, words: str
) -> None:
    ours, real = run_both(daemon, tmp_path, ptx, *words.split())
    assert ours.returncode == real.returncode == 0, ours.stderr
    assert sorted(ours.stderr.splitlines()) == sorted(
        line for line in real.stderr.splitlines() if b"Compile time" not in line
    )
    ours_written, real_written = (
        {
            path.name: oracle.machine_code(path.read_bytes())
            for path in (tmp_path / name).iterdir()
            if path.suffix in (".o", ".cubin")
        }
        for name in PROGRAMS
    )
    assert ours_written == real_written and len(ours_written) == ("compute" not in words)


def test_an_error_reads_as_it_does_from_ptxas(daemon: Daemon, tmp_path: Path, ptx: str) -> None:
    ours, real = run_both(daemon, tmp_path, ptx.replace("ret;", "rte;", 1), "-arch=sm_80", "k.ptx")
    assert (ours.returncode, ours.stderr) == (real.returncode, real.stderr)
    assert b"k.ptx, line" in ours.stderr and not (tmp_path / "ours/elf.o").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("k.ptx", "higher than"),
        ("-arch sm_80 none.ptx", "none.ptx"),
        ("-arch sm_80 options", "Missing .version"),
        ("-arch sm_80 --no-such-flag k.ptx", "--no-such-flag"),
        ("-arch sm_13 k.ptx", "sm_13"),
        ("-arch gfx942 k.ptx", "gfx942"),
        ("-arch sm_80 -g -O3 k.ptx", "Optimized debugging"),
        ("k.ptx -arch", "-arch"),
    ],
)
def test_both_refuse(daemon: Daemon, tmp_path: Path, ptx: str, words: str, cause: str) -> None:
    ours, real = run_both(daemon, tmp_path, ptx, *words.split())
    assert ours.returncode == real.returncode == 255
    assert cause in ours.stderr.decode() and ours.stderr.splitlines()[-1].startswith(
        b"ptxas fatal   : "
    )


def test_the_input_is_never_overwritten(daemon: Daemon, tmp_path: Path, ptx: str) -> None:
    (tmp_path / "k.ptx").write_text(ptx)
    result = run(
        PROGRAMS["ours"],
        "-arch=sm_80",
        "k.ptx",
        "-o",
        "./k.ptx",
        cwd=tmp_path,
        env=served_by(daemon),
    )
    assert result.returncode == 255 and (tmp_path / "k.ptx").read_text() == ptx


def test_version(daemon: Daemon, tmp_path: Path) -> None:
    ours, real = (
        re.findall(rb"release \d+\.\d+, V[\d.]+", each.stdout)
        for each in run_both(daemon, tmp_path, "", "--version")
    )
    assert ours == real != []


def test_a_hit_under_another_name_runs_nothing_and_prints_the_same(
    daemon: Daemon, tmp_path: Path, ptx: str
) -> None:
    results = []
    for name in ("first.ptx", "second é.ptx"):
        (tmp_path / name).write_text(ptx)
        results.append(
            run(PROGRAMS["ours"], "-v", "-arch=sm_89", name, cwd=tmp_path, env=served_by(daemon))
        )
    assert results[0].stderr == results[1].stderr and b"Used " in results[1].stderr
    assert daemon.compiles_that_assembled("sm_89", 2) == [True, False]


CUDA = """extern "C" __attribute__((global)) void scale(float* x, float a, int n) {
  for (int i = __nvvm_read_ptx_sreg_tid_x(); i < n; i += 64) x[i] = a * x[i] + 1; }"""


def clang(daemon: Daemon, program: Path, *flags: str) -> list[object]:
    device = [
        "--cuda-device-only",
        "--cuda-gpu-arch=sm_90",
        "--cuda-feature=+ptx80",
        "-nocudainc",
        "-nocudalib",
    ]
    return [
        "env",
        f"KILN_SERVER={daemon.address}",
        oracle.LLVM / "clang",
        "-x",
        "cuda",
        *device,
        f"--ptxas-path={program}",
        *flags,
        "-c",
        "-",
        "-o",
    ]


@pytest.mark.parametrize("flags", ["-O2", "-O0 -g", "-O3 -fgpu-rdc", "-O2 -gline-tables-only"])
def test_clang(daemon: Daemon, tmp_path: Path, flags: str) -> None:
    for name, program in PROGRAMS.items():
        check(*clang(daemon, program, *flags.split()), tmp_path / name, input=CUDA.encode())
    ours, real = (oracle.machine_code((tmp_path / name).read_bytes()) for name in PROGRAMS)
    assert ours == real and ".text.scale" in ours


def test_the_operators_budget_stops_clang(tmp_path: Path) -> None:
    with operator(tmp_path, "stage: OBJECT max_registers: 2") as guarded:
        result = run(
            *clang(guarded, PROGRAMS["ours"], "-O2"), tmp_path / "k.o", input=CUDA.encode()
        )
    assert result.returncode != 0 and b"kernel 'scale' uses" in result.stderr
