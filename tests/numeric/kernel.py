"""Builds a case: a kernel in MLIR, its inputs, and what it must compute."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numeric.formats import FLOATS, Float, Integer, split_type
from numeric.replay import Launch

FULL = os.environ.get("KILN_FULL") == "1"
SHARED = "#gpu.address_space<workgroup>"
INTEGERS = ["i1", "i8", "i16", "i32", "i64"]
REALS = ["f16", "bf16", "f32", "f64"]
# A kernel's report, as `kiln compile --json` prints it.
Facts = dict[str, Any]
# These chips are in the suite for a few instructions. They run only the cases that name them.
SPECIAL_CHIPS = {"sm_90a", "gfx908", "gfx950", "gfx1250"}


@dataclass(frozen=True)
class Setting:
    """A target, and the flags of `kiln compile`."""

    target: str
    flags: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "".join([self.target.replace(":wavefrontsize64+", "w64"), *self.flags])

    @property
    def chip(self) -> str:
        return self.target.split(":")[0]

    @property
    def is_nvidia(self) -> bool:
        return self.target.startswith("sm_")

    @property
    def wave(self) -> int:
        return 64 if self.target.startswith("gfx9") or "64+" in self.target else 32

    def format(self, element: str) -> Any:
        if element == "index":
            return Integer(32 if "--index-bits=32" in self.flags else 64)
        return FLOATS.get(element) or Integer(int(element.lstrip("sui")))


@dataclass
class Buffer:
    """A memref argument. An expected value of None can be anything."""

    format: Integer | Float
    values: list[Any] = field(default_factory=list)
    expected: list[Any] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    # By default, one dimension that holds just the values.
    shape: Sequence[int] | None = None

    def describe(self) -> dict[str, Any]:
        step = self.format.size
        data = b"".join(self.format.encode(v).to_bytes(step, "little") for v in self.values)
        return {
            "size": step * max(len(self.values), math.prod(self.shape or [])),
            "data": data.hex(),
            "element_size": step,
            "element_bits": self.format.bits,
            "expected": [v if v is None else self.format.allowed(v) for v in self.expected],
            "labels": self.labels or [f"element {i}" for i in range(len(self.expected))],
        }


@dataclass
class TensorMap:
    """An argument that points to TMA's description of a memref, which the driver encodes."""

    buffer: int
    tensor: Buffer
    box: Sequence[int]
    swizzle_bytes: int

    def describe(self) -> dict[str, Any]:
        return {
            "tensor": self.buffer,
            "element_size": self.tensor.format.size,
            "shape": self.tensor.shape,
            "box": self.box,
            "swizzle_bytes": self.swizzle_bytes,
        }


class Kernel:
    """In its code, %t is the thread's number in the whole launch, and %c0 to %c8 are indices."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.block, self.grid = (1, 1, 1), (1, 1, 1)
        self.shared_bytes = 0
        self.declares_block = False
        self.prints: list[str] = []
        # Text in the executor's error, if the kernel must trap.
        self.traps = ""
        # Further flags for `kiln compile`.
        self.flags: list[str] = []
        # Text for the module before the kernel, and for the kernel's header after its arguments.
        self.helpers = self.attributions = ""
        # If set, this is the whole source, and none is generated.
        self.text = ""
        self._lines: list[str] = []
        self._buffers: dict[str, tuple[str, Buffer]] = {}
        self._tensor_maps: list[tuple[str, str, TensorMap]] = []
        self._scalars: list[tuple[str, str, bytes]] = []

    @property
    def threads(self) -> int:
        return math.prod(self.block) * math.prod(self.grid)

    def use_threads(self, count: int) -> None:
        self.block = (count, 1, 1)

    def code(self, text: str) -> None:
        self._lines.append(text)

    def value(self, operation: str) -> str:
        name = f"%v{len(self._lines)}"
        self.code(f"{name} = {operation}")
        return name

    def constant(self, value: object, type_: str = "index") -> str:
        return self.value(f"arith.constant {value} : {type_}")

    def memref(self, type_: str, values: Iterable[Any], expected: Iterable[Any] = ()) -> str:
        shape, element = split_type(type_)
        name = f"%m{len(self._buffers)}"
        buffer = Buffer(self.setting.format(element), list(values), list(expected), shape=shape)
        self._buffers[name] = type_, buffer
        return name

    def tensor_map(self, type_: str, memref: str, box: Sequence[int], swizzle_bytes: int) -> str:
        """An argument, which follows all the memrefs."""
        name, number = f"%map{len(self._tensor_maps)}", list(self._buffers).index(memref)
        map_ = TensorMap(number, self._buffers[memref][1], box, swizzle_bytes)
        self._tensor_maps.append((name, type_, map_))
        return name

    def scalar(self, type_: str, value: Any) -> str:
        """An argument, which follows all the memrefs and tensor maps."""
        form = self.setting.format(type_)
        name = f"%s{len(self._scalars)}"
        self._scalars.append((name, type_, form.encode(value).to_bytes(form.size, "little")))
        return name

    def input(self, type_: str, values: Iterable[Any]) -> str:
        """Each thread's share of `values`: one element, or as many as the vector has."""
        shape, element = split_type(type_)
        buffer, place = self._reserve(type_, "in")
        values = list(values)
        buffer.values += [values[i % len(values)] for i in range(self.threads * math.prod(shape))]
        if not shape:
            return self.value(f"memref.load {place}")
        flat = f"vector<{math.prod(shape)}x{element}>"
        loaded = self.value(f"vector.load {place}, {flat}")
        return self.value(f"vector.shape_cast {loaded} : {flat} to {type_}")

    def output(self, type_: str, value: str, expected: Iterable[Any], label: str = "") -> None:
        shape, element = split_type(type_)
        buffer, place = self._reserve(type_, "out")
        expected = list(expected)
        count = self.threads * math.prod(shape)
        buffer.values += [77] * count
        buffer.expected += [expected[i % len(expected)] for i in range(count)]
        buffer.labels += [f"{label or value}, element {i}" for i in range(count)]
        if not shape:
            return self.code(f"memref.store {value}, {place}")
        flat = f"vector<{math.prod(shape)}x{element}>"
        value = self.value(f"vector.shape_cast {value} : {type_} to {flat}")
        self.code(f"vector.store {value}, {place}, {flat}")

    def check(self, type_: str, operation: str, expected: Iterable[Any]) -> str:
        """Runs an operation whose result must be `expected`."""
        value = self.value(operation)
        self.output(type_, value, expected, operation[:70])
        return value

    def _reserve(self, type_: str, direction: str) -> tuple[Buffer, str]:
        """Inputs, or outputs, of one element type share a memref. A kernel has few arguments."""
        shape, element = split_type(type_)
        name = f"%{direction}_{element}"
        _, buffer = self._buffers.setdefault(
            name, (f"!{name[1:]}", Buffer(self.setting.format(element)))
        )
        start = self.value(f"arith.muli %t, {self.constant(math.prod(shape))} : index")
        index = self.value(f"arith.addi {start}, {self.constant(len(buffer.values))} : index")
        return buffer, f"{name}[{index}] : !{name[1:]}"

    def source(self) -> str:
        if self.text:
            return self.text
        aliases = "".join(
            f"{type_} = memref<{len(buffer.values)}x{type_.partition('_')[2]}>\n"
            for type_, buffer in self._buffers.values()
            if buffer.shape is None
        )
        arguments = [f"{name}: {type_}" for name, (type_, _) in self._buffers.items()]
        arguments += [f"{name}: {type_}" for name, type_, _ in self._tensor_maps + self._scalars]
        sizes = ", ".join(map(str, self.block))
        known = f"attributes {{known_block_size = array<i32: {sizes}>}}" * self.declares_block
        lines = [f"%c{i} = arith.constant {i} : index" for i in range(9)]
        number = "%c0"
        for op, extent in (("block_id", self.grid), ("thread_id", self.block)):
            for axis, size in zip("zyx", reversed(extent), strict=True):
                name = f"%{op}_{axis}"
                lines += [
                    f"{name} = gpu.{op} {axis}",
                    f"{name}_size = arith.constant {size} : index",
                    f"{name}_outer = arith.muli {number}, {name}_size : index",
                    f"{name}_all = arith.addi {name}_outer, {name} : index",
                ]
                number = f"{name}_all"
        lines += [f"%t = arith.addi {number}, %c0 : index", *self._lines, "gpu.return"]
        body = "\n".join(lines)
        header = f"gpu.func @k({', '.join(arguments)}) {self.attributions} kernel {known}"
        return f"{aliases}gpu.module @m {{\n{self.helpers}\n{header} {{\n{body}\n}}\n}}\n"

    def _value_of(self, parameter: dict[str, Any]) -> int | str:
        """The number of the buffer or tensor map that a parameter points to, or else its bytes."""
        number, part = parameter["argument"], parameter["part"]
        pointers = len(self._buffers) + len(self._tensor_maps)
        if number >= pointers:
            *_, data = self._scalars[number - pointers]
            assert len(data) == parameter["size"]
            return data.hex()
        if part in ("value", "allocated", "pointer"):
            return number
        _, buffer = list(self._buffers.values())[number]
        shape = [len(buffer.values)] if buffer.shape is None else list(buffer.shape)
        rest = shape[parameter["dimension"] :]
        value = 0 if part == "offset" else rest[0] if part == "size" else math.prod(rest[1:])
        return value.to_bytes(parameter["size"], "little").hex()

    def launch(self, facts: Facts) -> Launch:
        """Nothing here knows how Kiln passes arguments, so wrong facts give wrong results."""
        assert facts["required_block_size"] in ([], list(self.block))
        assert facts["required_grid_size"] in ([], list(self.grid))
        assert facts["min_block_threads"] <= math.prod(self.block) <= facts["max_block_threads"]
        return {
            "kernel": facts["name"],
            "grid": self.grid,
            "block": self.block,
            "shared_bytes": self.shared_bytes if facts["uses_dynamic_shared"] else 0,
            "buffers": [buffer.describe() for _, buffer in self._buffers.values()],
            "tensor_maps": [map_.describe() for *_, map_ in self._tensor_maps],
            "parameters": [
                {"offset": each["offset"], "size": each["size"], "value": self._value_of(each)}
                for each in facts["parameters"]
            ],
            "prints": sorted(self.prints),
        }


@dataclass(frozen=True)
class OnChips:
    chips: tuple[str, ...]
    flags: bool

    def __call__(self, setting: Setting) -> bool:
        return setting.chip.startswith(self.chips) and (self.flags or FULL or not setting.flags)


@dataclass(frozen=True)
class Case:
    name: str
    fill: Callable[[Kernel], None]
    only: Callable[[Setting], bool]

    def applies(self, setting: Setting) -> bool:
        is_named = isinstance(self.only, OnChips) and setting.chip in self.only.chips
        return self.only(setting) and (is_named or setting.chip not in SPECIAL_CHIPS)

    def build(self, setting: Setting) -> Kernel:
        kernel = Kernel(setting)
        self.fill(kernel)
        return kernel


CASES: list[Case] = []


def case(
    variants: Iterable[Any] = ((),), only: Callable[[Setting], bool] = lambda _: True
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Registers a function that fills a Kernel, once for each variant of its other arguments."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        for variant in variants:
            arguments = variant if isinstance(variant, tuple) else (variant,)
            name = "-".join([function.__name__, *map(str, arguments)]).replace(" ", "")
            CASES.append(Case(name, lambda k, a=arguments: function(k, *a), only))
        return function

    return register


def on(*chips: str, flags: bool = True) -> OnChips:
    """For the chips that start with any of these.

    A slow case that the flags of a compile have little to do with can set `flags` to False. Only
    the full form of the suite then runs it with them.
    """
    return OnChips(chips, flags)
