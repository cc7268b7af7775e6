"""Conversions of floats of 8 bits and fewer: with scales, and in AMD's packed forms."""

import math
from typing import Any

from numeric.formats import FLOATS
from numeric.kernel import Kernel, case, on

NARROW = ["f4E2M1FN", "f6E2M3FN", "f6E3M2FN"]
SCALE = "f8E8M0FNU"


def finite_values(element: str) -> list[float]:
    form = FLOATS[element]
    return [x for x in map(form.decode, range(1 << form.bits)) if math.isfinite(x)]


def sample(element: str, count: int) -> list[float]:
    values = finite_values(element)
    return [values[i * 37 % len(values)] for i in range(count)]


def scales(k: Kernel, shape: str, exponents: list[int]) -> str:
    """Powers of two, as a scalar if `shape` is "{}" or as a vector such as "vector<4x{}>"."""
    codes = k.input(shape.format("i8"), [127 + each for each in exponents])
    return k.value(f"arith.bitcast {codes} : {shape.format('i8')} to {shape.format(SCALE)}")


@case(NARROW)
def narrow_floats(k: Kernel, element: str) -> None:
    """Widens every number. Rounds each tie between two, its neighbours, and what is too large."""
    values = finite_values(element)
    k.use_threads(len(values))
    k.check("f32", f"arith.extf {k.input(element, values)} : {element} to f32", values)
    ordered = sorted(values)
    ties = [(a + b) / 2 for a, b in zip(ordered, [*ordered[1:], 2 * ordered[-1]], strict=True)]
    numbers = [tie * factor for tie in ties for factor in (1, 1 + 2**-20, 1 - 2**-20, -100)]
    wide, narrow = "vector<4xf32>", f"vector<4x{element}>"
    numbers = list(map(FLOATS["f32"].round, numbers))
    k.check(narrow, f"arith.truncf {k.input(wide, numbers)} : {wide} to {narrow}", numbers)


@case(["vector<1x{}>", "vector<3x1x{}>"])
def narrow_sums_in_rows_of_one(k: Kernel, shape: str) -> None:
    """As vectors of one element, this arithmetic sends LLVM's AMD back end into an endless loop."""
    k.use_threads(16)
    type_, a, b = shape.format("f4E2M1FN"), sample("f4E2M1FN", 16), [0.5, -3, 1.5, 6] * 4
    sums = [x + y or None for x, y in zip(a, b, strict=True)]
    k.check(type_, f"arith.addf {k.input(type_, a)}, {k.input(type_, b)} : {type_}", sums)


def scaling(k: Kernel, element: str, wide: str) -> None:
    k.use_threads(16)
    # There are no zeros, since fast math may change their sign.
    values, exponents = [x or 1.0 for x in sample(element, 32)], [i % 5 - 2 for i in range(32)]
    scaled = [math.ldexp(x, n) for x, n in zip(values, exponents, strict=True)]
    small, large = f"vector<2x{element}>", f"vector<2x{wide}>"
    # Of a scale that is no power of two, only the exponent counts.
    for scale, type_ in [
        (scales(k, "vector<2x{}>", exponents), f"vector<2x{SCALE}>"),
        (k.input("vector<2xf32>", [1.25 * 2.0**n for n in exponents]), "vector<2xf32>"),
    ]:
        widen = (
            f"arith.scaling_extf {k.input(small, values)}, {scale} : {small}, {type_} to {large}"
        )
        k.check(large, widen, scaled)
        narrow = f"arith.scaling_truncf {k.input(large, scaled)}, {scale} : {large}, {type_}"
        k.check(small, f"{narrow} to {small}", values)


case([("f4E2M1FN", "f16"), ("f6E3M2FN", "f64")])(scaling)
case([("f8E4M3FN", "f32")], on("sm_9", "gfx950"))(scaling)


@case()
def extreme_scales(k: Kernel) -> None:
    k.use_threads(4)
    expected = [2.0**-127, 2.0**-126, 2.0**127, math.nan]
    scale = scales(k, "{}", [-127, -126, 127, 128])
    k.check("f32", f"arith.extf {scale} : {SCALE} to f32", expected)


def float8_of(k: Kernel, kind: str) -> str:
    return (
        f"f8{kind}FNUZ" if k.setting.chip == "gfx942" else {"E4M3": "f8E4M3FN"}.get(kind, "f8E5M2")
    )


def replaced(words: list[Any], length: int, start: int, parts: list[list[Any]]) -> list[Any]:
    """Each run of `length` elements in `words`, with its part put in from `start` on."""
    result = list(words)
    for number, part in enumerate(parts):
        result[number * length + start : number * length + start + len(part)] = part
    return result


@case(["E4M3", "E5M2"], on("gfx942", "gfx950", "gfx1250"))
def packed_fp8(k: Kernel, kind: str) -> None:
    k.use_threads(8)
    element = float8_of(k, kind)
    form, word, values = FLOATS[element], f"vector<4x{element}>", sample(element, 32)
    old = k.input(word, values)
    for i in range(4):
        k.check("f32", f"amdgpu.ext_packed_fp8 {old}[{i}] : {word} to f32", values[i::4])
    pair = "vector<2xf32>"
    for i in range(2):
        expected = [x for at, x in enumerate(values) if at % 4 // 2 == i]
        k.check(pair, f"amdgpu.ext_packed_fp8 {old}[{i}] : {word} to {pair}", expected)
    k.check(
        "f32", f"amdgpu.ext_packed_fp8 {k.input(element, values)}[0] : {element} to f32", values
    )

    numbers = [FLOATS["f32"].round(x) for x in (0.3, -2.7, 1.0625, 100.7, -1.125, 0.02, 17, -5.5)]
    a, b = k.input("f32", numbers), k.input("f32", numbers[::-1])
    pairs = [[x, y] for x, y in zip(numbers, numbers[::-1], strict=True)]
    types = f"f32 to {word} into {word}"
    for i in range(2):
        op = f"amdgpu.packed_trunc_2xfp8 {a}, {b} into {old}[word {i}] : {types}"
        k.check(word, op, replaced(values, 4, 2 * i, pairs))
    op = f"amdgpu.packed_trunc_2xfp8 {a}, undef into undef[word 1] : f32 to {word}"
    k.check(word, op, replaced([None] * 32, 4, 2, [[x] for x in numbers]))

    def stochastically(x: float, chance: float) -> float:
        """Rounds away from zero if the random fraction carries the number past the next one."""
        step = 2.0 ** (math.frexp(x)[1] - 1 - form.mantissa)
        return math.copysign(math.floor(abs(x) / step + chance) * step, x)

    for i, chance in enumerate((0, 0.25, 0.75, 1 - 2**-20)):
        seed = k.input("i32", [int(chance * 2**32)])
        op = f"amdgpu.packed_stoch_round_fp8 {a} + {seed} into {old}[{i}] : {types}"
        k.check(word, op, replaced(values, 4, i, [[stochastically(x, chance)] for x in numbers]))


@case(["f8E4M3FN", "f8E5M2", "f4E2M1FN"], on("gfx950"))
def packed_with_scale(k: Kernel, element: str) -> None:
    k.use_threads(4)
    length = 32 // FLOATS[element].bits
    word, values = f"vector<{length}x{element}>", sample(element, 4 * length)
    factors = [0.5, 1, 0.25, 0.125]
    old, scale = k.input(word, values), k.input("f32", factors)
    numbers = [[0.75, -1.25], [2.75, 5.25], [-0.3125, 1], [0.4375, -0.09375]]
    for wide in ("f32", "f16", "bf16"):
        pair = f"vector<2x{wide}>"
        source = k.input(pair, sum(numbers, []))
        for i in range(length // 2):
            expected = [
                x * factors[at // length] for at, x in enumerate(values) if at % length // 2 == i
            ]
            k.check(
                pair, f"amdgpu.scaled_ext_packed {old}[{i}], {scale} : {word} to {pair}", expected
            )
            parts = [
                [x / factor for x in each] for each, factor in zip(numbers, factors, strict=True)
            ]
            op = f"amdgpu.packed_scaled_trunc {source} into {old}[{i}], {scale}"
            k.check(
                word, f"{op} : {pair} to {word} into {word}", replaced(values, length, 2 * i, parts)
            )


@case(
    [("f4E2M1FN", "f16"), ("f6E2M3FN", "bf16"), ("f6E3M2FN", "f32")]
    + [("f8E4M3FN", "bf16"), ("f8E5M2", "f32")],
    on("gfx1250", flags=False),
)
def matrix_with_scales(k: Kernel, element: str, wide: str) -> None:
    """Lane i takes its scale from lane i % 16 of one half of the wave."""
    k.use_threads(32)
    bits = FLOATS[element].bits
    count = 16 if bits == 6 else 8
    small, large = f"vector<{count}x{element}>", f"vector<{count}x{wide}>"
    values, exponents = sample(element, 32 * count), [i * 5 % 13 - 6 for i in range(128)]
    operands = f"{k.input(small, values)} scale({scales(k, 'vector<4x{}>', exponents)})"
    # The block size, the first lane, the first byte, and how much further the upper half's byte is.
    if bits == 8:
        choices = [(32, lane, byte, 0) for lane in (0, 16) for byte in range(4)]
        choices += [(16, 0, 0, 1), (16, 16, 2, 1)]
    else:
        choices = [(32, lane, byte, 1) for lane in (0, 16) for byte in (0, 2)]
        choices += [(16, lane, byte, 2) for lane in (0, 16) for byte in (0, 1)]
    for block, first, byte, further in choices:
        powers = [exponents[4 * (first + i % 16) + byte + i // 16 * further] for i in range(32)]
        options = f"blockSize({block}) firstScaleLane({first}) firstScaleByte({byte})"
        op = f"amdgpu.scaled_ext_packed_matrix {operands} {options}"
        expected = [math.ldexp(x, powers[at // count]) for at, x in enumerate(values)]
        k.check(large, f"{op} : {small}, vector<4x{SCALE}> -> {large}", expected)
