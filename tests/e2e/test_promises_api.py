"""What docs/api.md, docs/caching.md and kiln.proto say, where no other test shows it."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

import pytest
from kiln.v1 import kiln_pb2 as pb
from kiln.v1.policy_pb2 import ISA, NOTE, OPTIMIZED, Hook, Policy
from support import kernels
from support.api import Reply, request
from support.client import SOFTPLUS, library, linking_module, module
from support.daemons import KILND, SANITIZED, Served
from support.stores import Nginx, Valkey

SOURCE = SOFTPLUS.read_text()
LLVM = "define ptx_kernel void @k() { ret void }\n"


@pytest.fixture(scope="module")
def served() -> Iterator[Served]:
    with Served(KILND, "--jobs", 1) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def fake() -> Iterator[Served]:
    """A daemon around tests/unit/server/fake_compiler.cc."""
    with Served(SANITIZED[0], "--jobs", 1) as daemon:
        yield daemon


def lookups(reply: Reply) -> list[tuple[str, bool]]:
    """The level of each key, and whether it was found."""
    return [(key.level, key.cache != pb.CACHE_MISS) for key in reply.result.cache_keys]


def test_info(served: Served) -> None:
    info = served.client.info()
    assert info.limits == pb.Limits(
        max_request_bytes=256 << 20,
        max_output_bytes=512 << 20,
        max_nesting_depth=1000,
        max_job_seconds=120,
        max_hook_seconds=30,
        max_job_memory_bytes=4 << 30,
        max_queued_requests=1024,
        max_queued_bytes=1 << 30,
        max_hook_tasks=8,
    )
    assert (info.pool.isolation, info.pool.workers) == ("process", 1)
    assert [each.max_bytes for each in info.caches] == [64 << 20, 2 << 30]
    nvidia, amd = info.toolchain.vendors
    assert (nvidia.name, amd.name, amd.assembler_release) == ("NVIDIA", "AMD", "")
    assert "sm_90" in nvidia.chips and "sm_70" not in nvidia.chips and "gfx942" in amd.chips


@pytest.mark.parametrize(
    ("chip", "form", "extension"),
    [
        ("sm_90", "UNSPECIFIED", "cubin"),
        ("sm_90", "FATBIN", "fatbin"),
        ("sm_90", "ISA", "ptx"),
        ("sm_90", "LLVM", "ll"),
        ("sm_90", "BITCODE", "bc"),
        ("sm_90", "MLIR", "mlir"),
        ("gfx942", "FATBIN", "hsaco"),
        ("gfx942", "BUNDLE", "hipfb"),
    ],
)
def test_the_fields_of_an_output(served: Served, chip: str, form: str, extension: str) -> None:
    source = f"module @top {{ module @outer {{ module {{ {SOURCE} }} }} }}"
    (output,) = served.client.compile(source, chip, options={"emit": f"EMIT_{form}"}).outputs
    unit = ("", "") if form == "MLIR" else ("outer::activations", chip)
    assert (output.module, output.target, output.extension) == (*unit, extension)
    assert bool(output.kernels) == (extension in ("cubin", "fatbin", "hsaco", "hipfb"))


def test_a_bundle_has_the_index_of_its_first_unit(served: Served) -> None:
    reply = served.client.compile(
        SOURCE, "sm_80", "sm_90", "gfx942", options={"emit": "EMIT_BUNDLE"}
    )
    assert [(each.index, each.target) for each in reply.outputs] == [
        (0, "sm_80,sm_90"),
        (2, "gfx942"),
    ]


def test_only_the_first_part_of_an_output_has_its_names(fake: Served) -> None:
    call = fake.client.start(request("m big 3000000", no_cache=True))
    first, *rest = [part for response in call.stream for part in response.outputs]
    assert first.module == "m" and rest
    assert {field.name for part in rest for field, _ in part.ListFields()} == {"data", "continued"}


def test_a_missing_file_is_listed_and_can_be_attached(served: Served) -> None:
    message = request(linking_module("lib/helper.ll"))
    del message.targets[:]
    reply = served.client.start(message).finish()
    assert reply.outcome == "FAILED" and reply.errors
    assert list(reply.result.missing_files) == [pb.MissingFile(name="lib/helper.ll")]
    for name, outcome in [("helper.ll", "FAILED"), ("lib/helper.ll", "SUCCESS")]:
        message.attachments.add(name=name, content=library(1).encode())
        assert served.client.start(message).finish().outcome == outcome
    assert 'reason="missing files"' in served.log()


def test_a_hook_call_states_the_largest_reply(served: Served) -> None:
    call = served.client.start(request(module(), client_hooks=[ISA]))
    hook = next(call.hook_calls())
    assert (hook.module, hook.target, hook.max_reply_bytes) == ("m", "sm_90", 256 << 20)
    call.send(hook_reply=pb.HookReply(id=hook.id))
    assert call.finish().objects


def test_the_worst_outcome_of_any_unit_is_the_requests() -> None:
    with Served(SANITIZED[0], "--jobs", 1, "--max-output-size", "1K") as daemon:
        for units, outcome in [
            ("a fail\nb big 5000", "LIMIT"),
            ("a fail\nb crash", "CRASHED"),
        ]:
            assert daemon.client.compile(units).outcome == outcome
        assert 'reason="crash in codegen"' in daemon.log() and 'reason="limit in ' in daemon.log()


def test_deep_nesting_is_a_limit(served: Served) -> None:
    assert served.client.compile("module {" * 1001 + "}" * 1001).outcome == "LIMIT"


def test_keys_come_in_order_and_too_many_are_cut(served: Served, fake: Served) -> None:
    reply = served.client.compile(module("a", "one") + module("b", "two"), explain=True)
    keys = reply.result.cache_keys
    assert [(key.level, key.module) for key in keys] == [
        ("request", ""),
        *((level, name) for name in "ab" for level in ("unit", "assembly")),
    ]
    assert all(re.fullmatch("[0-9a-f]{64}", key.key) for key in keys)
    assert all(" = " in part for key in keys for part in key.parts)
    many = fake.client.compile(f"{'m' * 5000} echo\n" * 100, explain=True)
    assert sum(key.ByteSize() for key in many.result.cache_keys) <= 256 << 10
    note = many.diagnostics[-1]
    assert note.severity == NOTE and "more cache keys were left out" in note.message


def test_an_edit_to_a_comment_in_llvm_ir_hits_only_the_assembly(served: Served) -> None:
    assert served.client.compile(LLVM).objects
    reply = served.client.compile(LLVM + "; A comment.\n", explain=True)
    assert lookups(reply) == [("request", False), ("unit", False), ("assembly", True)]


def test_lines_and_names_count_where_they_reach_the_output(served: Served) -> None:
    asserting = """gpu.module @m { gpu.func @k(%ok: i1) kernel {
      cf.assert %ok, "not ok"
      gpu.return } }"""
    assert served.client.compile(asserting).objects
    assert served.client.compile("\n" + asserting).tiers == ["miss"]
    for name in "ab":
        reply = served.client.compile(module(name), options={"line_info": True})
        assert reply.tiers == ["miss"]


def test_an_edit_optimizes_one_piece_unless_the_whole_module_is_needed(served: Served) -> None:
    source = kernels.module(random.Random(1), kernels=24, steps=20, calls=0)
    # Lowering can make library calls of these two.
    source = source.replace("maximumf", "addf").replace("global_id", "thread_id")

    def pieces(text: str, **fields: object) -> list[tuple[bool, bool]]:
        """For each piece, whether it holds unoptimized code and whether it missed."""
        keys = served.client.compile(text, "gfx942", explain=True, **fields).result.cache_keys
        return [
            ("needs_optimizing = true" in key.parts, key.cache == pb.CACHE_MISS)
            for key in keys
            if key.level == "piece"
        ]

    count = len(pieces(source))
    edited = sorted(pieces(source.replace("ult", "slt", 1)))
    assert count > 1 and edited == [(True, False)] * (count - 1) + [(True, True)]
    late = pieces(source, policy=Policy(hooks=[Hook(stage=OPTIMIZED, verify=True)]))
    assert late and not any(is_unoptimized for is_unoptimized, _ in late)


def test_a_repeated_request_for_mlir_is_one_hit(fake: Served) -> None:
    hits = []
    for _ in range(2):
        fake.client.compile("a counted\nb counted", options={"emit": "EMIT_MLIR"})
        hits.append(fake.client.cache("memory").hits)
    assert hits[1] == hits[0] + 1


def test_the_servers_limits_are_in_every_key_but_the_assemblys(tmp_path: Path) -> None:
    found = []
    for limit in ([], ["--max-nesting-depth", 999], ["--max-output-size", "1M"]):
        with Served(KILND, "--jobs", 1, "--cache-dir", tmp_path, *limit) as daemon:
            found.append([hit for _, hit in lookups(daemon.client.compile(LLVM, explain=True))])
    assert found == [[False] * 3, [False, False, True], [False, False, True]]


def test_clearing_the_cache_leaves_the_shared_store_whose_keys_last_30_days() -> None:
    with Valkey() as valkey:
        flags = ["--jobs", 1, "--shared-cache", valkey.url, "--shared-cache-timeout", 30]
        with Served(SANITIZED[0], *flags) as writer:
            assert writer.client.compile("m echo").objects
        with Served(SANITIZED[0], *flags) as daemon:
            daemon.client.unary("ClearCache")
            assert daemon.client.compile("m echo").tiers == ["shared"]
            shared = daemon.client.cache("shared")
            assert (shared.hits, shared.entries, shared.bytes) == (1, 0, 0)
        key = valkey.cli("randomkey")
        assert re.fullmatch("kiln:[0-9a-f]{64}", key)
        assert round(int(valkey.cli("ttl", key)) / 86400) == 30


def test_only_the_first_403_is_logged(tmp_path: Path) -> None:
    with Nginx(tmp_path, missing=403) as nginx:
        flags = ["--jobs", 1, "--shared-cache", nginx.url, "--shared-cache-timeout", 30]
        with Served(SANITIZED[0], *flags) as daemon:
            assert [daemon.client.compile(f"m{i} echo").tiers for i in range(3)] == [["miss"]] * 3
            assert len(re.findall(r" 403\b", daemon.log())) == 1
