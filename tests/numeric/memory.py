"""memref, shared memory and atomics."""

import itertools
import math
import random

from numeric.kernel import INTEGERS, REALS, SHARED, Kernel, case, on
from numeric.meanings import combine, operands_for

PRIVATE = "#gpu.address_space<private>"


def reverse_through(k: Kernel, buffers: dict[str, str]) -> None:
    """All the buffers must be apart, and each must be one for the whole block."""
    values = {name: [1000 * n + t for t in range(k.threads)] for n, name in enumerate(buffers)}
    for name, type_ in buffers.items():
        k.code(f"memref.store {k.input('i32', values[name])}, {name}[%t] : {type_}")
    k.code("gpu.barrier")
    mirror = k.value(f"arith.subi {k.constant(k.threads - 1)}, %t : index")
    for name, type_ in buffers.items():
        k.check("i32", f"memref.load {name}[{mirror}] : {type_}", values[name][::-1])


@case()
def shared_memory_of_every_origin(k: Kernel) -> None:
    k.use_threads(80)
    k.shared_bytes = 2 * 80 * 4
    named, numbered = f"memref<80xi32, {SHARED}>", "memref<80xi32, 3>"
    k.attributions = f"workgroup(%given: {named})"
    k.helpers = f'memref.global "private" @global : {numbered} = uninitialized'
    dynamic = k.value(f"gpu.dynamic_shared_memory : memref<?xi8, {SHARED}>")
    views = [
        k.value(f"memref.view {dynamic}[{k.constant(at)}][] : memref<?xi8, {SHARED}> to {named}")
        for at in (0, 320)
    ]
    heap = k.value(f"memref.alloc() : {named}")
    buffers = dict.fromkeys(["%given", *views, heap, k.value(f"memref.alloca() : {named}")], named)
    buffers[k.value(f"memref.alloc() {{alignment = 64}} : {numbered}")] = numbered
    buffers[k.value(f"memref.get_global @global : {numbered}")] = numbered
    reverse_through(k, buffers)
    k.code(f"memref.dealloc {heap} : {named}")


@case()
def shared_global_of_no_size(k: Kernel) -> None:
    k.use_threads(40)
    k.shared_bytes = 160
    k.helpers = 'memref.global "private" @"dynamic.0" : memref<0xi32, 3>'
    whole = k.value('memref.get_global @"dynamic.0" : memref<0xi32, 3>')
    cast = f"memref.reinterpret_cast {whole} to offset: [0], sizes: [40], strides: [1]"
    reverse_through(
        k, {k.value(f"{cast} : memref<0xi32, 3> to memref<40xi32, 3>"): "memref<40xi32, 3>"}
    )


@case([("i8", 19), ("f16", 9), ("f32", 5), ("f64", 3)])
def shared_memory_is_aligned_for_wide_loads(k: Kernel, element: str, count: int) -> None:
    k.use_threads(count)
    type_ = f"memref<{count}x{element}, {SHARED}>"
    k.attributions = f"workgroup(%a: {type_}, %b: {type_})"
    for name in ("%a", "%b"):
        k.code(f"memref.store {k.input(element, range(count))}, {name}[%t] : {type_}\ngpu.barrier")
        k.check(
            f"vector<2x{element}>",
            f"vector.load {name}[%c0] : {type_}, vector<2x{element}>",
            [0, 1],
        )


@case()
def stack(k: Kernel) -> None:
    k.use_threads(4)
    k.attributions = f"private(%own: memref<4xi32, {PRIVATE}>)"
    slots = {"%own": f"memref<4xi32, {PRIVATE}>"}
    for op, type_ in [
        ("alloca()", "memref<4xi32>"),
        ("alloca()", slots["%own"]),
        ("alloc()", slots["%own"]),
        (f"alloca({k.scalar('index', 4)})", "memref<?xi32>"),
    ]:
        slots[k.value(f"memref.{op} : {type_}")] = type_
    for name, type_ in slots.items():
        for i in range(4):
            k.code(f"memref.store {k.input('i32', range(10 * i, 99))}, {name}[%c{i}] : {type_}")
        k.check("i32", f"memref.load {name}[%t] : {type_}", [0, 11, 22, 33])
    scope = """memref.alloca_scope -> index {
      %slot = memref.alloca() : memref<index>
      memref.store %t, %slot[] : memref<index>
      %back = memref.load %slot[] : memref<index>
      memref.alloca_scope.return %back : index }"""
    k.check("index", scope, range(4))


@case(only=lambda setting: setting.is_nvidia and "--index-bits=32" not in setting.flags)
def heap(k: Kernel) -> None:
    k.use_threads(3)
    small = k.value("memref.alloc() : memref<4xindex>")
    k.code(f"memref.store %t, {small}[%t] : memref<4xindex>")
    large = k.value(f"memref.realloc {small} : memref<4xindex> to memref<8xindex>")
    k.check("index", f"memref.load {large}[%t] : memref<8xindex>", range(3))
    address = k.value(f"memref.extract_aligned_pointer_as_index {large} : memref<8xindex> -> index")
    k.check("index", f"arith.remui {address}, %c8 : index", [0])
    k.code(f"memref.dealloc {large} : memref<8xindex>")


@case()
def views(k: Kernel) -> None:
    k.use_threads(2)
    whole, flat = "memref<4x6xi32>", "memref<24xi32>"
    m = k.memref(whole, range(24))

    def load(op: str, type_: str, indices: str, expected: list[int], joint: str = "to") -> str:
        view = k.value(f"memref.{op} {joint} {type_}")
        k.check("i32", f"memref.load {view}[{indices}] : {type_}", expected)
        return view

    strided = "memref<2x2xi32, strided<[12, 2], offset: ?>>"
    tile = load(f"subview {m}[%t, 1] [2, 2] [2, 2] : {whole}", strided, "%c1, %c1", [15, 21])
    line = load(f"collapse_shape {m} [[0, 1]] : {whole}", flat, "%t", [0, 1], "into")
    expand = f"expand_shape {line} [[0, 1]] output_shape [3, 8] : {flat}"
    load(expand, "memref<3x8xi32>", "%t, %c2", [2, 10], "into")
    transposed = "memref<6x4xi32, strided<[1, 6]>>"
    load(f"transpose {m} (i, j) -> (j, i) : {whole}", transposed, "%c5, %t", [5, 11])
    cast = f"reinterpret_cast {m} to offset: [3], sizes: [5], strides: [4] : {whole}"
    load(cast, "memref<5xi32, strided<[4], offset: 3>>", "%t", [3, 7])
    dynamic = load(f"cast {m} : {whole}", "memref<?x?xi32>", "%c3, %t", [18, 19])
    load(f"memory_space_cast {line} : {flat}", "memref<24xi32, 1>", "%t", [0, 1])
    load(f"assume_alignment {line}, 16", flat, "%t", [0, 1], ":")
    load(f"distinct_objects {line}", flat, "%t", [0, 1], ":")
    shape = k.memref("memref<2xindex>", [8, 3])
    reshape = f"reshape {m}({shape}) : ({whole}, memref<2xindex>)"
    load(reshape, "memref<?x?xi32>", "%t, %c2", [2, 5], "->")
    k.check("index", f"memref.dim {dynamic}, %t : memref<?x?xi32>", [4, 6])
    unranked = k.value(f"memref.cast {m} : {whole} to memref<*xi32>")
    k.check("index", f"memref.rank {unranked} : memref<*xi32>", [2])
    indices = ", ".join(["index"] * 5)
    k.code(
        f"%meta:6 = memref.extract_strided_metadata {tile} : {strided} -> memref<i32>, {indices}"
    )
    k.output("index", "%meta#1", [1, 7])
    k.code(f"memref.prefetch {m}[%t, %t], read, locality<3>, data : {whole}")


@case(["i1", "i4", "f16", "i32", "index"])
def copies(k: Kernel, element: str) -> None:
    k.use_threads(2)
    whole = f"memref<4x6x{element}>"
    values = [i * 5 // 3 for i in range(24)]
    expected = [0] * 24
    for t, row, column in itertools.product(range(2), range(2), range(3)):
        expected[(2 * t + row) * 6 + column] = values[(t + 2 * row) * 6 + 2 * column]
    source, target = k.memref(whole, values), k.memref(whole, [0] * 24, expected)
    sparse = f"memref<2x3x{element}, strided<[12, 2], offset: ?>>"
    rows = f"memref<2x3x{element}, strided<[6, 1], offset: ?>>"
    dense, start = f"memref<2x3x{element}>", k.value("arith.muli %t, %c2 : index")
    steps = [
        (k.value(f"memref.subview {source}[%t, 0] [2, 3] [2, 2] : {whole} to {sparse}"), sparse),
        (k.value(f"memref.alloca() : {dense}"), dense),
        (k.value(f"memref.alloca() : {dense}"), dense),
        (k.value(f"memref.subview {target}[{start}, 0] [2, 3] [1, 1] : {whole} to {rows}"), rows),
    ]
    for (a, a_type), (b, b_type) in itertools.pairwise(steps):
        k.code(f"memref.copy {a}, {b} : {a_type} to {b_type}")


@case(["i1", "i8", "bf16", "f64", "index"])
def constant_globals(k: Kernel, element: str) -> None:
    k.use_threads(3)
    type_ = f"memref<3x{element}>"
    text = "[1.0, 0.0, 1.0]" if "f" in element else "[1, 0, 1]"
    k.helpers = f'memref.global "private" constant @table : {type_} = dense<{text}>'
    table = k.value(f"memref.get_global @table : {type_}")
    k.check(element, f"memref.load {table}[%t] : {type_}", [1, 0, 1])


ATOMICS = {
    "i": "addi:add muli:mul andi:and ori:or xori:xor maxs:maxsi maxu:maxui mins:minsi minu:minui",
    "f": "addf:add mulf:mul maximumf:maximumf minimumf:minimumf maxnumf:maxnumf minnumf:minnumf",
}


@case([*INTEGERS[1:], *REALS])
def atomics(k: Kernel, element: str) -> None:
    k.use_threads(70)
    form, type_ = k.setting.format(element), f"memref<4x{element}>"
    for name, kind in (each.split(":") for each in ATOMICS["f" if "f" in element else "i"].split()):
        start, *values = operands_for(kind, form, 71, random.Random(name))
        if kind.endswith("numf"):
            values[9] = math.nan
        total = combine(kind, form, [start, *values])
        cell = k.memref(type_, [start] * 4, [start, total, start, start])
        operand = k.input(element, values)
        k.value(
            f"memref.atomic_rmw {name} {operand}, {cell}[%c1] : ({element}, {type_}) -> {element}"
        )
    own = f"memref<72x{element}>"
    cells, one = k.memref(own, range(72), [1] * 70), k.input(element, [1])
    k.check(
        element,
        f"memref.atomic_rmw assign {one}, {cells}[%t] : ({element}, {own}) -> {element}",
        range(70),
    )
    k.value(f"""memref.generic_atomic_rmw {k.memref(type_, [0] * 4, [70])}[%c0] : {type_} {{
      ^bb0(%old: {element}):
        %new = arith.add{"f" if "f" in element else "i"} %old, {one} : {element}
        memref.atomic_yield %new : {element} }}""")


@case(only=on("gfx"))
def amd_buffers(k: Kernel) -> None:
    k.use_threads(6)
    index, floats, integers = k.input("i32", range(6)), "memref<4xf32>", "memref<4xi32>"
    loaded = k.check(
        "f32",
        f"amdgpu.raw_buffer_load {k.memref(floats, [1, 2, 3, 4])}[{index}] : {floats}, i32 -> f32",
        [1, 2, 3, 4, 0, 0],
    )
    for op, value, expected in [
        ("store", loaded, [1, 2, 3, 4]),
        ("atomic_fadd", loaded, [3, 4, 5, 6]),
        ("atomic_fmax", loaded, [2, 2, 3, 4]),
        ("atomic_smax", index, [2, 2, 2, 3]),
        ("atomic_umin", index, [0, 1, 2, 2]),
    ]:
        element, type_ = ("f32", floats) if value == loaded else ("i32", integers)
        target = k.memref(type_, [2] * 4, expected)
        k.code(f"amdgpu.raw_buffer_{op} {value} -> {target}[{index}] : {element} -> {type_}, i32")
    target, nine = k.memref(integers, [0, 5, 2, 5], [9, 5, 9, 5]), k.constant(9, "i32")
    swap = f"amdgpu.raw_buffer_atomic_cmpswap {nine}, {index} -> {target}[{index}]"
    k.check("i32", f"{swap} : i32 -> {integers}, i32", [0, 5, 2, 5, 0, 0])
    k.check("i32", f"amdgpu.swizzle_bitmode {index} 31 0 1 : i32", [1, 0, 3, 2, 5, 4])
    k.code("amdgpu.sched_barrier allow = <none>\namdgpu.memory_counter_wait load(0)")
