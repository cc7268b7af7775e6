"""The compile stream, client hooks, metrics and logs, with a fake compiler and under sanitizers."""

import json
from collections.abc import Iterator
from pathlib import Path

import grpc
import pytest
from kiln.v1 import kiln_pb2 as pb
from kiln.v1.policy_pb2 import ISA, OBJECT
from support.api import request
from support.daemons import UNDER_SANITIZERS, Served, failure, http_get
from support.programs import TOOLS, check, free_port, run

pytestmark = UNDER_SANITIZERS


@pytest.fixture(scope="module")
def served(program: Path) -> Iterator[Served]:
    with Served(program, "--jobs", 2, "--log-format", "json") as daemon:
        yield daemon


def test_inputs_and_outputs_pass_4_mib_in_small_responses(served: Served) -> None:
    line = "a big 3000000 " + "y" * 6_000_000
    reply = served.client.compile(f"{line}\nb echo", no_cache=True)
    assert reply.objects == [f"{line} for sm_90".encode() + b"x" * 3_000_000, b"b echo for sm_90"]
    assert max(reply.sizes) <= 2 << 20


def test_each_object_comes_when_it_is_ready(served: Served) -> None:
    call = served.client.start(request("slow wait\nquick echo"))
    assert next(call.stream).outputs[0].module == "quick"
    call.stream.cancel()


def test_outputs_are_numbered_by_module_then_target_and_timings_summed(served: Served) -> None:
    reply = served.client.compile("a echo\nb echo", "x", "y", no_cache=True)
    names = [(each.index, each.module, each.target) for each in reply.outputs]
    assert names == [(0, "a", "x"), (1, "a", "y"), (2, "b", "x"), (3, "b", "y")]
    assert [(each.stage, each.seconds) for each in reply.result.timings] == [("codegen", 4)]


def test_mlir_output_hides_the_units(served: Served) -> None:
    mlir = pb.Options(emit=pb.EMIT_MLIR)
    for text, tier in [("a p\nb p", "miss"), ("a p\nb p", "memory"), ("\na p\nb p", "memory")]:
        reply = served.client.compile(text, options=mlir)
        assert (reply.objects, reply.tiers) == ([b"a p for sm_90\nb p for sm_90\n"], [tier])
    assert served.client.compile("a p\nc p", options=mlir).tiers == ["miss"]
    assert served.client.compile("", options=mlir).objects == [b""]
    assert not served.client.compile("a p\nb fail", options=mlir).outputs


def test_diagnostics_are_capped_and_keep_their_errors(served: Served) -> None:
    reply = served.client.compile("a flood 700\nb flood 700")
    assert len(reply.errors) == 2 and len(reply.diagnostics) == 1003
    assert reply.diagnostics[-1].message == "400 more diagnostics were left out"
    long = served.client.compile("a fail " + "z" * 3_000_000)
    assert max(long.sizes) < 100_000 and long.errors[0].message.endswith("z...")


def test_hooks_of_several_units_are_answered_in_any_order(served: Served) -> None:
    call = served.client.start(request("a big 2500000\nb echo", client_hooks=[ISA]))
    calls = call.hook_calls()
    a, b = sorted([next(calls), next(calls)], key=lambda each: each.module)
    assert (a.stage, len(a.data), b.data) == (ISA, 2_500_023, b"b echo for sm_90")
    call.send(hook_reply=pb.HookReply(id=b.id, replace=b"replaced"))
    call.send(hook_reply=pb.HookReply(id=a.id))
    reply = call.finish()
    assert reply.objects == [a.data, b"replaced"] and max(reply.sizes) <= 2 << 20


def test_hook_results_are_never_cached(served: Served) -> None:
    for verdict, outcome in [({}, "SUCCESS"), ({"reject": "not today"}, "FAILED")]:
        call = served.client.start(request("m hooked", client_hooks=[OBJECT]))
        call.send(hook_reply=pb.HookReply(id=next(call.hook_calls()).id, **verdict))
        reply = call.finish()
        assert reply.outcome == outcome
    assert reply.errors[0].message == "not today"


@pytest.mark.parametrize("isolation", ["process", "thread"])
def test_a_silent_client_holds_no_worker_past_a_deadline(program: Path, isolation: str) -> None:
    with Served(program, "-j1", "--max-hook-seconds", 0.5, "--isolation", isolation) as daemon:
        for timeout, words in [(0, "no answer within 0.5 s"), (0.1, "0.1 s")]:
            silent = request("a echo\nb echo", client_hooks=[ISA], timeout_seconds=timeout)
            reply = daemon.client.start(silent).finish()
            assert reply.outcome == "LIMIT" and words in reply.errors[0].message
        closed = daemon.client.start(request("m echo", client_hooks=[ISA]))
        closed.close()
        assert "without answering" in closed.finish().errors[0].message
        assert daemon.client.compile("m echo").objects


def test_messages_out_of_order_are_refused(served: Served) -> None:
    empty, reply_first = served.client.start(None), served.client.start(None)
    empty.close()
    reply_first.send(hook_reply=pb.HookReply(id=1))
    twice, unknown = [served.client.start(request("m a", client_hooks=[ISA])) for _ in range(2)]
    twice.send(request=request("m echo"))
    unknown.send(hook_reply=pb.HookReply(id=99))
    for call in (empty, reply_first, twice, unknown):
        assert failure(call.finish).code() == grpc.StatusCode.INVALID_ARGUMENT
    served.wait_for("kiln_workers_busy", 0)


def test_a_client_can_pin_the_toolchain(served: Served) -> None:
    fingerprint = served.client.info().toolchain.fingerprint
    assert served.client.compile("m pinned", toolchain_fingerprint=fingerprint).objects
    status = failure(lambda: served.client.compile("m pinned", toolchain_fingerprint="other"))
    assert status.code() == grpc.StatusCode.FAILED_PRECONDITION and fingerprint in status.details()


def test_health_and_reflection_serve_a_stock_client(program: Path) -> None:
    address = f"127.0.0.1:{free_port()}"
    grpcurl = [TOOLS / "grpcurl", "-plaintext"]
    with Served(program, "--listen", address) as daemon:
        assert b"kiln.v1.Compiler" in check(*grpcurl, address, "list")
        info = json.loads(check(*grpcurl, address, "kiln.v1.Compiler/GetInfo"))
        assert info["pid"] == daemon.process.pid and info["limits"]["max_job_seconds"] == 120
        assert daemon.client.unary("/grpc.health.v1.Health/Check") == b"\x08\x01"
        assert http_get(daemon.http_port, "/readyz") == (200, "ok\n")
        assert http_get(daemon.http_port, "/other")[0] == 404
        rival = run(program, "--listen", address, "--no-cache")
        assert rival.returncode == 1 and b"is the port in use" in rival.stderr


def test_metrics_count_outcomes_stages_and_tiers(program: Path) -> None:
    with Served(program) as daemon:
        for text in ["m echo", "m echo", "m echo", "m fail", "m crash"]:
            daemon.client.compile(text)
        expected = {
            'kiln_requests_total{outcome="success"}': 3,
            'kiln_requests_total{outcome="failed"}': 1,
            'kiln_requests_total{outcome="crashed"}': 1,
            "kiln_request_seconds_count": 5,
            'kiln_stage_seconds_sum{stage="codegen"}': 2,
            'kiln_cache_hits_total{tier="memory"}': 2,
            'kiln_cache_misses_total{tier="disk"}': 2,
            "kiln_worker_restarts_total": 1,
            "kiln_tasks_queued": 0,
        }
        assert {series: daemon.metric(series) for series in expected} == expected


def test_logs_are_json_with_the_request_id_and_no_module_text(served: Served) -> None:
    name = 'é "quoted"\nname'
    reply = served.client.compile("m fail trade-secret", name=name)
    events = [json.loads(line) for line in served.log().splitlines()]
    [event] = [each for each in events if each.get("request_id") == reply.result.request_id]
    assert (event["event"], event["outcome"], event["input"]) == ("compile", "failed", name)
    assert "trade-secret" not in served.log()
