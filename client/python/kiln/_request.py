"""Builds the message that requests a compile from a Python source and its options."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict, get_args

from ._results import HookCall


class MlirModule(Protocol):
    """A `Module`, `Operation` or `OpView` of MLIR's Python bindings."""

    @property
    def operation(self) -> Any: ...


# A `str` is the code itself, and never the name of a file.
Source = str | bytes | bytearray | memoryview | os.PathLike[str] | MlirModule
FilePath = str | os.PathLike[str]
Stage = Literal["mlir", "initial", "linked", "optimized", "isa", "object"]
# A hook returns None to let the compile continue, or a replacement for the stage's output.
Hook = Callable[[HookCall], str | bytes | None]


class Options(TypedDict, total=False):
    """The keywords of a compile. Any other field of `Options` in kiln.proto is accepted too."""

    targets: str | Sequence[str]
    # The source's name in diagnostics.
    name: str
    libraries: Sequence[FilePath]
    # A `str` is a policy's text, and a path is its file.
    policy: FilePath | Sequence[FilePath]
    hooks: Mapping[Stage, Hook]
    dump: Stage | Sequence[Stage]
    no_cache: bool
    explain: bool
    timeout: float
    toolchain: str

    emit: Literal["bin", "fatbin", "isa", "llvm", "bitcode", "mlir", "bundle"]
    opt_level: int
    line_info: bool
    fast_math: bool
    fp_contract: bool
    flush_to_zero: bool
    ptx_version: str
    code_object_version: int
    assembler_flags: Sequence[str]
    allow_unregistered_dialects: bool
    unordered_atomics: bool
    bare_pointers: bool
    index_bits: int
    printf_runtime: Literal["hip", "opencl"]
    pass_pipeline: str
    # The fields of `MlirOptions`.
    mlir: Mapping[str, Any]


# The prefix of each enum's value names in kiln.proto.
_ENUM_PREFIXES = {"emit": "EMIT_", "object_format": "EMIT_", "printf_runtime": "PRINTF_"}


def encode_path(path: FilePath) -> str:
    return os.fsencode(path).hex()


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _read(source: Source) -> tuple[str, bytes]:
    """The source's name and content."""
    if isinstance(source, str):
        return "<string>", source.encode(errors="surrogateescape")
    if isinstance(source, bytes | bytearray | memoryview):
        return "<bytes>", bytes(source)
    if isinstance(source, os.PathLike):
        return os.fsdecode(source), Path(source).read_bytes()
    if not hasattr(source, "operation"):
        kind = type(source).__name__
        raise TypeError(f"a source must be text, bytes, a path or an MLIR module, not {kind}")
    # The bindings are seldom of the server's MLIR version, and the bytecode of the gpu dialect
    # differs between versions where its text does not. The text keeps the module's locations.
    text: bytes = source.operation.get_asm(binary=True, enable_debug_info=True)
    return "<module>", text


def _stages(names: Iterable[str]) -> list[str]:
    for name in names:
        if name not in get_args(Stage):
            raise ValueError(f"{name!r} is not a stage; there are {', '.join(get_args(Stage))}")
    return [name.upper() for name in names]


def _as_proto_json(options: Mapping[str, Any]) -> dict[str, Any]:
    fields = {}
    for name, value in options.items():
        if name in _ENUM_PREFIXES and isinstance(value, str):
            value = _ENUM_PREFIXES[name] + value.upper()
        fields[name] = _as_proto_json(value) if isinstance(value, Mapping) else value
    return fields


def compile_message(source: Source, options: Options) -> tuple[dict[str, Any], list[bytes]]:
    rest: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    name, content = _read(source)
    policies = _listed(rest.pop("policy", ()))
    dumps = _stages(_listed(rest.pop("dump", ())))
    request = {
        "input": {"name": rest.pop("name", name)},
        "targets": _listed(rest.pop("targets", ())),
        "client_hooks": _stages(rest.pop("hooks", {})),
        "policy": {"hooks": [{"stage": stage, "capture": True} for stage in dumps]},
        "no_cache": rest.pop("no_cache", False),
        "explain": rest.pop("explain", False),
        "timeout_seconds": rest.pop("timeout", 0),
        "toolchain_fingerprint": rest.pop("toolchain", ""),
    }
    head = {
        "method": "compile",
        "directory": encode_path(os.getcwd()),
        "libraries": [
            encode_path(os.path.abspath(path)) for path in _listed(rest.pop("libraries", ()))
        ],
        "policies": [
            None if isinstance(each, str) else encode_path(os.path.abspath(each))
            for each in policies
        ],
        "request": {**request, "options": {"emit": "EMIT_BIN", **_as_proto_json(rest)}},
    }
    return head, [content, *(each.encode() for each in policies if isinstance(each, str))]
