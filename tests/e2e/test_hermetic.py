"""No input makes the compiler touch a file or the daemon's output, even with no sandbox."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from support.compiles import Compiled
from support.programs import FAULTS, SAMPLES, Daemon, wait_until


def test_threads_make_no_file_system_call(tmp_path: Path) -> None:
    shutil.copytree(FAULTS / "files", tmp_path / "files")
    (tmp_path / "axpy.f90").touch()
    inputs = [*sorted(FAULTS.glob("host_*.mlir")), FAULTS / "xevm_target.mlir"]
    inputs += [FAULTS / name for name in ("amd_link_good.mlir", "amd_fp128.mlir", "ok_nv.mlir")]
    trace = tmp_path / "trace"
    with Daemon("--isolation", "thread", "--no-cache") as daemon:
        with subprocess.Popen(
            [
                "strace",
                "-f",
                "-e",
                "trace=%file,%process",
                "-o",
                trace,
                "-p",
                str(daemon.process.pid),
            ],
            stderr=subprocess.PIPE,
        ) as strace:
            try:
                assert strace.stderr and b"attached" in strace.stderr.readline()
                results = [Compiled(daemon.report(path, cwd=tmp_path)) for path in inputs]
                openmp = SAMPLES / "openmp_amd.mlir"
                daemon.compile(openmp, "--target", "gfx942", "--emit", "isa", cwd=tmp_path)
                # Removing the socket shows that the trace sees file names.
                os.kill(daemon.process.pid, signal.SIGTERM)
                wait_until(lambda: daemon.process.poll() is not None, "kilnd to exit")
            finally:
                strace.terminate()
        log = daemon.log()
    calls, _ = trace.read_text().split(f'"{daemon.dir}/socket', 1)
    named = [line for line in calls.splitlines() if '"' in line and '"/proc/' not in line]
    assert [line for line in named if '"/sys/' not in line and '""' not in line] == []
    assert sum(result.ok for result in results) >= 6
    assert "hello from the assembler" not in log and "note.txt" not in log
