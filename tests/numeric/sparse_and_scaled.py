"""Matrix products with a sparse A, or with a scale for each block of a row or column."""

import random

from numeric.kernel import Kernel, case, on
from numeric.matrices import (
    Matrix,
    fragment,
    in_nvidia_a,
    in_nvidia_b,
    in_nvidia_c,
    matrices,
    product,
    transposed,
)
from numeric.small_floats import SCALE, scales


def sparse_product(m: int, n: int, depth: int) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    """The two of every four elements that A keeps, their places from 0 to 3, B, C and the sum."""
    a, b, c, _ = matrices(m, n, depth)
    rng = random.Random(depth)
    positions = [sum((sorted(rng.sample(range(4), 2)) for _ in range(depth // 4)), []) for _ in a]
    columns = [[i // 2 * 4 + place for i, place in enumerate(row)] for row in positions]
    kept = [[row[j] for j in chosen] for row, chosen in zip(a, columns, strict=True)]
    thinned = [
        [x * (j in chosen) for j, x in enumerate(row)]
        for row, chosen in zip(a, columns, strict=True)
    ]
    return kept, positions, b, c, product(thinned, b, c)


def packed_positions(positions: list[int]) -> int:
    return sum(place << 2 * i for i, place in enumerate(positions))


@case(
    [("f16", "f32", 32, 1), ("f16", "f16", 16, 1), ("i8", "i32", 64, 0), ("i8", "i32", 32, 1)],
    on("sm_"),
)
def mma_sparse(k: Kernel, factor: str, result: str, depth: int, selector: int) -> None:
    k.use_threads(32)
    kept, positions, b, c, d = sparse_product(16, 8, depth)
    pack = 32 // k.setting.format(factor).bits
    factors, sums = f"vector<{depth // 4 // pack}x{pack}x{factor}>", f"vector<2x2x{result}>"
    # Of every four lanes, those that the selector picks hold the positions for two rows of A. The
    # others hold valid positions that do not count.
    metadata = []
    for upper, lower in zip(positions[:8], positions[8:], strict=True):
        if factor == "f16":
            words = [upper[i : i + 8] + lower[i : i + 8] for i in range(0, depth // 2, 8)]
        else:
            words = [row[i : i + 16] for i in range(0, depth // 2, 16) for row in (upper, lower)]
        four = [[0, 1] * 8] * 4
        four[selector * len(words) : (selector + 1) * len(words)] = words
        metadata += [packed_positions(word[i : i + 8]) for word in four for i in (0, 8)]
    x = k.input(factors, fragment(k, kept, depth // 4, in_nvidia_a(pack)))
    y = k.input(factors, fragment(k, b, depth // 4, in_nvidia_b(pack)))
    z = k.input(sums, fragment(k, c, 4, in_nvidia_c))
    op = f"nvgpu.mma.sp.sync({x}, {y}, {z}) metadata({k.input('vector<2xi16>', metadata)})"
    op += f" {{mmaShape = [16, 8, {depth}], sparsitySelector = {selector} : i32}}"
    k.check(
        sums, f"{op} : ({factors}, {factors}, {sums}) -> {sums}", fragment(k, d, 4, in_nvidia_c)
    )


def in_runs(k: Kernel, rows: Matrix, element: str, run: int) -> tuple[str, str]:
    """The operand for a matrix on AMD, and its type. The lanes of a row take runs of it in turn."""
    shares = shares_in_runs(k, rows, run)
    type_ = f"vector<{len(shares) // k.threads}x{element}>"
    return k.input(type_, shares), type_


def shares_in_runs(k: Kernel, rows: Matrix, run: int) -> list[int]:
    groups = k.threads // len(rows)
    return [
        x
        for group in range(groups)
        for row in rows
        for start in range(group * run, len(row), groups * run)
        for x in row[start : start + run]
    ]


def sparse_mfma(k: Kernel, factor: str, size: int, depth: int, which_set: int) -> None:
    k.use_threads(64)
    kept, positions, b, c, d = sparse_product(size, size, depth)
    bits, count = k.setting.format(factor).bits, size * depth // 128
    x, x_type = in_runs(k, kept, factor, count)
    y, y_type = in_runs(k, transposed(b), factor, 128 // bits)
    z, sums = in_runs(k, transposed(c), "i32" if factor == "i8" else "f32", 4)
    # A lane's word has room for several sets of positions. The others hold ones that do not count.
    own, words = shares_in_runs(k, positions, count), []
    for lane in range(64):
        word = [0, 1] * 8
        word[which_set * count : (which_set + 1) * count] = own[lane * count : (lane + 1) * count]
        words.append(packed_positions(word))
    index = "vector<4xi8>" if bits == 16 else "vector<2xi16>"
    metadata = k.value(
        f"vector.bitcast {k.input('vector<1xi32>', words)} : vector<1xi32> to {index}"
    )
    op = f"amdgpu.sparse_mfma {size}x{size}x{depth} {x} * {y} + {z} sparse({metadata} : {index})"
    op += f" {{abid = {which_set} : i32}} : {x_type}, {y_type}, {sums}"
    k.check(sums, op, shares_in_runs(k, transposed(d), 4))


case(
    [("f16", 16, 32, 3), ("bf16", 32, 16, 0), ("i8", 16, 64, 1)],
    on("gfx942", "gfx950", flags=False),
)(sparse_mfma)
case([("f8E4M3FNUZ", 32, 32, 0)], on("gfx942"))(sparse_mfma)
case([("bf16", 16, 64, 1), ("f8E5M2", 32, 64, 0)], on("gfx950", flags=False))(sparse_mfma)


def scaled_product(
    size: int, depth: int, block: int
) -> tuple[list[Matrix], list[Matrix], Matrix, Matrix]:
    """A and B transposed, the exponents of their blocks' scales, and C and the sum transposed."""
    a, b, c, _ = matrices(size, size, depth)
    factors, rng = [a, transposed(b)], random.Random(block)
    exponents = [[[rng.randrange(4) for _ in range(depth // block)] for _ in a] for _ in factors]
    left, right = (
        [
            [x << powers[j // block] for j, x in enumerate(row)]
            for row, powers in zip(*each, strict=True)
        ]
        for each in zip(factors, exponents, strict=True)
    )
    return factors, exponents, transposed(c), transposed(product(left, transposed(right), c))


def scaled_factor(k: Kernel, rows: Matrix, element: str) -> tuple[str, str]:
    return in_runs(k, rows, element, 16 if element.startswith("f8") else 32)


@case(
    [
        ("f8E4M3FN", "f4E2M1FN", 16, 128),
        ("f6E2M3FN", "f8E5M2", 32, 64),
        ("f4E2M1FN", "f6E3M2FN", 16, 128),
    ],
    on("gfx950", flags=False),
)
def scaled_mfma(k: Kernel, left: str, right: str, size: int, depth: int) -> None:
    """A's scale is byte 2 of a vector, and B's is a scalar."""
    k.use_threads(64)
    (a, b), (a_powers, b_powers), c, d = scaled_product(size, depth, 32)
    (x, x_type), (y, y_type) = scaled_factor(k, a, left), scaled_factor(k, b, right)
    z, sums = in_runs(k, c, "f32", 4)
    x_scale = scales(
        k, "vector<4x{}>", sum(([9, 9, n, 9] for n in shares_in_runs(k, a_powers, 1)), [])
    )
    y_scale = scales(k, "{}", shares_in_runs(k, b_powers, 1))
    factors = f"({x_scale}[2] * {x}) * ({y_scale}[0] * {y})"
    op = f"amdgpu.scaled_mfma {size}x{size}x{depth} {factors} + {z}"
    types = f"vector<4x{SCALE}>, {x_type}, {SCALE}, {y_type}, {sums}"
    k.check(sums, f"{op} : {types}", shares_in_runs(k, d, 4))


@case(
    [("f8E4M3FN", "f8E5M2", 32, SCALE), ("f6E2M3FN", "f4E2M1FN", 16, SCALE)]
    + [("f4E2M1FN", "f4E2M1FN", 16, "f8E4M3FN")],
    on("gfx1250", flags=False),
)
def scaled_wmma(k: Kernel, left: str, right: str, block: int, scale: str) -> None:
    """The lower half of the wave has the scales of A's rows, and the upper those of B's columns."""
    k.use_threads(32)
    (a, b), (a_powers, b_powers), c, d = scaled_product(16, 128, block)
    (x, x_type), (y, y_type) = scaled_factor(k, a, left), scaled_factor(k, b, right)
    z, sums = in_runs(k, c, "f32", 8)
    shape, powers = f"vector<{128 // block}x{{}}>", sum(a_powers + b_powers, [])
    type_ = shape.format(scale)
    both = scales(k, shape, powers) if scale == SCALE else k.input(type_, [2**n for n in powers])
    op = f"amdgpu.scaled_wmma 16x16x128 ({both} * {x}) * ({both} * {y}) + {z}"
    op += " {a_first_scale_lane = 0 : i32, b_first_scale_lane = 16 : i32}"
    k.check(sums, f"{op} : {type_}, {x_type}, {type_}, {y_type}, {sums}", shares_in_runs(k, d, 8))
