"""Units that are divided into pieces and joined, with a fake compiler and under sanitizers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kiln.v1 import kiln_pb2 as pb
from kiln.v1.policy_pb2 import MLIR
from support.api import Client, Reply, request
from support.daemons import UNDER_SANITIZERS, Served
from support.programs import free_port

pytestmark = UNDER_SANITIZERS
# A unit is compiled by its Split task if it is alone, and by a task of its own if not.
ALONE_OR_NOT = pytest.mark.parametrize("rest", ["", "\nother echo"], ids=["alone", "one_of_two"])


@pytest.fixture(scope="module")
def served(program: Path) -> Iterator[Served]:
    with Served(program, "--jobs", 2) as daemon:
        yield daemon


@pytest.fixture
def fresh(served: Served) -> Served:
    served.wait_for("kiln_workers_busy", 0)
    served.client.unary("ClearCache")
    return served


def work(reply: Reply) -> tuple[float, float]:
    """How many pieces and joins ran for a request: each reports one second."""
    seconds = {each.stage: each.seconds for each in reply.result.timings}
    return seconds.get("assemble", 0), seconds.get("package", 0)


@ALONE_OR_NOT
def test_pieces_are_joined_in_order_and_the_unit_is_cached(fresh: Served, rest: str) -> None:
    reply = fresh.client.compile(f"m divide sleep:50,b,c{rest}")
    assert (reply.objects[0], work(reply)) == (b"joined sleep:50 b c", (3, 1))
    assert (reply.result.timings[0].stage, reply.result.timings[0].seconds) == (
        "codegen",
        1 + bool(rest),
    )
    moved = fresh.client.compile(f"\n\nm divide sleep:50,b,c{rest}")
    assert (moved.objects, moved.tiers[0], work(moved)) == (reply.objects, "memory", (0, 0))
    assert [(each.message, each.line) for each in moved.diagnostics] == [("divided", 3)]


def test_a_piece_is_keyed_by_itself_alone(fresh: Served) -> None:
    assert work(fresh.client.compile("m divide a,b,c")) == (3, 1)
    assert work(fresh.client.compile("m divide a,edited,c")) == (1, 1)
    assert work(fresh.client.compile("m divide a,b,c", "sm_80")) == (3, 1)
    linked = fresh.client.compile("m divide a,b,job", libraries=[pb.File(content=b"library")])
    limits = b"max_nesting_depth: 1000 max_output_bytes: 536870912"
    assert (linked.objects, work(linked)) == ([b"joined a b " + limits + b" with library"], (1, 1))


def test_requests_that_share_nothing_neither_read_nor_store_pieces(fresh: Served) -> None:
    for stored in (False, True):
        assert work(fresh.client.compile("m divide a,a", no_cache=True)) == (2, 1)
        call = fresh.client.start(request("m divide a,a", client_hooks=[MLIR]))
        call.send(hook_reply=pb.HookReply(id=next(call.hook_calls()).id))
        assert work(call.finish()) == (2, 1)
        assert (fresh.client.cache("memory").entries > 0) == stored
        fresh.client.compile("m divide a,a")


def test_failed_and_crashed_pieces_reach_the_join(fresh: Served) -> None:
    for name, pieces in [("m", 2), ("n", 0)]:
        reply = fresh.client.compile(f"{name} divide fail,a")
        assert (reply.objects, work(reply)) == ([b"joined OUTCOME_FAILED a"], (pieces, 1))
    # A crash can be chance, so what is joined after one is not cached either.
    for _ in range(2):
        reply = fresh.client.compile("m divide a,crash,taint")
        assert (reply.objects, work(reply)) == ([b"joined a OUTCOME_CRASHED taint"], (1, 1))


def test_a_join_that_divides_again_is_a_failure(fresh: Served) -> None:
    assert fresh.client.compile("again divide a,b").outcome == "FAILED"


@ALONE_OR_NOT
def test_a_piece_at_a_limit_ends_the_unit(program: Path, rest: str) -> None:
    with Served(program, "--jobs", 1, "--max-job-seconds", 0.5) as daemon:
        reply = daemon.client.compile(f"m divide hang,a,b{rest}")
        [error] = reply.errors
        assert (reply.outcome, error.stage, error.module) == ("LIMIT", "assemble", "m")
        assert "--max-job-seconds" in error.message and work(reply) == (0, 0)


@ALONE_OR_NOT
def test_pieces_run_side_by_side_and_stop_with_the_request(fresh: Served, rest: str) -> None:
    text = f"m divide wait:1,wait:2,wait:3{rest}"
    call = fresh.client.start(request(text))
    fresh.wait_for("kiln_tasks_queued", 1)
    fresh.wait_for("kiln_workers_busy", 2)
    call.stream.cancel()
    fresh.wait_for("kiln_workers_busy", 0)
    assert fresh.metric("kiln_tasks_queued") == 0
    # The other unit then runs again, and its last stage must not be the one that is named.
    # On a busy machine, a short deadline can pass before the pieces have started.
    for seconds in (1, 4, 16, 64):
        fresh.client.unary("ClearCache")
        [error] = fresh.client.compile(text, timeout_seconds=seconds).errors
        fresh.wait_for("kiln_workers_busy", 0)
        if error.stage == "assemble":
            break
    assert error.stage == "assemble" and "deadline" in error.message


@ALONE_OR_NOT
def test_equal_units_and_pieces_share_a_run_that_outlives_its_first_caller(
    program: Path, tmp_path: Path, rest: str
) -> None:
    with Served(program, "--jobs", 2, "--isolation", "thread") as daemon:
        slow = f"await:{tmp_path}/go"
        first = daemon.client.start(request(f"m divide {slow},a{rest}"))
        daemon.wait_for('kiln_stage_seconds_count{stage="assemble"}', 1)
        same_unit = daemon.client.start(request(f"\nm divide {slow},a"))
        daemon.wait_for("kiln_tasks_shared_total", 1)
        same_piece = daemon.client.start(request(f"n divide a,{slow}"))
        daemon.wait_for("kiln_tasks_shared_total", 2)
        first.stream.cancel()
        daemon.wait_for("kiln_requests_in_flight", 2)
        (tmp_path / "go").touch()
        assert same_unit.finish().objects == [f"joined {slow} a".encode()]
        assert same_piece.finish().objects == [f"joined a {slow}".encode()]
        assert daemon.metric('kiln_stage_seconds_count{stage="assemble"}') == 2
        assert daemon.metric('kiln_stage_seconds_count{stage="package"}') == 2


def test_a_shared_unit_takes_the_turns_of_each_caller(program: Path, tmp_path: Path) -> None:
    other = f"127.0.0.1:{free_port()}"
    flags = ["--jobs", 1, "--isolation", "thread", "--listen", other]
    with Served(program, *flags) as daemon, Client(other) as second:
        text = f"m divide await:{tmp_path}/go,a"
        first = daemon.client.start(request(text))
        daemon.wait_for("kiln_tasks_queued", 1)
        # The Join will be behind all of these in the first client's line.
        flood = [daemon.client.start(request(f"f{i} sleep 1", name=f"flood{i}")) for i in range(9)]
        daemon.wait_for("kiln_tasks_queued", 10)
        shared = second.start(request(text, name="in.mlir"))
        daemon.wait_for("kiln_tasks_shared_total", 1)
        (tmp_path / "go").touch()
        assert all(call.finish().objects for call in [first, shared, *flood])
        assert daemon.log().rindex("input=in.mlir") < daemon.log().rindex("input=flood")


@pytest.mark.parametrize("isolation", ["process", "thread"])
def test_many_requests_share_pieces_while_some_give_up(program: Path, isolation: str) -> None:
    def check(job: int) -> None:
        pieces = [f"p{(job + i) % 40}" for i in range(1 + job % 7)]
        text = "\n" * (job % 3) + f"m divide {','.join(pieces)}"
        timeout = 0.002 * (job % 5 == 0)
        reply = daemon.client.compile(text, *["x", "y"][: 1 + job % 2], timeout_seconds=timeout)
        if not (timeout and reply.outcome == "LIMIT"):
            assert reply.objects == [" ".join(["joined", *pieces]).encode()] * (1 + job % 2)

    with Served(program, "--jobs", 3, "--isolation", isolation) as daemon:
        with ThreadPoolExecutor(30) as threads:
            list(threads.map(check, range(400)))
