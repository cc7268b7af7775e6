"""The complex dialect, against Python's complex numbers."""

import cmath
import operator
from typing import Any

from numeric.formats import FLOATS, Near
from numeric.kernel import Kernel, case

LEFT = [1 + 2j, -0.5 + 0.25j, 3 - 1j, -2 - 1.5j, 0.75j, 2 + 0j]
RIGHT = [0.5 - 1j, 2 + 1j, 3 - 1j, 0.25 + 0j, -1 + 1j, 1j]
UNARY = {name: getattr(cmath, name) for name in "cos exp log sin sqrt tan tanh".split()} | {
    "conj": complex.conjugate,
    "expm1": lambda z: cmath.exp(z) - 1,
    "log1p": lambda z: cmath.log(z + 1),
    "neg": operator.neg,
    "rsqrt": lambda z: 1 / cmath.sqrt(z),
    "sign": lambda z: z / abs(z),
}
BINARY = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "atan2": lambda y, x: -1j * cmath.log((x + 1j * y) / cmath.sqrt(x * x + y * y)),
}


@case(["f32", "f64"])
def complex_numbers(k: Kernel, real: str) -> None:
    k.use_threads(len(LEFT))
    type_ = f"complex<{real}>"
    error = 2e-3 if "--fast-math" in k.setting.flags else {"f32": 1e-5, "f64": 1e-13}[real]

    def create(numbers: list[complex]) -> str:
        parts = k.input(real, [z.real for z in numbers]), k.input(real, [z.imag for z in numbers])
        return k.value(f"complex.create {', '.join(parts)} : {type_}")

    def check(operation: str, expected: Any) -> None:
        result, expected = k.value(operation), list(expected)
        for op, part in (("re", "real"), ("im", "imag")):
            near = [Near(getattr(z, part), absolute=error * max(1, abs(z))) for z in expected]
            k.output(real, k.value(f"complex.{op} {result} : {type_}"), near, operation)

    a, b = create(LEFT), create(RIGHT)
    for name, meaning in UNARY.items():
        check(f"complex.{name} {a} : {type_}", map(meaning, LEFT))
    for name, meaning in BINARY.items():
        check(f"complex.{name} {a}, {b} : {type_}", map(meaning, LEFT, RIGHT))
    check(f"complex.constant [1.5 : {real}, -2.0 : {real}] : {type_}", [1.5 - 2j])
    check(f"complex.powi {a}, {k.input('i32', [3])} : {type_}, i32", [z**3 for z in LEFT])
    for name, meaning in (("abs", abs), ("angle", cmath.phase)):
        k.check(real, f"complex.{name} {a} : {type_}", [Near(meaning(z), 0, error) for z in LEFT])
    for name, meaning in (("eq", operator.eq), ("neq", operator.ne)):
        k.check("i1", f"complex.{name} {a}, {b} : {type_}", map(meaning, LEFT, RIGHT))


@case()
def complex_bits(k: Kernel) -> None:
    """The real part is the lower half, as it is in memory."""
    k.use_threads(len(LEFT))
    bits = [FLOATS["f32"].encode(z.real) | FLOATS["f32"].encode(z.imag) << 32 for z in LEFT]
    number = k.value(f"complex.bitcast {k.input('i64', bits)} : i64 to complex<f32>")
    k.check("f32", f"complex.re {number} : complex<f32>", [z.real for z in LEFT])
    k.check("f32", f"complex.im {number} : complex<f32>", [z.imag for z in LEFT])
    parts = k.input("f32", [z.real for z in LEFT]), k.input("f32", [z.imag for z in LEFT])
    number = k.value(f"complex.create {', '.join(parts)} : complex<f32>")
    k.check(
        "f64", f"complex.bitcast {number} : complex<f32> to f64", map(FLOATS["f64"].decode, bits)
    )
