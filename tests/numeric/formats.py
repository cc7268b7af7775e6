"""Integers and floats as bits, and the ranges of bits that count as a right answer."""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

Ranges = list[tuple[int, int]]


@dataclass(frozen=True)
class Near:
    """A float within some units in the last place of `value`, or within `absolute` of it."""

    value: float
    ulps: float = 0
    absolute: float = 0


NOT_NAN = Near(0, absolute=math.inf)


@dataclass(frozen=True)
class Integer:
    bits: int

    @property
    def size(self) -> int:
        return 1 << max(self.bits - 1, 7).bit_length() - 3

    def encode(self, value: int) -> int:
        return int(value) % (1 << self.bits)

    def signed(self, value: int) -> int:
        return self.encode(value + (1 << self.bits - 1)) - (1 << self.bits - 1)

    def allowed(self, expected: int) -> Ranges:
        return [(self.encode(expected),) * 2]

    def edges(self) -> list[int]:
        top = 1 << self.bits - 1
        values = [0, 1, 2, 3, 7, -1, -2, -7, top - 1, top, top + 1, 0x5A5A5A5A5A5A5A5A]
        return sorted({self.signed(value) for value in values})


@dataclass(frozen=True)
class Float:
    bits: int
    mantissa: int
    # "ieee" has infinities and NaN. "fn" has no infinity, "fnuz" has no negative zero either, and
    # "finite" has neither infinity nor NaN.
    style: str = "ieee"

    @property
    def size(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def min_exponent(self) -> int:
        return 2 - (1 << self.bits - self.mantissa - 2) - (self.style == "fnuz")

    @property
    def largest_bits(self) -> int:
        return self.sign - 1 - {"ieee": 1 << self.mantissa, "fn": 1}.get(self.style, 0)

    @property
    def nans(self) -> Ranges:
        if self.style == "finite":
            return []
        if self.style == "fnuz":
            return [(self.sign, self.sign)]
        first = self.largest_bits + 1 + (self.style == "ieee")
        return [(first, self.sign - 1), (self.sign + first, 2 * self.sign - 1)]

    def encode(self, value: float | Fraction) -> int:
        """Rounds to the nearest, and a tie to even."""
        return encode_integer(self, value) if isinstance(value, int) else self.round_to_bits(value)

    def round_to_bits(self, value: float | Fraction) -> int:
        if value != value:
            return self.nans[0][1]
        sign = self.sign if value < 0 or (value == 0 and math.copysign(1, value) < 0) else 0
        magnitude = self.largest_bits + 1
        if abs(value) != math.inf:
            exact = abs(Fraction(value))
            exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
            exponent -= exact < Fraction(2) ** exponent
            exponent = max(exponent, self.min_exponent) if exact else self.min_exponent
            steps = round(exact / Fraction(2) ** (exponent - self.mantissa))
            magnitude = min(magnitude, ((exponent - self.min_exponent) << self.mantissa) + steps)
        if self.style == "finite":
            magnitude = min(magnitude, self.largest_bits)
        if magnitude > self.largest_bits and self.style != "ieee":
            return self.nans[0][1]
        return magnitude + (0 if self.style == "fnuz" and magnitude == 0 else sign)

    def decode(self, bits: int) -> float:
        if any(low <= bits <= high for low, high in self.nans):
            return math.nan
        field, steps = divmod(bits % self.sign, 1 << self.mantissa)
        steps += bool(field) << self.mantissa
        exponent = self.min_exponent + max(field - 1, 0) - self.mantissa
        value = math.inf if bits % self.sign > self.largest_bits else math.ldexp(steps, exponent)
        return -value if bits >= self.sign else value

    def round(self, value: float | Fraction) -> float:
        return self.decode(self.encode(value))

    def is_denormal(self, value: float | Fraction) -> bool:
        return 0 < abs(value) < 2.0**self.min_exponent

    def allowed(self, expected: Any) -> Ranges:
        value = expected.value if isinstance(expected, Near) else expected
        if math.isnan(self.round(value)):
            return self.nans
        if not isinstance(expected, Near) or abs(value) == math.inf:
            return [(self.encode(value),) * 2]
        # Turn both ends into signed integers that have the same order as the floats.
        low, high = (self.encode(value + each) for each in (-expected.absolute, expected.absolute))
        low, high = (self.sign - bits if bits >= self.sign else bits for bits in (low, high))
        limit = self.largest_bits + 1
        low, high = max(low - int(expected.ulps), -limit), min(high + int(expected.ulps), limit)
        positive = [(max(low, 0), high)] if high >= 0 else []
        return positive + ([(self.sign - min(high, 0), self.sign - low)] if low <= 0 else [])

    def edges(self) -> list[float]:
        extremes = [self.decode(bits) for bits in (1, 1 << self.mantissa, self.largest_bits)]
        values = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 3.0, 100.7, math.inf, -math.inf, math.nan]
        return [self.round(value) for value in values + extremes]


@functools.cache
def encode_integer(form: Float, value: int) -> int:
    """Matrices have thousands of elements but few different ones, and rounding is slow."""
    return form.round_to_bits(value)


FLOATS = {
    "f16": Float(16, 10),
    "bf16": Float(16, 7),
    "f32": Float(32, 23),
    "f64": Float(64, 52),
    "f8E4M3FN": Float(8, 3, "fn"),
    "f8E5M2": Float(8, 2),
    "f8E4M3FNUZ": Float(8, 3, "fnuz"),
    "f8E5M2FNUZ": Float(8, 2, "fnuz"),
    "f6E2M3FN": Float(6, 3, "finite"),
    "f6E3M2FN": Float(6, 2, "finite"),
    "f4E2M1FN": Float(4, 1, "finite"),
}


def split_type(name: str) -> tuple[list[int], str]:
    """The shape and the element of "vector<2x3xf32>" or "memref<2x3xf32>". A scalar has none."""
    if "<" not in name:
        return [], name
    *sizes, element = name[7:-1].replace("index", "inde#").split("x")
    return [int(size) for size in sizes], element.replace("#", "x")


def with_element(name: str, element: str) -> str:
    shape, _ = split_type(name)
    return f"vector<{'x'.join([*map(str, shape), element])}>" if shape else element
