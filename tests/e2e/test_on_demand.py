"""The daemon that the CLI starts for its user."""

import json
import os
import select
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.client import KILN, expect, is_running, module, new_user, write
from support.programs import BIN, check, run, wait_until

Env = dict[str, str]


@pytest.fixture
def env() -> Iterator[Env]:
    with new_user() as variables:
        yield variables


def daemon_pid(env: Env, kiln: Path = KILN) -> int:
    return json.loads(check(kiln, "status", "--json", env=env))["pid"]


def installation(prefix: Path, script: str = f'exec "{BIN}/kilnd" "$@"') -> Path:
    """A copy of the CLI, beside a kilnd that is the given script."""
    write(prefix / "kilnd", f"#!/bin/sh\n{script}\n").chmod(0o755)
    return Path(shutil.copy(KILN, prefix))


def test_fifty_racing_clients_start_one_daemon(tmp_path: Path) -> None:
    kiln = installation(tmp_path, f'echo >> "{tmp_path}/starts"; exec "{BIN}/kilnd" "$@"')
    command = [kiln, "compile", write(tmp_path / "k.mlir", module()), "-o", "/dev/null"]
    with new_user(kiln) as env:
        racers = [subprocess.Popen(command, env=env) for _ in range(50)]
        assert [racer.wait() for racer in racers] == [0] * 50
    assert (tmp_path / "starts").read_text() == "\n"


def test_the_daemon_is_detached(env: Env, tmp_path: Path) -> None:
    ours, theirs = os.pipe()
    check(KILN, "status", env=env, cwd=tmp_path, pass_fds=[theirs], stdin=theirs)
    os.close(theirs)
    assert select.select([ours], [], [], 0)[0] and os.read(ours, 1) == b""
    pid = daemon_pid(env)
    assert os.getsid(pid) == pid
    assert b"--idle-exit" in Path(f"/proc/{pid}/cmdline").read_bytes()
    assert (Path(env["XDG_RUNTIME_DIR"]) / "kiln").stat().st_mode & 0o777 == 0o700


def test_stop_waits_and_starts_nothing(env: Env) -> None:
    expect(run(KILN, "stop", env=env), 0, "no daemon is running")
    assert os.listdir(Path(env["XDG_RUNTIME_DIR"]) / "kiln") == []
    pid = daemon_pid(env)
    check(KILN, "stop", env=env)
    assert not is_running(pid)


def test_a_stale_socket_is_replaced(env: Env) -> None:
    first = daemon_pid(env)
    os.kill(first, signal.SIGKILL)
    assert daemon_pid(env) != first


def test_a_rebuilt_daemon_takes_over_and_the_old_one_finishes(tmp_path: Path) -> None:
    kiln = installation(tmp_path)
    os.mkfifo(tmp_path / "release")
    command = [kiln, "compile", "-", "--hook", "isa=touch held; cat release; echo >> runs"]
    with new_user(kiln) as env, write(tmp_path / "k.mlir", module()).open() as source:
        old = daemon_pid(env, kiln)
        assert daemon_pid(env, kiln) == old
        with subprocess.Popen(command, env=env, cwd=tmp_path, stdin=source) as in_flight:
            wait_until((tmp_path / "held").exists, "the compile to reach its hook")
            os.utime(tmp_path / "kilnd", (1, 1))
            new = daemon_pid(env, kiln)
            write(tmp_path / "release", "")
        assert in_flight.returncode == 0
        assert (tmp_path / "runs").read_text() == "\n"
        wait_until(lambda: not is_running(old), "the old daemon to exit")
        assert daemon_pid(env, kiln) == new != old


def test_two_installations_keep_their_daemons(env: Env, tmp_path: Path) -> None:
    other = installation(tmp_path)
    os.symlink(KILN, tmp_path / "link")
    try:
        pids = [daemon_pid(env, kiln) for kiln in [KILN, other, tmp_path / "link", other]]
    finally:
        check(other, "stop", env=env)
    assert pids[0] == pids[2] != pids[1] == pids[3]


def test_a_daemon_started_by_hand_is_used(env: Env) -> None:
    with subprocess.Popen([BIN / "kilnd"], env=env) as daemon:
        try:
            wait_until(lambda: list(Path(env["XDG_RUNTIME_DIR"]).glob("kiln/*.sock")), "its socket")
            assert daemon_pid(env) == daemon.pid
        finally:
            daemon.terminate()


def test_a_failure_to_start_gives_the_reason(env: Env, tmp_path: Path) -> None:
    kiln = installation(tmp_path, "echo the reason >&2; exit 5")
    expect(run(kiln, "status", env=env), 3, "exited with status 5", "the reason")
    (tmp_path / "kilnd").unlink()
    expect(run(kiln, "status", env=env | {"PATH": ""}), 3, f"{tmp_path}/kilnd", "KILN_SERVER")


def test_a_directory_open_to_others_is_refused(env: Env) -> None:
    directory = Path(env["XDG_RUNTIME_DIR"]) / "kiln"
    directory.mkdir()
    directory.chmod(0o777)
    expect(run(KILN, "status", env=env), 3, "not a directory private to this user")
    assert os.listdir(directory) == []
