"""Child processes that run the C++ client library. See client/cli/python_bridge.h."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ._results import ServerError

PROGRAM = Path(__file__).absolute().with_name("kiln-bridge")


class Bridge:
    """One process, which serves one call at a time."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        with theirs:
            # A new session keeps the process from receiving the terminal's Ctrl-C.
            self._process = subprocess.Popen(
                [PROGRAM, "--python-bridge"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                start_new_session=True,
            )
        self._reader = self._socket.makefile("rb")

    def is_running(self) -> bool:
        return self._process.poll() is None

    def send(self, head: dict[str, Any], data: Sequence[bytes] = ()) -> None:
        line = json.dumps(
            {**head, "sizes": list(map(len, data))}, ensure_ascii=False, allow_nan=False
        )
        # If the process has gone, the next `receive` says so.
        with suppress(ConnectionError):
            for part in (line.encode(errors="replace") + b"\n", *data):
                self._socket.sendall(part, socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[dict[str, Any], list[bytes]]:
        with suppress(ConnectionError):
            line = self._reader.readline()
            if line.endswith(b"\n"):
                head = json.loads(line)
                data = [self._reader.read(size) for size in head["sizes"]]
                if list(map(len, data)) == head["sizes"]:
                    return head, data
        status = self._process.wait()
        raise ServerError(f"the call was cut short: its process ended with {status}", "CANCELLED")

    def interrupt(self) -> None:
        """Cancels the call under way. Any thread can call this."""
        self._process.kill()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._reader.close()
        self._socket.close()

    def disown(self) -> None:
        """Releases the process without ending it. A forked child calls this: the parent owns it."""
        os.close(self._socket.detach())
        self._process.returncode = 0
        # A thread of the parent may have held the reader's lock, so the reader is never closed.
        _disowned.append(self)


class Pool:
    """Lends a bridge to each call, and keeps those that are idle. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Bridge] = []
        # Maps each bridge in use to the token that can cancel its call.
        self._busy: dict[Bridge, threading.Event | None] = {}
        _pools.add(self)
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def borrow(self, cancelled: threading.Event | None = None) -> Iterator[Bridge]:
        """Lends a bridge. If the block raises, the bridge may be in mid-call, so it is closed."""
        with self._lock:
            if cancelled is not None and cancelled.is_set():
                raise ServerError("the call was cancelled", "CANCELLED")
            while self._idle and not self._idle[-1].is_running():
                self._idle.pop().close()
            bridge = self._idle.pop() if self._idle else Bridge()
            self._busy[bridge] = cancelled
        reusable = False
        try:
            yield bridge
            reusable = True
        finally:
            with self._lock:
                del self._busy[bridge]
                if reusable and not (cancelled is not None and cancelled.is_set()):
                    self._idle.append(bridge)
                else:
                    bridge.close()

    def cancel(self, cancelled: threading.Event) -> None:
        """Ends the calls that were made with this token, and refuses later ones."""
        with self._lock:
            cancelled.set()
            for bridge, token in self._busy.items():
                if token is cancelled:
                    bridge.interrupt()

    def close_idle(self) -> None:
        with self._lock:
            _close_all(self._idle)

    def forget_after_fork(self) -> None:
        self._lock = threading.Lock()
        for bridge in (*self._idle, *self._busy):
            bridge.disown()
        self._idle.clear()
        self._busy.clear()


def _close_all(bridges: list[Bridge]) -> None:
    while bridges:
        bridges.pop().close()


def _after_fork() -> None:
    for pool in _pools:
        pool.forget_after_fork()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
_disowned: list[Bridge] = []
os.register_at_fork(after_in_child=_after_fork)
