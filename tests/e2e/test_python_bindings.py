"""The Python package takes modules from MLIR's own Python bindings."""

import os

from support.programs import EXAMPLES, ROOT, Daemon, check

PYTHON = ROOT / ".deps/bindings/bin/python"
PROGRAM = """
import sys, kiln
from mlir import ir
with ir.Context() as context:
    context.allow_unregistered_dialects = True
    module = ir.Module.parse(sys.stdin.read())
"""


def output_of(daemon: Daemon, statement: str, source: str) -> bytes:
    variables = {"KILN_SERVER": daemon.address, "PYTHONPATH": str(ROOT / "build/python")}
    program = f"{PROGRAM}    {statement}"
    return check(PYTHON, "-B", "-c", program, input=source.encode(), env=os.environ | variables)


def test_a_module_or_an_operation_gives_the_object_of_its_text(daemon: Daemon) -> None:
    text = (EXAMPLES / "softplus.mlir").read_text()
    expected = daemon.compile(EXAMPLES / "softplus.mlir", "-t", "sm_90")
    for arguments, source in (
        ("module", text),
        ("module.body.operations[0]", text),
        ("module, allow_unregistered_dialects=True", text + '"private.host"() : () -> ()'),
    ):
        write = (
            f"sys.stdout.buffer.write(kiln.compile({arguments}, targets='sm_90').objects[0].data)"
        )
        assert output_of(daemon, write, source) == expected


def test_an_error_has_the_location_that_the_module_gives(daemon: Daemon) -> None:
    source = (EXAMPLES / "mistake.mlir").read_text()
    source = source.replace("(%v) : (f32) -> f32", '(%v) : (f32) -> f32 loc("model.py":41:7)')
    statement = "print(next(kiln.compile_many([module], targets='gfx942'))[1].diagnostics[0])"
    assert output_of(daemon, statement, source).startswith(
        b"model.py:41:7: error: undefined function"
    )
