"""The cache's tiers and shared compiles, with a fake compiler and under sanitizers."""

import hashlib
import random
import resource
import shutil
import signal
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from kiln.v1.policy_pb2 import OBJECT, Hook, Policy
from support.api import request
from support.certificates import Authority
from support.daemons import UNDER_SANITIZERS, Served
from support.programs import run, wait_until
from support.stores import Nginx, Valkey

pytestmark = UNDER_SANITIZERS
# A loaded test machine must not pass for a slow store.
PATIENT = ["--shared-cache-timeout", 30]


def wait_for_disk(daemon: Served, entries: int) -> None:
    wait_until(lambda: daemon.client.cache("disk").entries == entries, f"{entries} entries")


def test_requests_and_units_are_cached_and_lines_stay_fresh(program: Path) -> None:
    with Served(program) as daemon:
        compile = daemon.client.compile
        assert compile("a warn w\nb echo").tiers == ["miss", "miss"]
        tasks = daemon.metric("kiln_tasks_total")
        again = compile("a warn w\nb echo")
        assert again.tiers == ["memory", "memory"] and daemon.metric("kiln_tasks_total") == tasks
        assert len(again.sizes) == 1 and not again.result.timings
        assert [(each.message, each.line) for each in again.diagnostics] == [("w", 1)]
        edited = compile("b edited\n\na warn w", name="moved.mlir")
        assert edited.tiers == ["miss", "memory"]
        assert [(each.file, each.line) for each in edited.diagnostics] == [("moved.mlir", 3)]
        assert compile("b edited").tiers == ["memory"]
        assert compile("b edited", no_cache=True).tiers == ["miss"]
        assert compile("c new", no_cache=True).tiers == compile("c new").tiers == ["miss"]

        daemon.client.unary("ClearCache")
        assert [(each.entries, each.bytes) for each in daemon.client.info().caches] == [(0, 0)] * 2
        for text in ("m crash", "m lie"):
            assert compile(text).outcome != "SUCCESS"
        assert compile("m hang", timeout_seconds=0.05).outcome == "LIMIT"
        assert daemon.client.cache("memory").entries == 0
        assert compile("c new").tiers == ["miss"]
        for text, is_compiled in [("m fail", True), ("m fail", False), ("\nm fail", False)]:
            reply = compile(text)
            assert (reply.outcome, bool(reply.result.timings)) == ("FAILED", is_compiled)
            assert reply.errors[0].line == 1 + text.count("\n")


def test_no_output_leaves_without_a_verdict(program: Path) -> None:
    budget = Policy(hooks=[Hook(stage=OBJECT, max_registers=1)])
    with Served(program) as daemon:
        for verb, outcome, extensions in [
            ("pass", "SUCCESS", ["ll", "o"]),
            ("fail", "FAILED", ["ll"]),
            ("crash", "CRASHED", []),
            ("hang", "LIMIT", []),
        ]:
            text = f"m judged {verb}"
            assert daemon.client.compile(text).tiers == ["miss", "miss"]
            for _ in range(2):
                timeout = 0.2 if verb == "hang" else 0
                reply = daemon.client.compile(text, policy=budget, timeout_seconds=timeout)
                assert reply.outcome == outcome
                assert sorted(each.extension for each in reply.outputs) == extensions
                assert len(reply.result.rejected) == (verb == "fail")


@pytest.mark.parametrize("first_caller", ["stays", "cancels", "times out"])
def test_equal_requests_share_one_compile(program: Path, first_caller: str) -> None:
    with Served(program, "--jobs", 1) as daemon:
        timeout = 1 if first_caller == "times out" else 0
        with daemon.frozen():
            first = daemon.client.start(request("m echo", timeout_seconds=timeout))
            daemon.wait_for("kiln_workers_busy", 1)
            others = [daemon.client.start(request("m echo")) for _ in range(5)]
            daemon.wait_for("kiln_tasks_shared_total", 5)
            if first_caller == "cancels":
                first.stream.cancel()
                daemon.wait_for('kiln_requests_total{outcome="cancelled"}', 1)
            elif first_caller == "times out":
                assert first.finish().outcome == "LIMIT"
        assert [call.finish().objects for call in others] == [[b"m echo for sm_90"]] * 5
        # The other one is the trial compile.
        assert daemon.metric("kiln_tasks_total") == 2


def test_different_requests_share_a_unit_in_flight(program: Path) -> None:
    with Served(program, "--jobs", 2, "--max-job-seconds", 1) as daemon:
        calls = [daemon.client.start(request("\n" * line + "m hang")) for line in range(2)]
        daemon.wait_for("kiln_tasks_shared_total", 1)
        assert daemon.client.compile("other echo").objects
        assert [call.finish().outcome for call in calls] == ["LIMIT", "LIMIT"]


def test_two_daemons_share_a_directory(program: Path, tmp_path: Path) -> None:
    directory = tmp_path / "new dir é" / "kiln"
    flags = ["--cache-dir", directory]
    with Served(program, *flags) as one, Served(program, *flags) as two:
        for job in range(20):
            assert (one, two)[job % 2].client.compile(f"m echo {job}").tiers == ["miss"]
        wait_for_disk(one, 40)
        for job in range(20):
            assert (two, one)[job % 2].client.compile(f"m echo {job}").tiers == ["disk"]
        assert one.client.compile("m echo 1").tiers == ["memory"]
        disk = one.client.cache("disk")
        assert (disk.hits, disk.misses, disk.errors) == (10, 10, 0)
    assert all(path.stat().st_mode & 0o077 == 0 for path in [directory, *directory.iterdir()])


def test_sizes_are_bounded_and_used_entries_survive(program: Path) -> None:
    with Served(program, "--cache-size", "1M", "--memory-cache-size", "100K") as daemon:
        # Each is too large for memory, so every hit is the disk's.
        for job in range(30):
            assert daemon.client.compile(f"m{job} big 100000").tiers == ["miss"]
            wait_until(lambda: daemon.client.compile("kept big 60000").tiers == ["disk"], "a hit")
            wait_until(
                lambda j=job: daemon.client.compile(f"m{j} big 100000").tiers == ["disk"], "it"
            )
            assert daemon.client.compile("kept big 60000").tiers == ["disk"]
        assert daemon.client.compile("m0 big 100000").tiers == ["miss"]
        for job in range(100):
            daemon.client.compile(f"m small {job}")
        assert 50 << 10 < daemon.client.cache("memory").bytes <= 100 << 10
        assert (daemon.dir / "cache/cache-1.sqlite").stat().st_size < 1.1 * (1 << 20)


def swap_values(file: Path) -> None:
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE entries SET value = (SELECT value FROM entries LIMIT 1)")


def scramble(file: Path) -> None:
    data = bytearray(file.read_bytes())
    for place in random.Random(1).sample(range(100, len(data)), len(data) // 50):
        data[place] ^= 0x55
    file.write_bytes(data)


DAMAGE: dict[str, Callable[[Path], object]] = {
    "flipped byte": lambda file: file.write_bytes(file.read_bytes().replace(b"xxxx", b"xxyx")),
    "swapped values": swap_values,
    "scrambled": scramble,
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:6000]),
    "garbage": lambda file: file.write_bytes(b"not a database" * 1000),
    "deleted": lambda file: shutil.rmtree(file.parent),
}


def test_damage_to_the_disk_store_is_a_miss_and_heals(program: Path) -> None:
    jobs = [f"m{job} big 3000" for job in range(4)]
    with Served(program, "--memory-cache-size", 0) as daemon:
        file = daemon.dir / "cache/cache-1.sqlite"

        def all_on_disk() -> bool:
            replies = [daemon.client.compile(job) for job in jobs]
            for job, reply in zip(jobs, replies, strict=True):
                assert reply.objects == [f"{job} for sm_90".encode() + b"x" * 3000]
            return all(reply.tiers == ["disk"] for reply in replies)

        for name, damage in DAMAGE.items():
            wait_until(all_on_disk, f"the store to be whole before: {name}")
            errors = daemon.client.cache("disk").errors
            damage(file)
            if file.exists():
                # A new change counter makes SQLite drop the pages that it holds.
                with file.open("r+b") as header:
                    header.seek(24)
                    header.write(b"\x7f" + name[:3].encode())
            all_on_disk()
            daemon.client.compile(f"write after {name}")
            wait_until(
                lambda before=errors: all_on_disk() and daemon.client.cache("disk").errors > before,
                f"the store to notice and heal: {name}",
            )


def test_a_daemon_killed_in_mid_write_leaves_a_good_store(program: Path, tmp_path: Path) -> None:
    journal = tmp_path / "cache-1.sqlite-journal"
    with Served(program, "--cache-dir", tmp_path) as daemon:
        daemon.client.compile("early echo")
        wait_for_disk(daemon, 2)
        calls = [daemon.client.start(request(f"m{job} big 4000000")) for job in range(8)]
        while daemon.process.returncode is None:
            daemon.process.send_signal(signal.SIGSTOP)
            if journal.stat().st_size > 0:
                daemon.process.kill()
                daemon.process.wait()
            else:
                daemon.process.send_signal(signal.SIGCONT)
                calls.append(daemon.client.start(request(f"m{len(calls)} big 400000")))
    with Served(program, "--cache-dir", tmp_path) as daemon:
        assert daemon.client.compile("early echo").tiers == ["disk"]
        assert daemon.client.compile("m0 big 4000000").objects[0].endswith(b"x" * 4_000_000)


def test_a_full_or_unusable_disk_is_a_miss(program: Path, tmp_path: Path) -> None:
    with Served(program, "--memory-cache-size", 0) as daemon:
        daemon.client.compile("early echo")
        wait_for_disk(daemon, 2)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
        assert daemon.client.compile("m big 900000").tiers == ["miss"]
        wait_until(lambda: daemon.client.cache("disk").errors, "the write to fail")
        assert daemon.client.compile("m big 900000").tiers == ["miss"]
        assert daemon.client.compile("early echo").tiers == ["disk"]
    (tmp_path / "file").touch()
    with Served(program, "--cache-dir", tmp_path / "file/cache") as daemon:
        assert [daemon.client.compile("m echo").tiers for _ in "12"] == [["miss"], ["memory"]]
        daemon.wait_for_log("unable to open")


def check_sharing(program: Path, *flags: object) -> None:
    with Served(program, *PATIENT, *flags) as writer:
        objects = writer.client.compile("a warn w\nb big 3000000").objects
    with Served(program, *PATIENT, *flags, "--shared-cache-read-only") as reader:
        reply = reader.client.compile("a warn w\nb big 3000000")
        assert (reply.objects, reply.tiers) == (objects, ["shared", "shared"])
        assert [each.message for each in reply.diagnostics] == ["w"]
        assert reader.client.compile("a warn w\nc echo").tiers == ["memory", "miss"]
        assert reader.client.cache("shared").errors == 0
        wait_for_disk(reader, 5)
        assert "s3cr" not in reader.log()
    with Served(program, *PATIENT, *flags) as third:
        assert third.client.compile("\na warn w").tiers == ["shared"]
        assert third.client.compile("c echo").tiers == ["miss"]


def check_refused(program: Path, words: str, *flags: object) -> None:
    with Served(program, *PATIENT, *flags) as daemon:
        assert daemon.client.compile("a warn w").tiers == ["miss"]
        daemon.wait_for_log(words)
        assert "s3cr" not in daemon.log()


def test_valkey_with_password_and_tls(program: Path, tmp_path: Path) -> None:
    ca, stranger = Authority(tmp_path), Authority(tmp_path, "stranger")
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbfs3cr@t\r\n")
    with Valkey("--requirepass", "s3cr@t", tls=ca.issue("valkey")) as valkey:
        store = ["--shared-cache-password-file", tmp_path / "password", "--shared-cache"]
        check_sharing(program, *store, f"{valkey.url}/3", "--shared-cache-ca", ca.cert)
        check_refused(
            program, "certificate", *store, valkey.url, "--shared-cache-ca", stranger.cert
        )
        wrong = valkey.url.replace("//", "//:s3cr-wrong@")
        check_refused(program, "password", "--shared-cache", wrong, "--shared-cache-ca", ca.cert)


def fields(message: bytes) -> dict[int, Any]:
    return {each.field_number: each.data for each in UnknownFieldSet(Empty.FromString(message))}


def test_http_with_password_and_tls_in_bazels_layout(program: Path, tmp_path: Path) -> None:
    ca = Authority(tmp_path)
    with Nginx(tmp_path, tls=ca.issue("nginx"), login="kiln:s3cr@t") as nginx:
        url = nginx.url.replace("//", "//kiln:s3cr%40t@")
        store = ["--shared-cache", url, "--shared-cache-ca", ca.cert]
        check_sharing(program, *store)
        check_refused(program, "certificate", "--shared-cache", url)
        check_refused(program, "401", "--shared-cache", nginx.url, "--shared-cache-ca", ca.cert)

        # What bazel-remote checks: blobs match their names, and results name existing blobs.
        blobs = {file.name: file.read_bytes() for file in (nginx.root / "cas").iterdir()}
        assert all(hashlib.sha256(data).hexdigest() == name for name, data in blobs.items())
        for action in (nginx.root / "ac").iterdir():
            # ActionResult.output_files, OutputFile.path and .digest, Digest.hash and .size_bytes.
            output_file = fields(fields(action.read_bytes())[2])
            digest = fields(output_file[2])
            assert len(action.name) == 64 and output_file[1] == b"entry"
            assert len(blobs[digest[1].decode()]) == digest[2]

        for name, data in blobs.items():
            (nginx.root / "cas" / name).write_bytes(data.replace(b"sm_90", b"sm_91"))
        check_refused(program, "corrupt", *store)


def test_a_dead_or_silent_store_costs_one_lookup_and_is_found_again(program: Path) -> None:
    with Valkey("--user", "kiln", "on", ">pw", "~kiln:*", "+get", "+set") as valkey:
        url = valkey.url.replace("//", "//kiln:pw@")
        with Served(program, "--shared-cache", url, "--shared-cache-timeout", 1) as daemon:
            daemon.client.compile("m echo")
            wait_until(lambda: valkey.cli("dbsize") == "2", "the writes")
            assert int(valkey.cli("ttl", valkey.cli("randomkey"))) > 0

            valkey.process.send_signal(signal.SIGSTOP)
            for job in range(50):
                assert daemon.client.compile(f"m silent {job}").tiers == ["miss"]
            assert 1 <= daemon.client.cache("shared").errors < 10
            valkey.stop()
            assert daemon.client.compile("m dead").tiers == ["miss"]
            valkey.start()
            daemon.wait_for_log("cache is back")
            wait_until(lambda: valkey.cli("dbsize") == "102", "the writes that had to wait")


@pytest.mark.parametrize("url", ["ftp://u:s3cr@localhost", "redis://:s3cr@localhost/db", "s3cr"])
def test_a_bad_url_is_refused_without_quoting_it(program: Path, tmp_path: Path, url: str) -> None:
    result = run(program, "--listen", f"unix:{tmp_path}/s", "--shared-cache", url)
    assert result.returncode == 1 and b"redis[s]://" in result.stderr
    assert b"s3cr" not in result.stderr
