"""`kiln --persistent_worker`, spoken to as Bazel speaks to it."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from google.protobuf import descriptor_pb2, json_format, message_factory
from support.client import (
    BROKEN,
    ELF,
    KILN,
    expect,
    is_running,
    library,
    linking_module,
    module,
    write,
)
from support.programs import Daemon, run, wait_until


def protocol() -> dict[str, Any]:
    """Bazel's two messages, declared apart from the CLI's own copy."""
    fields = {
        "Request": "1 arguments STRING,3 request_id INT32,4 cancel BOOL,6 sandbox_dir STRING",
        "Response": "1 exit_code INT32,2 output STRING,3 request_id INT32,4 was_cancelled BOOL",
    }
    file = descriptor_pb2.FileDescriptorProto(name="worker.proto", syntax="proto3")
    for name, declared in fields.items():
        message = file.message_type.add(name=name)
        for number, field, kind in map(str.split, declared.split(",")):
            label = "LABEL_REPEATED" if field == "arguments" else "LABEL_OPTIONAL"
            message.field.add(name=field, number=int(number), type=f"TYPE_{kind}", label=label)
    return message_factory.GetMessages([file])


Request, Response = map(protocol().get, ["Request", "Response"])


class Worker:
    def __init__(self, process: subprocess.Popen[bytes], speaks_json: bool) -> None:
        self.process = process
        self.speaks_json = speaks_json

    def send(self, *arguments: str, **fields: object) -> None:
        request = Request(arguments=arguments, **fields)
        if self.speaks_json:
            data = json_format.MessageToJson(request).encode()
        else:
            size = request.ByteSize()
            prefix = [size] if size < 128 else [size % 128 + 128, size // 128]
            data = bytes(prefix) + request.SerializeToString()
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def receive(self) -> Any:
        stream = self.process.stdout
        if self.speaks_json:
            return json_format.ParseDict(json.loads(stream.readline()), Response())
        (size,) = stream.read(1)
        if size >= 128:
            size += 128 * (stream.read(1)[0] - 1)
        return Response.FromString(stream.read(size))


@pytest.fixture(params=["proto", "json"])
def worker(
    request: pytest.FixtureRequest, daemon: Daemon, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Worker]:
    monkeypatch.chdir(tmp_path)
    write("k.mlir", module())
    command = daemon.command("compile", "--persistent_worker")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Worker(process, request.param == "json")
        process.stdin.close()
        assert process.stdout.read() == b""
    assert process.returncode == 0


def test_one_request_after_another(worker: Worker) -> None:
    write("bad.mlir", BROKEN)
    for arguments, status, phrase in [
        ("bad.mlir", 1, "bad.mlir:2:25: error"),
        ("k.mlir --emit elf", 2, "--emit"),
        ("k.mlir -o -", 2, "must be files"),
        ("k.mlir -o k.cubin --report", 0, "registers"),
    ]:
        worker.send(*arguments.split())
        response = worker.receive()
        assert response.exit_code == status
        assert phrase in response.output
    assert Path("k.cubin").read_bytes().startswith(ELF)


def test_a_proto_that_starts_like_json(worker: Worker) -> None:
    arguments = ["x" * ord('"'), "--output=" + "y" * 76]
    assert Request(arguments=arguments).ByteSize() == ord("{")
    write(arguments[0], module())
    worker.send(*arguments)
    assert worker.receive().exit_code == 0


def test_multiplexing_and_cancellation(worker: Worker) -> None:
    worker.send(
        "k.mlir", "-o", "held", "--hook", "isa=echo $$ > p; mv p pid; sleep 600", request_id=1
    )
    wait_until(Path("pid").exists, "the first request to reach its hook")
    worker.send("k.mlir", "-o", "quick", request_id=2)
    assert worker.receive() == Response(request_id=2)
    worker.send(request_id=2, cancel=True)
    worker.send(request_id=1, cancel=True)
    assert worker.receive() == Response(request_id=1, was_cancelled=True)
    assert not is_running(int(Path("pid").read_text()))
    assert not Path("held").exists()


def test_paths_start_in_the_sandbox(worker: Worker) -> None:
    write("box/k.mlir", linking_module("helper.ll"))
    write("box/helper.ll", library(4711))
    write("box/p.txtpb", 'hooks { stage: ISA require_text: "4711" }')
    arguments = "k.mlir -o out/k.ptx --policy p.txtpb --dump linked --depfile k.d".split()
    worker.send(*arguments, "--hook", "isa=touch hooked", request_id=1, sandbox_dir="box")
    assert worker.receive() == Response(request_id=1)
    assert sorted(os.listdir()) == ["box", "k.mlir"]
    assert sorted(os.listdir("box/out")) == ["k.m.sm_90.linked.ll", "k.ptx"]
    assert "box" not in Path("box/k.d").read_text()


def test_one_shot_argument_file(daemon: Daemon, tmp_path: Path) -> None:
    write(tmp_path / "a b.mlir", module())
    lines = ["\ufeffcompile", "a b.mlir", "--server", daemon.address, "", "-o", "c d.cubin", ""]
    write(tmp_path / "arguments", "\r\n".join(lines))
    expect(run(KILN, "@arguments", cwd=tmp_path), 0)
    assert (tmp_path / "c d.cubin").read_bytes().startswith(ELF)


@pytest.mark.parametrize("data", [b"\x05ab", b"\xff" * 9, b'{"arguments": 1}', b'{"arguments": ['])
def test_other_input_is_an_error(data: bytes) -> None:
    expect(run(KILN, "--persistent_worker", input=data), 1, "not Bazel's worker protocol")
