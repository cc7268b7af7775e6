"""The second attempt, which finds a diagnostic's place, changes nothing else."""

from support.api import pb, request
from support.compiles import compile_text
from support.daemons import KILND, Served
from support.programs import FAULTS, Daemon, wait_until

# The rule sees only assembly, so the addition's line takes a second attempt.
SOURCE = """gpu.module @m {
  gpu.func @k(%m: memref<f64>, %x: f64) kernel {
    %y = arith.addf %x, %x : f64
    memref.store %y, %m[] : memref<f64>
    gpu.return } }"""
POLICY = {"hooks": [{"stage": "ISA", "deny_text": [r"add.*f64"], "severity": "WARNING"}]}


def test_running_out_of_time_leaves_the_first_result() -> None:
    with Served(KILND, "--jobs", 1) as daemon:
        wait_until(daemon.workers, "the worker")
        # The endless job gets the only worker between the two attempts.
        with daemon.frozen():
            call = daemon.client.start(request(SOURCE, policy=POLICY, timeout_seconds=3))
            daemon.wait_for("kiln_workers_busy", 1)
            text = (FAULTS / "amd_huge_vector.mlir").read_bytes()
            endless = daemon.client.start(pb.CompileRequest(input={"name": "in", "content": text}))
            daemon.wait_for("kiln_tasks_queued", 1)
        hurried = call.finish()
        endless.stream.cancel()
        unhurried = daemon.client.compile(SOURCE, policy=POLICY)
    assert hurried.objects == unhurried.objects
    assert [each.line for each in hurried.diagnostics] == [2]
    assert [each.line for each in unhurried.diagnostics] == [3]


def test_the_worker_that_crashed_is_replaced_first() -> None:
    with Served(KILND, "--jobs", 1) as daemon:
        reply = daemon.client.compile(SOURCE.replace("f64", "f128"))
        assert [error.line for error in reply.errors] == [3]
        # The first attempt ends one worker, and the second another.
        daemon.wait_for("kiln_worker_restarts_total", 2)


def test_an_error_after_more_warnings_than_are_shown(daemon: Daemon) -> None:
    kernels = "".join(
        f"gpu.func @k{i}(%m: memref<f32>) kernel {{ gpu.return }}\n" for i in range(120)
    )
    source = SOURCE.replace("f64", "f128").replace("} }", "}\n" + kernels + "}")
    policy = 'hooks { stage: OPTIMIZED kernel: "k" require_text: "absent" severity: WARNING }'
    result = compile_text(daemon, source, "--target", "sm_90", policy=policy)
    assert len(result.diagnostics("warning")) == 100
    assert result.error["line"] == 3 and "arith.addf" in result.error["message"]
