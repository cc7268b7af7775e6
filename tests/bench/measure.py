"""Inputs, clocks and rows for the benchmark."""

import os
import random
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from support import kernels, oracle
from support.daemons import process_status
from support.programs import ROOT, Daemon, check

CHIPS = {"NVIDIA": "sm_90", "AMD": "gfx942"}
WORKERS = 2
TO_BINARY = "--gpu-module-to-binary=format=bin"
# Given the number of the round, does the work once.
Action = Callable[[int], object]
# The name of a row that compares with nothing, and its text.
Figure = tuple[str, str]


def spawn(*command: object) -> int:
    words = [str(word) for word in command]
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    return os.posix_spawnp(words[0], words, oracle.environment(), file_actions=quiet)


def execute_together(*commands: Sequence[object]) -> None:
    """Runs commands with less overhead than `subprocess`, which would show."""
    for pid, command in [(spawn(*command), command) for command in commands]:
        assert os.waitpid(pid, 0)[1] == 0, command


def execute(*command: object, status: int = 0) -> None:
    assert os.waitstatus_to_exitcode(os.waitpid(spawn(*command), 0)[1]) == status, command


def peak_megabytes(pid: int) -> int:
    """The most that a live process has had resident."""
    return int(process_status(pid).get("VmHWM", "0 kB").split()[0]) // 1024


def workers_of(daemon: Daemon) -> list[int]:
    workers: list[int] = []
    for children in Path(f"/proc/{daemon.process.pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            workers += map(int, children.read_text().split())
    return workers


def server_peaks(daemon: Daemon) -> tuple[int, int]:
    """The peak megabytes of the daemon, and of its largest live worker."""
    largest = max(map(peak_megabytes, workers_of(daemon)), default=0)
    return peak_megabytes(daemon.process.pid), largest


def total_megabytes(command: Sequence[object], beside: Sequence[int] = ()) -> int:
    """The most memory that a command and the processes `beside` it held together.

    A page that several of them share, as the workers do kilnd's code, counts once.
    """

    def kilobytes(pid: int) -> int:
        with suppress(FileNotFoundError, ProcessLookupError):
            text = Path(f"/proc/{pid}/smaps_rollup").read_text()
            return sum(map(int, re.findall(r"^Pss: +(\d+)", text, re.M)))
        return 0

    pid, peak = spawn(*command), 0
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        peak = max(peak, sum(map(kilobytes, (pid, *beside))))
    assert ended[1] == 0, command
    return peak // 1024


def watch(daemon: Daemon, *command: object, status: int = 0) -> tuple[float, int, int, int]:
    """A command's seconds, then the peak megabytes of it, the daemon and the largest worker."""
    start = time.perf_counter()
    pid = spawn(*command)
    peaks = [0, 0, 0]
    # Watched as it runs, since a worker that has grown is replaced afterwards.
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        peaks = list(map(max, peaks, (peak_megabytes(pid), *server_peaks(daemon))))
        time.sleep(0.005)
    assert os.waitstatus_to_exitcode(ended[1]) == status, command
    return time.perf_counter() - start, peaks[0], peaks[1], peaks[2]


def race(rounds: int, *actions: Action) -> list[float]:
    """The median seconds of each action. They take turns, so that noise falls on all alike."""
    samples: list[list[float]] = [[] for _ in actions]
    for number in range(rounds):
        for action, times in zip(actions, samples, strict=True):
            # Lets workers tidy up, so that it is not charged to whatever runs next.
            time.sleep(0.01)
            start = time.perf_counter()
            action(number)
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in samples]


def load(address: str, *args: object) -> list[float]:
    """The seconds of each call that `kiln_load` makes."""
    output = check(ROOT / "build/tests/kiln_load", address, *args)
    return [float(line) for line in output.split()]


@dataclass
class Row:
    workload: str
    kiln: float
    baseline: float
    # The least that `baseline / kiln` should be.
    goal: float | None = None
    # Follows the times.
    note: str = ""


@dataclass
class Bench:
    """One vendor's daemon and inputs."""

    daemon: Daemon
    chip: str
    rng: random.Random
    # Scales every count of rounds.
    effort: float
    _written: int = field(default=0, init=False)

    def rounds(self, count: int) -> int:
        return max(1, round(count * self.effort))

    def write(self, content: str | bytes, suffix: str = ".mlir") -> Path:
        self._written += 1
        path = self.daemon.dir / f"in{self._written}{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def lowered(self, sources: Sequence[str]) -> list[Path]:
        """Each source, lowered by upstream's passes, in a file."""
        marker = "// -----\n"
        text = oracle.lower(marker.join(sources), self.chip, flags=["--split-input-file"])
        return [self.write(each) for each in text.split(marker)]

    def small(self, count: int) -> list[Path]:
        return self.lowered([kernels.module(self.rng) for _ in range(count)])

    @property
    def out(self) -> str:
        return f"{self.daemon.dir}/out/"

    def kiln(self, *args: object) -> None:
        execute(*self.daemon.command("compile", *args, "-o", self.out))

    def upstream(self, path: Path, *passes: str) -> None:
        execute(oracle.MLIR_OPT, path, *(passes or [TO_BINARY]), "-o", self.daemon.dir / "out.mlir")

    def assert_same_code(self, path: Path) -> None:
        report = self.daemon.report(path, "--no-cache")
        ours = [Path(each["path"]).read_bytes() for each in report["objects"]]
        theirs = oracle.compile_upstream(path.read_bytes())
        assert ours, path
        assert list(map(oracle.machine_code, ours)) == list(map(oracle.machine_code, theirs)), path

    def floor(self, rounds: int, requests: int, seconds: float, cores: int) -> str:
        """What share of a round's `seconds` the vendor's tools and LLVM's optimizer took.

        It reads the log of the last `rounds` rounds of `requests` each, which kept `cores` busy.
        """
        lines = re.findall(r" stages=(\S+)", self.daemon.log())[-rounds * requests :]
        spent: list[Counter[str]] = [Counter() for _ in range(rounds)]
        for number, line in enumerate(lines):
            for stage, each in re.findall(r"(\w+):([\d.]+)", line):
                spent[number // requests][stage] += round(float(each) * 1e6)

        def share(*stages: str) -> float:
            microseconds = statistics.median(sum(each[name] for name in stages) for each in spent)
            return microseconds / 1e6 / cores / seconds

        return f"floor {share('codegen', 'assemble'):.0%}, optimizer {share('optimize'):.0%}"

    def versus(
        self, workload: str, paths: Sequence[Path], goal: float | None, cores: int = 1
    ) -> Row:
        """One round for each of `paths`: the CLI, with no cache, against mlir-opt."""
        times = race(
            len(paths),
            lambda i: self.kiln(paths[i], "--no-cache"),
            lambda i: self.upstream(paths[i]),
        )
        floor = self.floor(len(paths), 1, times[0], cores)
        self.assert_same_code(paths[0])
        return Row(workload, times[0], times[1], goal, floor)
