"""Latency under load, memory, growth with size, and what the cache and a policy cost."""

import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from support import kernels
from support.daemons import process_status
from support.programs import EXAMPLES, Daemon

from bench.measure import Bench, load

Figure = tuple[str, str]


def peak_megabytes(daemon: Daemon) -> tuple[int, int]:
    """The most that the daemon, and any live worker, has had resident."""

    def peak(pid: int) -> int:
        return int(process_status(pid).get("VmHWM", "0 kB").split()[0]) // 1024

    lists = Path(f"/proc/{daemon.process.pid}/task").glob("*/children")
    workers = [int(pid) for each in lists for pid in each.read_text().split()]
    return peak(daemon.process.pid), max(map(peak, workers), default=0)


def overhead(bench: Bench, plain: list[object], other: list[object]) -> str:
    """The median, over small kernels, of how much longer `other` flags take than `plain`."""
    ratios = []
    for number, path in enumerate(bench.small(bench.rounds(200))):
        seconds = {}
        # Whichever goes second finds the processor's caches warmer, so they take turns.
        for which in (number % 2, 1 - number % 2):
            time.sleep(0.005)
            start = time.perf_counter()
            bench.kiln(path, *(plain, other)[which])
            seconds[which] = time.perf_counter() - start
        ratios.append(seconds[1] / seconds[0])
    return f"{statistics.median(ratios) - 1:+.1%}"


def latency(bench: Bench) -> Iterator[Figure]:
    paths = bench.small(50)
    load(bench.daemon.address, *paths, "--calls", len(paths))
    for kind, flags, calls in (("No cache", ["--no-cache"], 768), ("Hits", [], 8192)):
        for clients in (1, 8, 256):
            count = max(2 * clients, bench.rounds(calls))
            times = load(
                bench.daemon.address, *paths, *flags, "--clients", clients, "--calls", count
            )
            cuts = statistics.quantiles(times, n=100)
            yield (
                f"{kind}, {clients} at once: p50 / p99",
                f"{cuts[49] * 1e3:.2f} / {cuts[98] * 1e3:.2f} ms",
            )


def growth(bench: Bench) -> Iterator[Figure]:
    """At about the size of the largest public module that Kiln is tested on, and ten times that."""
    for count in (64, 640):
        (path,) = bench.lowered([kernels.module(bench.rng, kernels=count)])
        with Daemon("--no-cache") as daemon:
            start = time.perf_counter()
            peak = 0
            # Watched as it runs, since a worker that has grown is replaced afterwards.
            with subprocess.Popen(daemon.command("compile", path, "-o", bench.out)) as process:
                while process.poll() is None:
                    peak = max(peak, peak_megabytes(daemon)[1])
                    time.sleep(0.01)
            assert process.returncode == 0
            figure = f"{time.perf_counter() - start:.2f} s, {peak} MB"
        yield (
            f"One module of {count} kernels: time, worker's peak",
            f"{figure} ({path.stat().st_size >> 10} KB)",
        )


def shares(bench: Bench, paths: list[Path]) -> str:
    """Each stage's part of the time that the server spends on `paths`."""
    seconds: Counter[str] = Counter()
    for path in paths:
        for timing in bench.daemon.report(path, "--no-cache")["timings"]:
            seconds[timing["stage"]] += timing["seconds"]
    return ", ".join(
        f"{stage} {each / seconds.total():.0%}" for stage, each in seconds.most_common(4)
    )


def figures(bench: Bench) -> Iterator[Figure]:
    yield (
        "A miss with the cache on, against none (goal: under 5%)",
        overhead(bench, ["--no-cache"], []),
    )
    policy = ["--no-cache", "--policy", EXAMPLES / "strict.policy"]
    yield "A policy of ten rules (goal: under 5%)", overhead(bench, ["--no-cache"], policy)
    yield "Where a small kernel's time goes", shares(bench, bench.small(bench.rounds(50)))
    large = [kernels.large_module(bench.rng) for _ in range(bench.rounds(3))]
    yield "Where a large kernel's time goes", shares(bench, bench.lowered(large))
    yield from latency(bench)
    yield "Peak memory so far: daemon / worker", "{} / {} MB".format(*peak_megabytes(bench.daemon))
    yield from growth(bench)
