"""Operations across threads, over types, block shapes and sets of active lanes."""

import itertools
import math
import random
from collections.abc import Callable
from typing import Any

from numeric.formats import Float, split_type
from numeric.kernel import INTEGERS, REALS, Kernel, case
from numeric.meanings import combine, kinds_for, operands_for

# Whole waves, a short last wave, less than a wave, one thread, and three dimensions.
BLOCKS = [(128, 1, 1), (77, 1, 1), (7, 1, 1), (1, 1, 1), (5, 3, 7)]
# Which threads take a branch.
PATTERNS = {
    "first5": lambda t: t < 5,
    "odd": lambda t: t % 2 == 1,
    "scattered": lambda t: t * 7 % 11 < 4,
    "upper": lambda t: t % 64 > 40,
}
MOVED_TYPES = [*INTEGERS, *REALS, "i128", "vector<3xi8>", "vector<4xf32>", "vector<5xi1>"]


def only_in(k: Kernel, active: list[bool], type_: str, operation: str, otherwise: str) -> str:
    """An operation that only the active threads run."""
    return f"""scf.if {k.input("i1", active)} -> {type_} {{
      %inner = {operation}
      scf.yield %inner : {type_} }} else {{ scf.yield {otherwise} : {type_} }}"""


def reduced(k: Kernel, type_: str, kind: str, group: Callable[[int], Any]) -> tuple[str, list]:
    """An input, and for each thread the reduction over the threads of the same group."""
    shape, element = split_type(type_)
    form, width = k.setting.format(element), math.prod(shape)
    values = operands_for(kind, form, k.threads * width, random.Random(kind))
    members: dict[Any, list[Any]] = {}
    for i, value in enumerate(values):
        members.setdefault((group(i // width), i % width), []).append(value)
    totals = {key: combine(kind, form, each) for key, each in members.items()}
    expected = [totals[group(i // width), i % width] for i in range(len(values))]
    # The sign of a sum of zero is open under fast math.
    return k.input(type_, values), [None if v == 0 and k.setting.flags else v for v in expected]


def subgroup_reduce(value: str, kind: str, type_: str, more: str = "") -> str:
    return f"gpu.subgroup_reduce {kind} {value} {more} : ({type_}) -> {type_}"


@case([*INTEGERS, *REALS, "vector<3xi16>", "vector<2xf32>"])
def reduce_types(k: Kernel, type_: str) -> None:
    k.use_threads(k.setting.wave + 13)
    for kind in kinds_for(k.setting.format(split_type(type_)[1])):
        value, expected = reduced(k, type_, kind, lambda t: t // k.setting.wave)
        k.check(type_, subgroup_reduce(value, kind, type_), expected)
        if "vector" not in type_:
            value, expected = reduced(k, type_, kind, lambda _: 0)
            k.check(type_, f"gpu.all_reduce {kind} {value} {{}} : ({type_}) -> {type_}", expected)


@case(itertools.product([*BLOCKS, (1024, 1, 1)], ["known", "unknown"]))
def reduce_blocks(k: Kernel, block: tuple[int, int, int], size: str) -> None:
    k.block, k.declares_block, wave = block, size == "known", k.setting.wave
    value, expected = reduced(k, "i32", "add", lambda t: t // wave)
    k.check("i32", subgroup_reduce(value, "add", "i32", "uniform"), expected)
    value, expected = reduced(k, "i32", "add", lambda _: 0)
    k.check("i32", f"gpu.all_reduce add {value} uniform {{}} : (i32) -> i32", expected)
    k.check("index", "gpu.lane_id", [t % wave for t in range(k.threads)])
    k.check("index", "gpu.subgroup_id : index", [t // wave for t in range(k.threads)])
    k.check("index", "gpu.num_subgroups : index", [-(-k.threads // wave)])
    k.check("index", "gpu.subgroup_size : index", [wave])


@case(["everyone", *PATTERNS])
def reduce_clusters(k: Kernel, pattern: str) -> None:
    wave = k.setting.wave
    k.use_threads(wave + 21)
    active = [PATTERNS.get(pattern, lambda _: True)(t) for t in range(k.threads)]
    for size, stride in [(wave, 1), (1, 1), (4, 1), (8, 2), (2, wave // 2), (4, wave // 4)]:

        def cluster(t: int, size: int = size, stride: int = stride) -> Any:
            return (t // (size * stride), t % stride) if active[t] else -t - 1

        value, expected = reduced(k, "i32", "add", cluster)
        op = subgroup_reduce(value, "add", "i32", f"cluster(size = {size}, stride = {stride})")
        k.check(
            "i32", only_in(k, active, "i32", op, value) if pattern in PATTERNS else op, expected
        )


@case()
def reduce_in_loops_of_differing_length(k: Kernel) -> None:
    k.use_threads(70)
    turns, wave = [t * 5 % 4 for t in range(70)], k.setting.wave
    loop = f"""scf.for %i = %c0 to {k.input("index", turns)} step %c1
        iter_args(%sum = {k.constant(0, "i32")}) -> i32 {{
      %count = {subgroup_reduce(k.constant(1, "i32"), "add", "i32")}
      %next = arith.addi %sum, %count : i32
      scf.yield %next : i32 }}"""
    waves = [turns[t // wave * wave :][:wave] for t in range(70)]
    k.check("i32", loop, [sum(min(n, turns[t]) for n in waves[t]) for t in range(70)])


@case(BLOCKS[:2])
def all_reduce_again_and_again(k: Kernel, *block: int) -> None:
    k.block, k.grid = block, (2, 1, 1)
    k.helpers = """func.func @total(%x: i32) -> i32 {
      %y = gpu.all_reduce %x uniform { ^bb(%a: i32, %b: i32):
        %s = arith.addi %a, %b : i32
        "gpu.yield"(%s) : (i32) -> () } : (i32) -> i32
      return %y : i32 }"""
    one, count = k.input("i32", [1]), math.prod(block)
    loop = f"""scf.for %i = %c0 to {k.scalar("index", 2)} step %c1 iter_args(%s = {one}) -> i32 {{
      %a = gpu.all_reduce add %s {{}} : (i32) -> i32
      %b = func.call @total(%a) : (i32) -> i32
      scf.yield %b : i32 }}"""
    k.check("i32", loop, [count**4])


def distinct_values(k: Kernel, type_: str) -> tuple[str, list[list[Any]]]:
    shape, element = split_type(type_)
    form, rng = k.setting.format(element), random.Random(type_)
    rows = [
        [
            form.round(rng.uniform(1, 99))
            if isinstance(form, Float)
            else rng.getrandbits(form.bits)
            for _ in range(math.prod(shape))
        ]
        for _ in range(k.threads)
    ]
    return k.input(type_, sum(rows, [])), rows


def check_moved(k: Kernel, type_: str, op: str, source: Callable[[int], int | None]) -> None:
    """`op` has {} for the value. `source` gives the lane that a lane reads, if it is valid."""
    value, rows = distinct_values(k, type_)
    result, wave = f"%moved{value[1:]}", k.setting.wave
    k.code(f"{result}:2 = {op.format(value)} : {type_}")
    sources = [source(t % wave) for t in range(k.threads)]
    expected = [
        [None] * len(rows[0]) if lane is None else rows[t // wave * wave + lane]
        for t, lane in enumerate(sources)
    ]
    k.output(type_, f"{result}#0", sum(expected, []), op)
    k.output("i1", f"{result}#1", [lane is not None for lane in sources], f"valid of {op}")


def check_shuffle(k: Kernel, type_: str, mode: str, offset: int, width: int, make: Any) -> None:
    def source(lane: int) -> int | None:
        other = {"xor": lane ^ offset, "up": lane - offset, "down": lane + offset, "idx": offset}
        return other[mode] if lane < width and 0 <= other[mode] < width else None

    check_moved(k, type_, f"gpu.shuffle {mode} {{}}, {make(offset)}, {make(width)}", source)


@case(MOVED_TYPES)
def shuffle_types(k: Kernel, type_: str) -> None:
    wave = k.setting.wave
    k.use_threads(wave)
    for mode, offset, width in [("xor", wave - 1, wave), ("up", 3, 16)]:
        check_shuffle(k, type_, mode, offset, width, lambda n: k.constant(n, "i32"))
    check_moved(k, type_, f"gpu.rotate {{}}, 5, {wave}", lambda lane: (lane + 5) % wave)
    value, rows = distinct_values(k, type_)
    lane = k.constant(wave - 2, "i32")
    k.check(type_, f"gpu.subgroup_broadcast {value}, specific_lane {lane} : {type_}", rows[-2])


@case(itertools.product([1, 7, 16, 32, 48, 64], ["constant", "argument"]))
def shuffle_widths(k: Kernel, width: int, how: str) -> None:
    width = min(width, k.setting.wave)
    # A whole wave, and one in which only the first `width` lanes exist.
    k.use_threads(k.setting.wave + width)
    make = (lambda n: k.constant(n, "i32")) if how == "constant" else lambda n: k.scalar("i32", n)
    for mode, offset in itertools.product(["xor", "up", "down", "idx"], {0, 1, 5, width - 1, 33}):
        check_shuffle(k, "i32", mode, offset, width, make)
    if width.bit_count() == 1:
        op = f"gpu.rotate {{}}, {width - 1}, {width}"
        check_moved(k, "f32", op, lambda lane: (lane - 1) % width if lane < width else None)


@case(only=lambda setting: setting.wave == 64)
def shuffle_written_for_warps(k: Kernel) -> None:
    """The dialect leaves the upper half's values open. They stay those of mlir-opt."""
    k.use_threads(64)
    operands = k.input("i32", range(64)), k.constant(1, "i32"), k.constant(32, "i32")
    k.code(f"%r:2 = gpu.shuffle xor {', '.join(operands)} : i32")
    k.output("i32", "%r#0", [t ^ 1 for t in range(64)])


@case(PATTERNS)
def broadcast_among_active_lanes(k: Kernel, pattern: str) -> None:
    wave = k.setting.wave
    k.use_threads(wave + 13)
    active = [PATTERNS[pattern](t) for t in range(k.threads)]
    value = k.input("i64", [t << 35 for t in range(k.threads)])
    firsts = [active.index(True, t // wave * wave) if active[t] else t for t in range(k.threads)]
    op = f"gpu.subgroup_broadcast {value}, first_active_lane : i64"
    k.check("i64", only_in(k, active, "i64", op, value), [t << 35 for t in firsts])
    k.check("i64", op, [t // wave * wave << 35 for t in range(k.threads)])


@case([8, 32])
def execute_on_lane_0(k: Kernel, size: int) -> None:
    """Each group of `size` lanes hands lane 0 its pairs, and gets shares of their reverse."""
    k.use_threads(64)
    values, whole = [3 * i + 1 for i in range(128)], f"vector<{2 * size}xi16>"
    groups = [values[i : i + 2 * size] for i in range(0, 128, 2 * size)]
    visits = k.memref("memref<64xi32>", [0] * 64, [t % size == 0 for t in range(64)])
    lane = k.value(f"arith.remui %t, {k.constant(size)} : index")
    square = f"vector<4x{size // 2}xi16>"
    k.code(f"""%r:3 = gpu.warp_execute_on_lane_0({lane})[{size}]
        args({k.input("vector<2xi16>", values)} : vector<2xi16>)
        -> (vector<2xi16>, vector<2x1xi16>, index) {{
      ^bb0(%all: {whole}):
        %one = arith.constant 1 : i32
        memref.store %one, {visits}[%t] : memref<64xi32>
        %reverse = vector.shuffle %all, %all {list(reversed(range(2 * size)))} : {whole}, {whole}
        %square = vector.shape_cast %all : {whole} to {square}
        gpu.yield %reverse, %square, %t : {whole}, {square}, index }}""")
    k.output("vector<2xi16>", "%r#0", [x for group in groups for x in reversed(group)])
    # The shares of two rows and one column tile the four rows in row-major order.
    width = size // 2
    places = [(i // width * 2 + row) * width + i % width for i in range(size) for row in range(2)]
    k.output("vector<2x1xi16>", "%r#1", [group[at] for group in groups for at in places])
    k.output("index", "%r#2", [t // size * size for t in range(64)])
