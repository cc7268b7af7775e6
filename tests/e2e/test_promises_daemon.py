"""What docs/daemon.md and docs/security.md say, where no other test shows it."""

import os
import re
import signal
from pathlib import Path

import grpc
import pytest
from kiln.v1 import kiln_pb2 as pb
from kiln.v1.policy_pb2 import ISA
from support.api import Client, request
from support.certificates import Authority
from support.client import expect, module, write
from support.daemons import KILND, SANITIZED, Served, failure
from support.programs import TOOLS, check, free_port, run, wait_until

Code = grpc.StatusCode
# So that no hook runs out of time on a loaded machine.
PATIENT = ["--max-hook-seconds", 1000]


@pytest.mark.parametrize("flags", ["--no-such-flag", "--jobs=many", "--cache-size=1X"])
def test_a_usage_error_is_status_2(flags: str) -> None:
    expect(run(KILND, flags), 2, flags.partition("=")[0])


def test_the_default_number_of_workers_follows_the_affinity() -> None:
    cpu = min(os.sched_getaffinity(0))
    usage = check("taskset", "--cpu-list", cpu, KILND, "--help")
    assert re.search(rb"--jobs N(=1| \[1\])\s", usage)


def test_version_gives_the_fingerprint_and_one_unit_is_one_task() -> None:
    with Served(KILND, "--jobs", 5, "--isolation", "thread") as daemon:
        info = daemon.client.info()
        assert info.limits.max_hook_tasks == 10
        assert info.toolchain.fingerprint in check(KILND, "--version").decode()
        tasks = daemon.metric("kiln_tasks_total")
        assert daemon.client.compile(module()).objects
        assert daemon.metric("kiln_tasks_total") == tasks + 1
        assert f"client=pid:{os.getpid()} " in daemon.log()


@pytest.mark.parametrize(
    ("flag", "tiers", "second"),
    [("--no-cache", [], "miss"), ("--cache-size=0", [pb.CACHE_MEMORY], "memory")],
)
def test_turning_tiers_off(flag: str, tiers: list[int], second: str) -> None:
    with Served(KILND, "--jobs", 1, flag) as daemon:
        assert [daemon.client.compile(module()).tiers for _ in "12"] == [["miss"], [second]]
        assert [cache.tier for cache in daemon.client.info().caches] == tiers
        daemon.stop()
        assert not (daemon.dir / "cache").exists()


def test_the_cache_is_under_xdg_cache_home(tmp_path: Path) -> None:
    env = {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path / "home")}
    check(KILND, "-j1", "--listen", "unix:s", "--idle-exit", 0.01, env=env, cwd=tmp_path)
    assert (tmp_path / "kiln/cache-1.sqlite").exists()


def test_the_first_sigint_drains_and_the_second_cancels() -> None:
    with Served(KILND, "--jobs", 1, *PATIENT) as daemon:
        calls = [daemon.client.start(request(module(), client_hooks=[ISA])) for _ in range(2)]
        hook, _ = (next(call.hook_calls()) for call in calls)
        daemon.process.send_signal(signal.SIGINT)
        daemon.wait_for_log("draining")
        calls[0].send(hook_reply=pb.HookReply(id=hook.id))
        assert calls[0].finish().objects
        daemon.process.send_signal(signal.SIGINT)
        assert failure(calls[1].finish).code() in (Code.CANCELLED, Code.UNAVAILABLE)
        assert daemon.process.wait(60) == 0


def test_a_request_keeps_the_policy_that_it_started_with(tmp_path: Path) -> None:
    policy = write(tmp_path / "policy", "hooks: []")
    with Served(KILND, "--jobs", 1, "--policy", policy, *PATIENT) as daemon:
        call = daemon.client.start(request(module(), client_hooks=[ISA]))
        hook = next(call.hook_calls())
        write(policy, "hooks { stage: OBJECT max_code_bytes: 1 }")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("policy reloaded")
        call.send(hook_reply=pb.HookReply(id=hook.id))
        assert call.finish().objects
        assert daemon.client.compile(module()).outcome == "FAILED"
        assert "hooks=1" in daemon.log().partition("policy reloaded")[2]


def test_a_full_log_file_is_rotated_and_one_is_kept(tmp_path: Path) -> None:
    log, old = tmp_path / "log", write(tmp_path / "log.1", "older")
    log.touch()
    os.truncate(log, 16 << 20)
    with Served(KILND, "--jobs", 1, "--log-file", log) as daemon:
        request_id = daemon.client.compile(module()).result.request_id
        assert request_id in log.read_text() and request_id not in daemon.log()
    assert old.stat().st_size == 16 << 20 and len(list(tmp_path.iterdir())) == 2


def test_requests_are_logged_only_at_level_info(tmp_path: Path) -> None:
    empty = write(tmp_path / "policy", "")
    with Served(KILND, "--jobs", 1, "--log-level", "warning", "--policy", empty) as daemon:
        assert daemon.client.compile(module()).objects
        daemon.stop()
        assert "has no hooks" in daemon.log() and " info " not in daemon.log()


def test_a_busy_refusal_is_counted_but_not_logged() -> None:
    with Served(KILND, "--jobs", 1, "--max-queued-requests", 1, *PATIENT) as daemon:
        call = daemon.client.start(request(module(), client_hooks=[ISA]))
        hook = next(call.hook_calls())
        assert failure(lambda: daemon.client.compile(module())).code() == Code.RESOURCE_EXHAUSTED
        daemon.wait_for('kiln_requests_total{outcome="busy"}', 1)
        call.send(hook_reply=pb.HookReply(id=hook.id))
        assert call.finish().objects and daemon.log().count("request_id=") == 1


def test_a_unit_at_a_limit_stops_the_others() -> None:
    flags = ["--jobs", 2, "--max-job-memory", "400M", "--max-job-seconds", 1000]
    with Served(SANITIZED[0], *flags) as daemon:
        (error,) = daemon.client.compile("a hang\nb leak 4000").errors
        assert error.module == "b" and "memory limit" in error.message
        daemon.wait_for("kiln_workers_busy", 0)


def test_unread_outputs_that_overfill_the_queue_are_dropped_early() -> None:
    flags = ["--jobs", 1, "--no-cache", "--max-queued-size", "1M", "--max-stall-seconds", 1000]
    with Served(SANITIZED[0], *flags) as daemon:
        unread = daemon.client.start(request("m big 40000000"))
        daemon.wait_for('kiln_requests_total{outcome="success"}', 1)
        daemon.wait_for("kiln_requests_in_flight", 0)
        assert failure(unread.finish).code() == Code.CANCELLED


def test_a_certificate_and_a_token_are_both_needed_except_for_probes(tmp_path: Path) -> None:
    ca, address = Authority(tmp_path), f"127.0.0.1:{free_port()}"
    server, user = ca.issue("server"), ca.issue("user")
    tokens = write(tmp_path / "tokens", "sesame")
    flags = ["--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", ca.cert]
    anonymous = grpc.ssl_channel_credentials(ca.cert.read_bytes())
    certified = grpc.ssl_channel_credentials(
        ca.cert.read_bytes(), user.key.read_bytes(), user.cert.read_bytes()
    )

    def status(credentials: grpc.ChannelCredentials, token: str) -> Code:
        with Client(address, credentials, token) as client:
            try:
                client.info()
            except grpc.RpcError as error:
                return error.code()
        return Code.OK

    with Served(KILND, "--jobs", 1, "--listen", address, "--token-file", tokens, *flags):
        assert status(certified, "sesame") == Code.OK
        assert status(certified, "") == Code.UNAUTHENTICATED
        assert status(anonymous, "sesame") == Code.UNAVAILABLE
        with Client(address, certified) as client:
            assert client.unary("/grpc.health.v1.Health/Check") == b"\x08\x01"
        identity = ["-cacert", ca.cert, "-cert", user.cert, "-key", user.key]
        assert b"kiln.v1.Compiler" in check(TOOLS / "grpcurl", *identity, address, "list")
        write(tokens, "")
        wait_until(lambda: status(certified, "sesame") == Code.UNAUTHENTICATED, "the revocation")
        assert status(certified, "") == Code.UNAUTHENTICATED
