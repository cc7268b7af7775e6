"""Assembly as input, bundles and launch facts, through the CLI, RPC and Python; and kiln-ptxas."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import kiln
from support import kernels, oracle
from support.api import Client, pb
from support.programs import BIN, TOOLS
from support.triton_runs import compile_matmul

from bench.measure import Action, Bench, Row, execute, race

SECOND_CHIP = {"sm_90": "sm_80", "gfx942": "gfx90a"}


def through_each_interface(
    bench: Bench,
    workload: str,
    paths: list[Path],
    baseline: Action,
    *,
    targets: Sequence[str],
    emit: str = "bin",
    no_cache: bool = True,
) -> Iterator[Row]:
    """Each interface gives the caller the objects and every kernel's report."""
    flags = [
        *(f"--target={chip}" for chip in targets),
        f"--emit={emit}",
        "--json",
        *["--no-cache"] * no_cache,
    ]
    options: dict[str, Any] = {
        "options": {"emit": pb.Emit.Value(f"EMIT_{emit.upper()}")},
        "no_cache": no_cache,
    }
    with Client(bench.daemon.address) as rpc, kiln.Client(bench.daemon.address) as python:
        ways: dict[str, Action] = {
            "CLI": lambda i: bench.kiln(paths[i], *flags),
            "RPC": lambda i: rpc.compile(paths[i].read_bytes(), *targets, **options).objects,
            "Python": lambda i: (
                python.compile(paths[i], targets=targets, emit=emit, no_cache=no_cache).objects
            ),
        }
        # This opens the connections, and fills the cache if it is on.
        for i in range(1 if no_cache else len(paths)):
            for way in ways.values():
                way(i)
        *ours, theirs = race(len(paths), *ways.values(), baseline)
    yield from (
        Row(f"{workload}, {name}", each, theirs) for name, each in zip(ways, ours, strict=True)
    )


def assemble_upstream(bench: Bench, path: Path) -> None:
    middle, final = bench.daemon.dir / "o.o", bench.daemon.dir / "o.bin"
    if not oracle.is_amd(bench.chip):
        return execute(TOOLS / "ptxas", "-O2", f"-arch={bench.chip}", path, "-o", final)
    machine = ("-triple=amdgcn-amd-amdhsa", f"-mcpu={bench.chip}", "-filetype=obj")
    execute(oracle.LLVM / "llvm-mc", *machine, path, "-o", middle)
    return execute(oracle.LLVM / "ld.lld", "-shared", middle, "-o", final)


def of_one_size(bench: Bench, size: str, sources: list[str]) -> Iterator[Row]:
    chips = [bench.chip, SECOND_CHIP[bench.chip]]
    paths = bench.lowered(sources)
    listings = [bench.write(bench.daemon.compile(path, "--emit=isa"), ".s") for path in paths]
    yield from through_each_interface(
        bench,
        f"Assembly, {size}",
        listings,
        lambda i: assemble_upstream(bench, listings[i]),
        targets=chips[:1],
    )
    attach = f"--pass-pipeline=builtin.module({oracle.attach_pass(chips[1])},gpu-module-to-binary)"
    yield from through_each_interface(
        bench,
        f"A bundle of two chips, {size}",
        paths,
        lambda i: bench.upstream(paths[i], attach),
        targets=chips,
        emit="bundle",
    )
    yield from through_each_interface(
        bench,
        f"A hit with launch facts, {size}",
        paths,
        lambda i: bench.upstream(paths[i]),
        targets=chips[:1],
        no_cache=False,
    )


def ptxas(bench: Bench, workload: str, ptx: str) -> Iterator[Row]:
    """With Triton's command line. A comment makes each round's PTX new to the cache."""
    paths = [bench.write(f"{ptx}// {bench.rng.random()}\n", ".ptx") for _ in range(bench.rounds(9))]
    oracle.environment()["KILN_SERVER"] = bench.daemon.address

    def run(program: Path) -> Action:
        return lambda i: execute(
            program,
            "-lineinfo",
            "-v",
            "--gpu-name=sm_90a",
            paths[i],
            "-o",
            bench.daemon.dir / "o.bin",
        )

    ours = run(BIN / "kiln-ptxas")
    miss, real, hit = race(len(paths), ours, run(TOOLS / "ptxas"), ours)
    yield Row(f"`kiln-ptxas`, {workload}, a miss", miss, real, 1)
    yield Row(f"`kiln-ptxas`, {workload}, a hit", hit, real, 10 if "matmul" in workload else None)


def nvidia_only(bench: Bench) -> Iterator[Row]:
    (small,) = bench.small(1)
    yield from ptxas(bench, "a small kernel", bench.daemon.compile(small, "--emit=isa").decode())
    for tile in (64, 128):
        compile_matmul(bench.daemon, TOOLS / "ptxas", tile, bench.daemon.dir).check_returncode()
        yield from ptxas(
            bench,
            f"Triton's matmul of {tile} x {tile} tiles",
            (bench.daemon.dir / "matmul.ptx").read_text(),
        )
    program = bench.write(kernels.host_program(bench.rng))
    pipeline = "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_90 cubin-features=+ptx80"
    command = bench.daemon.command(
        "opt", program, pipeline, "--no-cache", "-o", bench.daemon.dir / "out.mlir"
    )
    times = race(
        bench.rounds(9), lambda _: execute(*command), lambda _: bench.upstream(program, pipeline)
    )
    yield Row("`kiln opt --gpu-lower-to-nvvm-pipeline`, 1 kernel", *times)


def rows(bench: Bench) -> Iterator[Row]:
    for size, count, rounds in (("1 kernel", 1, 15), ("64 kernels", 64, 3)):
        sources = [kernels.module(bench.rng, kernels=count) for _ in range(bench.rounds(rounds))]
        yield from of_one_size(bench, size, sources)
    if not oracle.is_amd(bench.chip):
        yield from nvidia_only(bench)
