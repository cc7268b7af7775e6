"""Runs and watches daemons for the tests of the pool, the cache and the service."""

import os
import signal
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import pytest

from support.api import Client
from support.programs import BIN, ROOT, Daemon, free_port, wait_until

KILND = BIN / "kilnd"
# Sanitizer builds of the daemon, with tests/unit/server/fake_compiler.cc as the compiler.
SANITIZED = [ROOT / "build/tests/kilnd_asan", ROOT / "build/tests/kilnd_tsan"]
# Assign this to a file's `pytestmark` to run its tests once with each build as `program`.
UNDER_SANITIZERS = pytest.mark.parametrize(
    "program", SANITIZED, ids=["asan", "tsan"], scope="module"
)


@contextmanager
def operator(tmp_path: Path, hook: str) -> Iterator[Daemon]:
    """A daemon whose operator's policy is this one hook."""
    (tmp_path / "operator").write_text(f"hooks {{ {hook} }}")
    with Daemon("--policy", tmp_path / "operator") as daemon:
        yield daemon


def http_get(port: int, path: str) -> tuple[int, str]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def process_status(pid: int) -> dict[str, str]:
    """The fields of /proc/PID/status, or none if the process has gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return {}


def is_alive(pid: int) -> bool:
    return not process_status(pid).get("State", "Z").startswith("Z")


def failure(call: Callable[[], object]) -> grpc.Call:
    """The status of a call that must not end with OK."""
    with pytest.raises(grpc.RpcError) as raised:
        call()
    return raised.value


class Served(Daemon):
    """A daemon with a client and a metrics port. Leaving its `with` checks a clean exit."""

    def __init__(self, program: Path, *flags: object, env: dict[str, str] | None = None) -> None:
        self.http_port = free_port()
        http = f"127.0.0.1:{self.http_port}"
        ports = ["--metrics-listen", http, "--health-listen", http]
        super().__init__(*ports, *flags, program=program, env=env)
        self.client = Client(self.address)

    def __exit__(self, error: object, *_: object) -> None:
        try:
            self.client.channel.close()
            if error is None and self.process.returncode is None:
                self.stop()
            assert "Sanitizer" not in self.log()
        finally:
            print(self.log()[-20000:])
            super().__exit__()

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(60) == 0

    def metric(self, series: str) -> float:
        lines = http_get(self.http_port, "/metrics")[1].splitlines()
        return float(dict(line.rsplit(" ", 1) for line in lines)[series])

    def wait_for(self, series: str, value: float) -> None:
        wait_until(lambda: self.metric(series) == value, f"{series} to be {value}")

    def wait_for_log(self, text: str, count: int = 1) -> None:
        wait_until(lambda: self.log().count(text) >= count, f"'{text}' in the log")

    def workers(self) -> list[int]:
        """The live workers that have confined themselves."""
        pids = []
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                pids += map(int, (thread / "children").read_text().split())
        return [pid for pid in pids if int(process_status(pid).get("Threads", 0)) > 1]

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Suspends the workers, which holds up every task. The pool must be started and idle."""
        pids = self.workers()
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
