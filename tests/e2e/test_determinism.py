"""A result depends on the request and the toolchain, and not on load or history."""

import random
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support import kernels
from support.compiles import CHIPS, compile_text
from support.programs import CASES, EXAMPLES, FAULTS, Daemon

Job = tuple[str, ...]


def outcome_of(daemon: Daemon, job: Job) -> object:
    result = compile_text(daemon, *job)
    reports = [each.get("kernels") for each in result.report["objects"]]
    return (
        result.report["outcome"],
        result.report["diagnostics"],
        result.ok and result.objects,
        reports,
    )


@contextmanager
def kept_busy(daemon: Daemon) -> Iterator[None]:
    done = threading.Event()
    source = kernels.module(random.Random(0), kernels=3)

    def load() -> None:
        while not done.is_set():
            compile_text(daemon, source, "--target", ",".join(CHIPS), "--no-cache")

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load)
        try:
            yield
        finally:
            done.set()
        running.result()


@pytest.mark.parametrize("seed", range(2))
def test_the_same_result_under_any_number_of_workers_idle_or_busy_warm_or_cold(seed: int) -> None:
    rng = random.Random(seed)
    jobs: list[Job] = [
        (kernels.mixed_module(rng, features), "--target", chip, "--emit", emit)
        for chip in CHIPS
        for emit, features in [
            ("bin", []),
            ("fatbin", ["shared"]),
            ("bin", ["printf"]),
            ("isa", ["undefined"]),
        ]
        + [("mlir", rng.sample(kernels.FEATURES, 2)), ("bin", ["undefined"])]
    ]
    jobs += [
        ((CASES / name).read_text(), "--target=sm_90")
        for name in ("printf8.mlir", "unnamed_globals.ll")
    ]
    jobs.append(((CASES / "sectioned_global.ll").read_text(), "--target=gfx942", "--emit=isa"))
    with Daemon("--jobs", 1, "--no-cache") as daemon:
        expected = {job: outcome_of(daemon, job) for job in jobs}
    for workers in (2, 16):
        with Daemon("--jobs", workers) as daemon:
            for job in rng.sample(jobs, len(jobs)):
                assert outcome_of(daemon, job) == expected[job], job[1:]
            with kept_busy(daemon):
                for job in jobs:
                    assert outcome_of(daemon, (*job, "--no-cache")) == expected[job], job[1:]
            for job in jobs:
                assert outcome_of(daemon, job) == expected[job], job[1:]


def test_the_same_bytes_cold_or_warm_in_any_order_and_either_isolation() -> None:
    struct = """gpu.module @m {{ llvm.func @k(%p: !llvm.ptr, %s: !llvm.struct<"S", ({})>) {{
        llvm.store %s, %p : !llvm.struct<"S", ({})>, !llvm.ptr
        llvm.return }} }}"""
    softplus = (EXAMPLES / "softplus.mlir").read_text()
    jobs: list[tuple[str, ...]] = [
        (source, "--target", chip, "--emit", emit)
        for chip in CHIPS
        for emit in ("bin", "bitcode", "mlir")
        for source in (softplus, kernels.module(random.Random(emit)))
    ]
    # The type is named, and never used.
    alias = '!unused = !llvm.struct<"S", (i8)>\n' + softplus
    jobs.append((alias, "--target=sm_90"))
    jobs.append(((CASES / "sectioned_global.ll").read_text(), "--target=gfx942", "--emit=isa"))
    blob = """gpu.module @m {{
        llvm.mlir.global @g(dense_resource<w> : tensor<1xi32>) : !llvm.array<1 x i32> }}
        {{-# dialect_resources: {{ builtin: {{ w: "0x040000000{}000000" }} }} #-}}"""
    # Both of these leave a name behind in MLIR's context. Two targets send them as bytecode.
    for source in (
        struct.format("i32", "i32"),
        struct.format("f64", "f64"),
        *map(blob.format, "12"),
    ):
        source = "func.func private @host()\n" + source
        for targets in (["sm_90"], ["sm_90", "sm_80"]):
            jobs.append((source, *(f"--target={chip}" for chip in targets), "--emit", "mlir"))
    jobs += [
        ((FAULTS / f"{name}.mlir").read_text(), "--emit", emit)
        for name in ("nv_recursion", "nv_printf_vprintf", "amd_recursion", "amd_debug_full")
        for emit in ("isa", "fatbin")
    ]

    def cold(job: tuple[str, ...]) -> bytes:
        with Daemon("--jobs", 1, "--no-cache") as fresh:
            return compile_text(fresh, *job).data

    expected = {job: cold(job) for job in jobs}
    for isolation in ("process", "thread"):
        with Daemon("--isolation", isolation, "--no-cache") as warm, ThreadPoolExecutor(3) as pool:
            order = random.Random(isolation).sample(jobs * 3, len(jobs) * 3)
            results = pool.map(lambda job: compile_text(warm, *job).data, order)
            for job, result in zip(order, results, strict=True):
                assert result == expected[job], job[1:]
