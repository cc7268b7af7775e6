"""Runs Triton, with an assembler of the caller's choice."""

import os
import tempfile
from pathlib import Path

from support.programs import TRITON_PYTHON, Daemon, Run, run


def compile_matmul(daemon: Daemon, ptxas: Path, tile: int, folder: Path) -> Run:
    """Writes matmul.ptx and matmul.cubin into `folder`. Triton's own cache starts empty."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        variables = {
            "KILN_SERVER": daemon.address,
            "TRITON_PTXAS_PATH": str(ptxas),
            "TRITON_CACHE_DIR": cache,
        }
        program = Path(__file__).with_name("triton_matmul.py")
        # With -I, the files beside the program cannot hide Python's own modules.
        return run(TRITON_PYTHON, "-I", program, tile, folder, env=os.environ | variables)
