"""Latency under load, memory, start-up, and what the cache and a policy cost."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from support import kernels
from support.programs import EXAMPLES, Daemon

from bench.measure import WORKERS, Bench, Figure, load, server_peaks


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


def start_up(bench: Bench) -> str:
    """The median time from starting kilnd until it accepts a connection."""
    seconds = []
    for _ in range(bench.rounds(7)):
        start = time.perf_counter()
        with Daemon("--jobs", WORKERS):
            seconds.append(time.perf_counter() - start)
    return f"{statistics.median(seconds) * 1e3:.0f} ms"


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
        "A miss with the cache on, against none",
        overhead(bench, ["--no-cache"], []),
    )
    policy = ["--no-cache", "--policy", EXAMPLES / "strict.policy"]
    yield "A policy of ten rules", overhead(bench, ["--no-cache"], policy)
    yield "Where a small kernel's time goes", shares(bench, bench.small(bench.rounds(50)))
    large = [kernels.large_module(bench.rng) for _ in range(bench.rounds(3))]
    yield "Where a large kernel's time goes", shares(bench, bench.lowered(large))
    yield from latency(bench)
    yield "Peak memory so far: daemon / worker", "{} / {} MB".format(*server_peaks(bench.daemon))
    yield "Starting the daemon", start_up(bench)
