"""The other ways to reach Kiln, each beside mlir-opt on the same input."""

import json
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from support import kernels
from support.certificates import Authority
from support.programs import BIN, Daemon, free_port, wait_until
from support.stores import Valkey

from bench.measure import Action, Bench, Row, execute, load, race


def beside_upstream(bench: Bench, workload: str, paths: list[Path], action: Action) -> Row:
    return Row(workload, *race(len(paths), action, lambda i: bench.upstream(paths[i])))


def open_channel(bench: Bench, size: str, paths: list[Path]) -> Iterator[Row]:
    (upstream,) = race(len(paths), lambda i: bench.upstream(paths[i]))
    calls = load(bench.daemon.address, "--no-cache", "--calls", len(paths), *paths)
    yield Row(f"RPC on an open channel, {size}", statistics.median(calls), upstream)


def bazel_worker(bench: Bench, size: str, paths: list[Path]) -> Iterator[Row]:
    command = bench.daemon.command("compile", "--persistent_worker")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as worker:
        assert worker.stdin and worker.stdout
        answers = open(worker.stdout.fileno(), closefd=False)

        def work(i: int) -> None:
            arguments = [str(paths[i]), "--no-cache", "-o", bench.out]
            worker.stdin.write(json.dumps({"arguments": arguments}).encode() + b"\n")
            assert not json.loads(answers.readline()).get("exitCode")

        work(0)
        yield beside_upstream(bench, f"Bazel worker, {size}", paths, work)
        worker.stdin.close()


def farm(bench: Bench, size: str, paths: list[Path]) -> Iterator[Row]:
    """Two replicas on loopback that share a Valkey; the first also listens with mutual TLS."""
    authority = Authority(bench.daemon.dir)
    server, client = authority.issue("server"), authority.issue("client")
    address = f"127.0.0.1:{free_port()}"
    tls = [
        "--listen",
        address,
        "--tls-client-ca",
        authority.cert,
        "--tls-cert",
        server.cert,
        "--tls-key",
        server.key,
    ]
    remote = [BIN / "kiln", "compile", "--server", address, "-o", bench.out]
    remote += ["--tls-ca", authority.cert, "--tls-cert", client.cert, "--tls-key", client.key]
    with (
        Valkey() as valkey,
        Daemon("--shared-cache", valkey.url, *tls),
        Daemon("--shared-cache", valkey.url) as second,
    ):
        execute(*remote, *paths)
        yield beside_upstream(
            bench,
            f"CLI over mutual TLS, {size}",
            paths,
            lambda i: execute(*remote, paths[i], "--no-cache"),
        )
        wait_until(lambda: int(valkey.cli("dbsize")) >= 2 * len(paths), "the writes to land")
        hit = second.command("compile", "-o", bench.out)
        yield beside_upstream(
            bench, f"A shared hit through the CLI, {size}", paths, lambda i: execute(*hit, paths[i])
        )
        status = json.loads(second.kiln("status", "--json").stdout)
        (shared,) = [tier for tier in status["caches"] if tier["tier"] == "shared"]
        assert int(shared["hits"]) == len(paths)


def rows(bench: Bench) -> Iterator[Row]:
    large = [kernels.module(bench.rng, kernels=32) for _ in range(bench.rounds(3))]
    for size, paths in (
        ("1 kernel", bench.small(bench.rounds(20))),
        ("32 kernels", bench.lowered(large)),
    ):
        for interface in (open_channel, bazel_worker, farm):
            yield from interface(bench, size, paths)
