"""The daemon around the real compiler: cache keys, the operator's policy and the toolchain."""

import os
import random
import shutil
import signal
from pathlib import Path
from typing import Any

import grpc
import pytest
from google.protobuf import text_format
from kiln.v1 import kiln_pb2 as pb
from kiln.v1.policy_pb2 import Policy
from support import kernels
from support.api import Client
from support.certificates import Authority
from support.daemons import KILND, Served
from support.programs import BIN, EXAMPLES, free_port, run
from support.stores import Valkey

SOFTPLUS = (EXAMPLES / "softplus.mlir").read_text()
LIBRARIES = BIN.parent / "lib/kiln"
DENY = 'hooks { stage: ISA  deny_text: "softplus"  message: "%s"  severity: %s }'


def policy(text: str) -> Policy:
    return text_format.Parse(text, Policy())


def test_every_part_of_a_request_is_in_its_key() -> None:
    def files(value: int) -> list[pb.File]:
        text = f"define i32 @f() {{ ret i32 {value} }}"
        return [pb.File(name="f.ll", content=text.encode())]

    options: dict[str, Any] = {
        "emit": pb.EMIT_ISA,
        "opt_level": 1,
        "line_info": True,
        "fast_math": True,
        "flush_to_zero": True,
        "assembler_flags": ["--maxrregcount=64"],
        "allow_unregistered_dialects": True,
        "unordered_atomics": True,
        "fp_contract": True,
        "ptx_version": "8.0",
        "code_object_version": 5,
        "bare_pointers": True,
        "index_bits": 32,
        "printf_runtime": pb.PRINTF_OPENCL,
        "pass_pipeline": "builtin.module(cse)",
        "mlir": pb.MlirOptions(section="other"),
    }
    assert set(options) == set(pb.Options.DESCRIPTOR.fields_by_name)
    text = SOFTPLUS.replace("?xf32", "64xf32")
    changes: list[dict[str, Any]] = [{"options": pb.Options(**{k: v})} for k, v in options.items()]
    changes += [{"libraries": files(value)} for value in (1, 2)]
    changes += [{"attachments": files(value)} for value in (1, 2)]
    changes += [{"policy": policy(DENY % (words, "WARNING"))} for words in ("one", "two")]
    with Served(KILND) as daemon:
        for change in [{}, *changes]:
            tiers = [daemon.client.compile(text, **change).tiers for _ in range(2)]
            assert tiers == [["miss"], ["memory"]], change
        assert daemon.client.compile(text, "sm_80").tiers == ["miss"]
        assert daemon.client.compile(text.replace("0.0", "1.0")).tiers == ["miss"]


def test_the_toolchains_contents_are_in_the_key(tmp_path: Path) -> None:
    shutil.copytree(LIBRARIES, tmp_path / "lib/kiln")
    (tmp_path / "bin").mkdir()
    program = Path(shutil.copy(KILND, tmp_path / "bin"))

    def tiers(kilnd: Path) -> list[str]:
        with Served(kilnd, "--cache-dir", tmp_path / "cache", "--jobs", 1) as daemon:
            return daemon.client.compile(SOFTPLUS).tiers

    assert tiers(KILND) == ["miss"]
    assert tiers(program) == ["disk"]
    for name in ["bin/kilnd", "lib/kiln/libnvfatbin.so.13", "lib/kiln/ocml.bc"]:
        with open(tmp_path / name, "ab") as file:
            file.write(bytes(4))
        assert tiers(program) == ["miss"], name
    program.unlink()


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_editing_one_module_recompiles_one_and_moving_code_none(target: str) -> None:
    rng = random.Random(1)
    modules = [kernels.module(rng, name) for name in "abc"]
    warn = policy("hooks { stage: LINKED  max_instructions: 1  severity: WARNING }")
    with Served(KILND) as daemon:
        first = daemon.client.compile("".join(modules), target, policy=warn)
        moved = daemon.client.compile("\n" * 7 + "".join(modules), target, policy=warn)
        assert (first.tiers, moved.tiers) == (["miss"] * 3, ["memory"] * 3)
        lines = sorted(each.line for each in first.diagnostics)
        assert len(lines) >= 3 and lines[0] > 0
        assert sorted(each.line - 7 for each in moved.diagnostics) == lines
        modules[1] = kernels.module(rng, "b", steps=12)
        edited = daemon.client.compile("".join(modules), target, policy=warn)
        assert edited.tiers == ["memory", "miss", "memory"]

        with_lines = pb.Options(line_info=True)
        here, there = [
            daemon.client.compile(padding + modules[0], target, options=with_lines)
            for padding in ("", "\n")
        ]
        assert there.tiers == ["miss"] and here.objects != there.objects


def test_sighup_reloads_the_policy_and_a_hit_never_skips_it(tmp_path: Path) -> None:
    file = tmp_path / "operator.policy"
    file.write_text(DENY % ("first", "WARNING"))
    with Served(KILND, "--policy", file) as daemon:

        def reload(text: str, logged: str) -> None:
            seen = daemon.log().count(logged)
            file.write_text(text)
            daemon.process.send_signal(signal.SIGHUP)
            daemon.wait_for_log(logged, seen + 1)

        for tier in ("miss", "memory"):
            reply = daemon.client.compile(SOFTPLUS)
            assert reply.tiers == [tier] and "first" in reply.diagnostics[0].message
        reload(DENY % ("second", "ERROR"), "policy reloaded")
        for bad in ["hooks { stag: ISA }", 'hooks { stage: LINKED  run_passes: "no-such-pass" }']:
            reload(bad, "policy not reloaded")
            assert "second" in daemon.client.compile(SOFTPLUS).errors[0].message
            refused = run(KILND, "--listen", f"unix:{tmp_path}/s", "--no-cache", "--policy", file)
            assert refused.returncode == 1 and os.fsencode(file) in refused.stderr
        for blank in ["", "\n", "# hooks: []\n", "{}"]:
            reload(blank, "to lift every rule")
            assert "second" in daemon.client.compile(SOFTPLUS).errors[0].message
        for deliberate in ["# No rules.\nhooks: []", '{"hooks": []}']:
            reload(DENY % ("third", "ERROR"), "policy reloaded")
            assert daemon.client.info().operator_hooks == 1
            reload(deliberate, "policy reloaded")
            assert not daemon.client.compile(SOFTPLUS).diagnostics


def test_a_half_written_policy_is_not_loaded(tmp_path: Path) -> None:
    file = tmp_path / "operator.policy"
    file.touch()
    with Served(KILND, "--policy", file) as daemon:
        assert "has no hooks" in daemon.log()
        with file.open("w") as writer:
            print(DENY % ("first", "WARNING"), file=writer, flush=True)
            daemon.process.send_signal(signal.SIGHUP)
            daemon.wait_for_log("open for writing")
            assert daemon.client.info().operator_hooks == 0
            print(DENY % ("second", "ERROR"), file=writer)
        daemon.wait_for_log("policy reloaded")
        assert daemon.client.info().operator_hooks == 2


def test_a_missing_toolkit_is_reported_and_a_broken_one_stops_the_start(tmp_path: Path) -> None:
    shutil.copy(LIBRARIES / "libdevice.10.bc", tmp_path)
    with Served(KILND, "--library-dir", tmp_path) as daemon:
        missing = {each.name: each.missing for each in daemon.client.info().toolchain.vendors}
        assert missing["AMD"] and not missing["NVIDIA"]
        assert daemon.client.compile(SOFTPLUS).objects
        assert daemon.client.compile(SOFTPLUS, "gfx942").outcome == "FAILED"
    os.truncate(tmp_path / "libdevice.10.bc", 4000)
    broken = run(KILND, "--listen", f"unix:{tmp_path}/s", "--no-cache", "--library-dir", tmp_path)
    assert broken.returncode == 1 and b"failed its trial compile" in broken.stderr


def test_tls_to_clients_and_to_the_shared_cache_in_one_process(tmp_path: Path) -> None:
    # gRPC's OpenSSL is linked in, and libcurl loads another.
    ca = Authority(tmp_path)
    server = ca.issue("server")
    credentials = grpc.ssl_channel_credentials(ca.cert.read_bytes())
    with Valkey(tls=server) as valkey:
        flags = ["--tls-cert", server.cert, "--tls-key", server.key, "--shared-cache-timeout", 30]
        flags += ["--shared-cache", valkey.url, "--shared-cache-ca", ca.cert]
        replies = []
        for address in (f"localhost:{free_port()}" for _ in range(2)):
            with Served(KILND, "--listen", address, *flags), Client(address, credentials) as client:
                replies.append(client.compile(SOFTPLUS, "sm_90", "gfx942"))
    assert [reply.tiers for reply in replies] == [["miss"] * 2, ["shared"] * 2]
    assert replies[0].objects == replies[1].objects


def test_256_commands_at_once_succeed_against_a_short_queue(tmp_path: Path) -> None:
    for job in range(256):
        (tmp_path / f"{job}.mlir").write_text(SOFTPLUS.replace("0.0", f"{job % 64}.0"))
    with Served(KILND, "--max-queued-requests", 16) as daemon:
        command = daemon.command("compile", "{}", "--target", "sm_90", "-o", "{}.cubin")
        names = "\n".join(file.name for file in tmp_path.iterdir()).encode()
        done = run("xargs", "-P256", "-I{}", *command, input=names, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    objects = [(tmp_path / f"{job}.mlir.cubin").read_bytes() for job in range(256)]
    assert objects == objects[:64] * 4 and len(set(objects)) == 64
