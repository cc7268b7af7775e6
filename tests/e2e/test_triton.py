"""Triton, with kiln-ptxas as its assembler and with Kiln's Python package beside it."""

import os
from pathlib import Path

from support import oracle
from support.compiles import compile_text
from support.daemons import operator
from support.programs import BIN, EXAMPLES, ROOT, TOOLS, TRITON_PYTHON, Daemon, check
from support.triton_runs import compile_matmul


def test_triton_gets_the_same_code_and_then_a_hit(daemon: Daemon, tmp_path: Path) -> None:
    runs = {"real": TOOLS / "ptxas", "miss": BIN / "kiln-ptxas", "hit": BIN / "kiln-ptxas"}
    for name, ptxas in runs.items():
        result = compile_matmul(daemon, ptxas, 64, tmp_path / name)
        assert result.returncode == 0, result.stderr.decode()
    real, miss, hit = ((tmp_path / name / "matmul.cubin").read_bytes() for name in runs)
    assert oracle.machine_code(miss) == oracle.machine_code(real) and hit == miss
    assert daemon.compiles_that_assembled("sm_90a", 2) == [True, False]

    kernel = compile_text(daemon, (tmp_path / "real/matmul.ptx").read_text()).kernels["matmul"]
    assert kernel["required_block_size"] == [128, 1, 1] and kernel["uses_dynamic_shared"]
    assert [each["size"] for each in kernel["parameters"]][:5] == [8, 8, 8, 4, 4]


def test_the_operators_budget_stops_triton(tmp_path: Path) -> None:
    with operator(tmp_path, "stage: OBJECT max_registers: 16") as guarded:
        result = compile_matmul(guarded, BIN / "kiln-ptxas", 32, tmp_path)
    assert result.returncode != 0 and b"kernel 'matmul' uses" in result.stderr


def test_the_python_package_works_beside_triton(daemon: Daemon) -> None:
    program = """import sys, triton, kiln
print(kiln.compile(sys.stdin.read(), targets=["sm_90"]).objects[0].kernels[0].parameters[1].part)"""
    variables = {"KILN_SERVER": daemon.address, "PYTHONPATH": str(ROOT / "build/python")}
    source = (EXAMPLES / "softplus.mlir").read_bytes()
    assert (
        check(TRITON_PYTHON, "-B", "-c", program, input=source, env=os.environ | variables)
        == b"pointer\n"
    )
