"""The vector dialect. One thread runs each kernel, unless it says otherwise."""

import itertools
import random

from numeric.formats import Near
from numeric.kernel import INTEGERS, REALS, Kernel, case
from numeric.meanings import combine, kinds_for, operands_for

ELEMENTS = ["i1", "i8", "f16", "f32", "i64", "index"]


@case(ELEMENTS)
def rearranging(k: Kernel, element: str) -> None:
    def v(shape: str) -> str:
        return f"vector<{shape}x{element}>"

    values = [3, 4, 6, 9, 11, 14, 21, 22, 25, 26]
    a, b = k.input(v("2x3"), values[:6]), k.input(v("4"), values[6:])
    x, at = k.input(element, values[9:]), k.input("index", [1])

    def check(result: str, operation: str, picks: str) -> None:
        k.check(result, f"vector.{operation}", [values[int(pick)] for pick in picks])

    check(v("3x2"), f"transpose {a}, [1, 0] : {v('2x3')} to {v('3x2')}", "031425")
    check(v("3x2"), f"shape_cast {a} : {v('2x3')} to {v('3x2')}", "012345")
    check(v("2x4"), f"broadcast {b} : {v('4')} to {v('2x4')}", "6789")
    check(v("2x2"), f"broadcast {x} : {element} to {v('2x2')}", "9")
    check(v("3"), f"extract {a}[1] : {v('3')} from {v('2x3')}", "345")
    check(element, f"extract {a}[1, {at}] : {element} from {v('2x3')}", "4")
    check(v("3"), f"extract {a}[{at}] : {v('3')} from {v('2x3')}", "345")
    check(v("2x3"), f"insert {x}, {a}[0, {at}] : {element} into {v('2x3')}", "092345")
    check(v("2x3"), f"insert {x}, {a}[{at}, 0] : {element} into {v('2x3')}", "012945")
    part = "{offsets = [0, 1], sizes = [2, 2], strides = [1, 1]}"
    check(v("2x2"), f"extract_strided_slice {a} {part} : {v('2x3')} to {v('2x2')}", "1245")
    k.code(f"%even, %odd = vector.deinterleave {b} : {v('4')} -> {v('2')}")
    check(v("4"), f"interleave %odd, %even : {v('2')} -> {v('4')}", "7698")
    part = "{offsets = [1, 1], strides = [1]}"
    check(v("2x3"), f"insert_strided_slice %odd, {a} {part} : {v('2')} into {v('2x3')}", "012379")
    check(v("3"), f"shuffle {b}, %even [5, 0, 3] : {v('4')}, {v('2')}", "869")
    check(v("2x3"), f"shuffle {a}, {a} [3, 0] : {v('2x3')}, {v('2x3')}", "345012")
    k.code(f"%each:6 = vector.to_elements {a} : {v('2x3')}")
    check(v("2x2"), f"from_elements %each#5, {x}, %each#0, %each#2 : {v('2x2')}", "5902")


@case()
def masks_and_bits(k: Kernel) -> None:
    top = k.setting.format("index").edges()[-1]
    bounds = [-top, -1, 0, 2, 4, top // 2 + 1, top]
    k.use_threads(len(bounds))
    bound = k.input("index", bounds)
    flags = [i < n for n in bounds for i in range(4)]
    k.check("vector<4xi1>", f"vector.create_mask {bound} : vector<4xi1>", flags)
    flags = [i < n and j < 1 for n in bounds for i in range(3) for j in range(2)]
    k.check("vector<3x2xi1>", f"vector.create_mask {bound}, %c1 : vector<3x2xi1>", flags)
    k.check("vector<2x2xi1>", "vector.constant_mask [1, 2] : vector<2x2xi1>", [1, 1, 0, 0])
    k.check("vector<4xindex>", "vector.step : vector<4xindex>", range(4))
    words = k.input("vector<2x1xi32>", [0x01020304, 0x05060708])
    cast = f"vector.bitcast {words} : vector<2x1xi32> to vector<2x4xi8>"
    k.check("vector<2x4xi8>", cast, [4, 3, 2, 1, 8, 7, 6, 5])


@case([*INTEGERS, *REALS])
def reductions(k: Kernel, element: str) -> None:
    k.use_threads(4)
    form = k.setting.format(element)
    grid, pair, row = (f"vector<{shape}x{element}>" for shape in ("2x4", "2", "4"))
    count = k.input("index", [1, 2, 3, 4])
    mask = k.value(f"vector.create_mask {count} : vector<4xi1>")
    masks = k.value(f"vector.create_mask %c2, {count} : vector<2x4xi1>")
    for kind in kinds_for(form):
        *values, p, q = operands_for(kind, form, 10, random.Random(kind))

        def total(*terms: float, kind: str = kind) -> object:
            value = combine(kind, form, terms)
            return Near(0) if value == 0 and "f" in element else value

        a, b, start = k.input(row, values[:4]), k.input(grid, values), k.input(pair, [p, q])
        op = f"vector.reduction <{kind}>, {a} : {row} into {element}"
        k.check(element, op, [total(*values[:4])])
        firsts = [total(*values[:n]) for n in range(1, 5)]
        k.check(element, f"vector.mask {mask} {{ {op} }} : vector<4xi1> -> {element}", firsts)
        op = f"vector.reduction <{kind}>, {a}, {k.input(element, [p])} : {row} into {element}"
        k.check(element, op, [total(p, *values[:4])])
        op = f"vector.multi_reduction <{kind}>, {b}, {start} [1] : {grid} to {pair}"
        rows = [(total(p, *values[:n]), total(q, *values[4 : 4 + n])) for n in range(1, 5)]
        k.check(pair, op, rows[-1])
        k.check(pair, f"vector.mask {masks} {{ {op} }} : vector<2x4xi1> -> {pair}", sum(rows, ()))
        scan = f"vector.scan <{kind}>, {b}, {start} {{inclusive = true, reduction_dim = 1}}"
        k.code(f"%{kind}:2 = {scan} : {grid}, {pair}")
        running = [total(*values[i // 4 * 4 : i + 1]) for i in range(8)]
        k.output(grid, f"%{kind}#0", running, scan)


PRODUCTS = [("f32", "f32"), ("f16", "f32"), ("bf16", "f32"), ("i8", "i32"), ("i64", "i64")]


@case(PRODUCTS)
def contractions(k: Kernel, factor: str, result: str) -> None:
    rng, form = random.Random(0), k.setting.format(result)
    a, b, c = ([rng.choice([-7, -3, 1, 2, 5, 9]) for _ in range(n)] for n in (6, 12, 8))
    left, right, sums = f"vector<2x3x{factor}>", f"vector<4x3x{factor}>", f"vector<4x2x{result}>"
    operands = k.input(left, a), k.input(right, b), k.input(sums, c)
    mask = k.value(f"vector.create_mask %c2, %c4, {k.input('index', [2])} : vector<2x4x3xi1>")
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "n, k", "n, m"))
    for kind in kinds_for(form):
        op = f"""vector.contract {{indexing_maps = [{maps}], kind = #vector.kind<{kind}>,
          iterator_types = ["parallel", "parallel", "reduction"]}} {", ".join(operands)}
          : {left}, {right} into {sums}"""
        masked = f"vector.mask {mask} {{ {op} }} : vector<2x4x3xi1> -> {sums}"
        for text, depth in ((op, 3), (masked, 2)):
            expected = [
                combine(
                    kind, form, [c[2 * n + m], *(a[3 * m + i] * b[3 * n + i] for i in range(depth))]
                )
                for n, m in itertools.product(range(4), range(2))
            ]
            k.output(sums, k.value(text), expected, f"{kind} to depth {depth}")
    x, y = k.input(f"vector<4x{result}>", b[:4]), k.input(f"vector<2x{result}>", a[:2])
    outer = f"vector.outerproduct {x}, {y}, {operands[2]} : vector<4x{result}>, vector<2x{result}>"
    k.check(sums, outer, [b[i // 2] * a[i % 2] + c[i] for i in range(8)])
    if "f" in result:
        k.check(sums, f"vector.fma {', '.join([operands[2]] * 3)} : {sums}", [v * v + v for v in c])


@case([*ELEMENTS, "i4", "i24"])
def loads_and_stores(k: Kernel, element: str) -> None:
    """Each store is read back by the host, for which an element has at least a byte."""
    m, v = f"memref<8x{element}>", f"vector<4x{element}>"
    values = [3, 4, 6, 9, 11, 14, 21, 22]
    source, mask = k.memref(m, values), k.input("vector<4xi1>", [1, 0, 1, 1])
    data, picks = k.input(v, [5, 2, 7, 1]), k.input("vector<4xi32>", [5, 99, 0, 2])
    k.check(
        element,
        f"vector.extract {k.value(f'vector.load {source}[%c1] : {m}, {v}')}[2]"
        f" : {element} from {v}",
        [9],
    )
    types = f"{m}, vector<4xi1>, {v}"
    indexed = f"{m}, vector<4xi32>, vector<4xi1>, {v}"
    for op, expected in [
        (f"maskedload {source}[%c4], {mask}, {data} : {types}", [11, 2, 21, 22]),
        (f"expandload {source}[%c5], {mask}, {data} : {types}", [14, 2, 21, 22]),
        (f"gather {source}[%c1][{picks}], {mask}, {data} : {indexed}", [21, 2, 4, 9]),
    ]:
        k.check(v, f"vector.{op} into {v}", expected)
    for op, expected in [
        (f"store {data}, {{}}[%c3] : {m}, {v}", [0, 0, 0, 5, 2, 7, 1, 0]),
        (f"maskedstore {{}}[%c4], {mask}, {data} : {types}", [0, 0, 0, 0, 5, 0, 7, 1]),
        (f"compressstore {{}}[%c5], {mask}, {data} : {types}", [0, 0, 0, 0, 0, 5, 7, 1]),
        (f"scatter {{}}[%c1][{picks}], {mask}, {data} : {indexed}", [0, 7, 0, 1, 0, 0, 5, 0]),
    ]:
        k.code("vector." + op.format(k.memref(m, [0] * 8, expected)))


@case(["i1", "f16", "i32", "index"])
def transfers(k: Kernel, element: str) -> None:
    k.use_threads(3)
    m, v = f"memref<3x5x{element}>", f"vector<2x4x{element}>"
    values = [i * 5 // 3 for i in range(15)]
    source, pad = k.memref(m, values), k.input(element, [33])
    cells = list(itertools.product(range(3), range(2), range(4)))

    def at(row: int, column: int) -> int:
        return values[5 * row + column] if row < 3 and column < 5 else 33

    read = f"vector.transfer_read {source}[%t, %t], {pad}"
    k.check(v, f"{read} : {m}, {v}", [at(t + i, t + j) for t, i, j in cells])
    swapped = "{permutation_map = affine_map<(i, j) -> (j, i)>}"
    k.check(v, f"{read} {swapped} : {m}, {v}", [at(t + j, t + i) for t, i, j in cells])
    repeated = "{permutation_map = affine_map<(i, j) -> (0, j)>, in_bounds = [true, false]}"
    k.check(v, f"{read} {repeated} : {m}, {v}", [at(t, t + j) for t, _, j in cells])
    mask = k.value("vector.create_mask %c2, %t : vector<2x4xi1>")
    masked = f"vector.mask {mask} {{ {read} : {m}, {v} }} : vector<2x4xi1> -> {v}"
    k.check(v, masked, [at(t + i, t + j) if j < t else 33 for t, i, j in cells])
    tile = k.check(
        v, f"vector.load {source}[%c1, %c1] : {m}, {v}", [at(1 + i, 1 + j) for _, i, j in cells]
    )
    written = [at(i - 1, j - 1) if i == 2 and j > 1 else 0 for i in range(3) for j in range(5)]
    k.code(f"vector.transfer_write {tile}, {k.memref(m, [0] * 15, written)}[%c2, %c2] : {v}, {m}")
    stored = [at(i + 1, j + 1) if i < 2 and j < 4 else 0 for i in range(3) for j in range(5)]
    k.code(f"vector.store {tile}, {k.memref(m, [0] * 15, stored)}[%c0, %c0] : {m}, {v}")


@case(only=lambda setting: "--index-bits=32" not in setting.flags)
def memrefs_as_vectors(k: Kernel) -> None:
    whole = "memref<vector<2x4xf32>>"
    source = k.memref("memref<2x4xf32>", range(8))
    cast = k.value(f"vector.type_cast {source} : memref<2x4xf32> to {whole}")
    k.check("vector<2x4xf32>", f"memref.load {cast}[] : {whole}", range(8))
