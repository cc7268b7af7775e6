"""What operations mean, from the documentation of MLIR's dialects and from IEEE 754."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from numeric.formats import Float, Integer


def maximum(a: float, b: float) -> float:
    """NaN if either is, and 0 is above -0."""
    return math.nan if a != a or b != b else max(a, b, key=lambda x: (x, math.copysign(1, x)))


def minimum(a: float, b: float) -> float:
    return -maximum(-a, -b)


def ignoring_nan(choose: Callable[[float, float], float]) -> Callable[[float, float], float]:
    return lambda a, b: b if a != a else a if b != b else choose(a, b)


INTEGER_KINDS = ["add", "mul", "minui", "minsi", "maxui", "maxsi", "and", "or", "xor"]
FLOAT_KINDS = ["add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf"]


def kinds_for(form: Integer | Float) -> list[str]:
    return FLOAT_KINDS if isinstance(form, Float) else INTEGER_KINDS


def combine(kind: str, form: Any, values: Iterable[Any]) -> Any:
    """The reduction of `values`. Floats must be such that no sum or product rounds."""
    function = {
        "add": operator.add,
        "mul": operator.mul,
        "and": operator.and_,
        "or": operator.or_,
        "xor": operator.xor,
        "minui": lambda a, b: min(a, b, key=form.encode),
        "maxui": lambda a, b: max(a, b, key=form.encode),
        "minsi": lambda a, b: min(a, b, key=form.signed),
        "maxsi": lambda a, b: max(a, b, key=form.signed),
        "minimumf": minimum,
        "maximumf": maximum,
        "minnumf": ignoring_nan(minimum),
        "maxnumf": ignoring_nan(maximum),
    }[kind]
    return functools.reduce(function, values)


def operands_for(kind: str, form: Any, count: int, rng: Any) -> list[Any]:
    """Random values whose reduction is exact in any order, and depends on each of them."""
    if isinstance(form, Integer):
        values = [rng.getrandbits(form.bits) for _ in range(count)]
        if kind in ("and", "or"):
            bits = [(rng.random() < 0.2) << rng.randrange(form.bits) for _ in values]
            return [~bit if kind == "and" else bit for bit in bits]
        return [value | (kind == "mul") for value in values]
    if kind == "add":
        return [rng.choice([-2.0, -1.0, 1.0, 2.0]) for _ in range(count)]
    if kind == "mul":
        return [rng.choice([-1.0, 1.0] * 8 + [2.0, 0.5]) for _ in range(count)]
    # Of one sign, so that a neutral value of 0 shows.
    sign = -1 if kind.startswith("max") else 1
    return [sign * float(rng.randrange(1, 200)) for _ in range(count)]


def divide(a: float, b: float) -> float:
    if b != 0:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


def power(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and y != math.floor(y):
            return math.nan
        return math.copysign(math.inf, x if y % 2 == 1 else 1)


def total(function: Callable[..., float], poles: dict[float, float]) -> Callable[..., float]:
    """A function of Python's, with IEEE's results where that raises."""

    def wrapped(x: float, *rest: float) -> float:
        try:
            return poles[x] if x in poles else function(x, *rest)
        except OverflowError:
            return math.copysign(math.inf, x if function is math.sinh else 1)
        except ValueError:
            return math.nan

    return wrapped


def integral(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x
