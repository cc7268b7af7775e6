"""The workloads for which Kiln has a goal."""

import statistics
from collections.abc import Iterator

from support import kernels, oracle
from support.programs import CORPUS, EXAMPLES

from bench.measure import TO_BINARY, WORKERS, Bench, Row, execute, execute_together, load, race


def batches(bench: Bench) -> Iterator[Row]:
    paths = bench.small(200)
    listing = bench.write("\n".join(map(str, paths)), ".txt")
    halves = [bench.write("// -----\n".join(p.read_text() for p in paths[i::2])) for i in (0, 1)]
    xargs = ("xargs", "-a", listing, "-P2", "-n1", oracle.MLIR_OPT, TO_BINARY)
    ours, separate, long_lived = race(
        bench.rounds(3),
        lambda _: bench.kiln(*paths, "--no-cache"),
        lambda _: execute(*xargs),
        lambda _: execute_together(
            *[(oracle.MLIR_OPT, "--split-input-file", TO_BINARY, h) for h in halves]
        ),
    )
    floor = bench.floor(bench.rounds(3), len(paths), ours, WORKERS)
    yield Row("200 small kernels, against `xargs -P2 mlir-opt`", ours, separate, 5, floor)
    yield Row("The same, against two `mlir-opt --split-input-file`", ours, long_lived, 2)


def programs(bench: Bench) -> Iterator[Row]:
    modules = [kernels.module(bench.rng, f"m{i}") for i in range(32)]
    versions = []
    for _ in range(bench.rounds(7) + 1):
        edited = bench.rng.randrange(32)
        modules[edited] = kernels.module(bench.rng, f"m{edited}")
        versions.append("".join(modules))
    first, *paths = bench.lowered(versions)
    yield bench.versus("A program of 32 modules", paths, 4, WORKERS)
    bench.kiln(first)
    times = race(len(paths), lambda i: bench.kiln(paths[i]), lambda i: bench.upstream(paths[i]))
    yield Row("That program after editing one kernel, cache on", *times, 20)


def hits(bench: Bench) -> Iterator[Row]:
    paths = bench.small(bench.rounds(30))
    bench.kiln(*paths)
    times = race(len(paths), lambda i: bench.kiln(paths[i]), lambda i: bench.upstream(paths[i]))
    yield Row("A small kernel again, cache on", *times, 15)
    calls = ("--calls", bench.rounds(1000))
    load(bench.daemon.address, "--calls", len(paths), *paths)
    hit, empty = [], []
    for _ in range(5):
        hit += load(bench.daemon.address, *calls, *paths)
        empty += load(bench.daemon.address, *calls)
    medians = map(statistics.median, (hit, empty))
    yield Row("A cache hit on an open channel, against an empty call", *medians, 0.5)


def corpus(bench: Bench) -> Iterator[Row]:
    """The example, and each file of KILN_CORPUS that upstream can bring to this vendor."""
    example = bench.lowered([(EXAMPLES / "softplus.mlir").read_text()])
    yield bench.versus("`examples/softplus.mlir`", example * bench.rounds(30), None)
    if CORPUS is None:
        return
    amd = oracle.is_amd(bench.chip)
    for row in (CORPUS / "manifest.tsv").read_text().splitlines()[1:]:
        name, chips, form, *_ = row.split("\t")
        text = (CORPUS / name).read_text()
        if form == "llvm-ir" or not any(oracle.is_amd(chip) == amd for chip in chips.split()):
            continue
        if form == "lowered":
            path = bench.write(oracle.retarget(text, bench.chip))
        else:
            outlined = oracle.mlir_opt(text, "--gpu-kernel-outlining").decode()
            path = bench.write(oracle.lower(outlined, bench.chip))
        many = text.count("gpu.func") + text.count("gpu.kernel") >= 32
        goal = (2.2 if amd else 1.8) if many else None
        yield bench.versus(f"`{name}`", [path] * bench.rounds(7), goal, WORKERS if many else 1)


def rows(bench: Bench) -> Iterator[Row]:
    yield bench.versus("One small kernel", bench.small(bench.rounds(40)), 4)
    yield from batches(bench)
    yield from programs(bench)
    rounds = range(bench.rounds(7))
    many = bench.lowered([kernels.module(bench.rng, kernels=32) for _ in rounds])
    yield bench.versus(
        "One module of 32 kernels", many, 2 if oracle.is_amd(bench.chip) else 1.5, WORKERS
    )
    large = bench.lowered([kernels.large_module(bench.rng) for _ in rounds])
    yield bench.versus("One large kernel", large, 1.2)
    yield from hits(bench)
