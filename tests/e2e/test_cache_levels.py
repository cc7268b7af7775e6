"""Each level of the cache saves what it should, and no hit differs from a fresh compile."""

import json
import random
import re
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from google.protobuf import text_format
from kiln.v1 import kiln_pb2 as pb
from kiln.v1.policy_pb2 import ISA, Policy
from support import kernels
from support.api import Reply, request
from support.compiles import both_vendors, compile_text, line_of
from support.daemons import KILND, Served

KERNEL = kernels.kernel(random.Random(1), "k")
LLVM = """\
define {convention} void @k(ptr %p, float %x) {{
  %y = fmul float %x, 3.0
  store float %y, ptr %p
  ret void
}}
"""
TIGHT = "hooks { stage: OBJECT max_registers: 1 }"
LOOSE = "hooks { stage: OBJECT max_registers: 255 }"
DUMP = "hooks { stage: OPTIMIZED capture: true }"


def module(name: str, body: str = KERNEL) -> str:
    return f"gpu.module @{name} {{\n{body}}}\n"


def llvm_ir(chip: str) -> str:
    return LLVM.format(convention="ptx_kernel" if chip.startswith("sm_") else "amdgpu_kernel")


def rules(text: str) -> Policy:
    return text_format.Parse(text, Policy())


def stages(reply: Reply) -> set[str]:
    return {each.stage for each in reply.result.timings}


def lookups(reply: Reply, level: str) -> list[str]:
    tiers = [each.cache for each in reply.result.cache_keys if each.level == level]
    return [pb.CacheTier.Name(tier).removeprefix("CACHE_").lower() for tier in tiers]


def content(reply: Reply) -> object:
    """All of a reply that must not depend on the cache."""
    outputs = [
        (each.index, each.module, each.target, each.dump_stage, each.data, list(each.kernels))
        for each in reply.outputs
    ]
    # Units finish in any order.
    diagnostics = sorted(map(str, reply.diagnostics))
    return reply.outcome, sorted(outputs, key=str), diagnostics, list(reply.result.rejected)


@pytest.fixture(scope="module")
def served() -> Iterator[Served]:
    with Served(KILND, "--log-format", "json") as daemon:
        yield daemon


@pytest.fixture
def fresh(served: Served) -> Served:
    served.client.unary("ClearCache")
    return served


@both_vendors
def test_no_change_gives_a_stale_hit_at_any_level(fresh: Served, chip: str) -> None:
    rng = random.Random(2)
    many = kernels.module(rng, kernels=24, steps=20)
    broken = KERNEL.replace("gpu.return", "func.call @nowhere() : () -> ()\ngpu.return")
    broken += "func.func private @nowhere()\n"
    isa = pb.Options(emit=pb.EMIT_ISA)
    assembly = fresh.client.compile(module("a"), chip, options=isa).objects[0].decode()
    sources = [
        ("a.mlir", module("a")),
        ("a.mlir", module("b")),
        ("b.mlir", "\n\n" + module("a")),
        ("a.mlir", module("a") + module("b") + module("c", broken)),
        ("a.mlir", "module @outer {\n" + module("a") + "}"),
        ("a.mlir", module("a", KERNEL.replace("@k", "@other"))),
        ("a.mlir", module("a", KERNEL.replace("ult", "slt"))),
        ("a.mlir", many),
        ("a.mlir", many.replace("ult", "slt", 1)),
        ("c.mlir", module("d", broken)),
        ("a.mlir", "gpu.module {{"),
        ("a.ll", llvm_ir(chip)),
        ("dir/b.ll", llvm_ir(chip)),
        ("a.ll", "\n" + llvm_ir(chip)),
        ("b.ll", llvm_ir(chip).replace("fmul", "fmull")),
        ("a.s", assembly),
        ("dir/b.s", assembly),
        ("a.s", "\n" + assembly),
    ]
    policies = [
        TIGHT,
        LOOSE,
        TIGHT + DUMP,
        DUMP,
        "hooks { stage: OBJECT max_registers: 2 severity: WARNING message: 'mind' }",
        "hooks { stage: OBJECT max_code_bytes: 1 kernel: 'other|k7' capture: false }",
        "hooks { stage: OBJECT max_code_bytes: 1 capture: true }",
        "hooks { stage: MLIR capture: true }",
        "hooks { stage: MLIR deny_text: 'gpu.module @b' }",
        "hooks { stage: ISA deny_text: 'st.global|global_store|flat_store|st.b32' }",
    ]
    options: list[dict[str, Any]] = [
        {},
        {"emit": pb.EMIT_FATBIN},
        {"emit": pb.EMIT_MLIR},
        {"emit": pb.EMIT_BUNDLE},
        {"line_info": True},
        {"opt_level": 1},
        {"assembler_flags": ["--maxrregcount=24"]},
    ]
    changes: list[dict[str, Any]] = [{"policy": rules(text)} for text in policies]
    changes += [{"options": pb.Options(**each)} for each in options]
    changes.append({"policy": rules(TIGHT + DUMP), "options": pb.Options(emit=pb.EMIT_MLIR)})
    jobs = [(name, text, change) for name, text in sources for change in changes]
    outcomes = set()
    for name, text, change in rng.sample(jobs, len(jobs)):
        expected = fresh.client.compile(text, chip, name=name, no_cache=True, **change)
        outcomes.add(expected.outcome)
        for _ in range(2):
            reply = fresh.client.compile(text, chip, name=name, **change)
            assert content(reply) == content(expected), (name, text[:200], change)
        assert not stages(reply)
    assert outcomes == {"SUCCESS", "FAILED"}


@both_vendors
@pytest.mark.parametrize("no_cache", [False, True])
def test_equal_modules_share_one_compile(fresh: Served, chip: str, no_cache: bool) -> None:
    source = "".join(module(name) for name in "abc")
    warn = rules("hooks { stage: LINKED max_instructions: 1 severity: WARNING }")
    tasks = fresh.metric("kiln_tasks_total")
    reply = fresh.client.compile(source, chip, policy=warn, no_cache=no_cache)
    assert fresh.metric("kiln_tasks_total") == tasks + 2
    assert [each.module for each in reply.outputs] == ["a", "b", "c"]
    assert len(set(reply.objects)) == 1
    places = {(each.module, each.line) for each in reply.diagnostics}
    assert places == {(name, line_of(source, f"module @{name}") + 1) for name in "abc"}
    other = fresh.client.compile(module("z"), chip, policy=warn)
    assert (other.tiers, other.outputs[0].module) == (["miss" if no_cache else "memory"], "z")


def test_a_modules_name_counts_where_it_shows(fresh: Served) -> None:
    dump = rules("hooks { stage: MLIR capture: true }")
    reply = fresh.client.compile(module("a") + module("b"), policy=dump)
    dumps = {each.module: each.data for each in reply.outputs if each.dump_stage}
    assert b"gpu.module @a" in dumps["a"] and b"gpu.module @b" in dumps["b"]


@both_vendors
def test_llvm_ir_hits_under_another_name(fresh: Served, chip: str) -> None:
    text = llvm_ir(chip)
    warn = rules("hooks { stage: INITIAL deny_text: 'fmul' severity: WARNING }")
    for name, tier in [("a.ll", "miss"), ("./a.ll", "memory"), ("/other/b.ll", "memory")]:
        reply = fresh.client.compile(text, chip, name=name, policy=warn)
        assert reply.tiers == [tier]
        assert [(each.file, each.line) for each in reply.diagnostics] == [(name, 2)]
    for name in ("first.ll", "second.ll"):
        with_lines = pb.Options(line_info=True, emit=pb.EMIT_ISA)
        assert (
            name.encode()
            in fresh.client.compile(text, chip, name=name, options=with_lines).objects[0]
        )


@both_vendors
def test_the_assemblers_work_is_keyed_by_the_assembly(fresh: Served, chip: str) -> None:
    def assembly(text: str, **fields: Any) -> list[str]:
        reply = fresh.client.compile(text, chip, explain=True, **fields)
        assert content(reply) == content(
            fresh.client.compile(text, chip, **fields | {"no_cache": True})
        )
        return lookups(reply, "assembly")

    text = llvm_ir(chip)
    assert assembly(text, no_cache=True) == []
    assert assembly(text) == ["miss"]
    assert assembly(text.replace("  store", "  %unused = fadd float %x, 1.0\n  store")) == [
        "memory"
    ]
    assert assembly(text, options=pb.Options(emit=pb.EMIT_FATBIN)) == ["memory"]
    assert assembly(text.replace("3.0", "5.0")) == ["miss"]
    if chip == "sm_90":
        assert assembly(text, options=pb.Options(assembler_flags=["--fmad=false"])) == ["miss"]

    call = fresh.client.start(request(text, chip, client_hooks=[ISA], explain=True))
    call.send(hook_reply=pb.HookReply(id=next(call.hook_calls()).id))
    hooked = call.finish()
    assert [each.level for each in hooked.result.cache_keys] == ["assembly"]
    assert lookups(hooked, "assembly") == ["memory"]
    assert hooked.objects == fresh.client.compile(text, chip).objects


@both_vendors
@pytest.mark.parametrize("count", [1, 24], ids=["whole", "divided"])
def test_changing_a_budget_compiles_nothing(fresh: Served, chip: str, count: int) -> None:
    source = kernels.module(random.Random(3), kernels=count, steps=20)
    rejected = fresh.client.compile(source, chip, policy=rules(TIGHT))
    assert len(rejected.errors) == count and not rejected.outputs
    for policy in (LOOSE, ""):
        reply = fresh.client.compile(source, chip, policy=rules(policy))
        assert reply.tiers == ["memory"] and stages(reply) <= {"policy", "read", "OBJECT"}
    assert list(rejected.result.rejected[0].kernels) == list(reply.outputs[0].kernels)
    moved = fresh.client.compile("\n" + source, chip, policy=rules(TIGHT.replace("1", "2")))
    assert [each.line for each in moved.errors] == [each.line + 1 for each in rejected.errors]
    assert "over the limit of 2" in moved.errors[0].message and "optimize" not in stages(moved)


def test_a_figure_that_was_not_counted_breaks_a_budget_from_the_cache(fresh: Served) -> None:
    options = pb.Options(assembler_flags=["-c"])
    reply = fresh.client.compile(module("a"), options=options)
    assert "registers" in reply.outputs[0].kernels[0].unknown_figures
    judged = fresh.client.compile(module("a"), options=options, policy=rules(LOOSE))
    assert "does not count" in judged.errors[0].message and "optimize" not in stages(judged)


def test_an_operators_budget_binds_what_is_cached(tmp_path: Path) -> None:
    file = tmp_path / "operator.policy"
    file.write_text("hooks: []")
    requests: list[dict[str, Any]] = [
        {"policy": rules(DUMP)},
        {"options": pb.Options(emit=pb.EMIT_ISA)},
    ]
    bypass = pb.Options(emit=pb.EMIT_ISA, assembler_flags=["--maxrregcount=24"])
    with Served(KILND, "--policy", file) as daemon:

        def reload(text: str) -> None:
            seen = daemon.log().count("policy reloaded")
            file.write_text(text)
            daemon.process.send_signal(signal.SIGHUP)
            daemon.wait_for_log("policy reloaded", seen + 1)

        assert daemon.client.compile(module("a"), options=bypass).objects
        assert all(daemon.client.compile(module("a"), **each).objects for each in requests)
        reload(LOOSE)
        assert (
            "--maxrregcount" in daemon.client.compile(module("a"), options=bypass).errors[0].message
        )
        assert all(daemon.client.compile(module("a"), **each).objects for each in requests)
        reload(TIGHT)
        for each in requests * 2:
            reply = daemon.client.compile(module("a"), **each)
            assert "operator's max_registers" in reply.errors[0].message
            assert not reply.outputs and "optimize" not in stages(reply)


@both_vendors
def test_a_failure_is_replayed_at_todays_lines(fresh: Served, chip: str) -> None:
    deny = rules("hooks { stage: OPTIMIZED deny_text: 'store' }")
    first = fresh.client.compile(module("a"), chip, policy=deny)
    assert "memref.store" in module("a").splitlines()[first.errors[0].line - 1]
    moved = fresh.client.compile("\n" * 5 + module("b"), chip, name="moved.mlir", policy=deny)
    [error] = moved.errors
    assert (error.file, error.line, error.module) == ("moved.mlir", first.errors[0].line + 5, "b")
    assert stages(moved) <= {"policy", "read"}


def test_missing_files_and_limits_are_never_cached() -> None:
    linking = 'gpu.module @m [#nvvm.target<chip = "sm_90", link = ["absent.bc"]>] {}'
    with Served(KILND, "--max-output-size", "1K") as daemon:
        for _ in range(2):
            message = request(linking)
            del message.targets[:]
            assert daemon.client.start(message).finish().result.missing_files
            reply = daemon.client.compile(module("a"))
            assert reply.outcome == "LIMIT" and "optimize" in stages(reply)


def test_explain_shows_what_made_two_runs_differ(fresh: Served, tmp_path: Path) -> None:
    (tmp_path / "a.mlir").write_text(module("a"))

    def explain(*flags: str) -> list[str]:
        run = fresh.kiln("compile", "a.mlir", "-t", "sm_90", "--explain", *flags, cwd=tmp_path)
        assert run.returncode == 0, run.stderr
        return run.stderr.decode().splitlines()

    first, again, other = explain(), explain(), explain("--fast-math")
    assert [line for line in first if re.match(r"  \w", line)] == [
        "  request: miss",
        "  unit of a for sm_90: miss",
        "  assembly of a for sm_90: miss",
    ]
    assert set(again) - set(first) == {"  request: memory", "  unit of a for sm_90: memory"}
    assert "    options.fast_math = true" in set(other) - set(first)
    assert explain("--no-cache") == ["a.mlir: no cache was asked"]


@both_vendors
def test_explain_shows_the_one_piece_that_an_edit_changes(fresh: Served, chip: str) -> None:
    source = kernels.module(random.Random(4), kernels=40, steps=20)
    assert compile_text(fresh, source, "-t", chip).ok
    edited = source.replace("ult", "slt", 1).replace("module @m", "module @renamed")
    keys = compile_text(fresh, edited, "-t", chip, "--explain").report["cache_keys"]
    pieces = [each["cache"] for each in keys if each["level"] == "piece"]
    assert pieces.count("miss") == 1 and pieces.count("memory") == len(pieces) - 1 > 0


def test_status_sums_the_time_that_hits_have_saved() -> None:
    with Served(KILND) as daemon:
        spent = sum(each.seconds for each in daemon.client.compile(module("a")).result.timings)
        assert daemon.client.info().cache_saved_seconds == 0
        for _ in range(3):
            daemon.client.compile(module("a"))
        assert daemon.client.info().cache_saved_seconds == pytest.approx(3 * spent)
        assert daemon.metric("kiln_cache_saved_seconds_total") == pytest.approx(3 * spent)
        assert f"hits have saved {3 * spent:.1f} s" in daemon.kiln("status").stdout.decode()


def test_the_log_has_chips_stages_and_the_reason(fresh: Served) -> None:
    def logged(text: str, **fields: Any) -> dict[str, Any]:
        reply = fresh.client.compile(text, "sm_90", "gfx942", **fields)
        events = map(json.loads, fresh.log().splitlines())
        [event] = [each for each in events if each.get("request_id") == reply.result.request_id]
        return event

    event = logged(module("a"))
    assert (event["chips"], event["reason"]) == ("gfx942,sm_90", "")
    assert re.search(r"\boptimize:\d\.\d+,.*assemble:", event["stages"])
    assert logged(module("a"), policy=rules(TIGHT))["reason"] == "rejected at OBJECT"
    assert logged("not MLIR")["reason"] == "error in read"
