"""Tensor cores and matrix cores. The layouts of fragments are from the vendors' manuals."""

import itertools
import operator
import random
from collections.abc import Callable
from typing import Any

from numeric.kernel import SHARED, Kernel, case, on

Matrix = list[list[int]]


def matrices(m: int, n: int, depth: int) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """A, B, C and A * B + C, in numbers so small that any type holds them."""
    rng = random.Random(m * n * depth)
    a, b, c = (
        [[rng.randrange(-3, 4) for _ in range(columns)] for _ in range(rows)]
        for rows, columns in ((m, depth), (depth, n), (m, n))
    )
    return a, b, c, product(a, b, c)


def transposed(matrix: Matrix) -> Matrix:
    return [list(column) for column in zip(*matrix, strict=True)]


def product(a: Matrix, b: Matrix, c: Matrix) -> Matrix:
    columns = transposed(b)
    return [
        [
            sum(map(operator.mul, row, column), start)
            for column, start in zip(columns, starts, strict=True)
        ]
        for row, starts in zip(a, c, strict=True)
    ]


def fragment(k: Kernel, matrix: Matrix, count: int, cell: Callable[[int, int], Any]) -> list[int]:
    cells = itertools.starmap(cell, itertools.product(range(k.threads), range(count)))
    return [matrix[row][column] for row, column in cells]


def in_nvidia_a(pack: int) -> Callable[[int, int], tuple[int, int]]:
    """The row and column of a lane's element of A, where a register holds `pack` elements."""

    def cell(lane: int, i: int) -> tuple[int, int]:
        right, down = divmod(i // pack, 2)
        return lane // 4 + 8 * down, (lane % 4 + 4 * right) * pack + i % pack

    return cell


def in_nvidia_b(pack: int) -> Callable[[int, int], tuple[int, int]]:
    return lambda lane, i: (lane % 4 * pack + i % pack + i // pack * 4 * pack, lane // 4)


def in_nvidia_c(lane: int, i: int) -> tuple[int, int]:
    return lane // 4 + i // 2 * 8, lane % 4 * 2 + i % 2


@case(
    [("f16", "f32", 16), ("f16", "f16", 16), ("bf16", "f32", 16), ("bf16", "f32", 8)]
    + [("f32", "f32", 8), ("i8", "i32", 32)],
    on("sm_"),
)
def mma_sync(k: Kernel, factor: str, result: str, depth: int) -> None:
    k.use_threads(32)
    a, b, c, d = matrices(16, 8, depth)
    pack = 32 // k.setting.format(factor).bits
    words = depth // 4 // pack
    types = [f"vector<{2 * words}x{pack}x{factor}>", f"vector<{words}x{pack}x{factor}>"]
    types.append(f"vector<2x2x{result}>")
    shares = (
        fragment(k, a, depth // 2, in_nvidia_a(pack)),
        fragment(k, b, depth // 4, in_nvidia_b(pack)),
        fragment(k, c, 4, in_nvidia_c),
    )
    operands = ", ".join(map(k.input, types, shares))
    attributes = f"mmaShape = [16, 8, {depth}]" + ", tf32Enabled" * (factor == "f32")
    op = f"nvgpu.mma.sync({operands}) {{{attributes}}} : ({', '.join(types)}) -> {types[2]}"
    k.check(types[2], op, fragment(k, d, 4, in_nvidia_c))


@case(only=on("sm_"))
def asynchronous_copy_and_ldmatrix(k: Kernel) -> None:
    k.use_threads(32)
    source, tile = "memref<32x8xf16>", f"memref<32x8xf16, {SHARED}>"
    k.attributions = f"workgroup(%tile: {tile})"
    k.code(f"""%copy = nvgpu.device_async_copy {k.memref(source, range(256))}[%t, %c0],
        %tile[%t, %c0], 8 : {source} to {tile}
      %group = nvgpu.device_async_create_group %copy
      nvgpu.device_async_wait %group
      gpu.barrier""")
    cells = list(itertools.product(range(32), range(4), range(2)))
    plain = [64 * m + 8 * (lane // 4) + 2 * (lane % 4) + i for lane, m, i in cells]
    swapped = [64 * m + 8 * (2 * (lane % 4) + i) + lane // 4 for lane, m, i in cells]
    for transpose, expected in (("false", plain), ("true", swapped)):
        op = f"nvgpu.ldmatrix %tile[%t, %c0] {{transpose = {transpose}, numTiles = 4 : i32}}"
        k.check("vector<4x2xf16>", f"{op} : {tile} -> vector<4x2xf16>", expected)
    op = f"nvgpu.rcp {k.input('vector<2xf32>', [2, -4])} {{rounding = approx, ftz}} : vector<2xf32>"
    k.check("vector<2xf32>", op, [0.5, -0.25])


class Wmma:
    def __init__(self, k: Kernel) -> None:
        self.k = k
        k.use_threads(32)

    def load(self, matrix: Matrix, element: str, role: str, by_columns: bool = False) -> Any:
        type_ = f'!gpu.mma_matrix<{len(matrix)}x{len(matrix[0])}x{element}, "{role}Op">'
        rows = transposed(matrix) if by_columns else matrix
        m = f"memref<{len(rows)}x{len(rows[0])}x{element.removeprefix('s')}>"
        source = self.k.memref(m, itertools.chain(*rows))
        layout = f"{{leadDimension = {len(rows[0])} : index{', transpose' * by_columns}}}"
        op = f"gpu.subgroup_mma_load_matrix {source}[%c0, %c0] {layout} : {m} -> {type_}"
        return self.k.value(op), type_

    def check(self, op: str, type_: str, expected: Matrix) -> None:
        m = f"memref<{type_.partition('<')[2].partition(',')[0]}>"
        target = self.k.memref(m, [], itertools.chain(*expected))
        layout = f"{{leadDimension = {len(expected[0])} : index}}"
        value = self.k.value(op)
        self.k.code(
            f"gpu.subgroup_mma_store_matrix {value}, {target}[%c0, %c0] {layout} : {type_}, {m}"
        )


@case(
    [("f16", "f32", 16, 16, 16), ("f16", "f16", 32, 8, 16), ("si8", "i32", 16, 16, 16)]
    + [("f32", "f32", 16, 16, 8)],
    on("sm_"),
)
def wmma_product(k: Kernel, factor: str, result: str, *shape: int) -> None:
    wmma = Wmma(k)
    a, b, c, d = matrices(*shape)
    (x, x_type), (z, z_type) = wmma.load(a, factor, "A"), wmma.load(c, result, "C")
    for by_columns in (False, True):
        y, y_type = wmma.load(b, factor, "B", by_columns)
        op = f"gpu.subgroup_mma_compute {x}, {y}, {z} {'{b_transpose}' * by_columns}"
        wmma.check(f"{op} : {x_type}, {y_type} -> {z_type}", z_type, d)


ON_FLOATS = {"addf": operator.add, "subf": operator.sub, "mulf": operator.mul}
ON_FLOATS |= {"divf": operator.truediv, "maxf": max, "minf": min}
ON_INTEGERS = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
ON_INTEGERS |= {"divs": lambda a, b: int(a / b), "divu": lambda a, b: a % 2**32 // (b % 2**32)}


@case(["f16", "f32", "i32"], on("sm_"))
def wmma_elementwise(k: Kernel, element: str) -> None:
    wmma, floats = Wmma(k), element != "i32"
    a = [[(-1) ** j * (3 + 2 * (i + j)) for j in range(16)] for i in range(16)]
    b = [[(-2) ** (1 + (i + j // 2) % 3) for j in range(16)] for i in range(16)]
    (x, type_), (y, _) = wmma.load(a, element, "C"), wmma.load(b, element, "C")
    op = "gpu.subgroup_mma_elementwise"
    for name, meaning in (ON_FLOATS if floats else ON_INTEGERS).items():
        expected = [list(map(meaning, *rows)) for rows in zip(a, b, strict=True)]
        wmma.check(f"{op} {name} {x}, {y} : ({type_}, {type_}) -> {type_}", type_, expected)
    negated = [[-value for value in row] for row in a]
    wmma.check(f"{op} negate{'f' if floats else 's'} {x} : ({type_}) -> {type_}", type_, negated)
    constant = f"gpu.subgroup_mma_constant_matrix {k.input(element, [3])} : {type_}"
    wmma.check(constant, type_, [[3] * 16] * 16)
    if element == "f16":
        wide = type_.replace("f16", "f32")
        wmma.check(f"{op} extf {x} : ({type_}) -> {wide}", wide, a)


@case([("f16", 16, 16), ("bf16", 16, 16), ("f16", 32, 8)], on("gfx9"))
def mfma(k: Kernel, factor: str, size: int, depth: int) -> None:
    k.use_threads(64)
    a, b, c, d = matrices(size, size, depth)
    count = size * size // 64

    def in_c(lane: int, i: int) -> tuple[int, int]:
        return i // 4 * 8 + lane // size * 4 + i % 4, lane % size

    factors, sums = f"vector<4x{factor}>", f"vector<{count}xf32>"
    x = k.input(factors, fragment(k, a, 4, lambda lane, i: (lane % size, lane // size * 4 + i)))
    y = k.input(factors, fragment(k, b, 4, lambda lane, i: (lane // size * 4 + i, lane % size)))
    z = k.input(sums, fragment(k, c, count, in_c))
    op = f"amdgpu.mfma {size}x{size}x{depth} {x} * {y} + {z} blgp = none"
    k.check(sums, f"{op} : {factors}, {factors}, {sums}", fragment(k, d, count, in_c))


@case(["f16", "bf16"], on("gfx11"))
def rdna_wmma(k: Kernel, factor: str) -> None:
    k.use_threads(k.setting.wave)
    a, b, c, d = matrices(16, 16, 16)
    count = 256 // k.threads

    def in_c(lane: int, i: int) -> tuple[int, int]:
        return i * k.threads // 16 + lane // 16, lane % 16

    factors, sums = f"vector<16x{factor}>", f"vector<{count}xf32>"
    x = k.input(factors, fragment(k, a, 16, lambda lane, i: (lane % 16, i)))
    y = k.input(factors, fragment(k, b, 16, lambda lane, i: (i, lane % 16)))
    z = k.input(sums, fragment(k, c, count, in_c))
    op = f"amdgpu.wmma 16x16x16 {x} * {y} + {z} : {factors}, {factors}, {sums}"
    k.check(sums, op, fragment(k, d, count, in_c))
