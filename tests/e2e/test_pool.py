"""Workers, limits, fairness and lifecycle, with a fake compiler and under sanitizers."""

import os
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from kiln.v1 import kiln_pb2 as pb
from support.api import Client, request
from support.daemons import UNDER_SANITIZERS, Served, failure, http_get, is_alive, process_status
from support.programs import free_port, run, wait_until

pytestmark = UNDER_SANITIZERS
ISOLATIONS = ["process", "thread"]


@pytest.fixture(scope="module")
def served(program: Path) -> Iterator[Served]:
    with Served(program, "--jobs", 2) as daemon:
        yield daemon


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_1000_concurrent_jobs_name_only_their_own_source(program: Path, isolation: str) -> None:
    def check(job: int) -> None:
        # Jobs share units, and so flights and cache entries, but no file name or line.
        verb = ["warn", "fail", "warn", "echo"][job % 4]
        unit = f"m {verb} {job % 28}"
        targets = ["sm_90", "gfx942"][: 1 + (job % 3 == 0)]
        reply = daemon.client.compile("\n" * job + unit, *targets, name=f"job{job}.mlir")
        places = [(each.file, each.line) for each in reply.diagnostics]
        assert places == [(f"job{job}.mlir", job + 1)] * len(targets) * (verb != "echo")
        if verb == "fail":
            assert reply.outcome == "FAILED"
        else:
            assert reply.objects == [f"{unit} for {target}".encode() for target in targets]

    with Served(program, "--jobs", 4, "--isolation", isolation) as daemon:
        with ThreadPoolExecutor(100) as threads:
            list(threads.map(check, range(1000)))


def test_a_crash_reports_stage_signal_and_last_words(served: Served) -> None:
    restarts = served.client.info().pool.worker_restarts
    [error] = served.client.compile("m crash no-way").errors
    assert (error.stage, error.module, error.target) == ("codegen", "m", "sm_90")
    assert "SIGABRT" in error.message and error.message.endswith("LLVM ERROR: \ufffd no-way")
    assert len(error.message) < 4096 and "no-way" not in served.log()
    assert served.client.info().pool.worker_restarts == restarts + 1


def test_other_units_outlive_a_crash_and_report_their_errors(served: Served) -> None:
    reply = served.client.compile("a crash\nb fail why\nc echo")
    assert reply.outcome == "CRASHED"
    assert sorted(error.module for error in reply.errors) == ["a", "b"]
    assert [output.module for output in reply.outputs] == ["c"]


def test_an_error_is_never_a_success(served: Served) -> None:
    assert served.client.compile("m lie oops").outcome == "FAILED"


def test_a_tainted_worker_is_replaced_and_its_result_not_cached(served: Served) -> None:
    restarts = served.metric("kiln_worker_restarts_total")
    for done in (1, 2):
        assert served.client.compile("m taint").tiers == ["miss"]
        served.wait_for("kiln_worker_restarts_total", restarts + done)


def test_no_job_notices_the_death_of_idle_workers(served: Served) -> None:
    wait_until(lambda: len(served.workers()) == 2, "both workers")
    for pid in served.workers():
        os.kill(pid, signal.SIGKILL)
    assert len(served.client.compile("a echo idle\nb echo idle").objects) == 2
    wait_until(lambda: len(served.workers()) == 2, "both to be replaced")


def test_workers_are_confined(program: Path, tmp_path: Path) -> None:
    file = tmp_path / "file"
    file.touch()
    with Served(program, "--isolation", "thread") as free:
        [abilities] = free.client.compile(f"m abilities {file}").objects
        assert abilities == b"can: read write stat socket kill environment fork thread"
        assert free.client.info().pool.sandbox == "none"
    with Served(program, "--jobs", 1) as daemon:
        [worker] = daemon.workers()
        assert sorted(os.listdir(f"/proc/{worker}/fd")) == ["0", "1", "2", "3"]
        assert process_status(worker)["NoNewPrivs"] == "1"
        assert daemon.client.info().pool.sandbox.endswith(", seccomp")
        assert daemon.client.compile(f"m abilities {file}").objects == [b"can: thread"]


def test_workers_die_with_the_daemon(program: Path) -> None:
    with Served(program, "--jobs", 1) as daemon:
        [worker] = daemon.workers()
        call = daemon.client.start(request("m hang"))
        daemon.wait_for("kiln_workers_busy", 1)
        daemon.process.kill()
        daemon.process.wait()
        wait_until(lambda: not is_alive(worker), "the worker to die")
        assert failure(call.finish).code() == grpc.StatusCode.UNAVAILABLE


def test_workers_that_cannot_start_are_retried_with_back_off(program: Path, tmp_path: Path) -> None:
    (tmp_path / "broken.bc").write_text("fatal")
    flags = ["--listen", f"unix:{tmp_path}/s", "--no-cache", "--jobs", 1]
    result = run(program, *flags, "--library-dir", tmp_path)
    log = result.stderr.decode()
    assert result.returncode == 1 and "failed its trial compile" in log and "SIGABRT" in log
    delays = [float(line.split("=")[-1]) for line in log.splitlines() if "retry_seconds" in line]
    assert delays[:4] == [0.02, 0.04, 0.08, 0.16]
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_the_time_limit_ends_a_hang(program: Path, isolation: str) -> None:
    with Served(program, "-j2", "--max-job-seconds", 0.5, "--isolation", isolation) as daemon:
        reply = daemon.client.compile("m hang")
        assert reply.outcome == "LIMIT" and "time limit of 0.5 s" in reply.errors[0].message
        assert (reply.errors[0].stage, reply.errors[0].module) == ("codegen", "m")
        assert daemon.client.compile("m echo").objects


def test_time_in_the_queue_counts_only_against_a_timeout(program: Path) -> None:
    with Served(program, "--jobs", 1, "--max-job-seconds", 1) as daemon:
        calls = [daemon.client.start(request(f"m{i} sleep 300")) for i in range(5)]
        daemon.wait_for("kiln_requests_in_flight", 5)
        [error] = daemon.client.compile("late echo", timeout_seconds=0.05).errors
        assert error.stage == "queue" and "0.05 s" in error.message
        assert all(call.finish().objects for call in calls)


@pytest.mark.parametrize(("isolation", "verb"), [("process", "hang"), ("thread", "wait")])
def test_timeouts_and_cancellation_stop_the_work(program: Path, isolation: str, verb: str) -> None:
    with Served(program, "--jobs", 1, "--isolation", isolation) as daemon:
        assert daemon.client.compile(f"m {verb}", timeout_seconds=0.2).outcome == "LIMIT"
        daemon.wait_for("kiln_workers_busy", 0)
        late = daemon.client.start(request(f"m {verb}"), timeout=0.2)
        assert failure(late.finish).code() == grpc.StatusCode.DEADLINE_EXCEEDED
        daemon.wait_for("kiln_workers_busy", 0)
        call = daemon.client.start(request(f"a {verb}\nb {verb}\nc {verb}"))
        daemon.wait_for("kiln_tasks_queued", 2)
        call.stream.cancel()
        assert daemon.client.compile("m echo").objects


def test_memory_limit_and_recycling(program: Path) -> None:
    with Served(program, "--jobs", 1, "--max-job-memory", "400M") as daemon:
        reply = daemon.client.compile("m leak 4000")
        assert reply.outcome == "LIMIT" and "memory limit of 400 MiB" in reply.errors[0].message
        # ThreadSanitizer's shadow multiplies what is touched.
        for job in range(8):
            assert daemon.client.compile(f"m{job} leak 30").objects
        daemon.wait_for_log("memory growth")


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_tasks_of_interleaved_requests_each_get_their_own_job(
    program: Path, isolation: str
) -> None:
    def check(job: int) -> None:
        mark = f"{job:08}".encode()
        library = pb.File(content=mark * [1, 5000][job % 3 > 0])
        reply = daemon.client.compile("a library\nb library\nc library", libraries=[library])
        assert reply.objects == [mark] * 3

    with Served(program, "--jobs", 2, "--isolation", isolation) as daemon:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(check, range(100)))


def test_a_replaced_worker_is_sent_the_job_again(program: Path) -> None:
    with Served(program, "--jobs", 1) as daemon:
        library = pb.File(content=b"x" * 5000)
        reply = daemon.client.compile("a library\nb crash\nc library", libraries=[library])
        assert [output.data for output in reply.outputs] == [b"x" * 8] * 2


def test_size_limits(program: Path) -> None:
    with Served(program, "--max-request-size", "64K", "--max-output-size", "1M") as daemon:
        status = failure(lambda: daemon.client.compile("\n" * 70_000))
        assert status.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "65536" in status.details()
        assert "kiln-retry-after-ms" not in dict(status.trailing_metadata())
        assert daemon.client.compile("a big 600000").objects
        reply = daemon.client.compile("a big 600000\nb big 600000")
        assert reply.outcome == "LIMIT" and "--max-output-size" in reply.errors[0].message


@pytest.mark.parametrize("limit", ["--max-queued-requests=8", "--max-queued-size=85K"])
def test_a_flood_leaves_room_and_turns_for_others(program: Path, limit: str) -> None:
    other = f"127.0.0.1:{free_port()}"
    with Served(program, "--jobs", 1, "--listen", other, limit) as daemon, Client(other) as meek:
        padding = "\n" * 10_000
        flood = []
        with daemon.frozen():
            for job in range(4):
                flood.append(daemon.client.start(request(f"{padding}m echo", name=f"flood{job}")))
                daemon.wait_for("kiln_tasks_queued", job)
                daemon.wait_for("kiln_workers_busy", 1)
            status = failure(lambda: daemon.client.compile(padding * 2))
            assert status.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert limit.partition("=")[0] in status.details()
            assert int(dict(status.trailing_metadata())["kiln-retry-after-ms"]) > 0
            single = meek.start(request(f"{padding}m echo", name="meek"))
            daemon.wait_for("kiln_tasks_queued", 4)
        assert all(call.finish().objects for call in [*flood, single])
        assert daemon.log().index("input=meek") < daemon.log().index("input=flood2")


def test_a_slow_reader_holds_no_worker(program: Path) -> None:
    with Served(program, "--jobs", 1) as daemon, Client(daemon.address) as slow:
        unread = slow.start(request("a big 20000000\nb big 20000000"))
        daemon.wait_for('kiln_requests_total{outcome="success"}', 1)
        assert daemon.client.compile("m echo").objects
        assert daemon.metric("kiln_request_bytes_in_flight") > 10_000_000
        assert [len(data) // 1000 for data in unread.finish().objects] == [20000, 20000]


def test_stalled_and_dead_clients_are_dropped(program: Path) -> None:
    with Served(program, "--max-stall-seconds", 0.3, "--keepalive-seconds", 1) as daemon:
        assert failure(daemon.client.start(None).finish).code() == grpc.StatusCode.CANCELLED
        unread = daemon.client.start(request("m big 40000000"))
        daemon.wait_for('kiln_requests_total{outcome="success"}', 1)
        daemon.wait_for("kiln_requests_in_flight", 0)
        assert failure(unread.finish).code() == grpc.StatusCode.CANCELLED
        with socket.socket(socket.AF_UNIX) as dead:
            dead.settimeout(60)
            dead.connect(daemon.address.removeprefix("unix:"))
            # HTTP/2's preface and an empty SETTINGS frame, and then no answer to any ping.
            dead.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))
            while dead.recv(4096):
                pass


@pytest.mark.parametrize("how", ["signal", "call"])
def test_stopping_frees_the_socket_and_then_drains(program: Path, how: str) -> None:
    with Served(program, "--jobs", 1) as daemon:
        with daemon.frozen():
            call = daemon.client.start(request("a echo\nb echo"))
            daemon.wait_for("kiln_workers_busy", 1)
            if how == "signal":
                # As systemd does, to every process of the service.
                for pid in [*daemon.workers(), daemon.process.pid]:
                    os.kill(pid, signal.SIGTERM)
            else:
                daemon.client.unary("Shutdown")
            daemon.wait_for_log("draining")
            assert http_get(daemon.http_port, "/readyz")[0] == 503
            assert http_get(daemon.http_port, "/healthz")[0] == 200
            assert daemon.client.unary("/grpc.health.v1.Health/Check") == b"\x08\x02"
            refused = failure(lambda: daemon.client.compile("m echo"))
            assert refused.code() == grpc.StatusCode.UNAVAILABLE
            successor = Served(program, "--listen", daemon.address)
        with successor:
            assert len(call.finish().objects) == 2
            assert daemon.process.wait(60) == 0
            with Client(daemon.address) as client:
                assert client.info().pid == successor.process.pid


def test_idle_exit_waits_for_work_and_flushes_the_cache(program: Path, tmp_path: Path) -> None:
    with Served(program, "--idle-exit", 1, "--cache-dir", tmp_path) as daemon:
        assert daemon.client.compile("m sleep 1500").tiers == ["miss"]
        assert daemon.process.wait(60) == 0
        assert not (daemon.dir / "socket").exists()
    with Served(program, "--cache-dir", tmp_path) as daemon:
        assert daemon.client.compile("m sleep 1500").tiers == ["disk"]


def test_the_socket_is_private_and_never_taken_from_its_owner(served: Served) -> None:
    path = served.dir / "socket"
    assert path.stat().st_mode & 0o777 == 0o600
    rival = [served.process.args[0], "--no-cache", "--listen"]
    for _ in ("with the lock file", "without it"):
        result = run(*rival, served.address)
        assert result.returncode == 1 and b"in use by a running server" in result.stderr
        Path(f"{path}.lock").unlink()
    result = run(*rival, f"unix:{served.dir}/log")
    assert result.returncode == 1 and b"is not a socket" in result.stderr
    with Client(served.address) as client:
        assert client.info().pid == served.process.pid


def test_a_stale_socket_is_replaced(program: Path, tmp_path: Path) -> None:
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(tmp_path / "s"))
    with Served(program, "--listen", f"unix:{tmp_path}/s"), Client(f"unix:{tmp_path}/s") as client:
        assert client.compile("m echo").objects
