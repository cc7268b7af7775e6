"""Chaos and soak runs. KILN_CHAOS_CALLS and KILN_SOAK_JOBS set their lengths."""

import collections
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import pytest
from support import kernels
from support.api import Client, request
from support.daemons import KILND, SANITIZED, Served, process_status
from support.programs import wait_until

CHAOS_CALLS = int(os.environ.get("KILN_CHAOS_CALLS", 240))
SOAK_JOBS = int(os.environ.get("KILN_SOAK_JOBS", 600))
TARGETS = ["sm_90", "gfx942"]


@pytest.mark.parametrize("program", [KILND, *SANITIZED], ids=["real", "asan", "tsan"])
def test_chaos_ends_every_call_in_the_right_object_or_a_clear_error(program: Path) -> None:
    rng = random.Random(5)
    if program == KILND:
        modules = [kernels.module(rng, f"m{i}") for i in range(12)]
    else:
        modules = [f"m{i} sleep {10 + i} {'.' * 1000}\n" for i in range(12)]
    # A cache so small that hits, misses and shared compiles all keep happening.
    with Served(program, "--jobs", 3, "--cache-size", 0, "--memory-cache-size", "16K") as daemon:
        right = {
            (text, target): daemon.client.compile(text, target, no_cache=True).objects[0]
            for text in modules
            for target in TARGETS
        }
        finished = threading.Event()

        def kill_workers() -> None:
            while not finished.wait(rng.uniform(0.05, 0.3)):
                with suppress(IndexError, ProcessLookupError):
                    os.kill(rng.choice(daemon.workers()), signal.SIGKILL)

        def call(seed: int) -> str:
            own = random.Random(seed)
            texts, target = own.sample(modules, own.choice([1, 1, 3])), own.choice(TARGETS)
            mischief = own.choice(["none", "none", "none", "cancel", "drop", "timeout"])
            delay = own.uniform(0.001, 0.05)
            with Client(daemon.address) as client:
                timeout = delay * (mischief == "timeout")
                started = client.start(request("".join(texts), target, timeout_seconds=timeout))
                action = {"cancel": started.stream.cancel, "drop": client.channel.close}
                timer = threading.Timer(delay, action.get(mischief, lambda: None))
                timer.start()
                try:
                    reply = started.finish()
                except grpc.RpcError as error:
                    assert mischief in action and error.code() == grpc.StatusCode.CANCELLED
                    return mischief
                finally:
                    timer.join()
            if reply.outcome == "SUCCESS":
                assert reply.objects == [right[text, target] for text in texts]
            elif reply.outcome == "LIMIT" or timeout:
                assert timeout and reply.errors
            else:
                assert reply.outcome == "CRASHED" and "SIGKILL" in reply.errors[0].message
            return reply.outcome

        with ThreadPoolExecutor(9) as threads:
            killer = threads.submit(kill_workers)
            try:
                endings = collections.Counter(threads.map(call, range(CHAOS_CALLS)))
            finally:
                finished.set()
            killer.result()
        print(endings)
        assert endings["SUCCESS"] > CHAOS_CALLS / 4 and endings["cancel"] and endings["drop"]
        assert daemon.metric("kiln_worker_restarts_total") > 0
        for series in ("requests_in_flight", "request_bytes_in_flight", "workers_busy"):
            daemon.wait_for(f"kiln_{series}", 0)
        wait_until(lambda: len(daemon.workers()) == 3, "the pool to be whole again")


def megabytes(pid: int, field: str) -> float:
    return int(process_status(pid)[field].split()[0]) * 1024 / 1e6


def test_soak_keeps_memory_descriptors_and_files_flat(tmp_path: Path) -> None:
    # Small caches are full by the first sample, so any later growth is a leak.
    flags = ["--jobs", 2, "--memory-cache-size", "512K", "--cache-size", "1M"]
    with Served(KILND, *flags, env={"TMPDIR": str(tmp_path)}) as daemon:
        pids = [daemon.process.pid]

        def job(seed: int) -> None:
            with Client(daemon.address) as client:
                text = kernels.module(random.Random(seed), f"m{seed}", steps=4, calls=1)
                assert client.compile(text, TARGETS[seed % 2]).tiers == ["miss"]

        def descriptors() -> list[int]:
            return [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids]

        def run_jobs(seeds: range) -> list[float]:
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(job, seeds))
            return [megabytes(pid, "RssAnon") for pid in pids]

        wait_until(lambda: len(daemon.workers()) == 2, "both workers")
        pids += daemon.workers()
        daemon.client.info()
        at_start = descriptors()
        warm = run_jobs(range(SOAK_JOBS // 3))
        end = run_jobs(range(SOAK_JOBS // 3, SOAK_JOBS))
        print(f"MB of daemon and workers, after a third of {SOAK_JOBS} jobs: {warm}; all: {end}")
        assert all(after < before + 12 for before, after in zip(warm, end, strict=True))
        wait_until(lambda: sum(descriptors()) <= sum(at_start) + 1, "descriptors to be closed")
        assert not list(tmp_path.iterdir())
        assert sum(file.stat().st_size for file in (daemon.dir / "cache").iterdir()) < 2 << 20
        wait_until(lambda: all(megabytes(pid, "VmRSS") < 150 for pid in pids[1:]), "idle workers")
        print(f"idle workers: {[megabytes(pid, 'VmRSS') for pid in pids[1:]]} MB; {descriptors()}")
        assert daemon.metric("kiln_worker_restarts_total") == 0
