"""The CLI against servers that are busy, broken, absent or asking for too much."""

import json
import os
import signal
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grpc
import pytest
from kiln.v1 import kiln_pb2 as api
from kiln.v1 import policy_pb2
from support.certificates import Authority, Identity
from support.client import ELF, KILN, expect, library, linking_module, module, new_user, write
from support.programs import Daemon, Run, check, free_port, run
from support.scripted_server import Script, ScriptedServer, success


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    write("k.mlir", module())


def compile_on(address: str, *flags: object, **options: Any) -> Run:
    return run(KILN, "compile", "k.mlir", "--server", address, *flags, **options)


def succeed(*_: object) -> Iterable[Any]:
    return success()


def refuse(code: grpc.StatusCode, *trailers: tuple[str, str]) -> Script:
    def script(_: Any, context: grpc.ServicerContext) -> Iterable[Any]:
        yield api.CompileResponse(outputs=[api.Output(data=b"half", continued=True)])
        context.set_trailing_metadata(trailers)
        context.abort(code, "as scripted")

    return script


def fail(*diagnostics: Any, **result: Any) -> Script:
    outcome = api.Result(**{"outcome": api.OUTCOME_FAILED} | result)
    return lambda *_: [api.CompileResponse(diagnostics=diagnostics, result=outcome)]


BUSY = refuse(grpc.StatusCode.RESOURCE_EXHAUSTED, ("kiln-retry-after-ms", "1"))
GONE = refuse(grpc.StatusCode.UNAVAILABLE)


@pytest.mark.parametrize("tcp", [False, True])
def test_waits_and_retries(tcp: bool) -> None:
    def cut_short(*_: object) -> Iterable[Any]:
        return [api.CompileResponse(outputs=[api.Output(data=b"half")])]

    with ScriptedServer(BUSY, BUSY, GONE, cut_short, succeed, tcp=tcp) as server:
        result = compile_on(server.address, "-o", "-")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"object", b"")
    keys = [metadata["kiln-routing-key"] for metadata in server.metadata]
    assert keys[0] == keys[1] == keys[2]
    assert len(set(keys)) == 3


def test_a_parallel_make_outlasts_a_short_queue() -> None:
    objects = [write(f"k{i}.mlir", module(kernel=f"k{i}")).stem + ".cubin" for i in range(200)]
    write("Makefile", f"%.cubin: %.mlir\n\t'{KILN}' compile $< -o $@\n")
    with Daemon("--max-queued-requests", 4) as daemon:
        check("make", "-j200", *objects, env=os.environ | {"KILN_SERVER": daemon.address})
    for i, name in enumerate(objects):
        assert f".text.k{i}\0".encode() in Path(name).read_bytes()


def test_equal_requests_have_equal_keys() -> None:
    with ScriptedServer(succeed) as server:
        for chip in ["sm_90", "sm_90", "sm_80"]:
            expect(compile_on(server.address, "-t", chip), 0)
    first, again, other = (metadata["kiln-routing-key"] for metadata in server.metadata)
    assert first == again != other


@pytest.mark.parametrize("code", ["RESOURCE_EXHAUSTED", "UNAUTHENTICATED", "FAILED_PRECONDITION"])
def test_a_refusal_is_final(code: str) -> None:
    with ScriptedServer(refuse(grpc.StatusCode[code]), succeed) as server, new_user() as env:
        expect(compile_on(server.address, "--fallback-local", env=env), 3, "as scripted")
    assert len(server.requests) == 1


@pytest.mark.parametrize("outcome", [api.OUTCOME_LIMIT, api.OUTCOME_CRASHED])
def test_objects_of_a_failure_are_dropped(outcome: int) -> None:
    def script(*_: object) -> Iterable[Any]:
        (response,) = success()
        response.result.outcome = outcome
        return [response]

    with ScriptedServer(script) as server:
        expect(compile_on(server.address), 1)
    assert os.listdir() == ["k.mlir"]


def test_a_silent_server_cannot_outlast_the_timeout() -> None:
    over = threading.Event()
    with ScriptedServer(lambda *_: over.wait() and []) as server:
        result = compile_on(server.address, "--timeout", "0.25")
        over.set()
    expect(result, 3, "did not answer in time")
    assert server.requests[0].timeout_seconds == 0.25


def test_every_option_reaches_the_server() -> None:
    flags = """-O0 --line-info --fast-math --ftz --bare-pointers --index-bits 32 --printf-runtime
        opencl --pass-pipeline cse --assembler-flag -v --allow-unregistered-dialect --emit mlir
        --object-format isa --section s --emit-bytecode --mlir-print-debuginfo
        --mlir-print-op-generic --unordered-atomics --fp-contract --ptx-version 8.0
        --code-object-version 5"""
    with ScriptedServer(succeed) as server:
        expect(compile_on(server.address, *flags.split()), 0)
    options = server.requests[0].options
    assert {field for field, _ in options.ListFields()} == set(options.DESCRIPTOR.fields)
    # Only `kiln opt` sets those after the fifth.
    assert [field.number for field, _ in options.mlir.ListFields()] == [1, 2, 3, 4, 5]
    assert (options.opt_level, options.index_bits, options.assembler_flags) == (0, 32, ["-v"])


def test_inputs_run_side_by_side() -> None:
    all_in_flight = threading.Barrier(3, timeout=60)

    def script(*_: object) -> Iterable[Any]:
        all_in_flight.wait()
        return success()

    with ScriptedServer(script) as server:
        expect(compile_on(server.address, write("a.mlir", ""), write("b.mlir", "")), 0)


@pytest.mark.parametrize(
    ("source", "identity_only"),
    [
        (module(), False),
        (module(), True),
        (module() + '// link = ["other.ll"]', False),
        (module("other.ll"), False),
        (module() + 'loc("other.ll":1:1)', True),
    ],
)
def test_a_server_cannot_fetch_files(source: str, identity_only: bool) -> None:
    write("k.mlir", source)
    write("other.ll", library(1))
    wanted = api.MissingFile(name="other.ll", identity_only=identity_only)
    with ScriptedServer(fail(missing_files=[wanted])) as server:
        expect(compile_on(server.address), 1, "the input does not name")
    assert len(server.requests) == 1


def test_a_file_is_sent_once() -> None:
    write("k.mlir", linking_module("other.ll"))
    write("other.ll", library(1))
    with ScriptedServer(fail(missing_files=[api.MissingFile(name="other.ll")])) as server:
        expect(compile_on(server.address), 1)
    assert [len(request.attachments) for request in server.requests] == [0, 1]


def test_a_server_controls_neither_the_terminal_nor_paths() -> None:
    write("other.txt", "private words\n")
    error = api.Diagnostic(
        severity=policy_pb2.ERROR, message="a\x1b[2J\x9bb\r.", file="other.txt", line=1, column=1
    )
    escaping = success(module="/../../x", target="..", extension="/y")
    with ScriptedServer(fail(error), lambda *_: escaping) as server:
        assert compile_on(server.address).stderr == b"other.txt:1:1: error: a?[2J?b?.\n"
        expect(compile_on(server.address, "-o", "out/"), 0)
    assert os.listdir("out") == ["k._.._.._x...._y"]


def test_no_server() -> None:
    inputs = [write(f"k{i}.mlir", module()) for i in range(20)]
    result = compile_on("unix:absent", *inputs, "--retry-for", 0)
    expect(result, 3, "cannot reach unix:absent", "start kilnd")
    assert result.stderr.count(b"error") == 1
    result = compile_on(f"127.0.0.1:{free_port()}", "--retry-for", 0, "--json")
    assert result.returncode == 3
    assert json.loads(result.stdout)["diagnostics"][0]["stage"] == "connect"


def test_a_request_over_the_limit_names_the_flag() -> None:
    write("k.mlir", module() + "\n" * 70_000)
    with Daemon("--max-request-size", "64K") as daemon:
        expect(compile_on(daemon.address), 3, "limit is 65536", "raise kilnd's --max-request-size")


def test_a_stopped_daemon_is_reported_as_stopped() -> None:
    tcp = f"127.0.0.1:{free_port()}"
    with Daemon("--listen", tcp) as daemon:
        stopped = ["is stopped", f"kill -CONT {daemon.process.pid}"]
        in_mid_call = ["--hook", f"isa=kill -STOP {daemon.process.pid}"]
        expect(compile_on(daemon.address, *in_mid_call), 3, *stopped)
        expect(compile_on(daemon.address), 3, *stopped)
        expect(daemon.kiln("status"), 3, *stopped)
        expect(compile_on(tcp), 3, "not paused")
        daemon.process.send_signal(signal.SIGCONT)
        expect(compile_on(daemon.address), 0)


def test_a_stopped_on_demand_daemon_is_reported_too() -> None:
    with new_user() as env:
        pid = json.loads(check(KILN, "status", "--json", env=env))["pid"]
        os.kill(pid, signal.SIGSTOP)
        try:
            expect(run(KILN, "compile", "k.mlir", env=env), 3, f"kill -CONT {pid}")
        finally:
            os.kill(pid, signal.SIGCONT)


def test_falling_back_is_asked_for_and_reported() -> None:
    flags = ["--retry-for", 0, "-o", "k.cubin"]
    with new_user() as env:
        expect(compile_on("unix:absent", *flags, env=env), 3)
        assert os.listdir(env["XDG_RUNTIME_DIR"]) == []
        flags.append("--fallback-local")
        expect(
            compile_on("unix:absent", *flags, env=env), 0, "warning: falling back", "unix:absent"
        )
        assert json.loads(compile_on("unix:absent", *flags, "--json", env=env).stdout)["fallback"]
    assert Path("k.cubin").read_bytes().startswith(ELF)


def test_a_token_stays_on_loopback() -> None:
    token = write("token", "\ufeff# For the tests.\r\nsesame\r\n")
    with ScriptedServer(succeed, tcp=True) as server:
        proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}"}
        expect(compile_on(server.address, "--token-file", token, env=proxy), 0)
    assert server.metadata[0]["authorization"] == "Bearer sesame"


def test_tls(tmp_path: Path) -> None:
    ours, other = Authority(tmp_path), Authority(tmp_path, "other")
    server, client = ours.issue("server"), ours.issue("client")
    port = free_port()
    flags = ["--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", ours.cert]

    def attempt(authority: Path, identity: Identity) -> Run:
        env = {"KILN_TLS_CA": authority, "KILN_TLS_CERT": identity.cert}
        flags = ["--tls-key", identity.key, "--retry-for", 0.2]
        return compile_on(f"localhost:{port}", *flags, env=env)

    with Daemon("--listen", f"127.0.0.1:{port}", *flags):
        expect(attempt(ours.cert, client), 0)
        expect(attempt(other.cert, client), 3, "--tls-ca")
        expect(attempt(ours.cert, other.issue("client")), 3, "--tls-cert")
        expect(attempt(ours.cert, Identity(client.cert, server.key)), 3, "--tls-key")
        expect(attempt(write("empty.pem", ""), client), 2, "holds no certificate")
