"""The `Client` class, which makes the calls to the server."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Generator, Iterable, Mapping
from concurrent import futures
from typing import TYPE_CHECKING, Any

from ._bridge import Bridge, Pool
from ._request import FilePath, Hook, Options, Source, Stage, compile_message, encode_path
from ._results import HookCall, Record, Reject, Result, ServerError, from_json

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# Calls beyond the number of workers, so that the server has work queued while results are in
# transit.
_SPARE_CALLS = 2


def _answer_hook(bridge: Bridge, hook: Hook, call: HookCall) -> None:
    try:
        verdict = hook(call)
    except Reject as rejection:
        return bridge.send({"reject": str(rejection) or "rejected by a hook"})
    if verdict is None:
        return bridge.send({})
    if not isinstance(verdict, str | bytes):
        raise TypeError(f"a hook must return text, bytes or None, not {type(verdict).__name__}")
    return bridge.send({}, [verdict.encode() if isinstance(verdict, str) else verdict])


class Client:
    """A client for one server. Any number of threads can share it, and it survives a fork.

    The arguments match the CLI's flags of the same names. An argument that is None is taken from
    the same environment variable as in the CLI, which is read when the client is first used.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        tls_ca: FilePath | None = None,
        tls_cert: FilePath | None = None,
        tls_key: FilePath | None = None,
        token_file: FilePath | None = None,
        retry_for: float | None = None,
        fallback_local: bool = False,
    ) -> None:
        files = {"tls_ca": tls_ca, "tls_cert": tls_cert, "tls_key": tls_key}
        self._settings: dict[str, Any] = {"fallback_local": bool(fallback_local)}
        for name, path in {**files, "token_file": token_file}.items():
            if path is not None:
                self._settings[name] = encode_path(path and os.path.abspath(path))
        if server is not None:
            self._settings["server"] = encode_path(server)
        if retry_for is not None:
            self._settings["retry_for"] = min(float(retry_for), 1e9)
        self._pool = Pool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the idle connections. A later call opens a new one."""
        self._pool.close_idle()

    def status(self) -> Record:
        """What `kiln status --json` prints: the server's toolchain, limits, pool and caches."""
        return from_json(Record, self._call({"method": "status"}, [], {})[0])

    def compile(self, source: Source, **options: Unpack[Options]) -> Result:
        """Compiles one source, and raises `CompileError` if that fails."""
        return self._compile(compile_message(source, options), options).check()

    def compile_many(
        self, sources: Iterable[Source], *, jobs: int | None = None, **options: Unpack[Options]
    ) -> Generator[tuple[int, Result], None, None]:
        """Compiles sources side by side, and yields each one's index and result as it finishes.

        A compile that fails is a result that is not `ok`. Sources are taken only as they are
        needed, `jobs` at a time, which by default is two more than the server has workers. Closing
        the generator cancels what is under way.
        """
        if jobs is None:
            jobs = self._default_jobs()
        if jobs < 1:
            raise ValueError("jobs must be at least 1")
        if isinstance(sources, str | bytes):
            raise TypeError("compile_many takes several sources; use compile for one")
        remaining = enumerate(sources)
        running: dict[futures.Future[Result], int] = {}
        cancelled = threading.Event()
        threads = futures.ThreadPoolExecutor(jobs, "kiln")
        try:
            while True:
                # Sources are read on this thread, since MLIR's modules are not thread-safe.
                for index, source in itertools.islice(remaining, jobs - len(running)):
                    message = compile_message(source, options)
                    running[threads.submit(self._compile, message, options, cancelled)] = index
                if not running:
                    return
                for done in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                    yield running.pop(done), done.result()
        finally:
            if running:
                self._pool.cancel(cancelled)
            threads.shutdown()

    def _default_jobs(self) -> int:
        try:
            return int(self.status().pool.workers) + _SPARE_CALLS
        except ServerError:
            if not self._settings["fallback_local"]:
                raise
            return (os.cpu_count() or 1) + _SPARE_CALLS

    def _compile(
        self,
        message: tuple[dict[str, Any], list[bytes]],
        options: Options,
        cancelled: threading.Event | None = None,
    ) -> Result:
        fields, data = self._call(*message, options.get("hooks") or {}, cancelled)
        result = from_json(Result, fields)
        for output, content in zip(result.objects + result.dumps, data, strict=True):
            output.data = content
        return result

    def _call(
        self,
        head: dict[str, Any],
        data: list[bytes],
        hooks: Mapping[Stage, Hook],
        cancelled: threading.Event | None = None,
    ) -> tuple[dict[str, Any], list[bytes]]:
        with self._pool.borrow(cancelled) as bridge:
            bridge.send({**head, "client": self._settings}, data)
            head, data = bridge.receive()
            while "hook" in head:
                call = from_json(HookCall, {**head["hook"], "data": data[0]})
                _answer_hook(bridge, hooks[head["hook"]["stage"]], call)
                head, data = bridge.receive()
        if "result" in head:
            return head["result"], data
        if head["code"] == "INVALID_ARGUMENT":
            raise ValueError(head["error"])
        raise ServerError(head["error"], head["code"])
