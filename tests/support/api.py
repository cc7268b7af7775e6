"""Calls a daemon's gRPC API directly, to test behavior that the CLI hides or never triggers."""

import queue
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import grpc
from kiln.v1 import kiln_pb2 as pb
from kiln.v1 import policy_pb2

SERVICE = "/kiln.v1.Compiler/"


def request(
    text: str | bytes, *targets: str, name: str = "in.mlir", **fields: Any
) -> pb.CompileRequest:
    content = text.encode() if isinstance(text, str) else text
    return pb.CompileRequest(
        input=pb.File(name=name, content=content), targets=targets or ["sm_90"], **fields
    )


@dataclass
class Reply:
    """All the responses of one call, with outputs joined and in the input's order."""

    result: pb.Result = field(default_factory=pb.Result)
    diagnostics: list[pb.Diagnostic] = field(default_factory=list)
    outputs: list[pb.Output] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        return pb.Outcome.Name(self.result.outcome).removeprefix("OUTCOME_")

    @property
    def errors(self) -> list[pb.Diagnostic]:
        return [each for each in self.diagnostics if each.severity == policy_pb2.ERROR]

    @property
    def objects(self) -> list[bytes]:
        assert self.outcome == "SUCCESS", self.diagnostics
        return [output.data for output in self.outputs]

    @property
    def tiers(self) -> list[str]:
        assert self.outcome == "SUCCESS", self.diagnostics
        return [pb.CacheTier.Name(o.cache).removeprefix("CACHE_").lower() for o in self.outputs]

    def take(self, response: pb.CompileResponse) -> None:
        self.sizes.append(response.ByteSize())
        self.diagnostics += response.diagnostics
        for piece in response.outputs:
            if self.outputs and self.outputs[-1].continued:
                self.outputs[-1].data += piece.data
                self.outputs[-1].kernels.extend(piece.kernels)
                self.outputs[-1].continued = piece.continued
            else:
                self.outputs.append(piece)
        if response.HasField("result"):
            self.result = response.result
            self.outputs.sort(key=lambda output: output.index)


class Call:
    """A compile call in progress. Nothing is read until a method asks for it."""

    def __init__(self, client: "Client", timeout: float) -> None:
        self._outbox: queue.SimpleQueue[pb.CompileMessage | None] = queue.SimpleQueue()
        self._reply = Reply()
        self.stream = client.channel.stream_stream(
            SERVICE + "Compile",
            pb.CompileMessage.SerializeToString,
            pb.CompileResponse.FromString,
        )(iter(self._outbox.get, None), metadata=client.metadata, timeout=timeout)
        self.stream.add_callback(self.close)

    def send(self, **kind: Any) -> None:
        self._outbox.put(pb.CompileMessage(**kind))

    def close(self) -> None:
        self._outbox.put(None)

    def hook_calls(self) -> Iterator[pb.HookCall]:
        """Reads responses, and yields each hook call once all its chunks have arrived."""
        data = b""
        for response in self.stream:
            self._reply.take(response)
            if response.HasField("result") or not response.ByteSize():
                self.close()
            if response.HasField("hook_call"):
                data += response.hook_call.data
                if not response.hook_call.continued:
                    response.hook_call.data, data = data, b""
                    yield response.hook_call

    def finish(self) -> Reply:
        """Reads to the end, answering no hook. Raises if the status is not OK."""
        list(self.hook_calls())
        return self._reply


class Client:
    """One connection. Use it in a `with`."""

    def __init__(
        self, address: str, credentials: grpc.ChannelCredentials | None = None, token: str = ""
    ) -> None:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()

    def start(self, message: pb.CompileRequest | None, timeout: float = 200) -> Call:
        call = Call(self, timeout)
        if message is not None:
            call.send(request=message)
            if not message.client_hooks:
                call.close()
        return call

    def compile(self, text: str | bytes, *targets: str, **fields: Any) -> Reply:
        return self.start(request(text, *targets, **fields)).finish()

    def unary(self, method: str) -> bytes:
        """Calls a method whose request is empty."""
        path = method if method.startswith("/") else SERVICE + method
        return self.channel.unary_unary(path)(b"", metadata=self.metadata, timeout=60)

    def info(self) -> pb.Info:
        return pb.Info.FromString(self.unary("GetInfo"))

    def cache(self, tier: str) -> pb.CacheStatus:
        wanted = pb.CacheTier.Value(f"CACHE_{tier.upper()}")
        return next(cache for cache in self.info().caches if cache.tier == wanted)
