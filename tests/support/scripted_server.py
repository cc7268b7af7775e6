"""A mock of kilnd, for responses that a healthy daemon cannot be made to send on demand."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import grpc
from kiln.v1 import kiln_pb2 as api

# A script returns the responses to one call.
Script = Callable[[Any, grpc.ServicerContext], Iterable[Any]]


def success(data: bytes = b"object", **fields: object) -> list[Any]:
    output = {"module": "m", "target": "sm_90", "extension": "cubin"} | fields
    result = api.Result(outcome=api.OUTCOME_SUCCESS)
    return [api.CompileResponse(outputs=[api.Output(data=data, **output)], result=result)]


class ScriptedServer:
    """Answers calls with `scripts` in turn, repeating the last. Use it in a `with`."""

    def __init__(self, *scripts: Script, tcp: bool = False) -> None:
        self.requests: list[Any] = []
        self.metadata: list[dict[str, str]] = []
        self._scripts = scripts
        self._scratch = tempfile.TemporaryDirectory(prefix="kiln")
        self._server = grpc.server(ThreadPoolExecutor(16))
        method = grpc.stream_stream_rpc_method_handler(
            self._compile, api.CompileMessage.FromString, api.CompileResponse.SerializeToString
        )
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("kiln.v1.Compiler", {"Compile": method})]
        )
        if tcp:
            self.address = f"localhost:{self._server.add_insecure_port('127.0.0.1:0')}"
        else:
            self.address = f"unix:{self._scratch.name}/socket"
            self._server.add_insecure_port(self.address)
        self._server.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop(0).wait()
        self._scratch.cleanup()

    def _compile(self, messages: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
        request = next(messages).request
        script = self._scripts[min(len(self.requests), len(self._scripts) - 1)]
        self.requests.append(request)
        self.metadata.append(dict(context.invocation_metadata()))
        yield from script(request, context)
