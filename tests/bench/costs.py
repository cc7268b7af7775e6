"""Latency under load, memory, growth with size, and what the cache and a policy cost."""

import re
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from support import kernels
from support.programs import EXAMPLES, Daemon

from bench.measure import Bench, execute, load

Figure = tuple[str, str]


def peak_megabytes(daemon: Daemon) -> tuple[int, int]:
    """The most that the daemon, and any live worker, has had resident."""

    def peak(pid: object) -> int:
        return (
            int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) // 1024
        )

    lists = Path(f"/proc/{daemon.process.pid}/task").glob("*/children")
    return peak(daemon.process.pid), max(
        peak(pid) for each in lists for pid in each.read_text().split()
    )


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
    bench.kiln(*paths)
    for kind, flags, calls in (("No cache", ["--no-cache"], 768), ("Hits", [], 8192)):
        for clients in (1, 8, 256):
            count = max(clients, bench.rounds(calls))
            times = load(
                bench.daemon.address, *paths, *flags, "--clients", clients, "--calls", count
            )
            cuts = statistics.quantiles(times, n=100)
            yield (
                f"{kind}, {clients} clients: p50 / p99",
                f"{cuts[49] * 1e3:.2f} / {cuts[98] * 1e3:.2f} ms",
            )


def growth(bench: Bench) -> Iterator[Figure]:
    """At about the size of the largest public module that Kiln is tested on, and ten times that."""
    for count in (64, 640):
        (path,) = bench.lowered([kernels.module(bench.rng, kernels=count)])
        with Daemon("--no-cache") as daemon:
            start = time.perf_counter()
            execute(*daemon.command("compile", path, "-o", bench.out))
            figure = f"{time.perf_counter() - start:.2f} s, {peak_megabytes(daemon)[1]} MB"
        yield (
            f"One module of {count} kernels: time, worker's peak",
            f"{figure} ({path.stat().st_size >> 10} KB)",
        )


def figures(bench: Bench) -> Iterator[Figure]:
    yield (
        "A miss with the cache on, against none (goal: under 5%)",
        overhead(bench, ["--no-cache"], []),
    )
    policy = ["--no-cache", "--policy", EXAMPLES / "strict.policy"]
    yield "A policy of ten rules (goal: under 5%)", overhead(bench, ["--no-cache"], policy)
    yield from latency(bench)
    yield "Peak memory so far: daemon / worker", "{} / {} MB".format(*peak_megabytes(bench.daemon))
    yield from growth(bench)
