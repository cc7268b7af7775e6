"""Units that wait for a client's hook, with a fake compiler and under sanitizers."""

from pathlib import Path

import pytest
from kiln.v1 import kiln_pb2 as pb
from kiln.v1.policy_pb2 import ISA, OBJECT
from support.api import Call, Client, request
from support.daemons import UNDER_SANITIZERS, Served
from support.programs import free_port, wait_until

pytestmark = UNDER_SANITIZERS
WAITING = "kiln_tasks_waiting_for_hooks"
# So that no test passes because a hook ran out of time.
PATIENT = ["--max-hook-seconds", 1000]
ISOLATIONS = pytest.mark.parametrize("isolation", ["process", "thread"])


def modules(count: int) -> str:
    return "\n".join(f"m{i} echo" for i in range(count))


def answer_all(call: Call) -> list[bytes]:
    for hook in call.hook_calls():
        call.send(hook_reply=pb.HookReply(id=hook.id))
    return call.finish().objects


@ISOLATIONS
def test_a_waiting_unit_holds_no_cpu_slot(program: Path, isolation: str) -> None:
    with Served(program, "-j1", "--isolation", isolation, *PATIENT) as daemon:
        slow = [daemon.client.start(request("m echo", client_hooks=[ISA])) for _ in range(4)]
        daemon.wait_for(WAITING, 4)
        assert daemon.metric("kiln_workers_busy") == 0
        assert daemon.client.compile("other divide a,b").objects == [b"joined a b"]
        assert [answer_all(call) for call in slow] == [[b"m echo for sm_90"]] * 4


@ISOLATIONS
def test_an_answered_unit_waits_for_a_slot_and_waiting_is_not_running(
    program: Path, isolation: str
) -> None:
    flags = ["-j1", "--isolation", isolation, "--max-job-seconds", 2, *PATIENT]
    with Served(program, *flags) as daemon:
        hooked = daemon.client.start(request("m echo", client_hooks=[ISA]))
        hook = next(hooked.hook_calls())
        # While each of these runs to the time limit, the hooked unit passes it too.
        assert daemon.client.compile("first wait").outcome == "LIMIT"
        second = daemon.client.start(request("second wait"))
        daemon.wait_for("kiln_workers_busy", 1)
        hooked.send(hook_reply=pb.HookReply(id=hook.id))
        assert hooked.finish().objects
        # The second had given up its slot by then.
        assert daemon.metric("kiln_workers_busy") == 0
        assert second.finish().outcome == "LIMIT"


def test_each_client_gets_half_of_what_is_left_and_the_rest_wait(program: Path) -> None:
    other = f"127.0.0.1:{free_port()}"
    flags = ["-j1", "--max-hook-tasks", 4, "--listen", other, *PATIENT]
    with Served(program, *flags) as daemon, Client(other) as second:
        many = daemon.client.start(request(modules(30), client_hooks=[ISA, OBJECT]))
        daemon.wait_for(WAITING, 2)
        assert daemon.client.compile("unhooked echo").objects
        few = second.start(request(modules(3), client_hooks=[ISA]))
        daemon.wait_for(WAITING, 3)
        assert second.compile("unhooked too").objects
        pool = daemon.client.info().pool
        assert (pool.waiting_for_hooks, pool.queued) == (3, 28 + 2)
        assert len(daemon.workers()) <= 1 + 3
        assert len(answer_all(few)) == 3 and len(answer_all(many)) == 30
        wait_until(lambda: len(daemon.workers()) == 1, "the spare workers to leave")
        assert daemon.metric("kiln_worker_restarts_total") == 0


@ISOLATIONS
def test_cancelling_gives_back_the_clients_share(program: Path, isolation: str) -> None:
    flags = ["-j2", "--max-hook-tasks", 1, "--isolation", isolation, *PATIENT]
    with Served(program, *flags) as daemon:
        abandoned = daemon.client.start(request(modules(5), client_hooks=[ISA]))
        daemon.wait_for(WAITING, 1)
        later = daemon.client.start(request(modules(2), client_hooks=[ISA]))
        abandoned.stream.cancel()
        assert len(answer_all(later)) == 2
