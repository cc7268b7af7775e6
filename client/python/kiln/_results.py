"""What a call gives or raises. The fields are those of the messages in kiln.proto."""

from __future__ import annotations

import functools
import types
import typing
from typing import Any, Literal, TypeVar


class Record(types.SimpleNamespace):
    """Has an attribute for each field of a message, whether or not its class declares it."""

    def __repr__(self) -> str:
        fields = (
            f"{name}=<{len(value)} bytes>" if isinstance(value, bytes) else f"{name}={value!r}"
            for name, value in vars(self).items()
        )
        return f"{type(self).__name__}({', '.join(fields)})"


class Diagnostic(Record):
    severity: Literal["error", "warning", "note"]
    stage: str
    message: str
    file: str
    line: int
    column: int
    module: str
    target: str

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.file, self.line, self.column) if part)
        unit = ", ".join(filter(None, (self.module, self.target)))
        return f"{place} {self.severity}: {self.message}".strip() + (f" [{unit}]" if unit else "")


class Parameter(Record):
    """One value that a launch passes. A memref becomes several."""

    offset: int
    size: int
    alignment: int
    argument: int
    part: Literal["value", "allocated", "pointer", "offset", "size", "stride", "rank", "descriptor"]
    dimension: int


class Kernel(Record):
    name: str
    registers: int
    scalar_registers: int
    spill_bytes: int
    stack_bytes: int
    unbounded_stack: bool
    shared_bytes: int
    code_bytes: int
    unknown_figures: list[str]
    parameters: list[Parameter]
    subgroup_size: int
    required_block_size: list[int]
    required_grid_size: list[int]
    min_block_threads: int
    max_block_threads: int
    uses_dynamic_shared: bool
    # Set only in a bundle.
    target: str


class Output(Record):
    """An object or a dump."""

    data: bytes
    index: int
    module: str
    target: str
    extension: str
    dump_stage: str
    cache: Literal["miss", "memory", "disk", "shared"]
    kernels: list[Kernel]
    # Empty without the assembler flag "-v".
    assembler_log: str

    @property
    def text(self) -> str:
        """`data`, for assembly and IR."""
        return self.data.decode()


class RejectedUnit(Record):
    index: int
    module: str
    target: str
    kernels: list[Kernel]


class Timing(Record):
    stage: str
    seconds: float


class CacheKey(Record):
    level: Literal["request", "unit", "piece", "assembly"]
    key: str
    cache: Literal["miss", "memory", "disk", "shared"]
    module: str
    target: str
    parts: list[str]


class Result(Record):
    outcome: Literal["success", "failed", "limit", "crashed"]
    diagnostics: list[Diagnostic]
    # Empty unless the compile succeeded.
    objects: list[Output]
    dumps: list[Output]
    rejected: list[RejectedUnit]
    timings: list[Timing]
    # Empty without `explain=True`.
    cache_keys: list[CacheKey]
    request_id: str
    fallback: bool

    @property
    def ok(self) -> bool:
        return self.outcome == "success"

    def check(self) -> Result:
        """Raises `CompileError` unless the compile succeeded."""
        if not self.ok:
            raise CompileError(self)
        return self


class HookCall(Record):
    """A stage's output, for one module and chip."""

    data: bytes
    stage: str
    module: str
    target: str

    @property
    def text(self) -> str:
        """`data`, at any stage but "object"."""
        return self.data.decode()


class Error(Exception):
    """The base of Kiln's exceptions."""


class CompileError(Error):
    """A compile failed, crashed, passed a limit or was rejected."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return "\n".join(map(str, self.result.diagnostics))


class ServerError(Error):
    """The server is unreachable or refuses. `code` is gRPC's, such as "UNAVAILABLE"."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class Reject(Error):
    """A hook raises this to fail the compile, with the message as its error."""


R = TypeVar("R", bound=Record)


@functools.cache
def _element_classes(cls: type) -> dict[str, type[Record]]:
    hints = typing.get_type_hints(cls).items()
    return {name: hint.__args__[0] for name, hint in hints if typing.get_origin(hint) is list}


def _convert(cls: type[Record], value: Any) -> Any:
    if isinstance(value, list):
        return [_convert(cls, element) for element in value]
    return from_json(cls, value) if isinstance(value, dict) else value


def from_json(cls: type[R], fields: dict[str, Any]) -> R:
    """Makes each message within `fields` the class that `cls` declares, or else a `Record`."""
    declared: type = cls
    classes = _element_classes(declared)
    return cls(**{name: _convert(classes.get(name, Record), fields[name]) for name in fields})
