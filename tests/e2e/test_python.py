"""The Python package, from the build tree, against a real daemon."""

import multiprocessing
import os
import pickle
import signal
import threading
import typing
from collections.abc import Iterator
from pathlib import Path

import kiln
import pytest
from kiln.v1 import kiln_pb2 as pb
from support.client import BROKEN, ELF, MLIR_OPT, SOFTPLUS, library, linking_module, module, write
from support.daemons import process_status
from support.programs import Daemon, check, wait_until


@pytest.fixture
def client(daemon: Daemon) -> Iterator[kiln.Client]:
    with kiln.Client(daemon.address) as opened:
        yield opened


def bridges() -> list[int]:
    children = [
        int(pid)
        for thread in Path("/proc/self/task").iterdir()
        for pid in (thread / "children").read_text().split()
    ]
    return [pid for pid in children if process_status(pid).get("Name") == "kiln-bridge"]


def test_every_kind_of_source_gives_what_the_cli_gives(client: kiln.Client, daemon: Daemon) -> None:
    bytecode = check(MLIR_OPT, SOFTPLUS, "--emit-bytecode")
    expected = daemon.compile(SOFTPLUS, "-t", "sm_90")
    for source in (SOFTPLUS, SOFTPLUS.read_text(), bytecode, memoryview(bytecode)):
        assert client.compile(source, targets=["sm_90"]).objects[0].data == expected


def test_results_have_every_field_of_the_api(client: kiln.Client, daemon: Daemon) -> None:
    result = client.compile(SOFTPLUS, targets=["sm_90", "gfx942"], dump="optimized", no_cache=True)
    assert [(x.target, x.extension) for x in result.objects] == [
        ("sm_90", "cubin"),
        ("gfx942", "hsaco"),
    ]
    assert "amdgpu_kernel" in result.dumps[1].text and result.timings[0].seconds > 0
    (kernel,) = result.objects[1].kernels
    (reported,) = daemon.report(SOFTPLUS, "-t", "gfx942")["objects"][0]["kernels"]
    assert isinstance(kernel, kiln.Kernel) and kernel.registers == reported["registers"]
    assert set(vars(kernel)) == set(pb.KernelReport.DESCRIPTOR.fields_by_name)
    for record in (result, result.objects[0], kernel, result.timings[0]):
        assert set(typing.get_type_hints(type(record))) <= set(vars(record))
    assert pickle.loads(pickle.dumps(result)) == result
    assert "ELF" not in repr(result)
    assert client.status().address == daemon.address


def test_options_reach_the_compiler(client: kiln.Client, daemon: Daemon) -> None:
    ours = client.compile(SOFTPLUS, targets="sm_80", emit="isa", opt_level=1, flush_to_zero=True)
    assert ours.objects[0].data == daemon.compile(
        SOFTPLUS, "-t", "sm_80", "--emit=isa", "-O1", "--ftz"
    )
    host = client.compile(module(), emit="mlir", mlir={"object_format": "isa"})
    assert "assembly = " in host.objects[0].text


def test_files_start_from_the_current_directory(
    client: kiln.Client, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    for value, folder in [(4711, "é"), (4712, os.fsdecode(b"not utf-8 \xff"))]:
        monkeypatch.chdir(write(tmp_path / folder / "a b.ll", library(value)).parent)
        assert str(value) in client.compile(linking_module("a b.ll"), emit="isa").objects[0].text
        source = write(tmp_path / folder / "k.mlir", linking_module("absent.ll"))
        linked = client.compile(source, targets="sm_90", libraries=["a b.ll"], emit="isa")
        assert str(value) in linked.objects[0].text


def test_errors_are_readable(client: kiln.Client, tmp_path: Path) -> None:
    with pytest.raises(kiln.CompileError, match=r"^dsl\.mlir:2:25: error: .*no\.such") as raised:
        client.compile(BROKEN, targets="sm_90", name="dsl.mlir")
    assert pickle.loads(pickle.dumps(raised.value)).result.diagnostics[0].line == 2
    rule = 'hooks {{ stage: ISA deny_text: "ret" message: "{}" }}'
    with pytest.raises(kiln.CompileError, match="(?s)from text.*from a file"):
        policy = [rule.format("from text"), write(tmp_path / "p", rule.format("from a file"))]
        client.compile(module(), policy=policy)
    for options, cause in [
        ({"fastmath": True}, "fastmath"),
        ({"emit": "exe"}, "EXE"),
        ({"opt_level": "high"}, "high"),
        ({"dump": "ptx"}, "'ptx' is not a stage"),
        ({"policy": "hooks { no: 1 }"}, "policy:1:"),
        ({"libraries": ["absent.bc"]}, "absent.bc"),
    ]:
        with pytest.raises(ValueError, match=cause):
            client.compile(module(), **options)
    with pytest.raises(TypeError, match="not int"):
        client.compile(7)
    with pytest.raises(FileNotFoundError):
        client.compile(tmp_path / "absent.mlir")
    with kiln.Client(f"unix:{tmp_path}/absent", retry_for=0) as lost:
        with pytest.raises(kiln.ServerError, match="absent") as refused:
            lost.compile(module())
    assert refused.value.code == "UNAVAILABLE"


def test_hooks_see_replace_and_reject(client: kiln.Client) -> None:
    seen = []
    hooks = {
        "isa": lambda call: call.text.replace("ret;", "trap;"),
        "object": lambda call: seen.append((call.stage, call.module, call.data[:4])),
    }
    result = client.compile(module("a") + module("b"), hooks=hooks)
    assert result.objects[0].data != client.compile(module("a")).objects[0].data
    assert sorted(seen) == [("object", "a", ELF), ("object", "b", ELF)]

    def reject(call: kiln.HookCall) -> None:
        raise kiln.Reject(f"non, merci: {call.target}")

    with pytest.raises(kiln.CompileError, match="non, merci: sm_90"):
        client.compile(module(), hooks={"isa": reject})
    with pytest.raises(ZeroDivisionError):
        client.compile(module(), hooks={"isa": lambda _: 1 / 0})
    with pytest.raises(TypeError, match="not bool"):
        client.compile(module(), hooks={"isa": lambda _: False})
    wait_until(lambda: client.status().pool.waiting_for_hooks == 0, "the calls to be cancelled")


def test_many_come_as_they_finish(client: kiln.Client) -> None:
    others_done = threading.Event()

    def hold_the_first(call: kiln.HookCall) -> None:
        assert call.module != "first" or others_done.wait(60)

    sources = [module("first"), BROKEN, module("third")]
    results = client.compile_many(sources, jobs=2, hooks={"isa": hold_the_first})
    assert [(i, x.ok) for i, x in (next(results), next(results))] == [(1, False), (2, True)]
    others_done.set()
    assert [(i, x.objects[0].module) for i, x in results] == [(0, "first")]


def test_leaving_early_cancels_and_reads_no_further(client: kiln.Client) -> None:
    sources = (module(f"m{i}") for i in range(1000))
    results = client.compile_many(sources, jobs=3)
    assert next(results)[1].ok
    results.close()
    assert next(sources) == module("m3")
    assert client.compile(module()).ok
    client.close()
    assert bridges() == []


def test_a_bridge_that_dies_is_replaced(client: kiln.Client) -> None:
    def kill(_: kiln.HookCall) -> None:
        (pid,) = bridges()
        os.kill(pid, signal.SIGKILL)

    with pytest.raises(kiln.ServerError, match="cut short"):
        client.compile(module(), hooks={"isa": kill})
    assert client.compile(module()).ok


def test_a_forked_child_has_connections_of_its_own(client: kiln.Client) -> None:
    def child() -> None:
        assert client.compile(module("child")).objects[0].module == "child" and len(bridges()) == 1

    client.compile(module())
    before = bridges()
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert client.compile(module()).ok and bridges() == before
