"""Workloads that repeat themselves, with the cache on and at first empty."""

import json
import re
from collections.abc import Iterator

from matmuls import matmul, tilings
from support import kernels, oracle, weights
from support.programs import CORPUS, check

from bench.measure import TO_BINARY, Bench, Row, execute, race, total_megabytes, workers_of


def layers(bench: Bench) -> Row:
    """As outlining leaves them: the modules have names of their own, and the kernels do not."""

    def network() -> str:
        layer = [kernels.kernel(bench.rng, "forward_kernel") for _ in range(6)]
        return "".join(f"gpu.module @m{i} {{\n{each}}}\n" for i, each in enumerate(layer * 12))

    paths = bench.lowered([network() for _ in range(bench.rounds(5))])
    times = race(len(paths), lambda i: bench.kiln(paths[i]), lambda i: bench.upstream(paths[i]))
    bench.assert_same_code(paths[0])
    return Row("12 equal layers of 6 kernels, a module each", *times, 15)


def edited_resnet(bench: Bench) -> Iterator[Row]:
    if CORPUS is None:
        return
    text = (CORPUS / "byteir_resnet18.mlir").read_text()
    bounds = list(re.finditer(r"(?<=arith\.constant )\d{3,}(?= : index)", text))
    versions = [
        f"{text[: each.start()]}{int(each[0]) + 1}{text[each.end() :]}"
        for each in bench.rng.sample(bounds, bench.rounds(7))
    ]
    first, *paths = bench.lowered([text, *versions])
    bench.kiln(first)
    times = race(len(paths), lambda i: bench.kiln(paths[i]), lambda i: bench.upstream(paths[i]))
    yield Row("`byteir_resnet18.mlir` after editing one kernel", *times, 4)


def another_budget(bench: Bench) -> Row:
    paths = bench.lowered([kernels.large_module(bench.rng) for _ in range(bench.rounds(7))])
    first, second = (
        bench.write(f"hooks {{ stage: OBJECT max_registers: {limit} }}", ".policy")
        for limit in (512, 511)
    )
    bench.kiln(*paths, "--policy", first)
    times = race(
        len(paths),
        lambda i: bench.kiln(paths[i], "--policy", second),
        lambda i: bench.upstream(paths[i]),
    )
    return Row("A large kernel again, under another budget", *times, 10)


def sweep(bench: Bench) -> Iterator[Row]:
    """Its kernels are written for NVIDIA's tensor cores."""
    if oracle.is_amd(bench.chip):
        return
    chosen = bench.rng.sample(tilings(), max(5, min(100, bench.rounds(100))))
    paths = [bench.write(matmul(tiling, k=64 * bench.rng.randrange(16, 128))) for tiling in chosen]
    flags = ("--target", bench.chip, "--bare-pointers")
    # The budget is found with no cache, so that the first run below still compiles everything.
    survey = bench.daemon.command(
        "compile", *paths, *flags, "--no-cache", "--json", "-o", bench.out
    )
    reports = map(json.loads, check(*survey).splitlines())
    sizes = sorted(each["objects"][0]["kernels"][0]["code_bytes"] for each in reports)
    budget = f"hooks {{ stage: OBJECT max_code_bytes: {sizes[len(sizes) * 4 // 5 - 1]} }}"
    policy = bench.write(budget, ".policy")
    command = bench.daemon.command("compile", *paths, *flags, "--policy", policy, "-o", bench.out)

    def run(_: int) -> None:
        execute(*command, status=1)

    (first,), (again,) = race(1, run), race(bench.rounds(5), run)
    yield Row(
        f"{len(paths)} matmuls, a fifth over budget, against their first run", again, first, 20
    )


def host_weights(bench: Bench) -> Row:
    (device_code,) = bench.lowered(["gpu.module @m { gpu.func @k() kernel { gpu.return } }"])
    size = round(100_000_000 * min(1, bench.effort))
    code = "".join(device_code.read_text().strip().splitlines(keepends=True)[1:-1])
    path = bench.write(weights.program(bench.rng, size, device_code=code))
    arguments = (path, TO_BINARY, "-o", bench.daemon.dir / "out.mlir")
    ours, theirs = (
        bench.daemon.command("opt", *arguments, "--no-cache"),
        (oracle.MLIR_OPT, *arguments),
    )
    times = race(bench.rounds(3), lambda _: execute(*ours), lambda _: execute(*theirs))
    server = [bench.daemon.process.pid, *workers_of(bench.daemon)]
    memory = f"{total_megabytes(ours, server)} / {total_megabytes(theirs)} MB"
    return Row(
        f"{size // 10**6} MB of host weights through `kiln opt`", times[0], times[1], 1.5, memory
    )


def rows(bench: Bench) -> Iterator[Row]:
    yield host_weights(bench)
    yield layers(bench)
    yield from edited_resnet(bench)
    yield another_budget(bench)
    yield from sweep(bench)
