"""Stores that are distant, fail over or answer oddly, with a fake compiler and under sanitizers."""

import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.certificates import Authority
from support.client import expect
from support.daemons import UNDER_SANITIZERS, Served, http_get
from support.programs import free_port, wait_until
from support.stores import Nginx, Relay, Valkey

pytestmark = UNDER_SANITIZERS


def check_shared(program: Path, *flags: object) -> None:
    for tier in ("miss", "shared"):
        with Served(program, *flags) as daemon:
            assert daemon.client.compile("m echo").tiers == [tier]
            assert daemon.client.cache("shared").errors == 0


@pytest.mark.parametrize("kind", ["valkey", "http"])
def test_setting_up_a_connection_has_its_own_timeout(
    program: Path, tmp_path: Path, kind: str
) -> None:
    ca = Authority(tmp_path)
    tls = ca.issue("store")
    store = Valkey(tls=tls) if kind == "valkey" else Nginx(tmp_path, tls=tls)
    with store, Relay(store.port, delay=1.5) as slow:
        url = store.url.replace(f":{store.port}", f":{slow.port}")
        flags = ["--shared-cache", url, "--shared-cache-ca", ca.cert, "--shared-cache-timeout", 1]
        check_shared(program, *flags, "--shared-cache-connect-timeout", 60)
        with Served(program, *flags, "--shared-cache-connect-timeout", 1) as daemon:
            daemon.wait_for_log("longer than --shared-cache-connect-timeout")


def test_a_connected_http_store_that_is_silent_meets_the_lookups_timeout(
    program: Path, tmp_path: Path
) -> None:
    with Nginx(tmp_path) as nginx:
        nginx.process.send_signal(signal.SIGSTOP)
        flags = ["--shared-cache", nginx.url, "--shared-cache-connect-timeout", 1000]
        with Served(program, *flags) as daemon:
            assert daemon.client.compile("m echo").tiers == ["miss"]
            daemon.wait_for_log("longer than --shared-cache-timeout")


def test_writes_follow_a_failover(program: Path) -> None:
    with Valkey() as old, Valkey() as new, Relay(old.port) as name:
        flags = ["--shared-cache", f"redis://127.0.0.1:{name.port}", "--shared-cache-timeout", 30]
        with Served(program, *flags) as daemon:
            daemon.client.compile("before echo")
            wait_until(lambda: old.cli("dbsize") == "2", "the writes")
            old.cli("replicaof", "127.0.0.1", free_port())
            name.target = new.port
            daemon.client.compile("after echo")
            wait_until(lambda: new.cli("dbsize") == "2", "the writes to the new primary")
            assert daemon.client.cache("shared").errors == 0


@pytest.mark.parametrize("status", [204, 403])
def test_other_ways_to_say_that_a_key_is_missing(
    program: Path, tmp_path: Path, status: int
) -> None:
    with Nginx(tmp_path, missing=status) as nginx:
        assert http_get(nginx.port, "/cache/ac/absent")[0] == status
        check_shared(program, "--shared-cache", nginx.url, "--shared-cache-timeout", 30)


def test_lowering_the_cache_size_shrinks_the_file_and_keeps_the_newest(
    program: Path, tmp_path: Path
) -> None:
    file = tmp_path / "cache-1.sqlite"
    with Served(program, "--cache-dir", tmp_path) as daemon:
        for job in range(40):
            daemon.client.compile(f"m{job} big 200000")
    full = file.stat().st_size
    with Served(program, "--cache-dir", tmp_path, "--cache-size", "8M") as daemon:
        assert (file.stat().st_size, daemon.client.cache("disk").entries) == (full, 80)
    with Served(program, "--cache-dir", tmp_path, "--cache-size", "1M") as daemon:
        assert sum(each.stat().st_size for each in tmp_path.iterdir()) <= 1 << 20
        assert daemon.client.compile("m39 big 200000").tiers == ["disk"]
        assert daemon.client.compile("m0 big 200000").tiers == ["miss"]


def test_a_failed_clear_cache_gives_its_cause_and_is_not_repeated(program: Path) -> None:
    with Served(program) as daemon:
        daemon.client.compile("m echo")
        wait_until(lambda: daemon.client.cache("disk").entries == 2, "the writes")
        with closing(sqlite3.connect(daemon.dir / "cache/cache-1.sqlite")) as rival:
            rival.execute("BEGIN EXCLUSIVE")
            result = daemon.kiln("clear-cache")
        expect(result, 3, "could not be emptied", "database is locked")
        assert b"cannot reach" not in result.stderr and daemon.log().count("clear cache") == 1
        shutil.rmtree(daemon.dir / "cache")
        expect(daemon.kiln("clear-cache"), 0)
