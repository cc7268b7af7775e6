"""Runs the real `kiln` and `kilnd`."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("KILN_BIN", ROOT / "build/bin"))
# The programs of cmake/deps/test.conda.
TOOLS = ROOT / ".deps/test/bin"
# The Python of cmake/deps/triton.conda.
TRITON_PYTHON = ROOT / ".deps/triton/bin/python"
EXAMPLES = ROOT / "examples"
CASES = ROOT / "tests/data/cases"
FAULTS = ROOT / "tests/data/faults"
SAMPLES = ROOT / "tests/data/samples"
CORPUS = Path(os.environ["KILN_CORPUS"]).resolve() if os.environ.get("KILN_CORPUS") else None

Run = subprocess.CompletedProcess[bytes]


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.01)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(*command: object, **options: Any) -> Run:
    """Runs a command to its end and captures its output. The caller checks the status."""
    options.setdefault("timeout", 300)
    return subprocess.run([str(word) for word in command], capture_output=True, **options)


def check(*command: object, **options: Any) -> bytes:
    """Runs a command that must succeed, and gives its standard output."""
    result = run(*command, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


class Daemon:
    """A kilnd with a socket, a cache and a log of its own. Use it in a `with`."""

    def __init__(
        self, *flags: object, program: Path = BIN / "kilnd", env: dict[str, str] | None = None
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="kiln")
        self.dir = Path(self._scratch.name)
        self.address = f"unix:{self.dir}/socket"
        # Sockets open in order, so when this last one accepts, all do.
        command = [str(program), *map(str, flags), "--listen", self.address]
        if "--cache-dir" not in command:
            command += ["--cache-dir", str(self.dir / "cache")]
        with open(self.dir / "log", "wb") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
            )
        wait_until(self._accepts, "kilnd to listen")

    def _accepts(self) -> bool:
        assert self.process.poll() is None, self.log()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.dir / "socket")) == 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._scratch.cleanup()

    def log(self) -> str:
        return (self.dir / "log").read_text(errors="replace")

    def compiles_that_assembled(self, chip: str, count: int) -> list[bool]:
        """For each of the `count` compiles for `chip`, whether the assembler ran."""

        def lines() -> list[str]:
            return [line for line in self.log().splitlines() if chip in line]

        # A compile is logged after its client has the answer.
        wait_until(lambda: len(lines()) >= count, "the log")
        return ["assemble" in line for line in lines()]

    def command(self, subcommand: str, *args: object) -> list[str]:
        return [str(BIN / "kiln"), subcommand, "--server", self.address, *map(str, args)]

    def kiln(self, subcommand: str, *args: object, **options: Any) -> Run:
        return run(*self.command(subcommand, *args), **options)

    def compile(self, *args: object, **options: Any) -> bytes:
        """The one output of a compile that must succeed."""
        return check(*self.command("compile", *args, "-o", "-"), **options)

    def report(self, *args: object, **options: Any) -> dict[str, Any]:
        """The `--json` line of a compile of one input, whatever its outcome."""
        output = [] if "-o" in args else ["-o", f"{tempfile.mkdtemp(dir=self.dir)}/"]
        result = self.kiln("compile", *args, *output, "--json", **options)
        assert result.returncode in (0, 1), result.stderr.decode(errors="replace")
        report = json.loads(result.stdout)
        assert report["ok"] == (result.returncode == 0)
        return report
