"""arith, index and math, on the edge values of each type."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from numeric import meanings
from numeric.formats import FLOATS, NOT_NAN, Float, Near, split_type, with_element
from numeric.kernel import INTEGERS, REALS, Kernel, Setting, case, on
from numeric.meanings import divide, integral, maximum, minimum, total

INTEGER_TYPES = [*INTEGERS, "index", "vector<3xi8>", "vector<2x2xi32>"]
FLOAT_TYPES = [*REALS, "vector<2xf16>", "vector<3xbf16>", "vector<2x2xf32>"]
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Table:
    """Applies operations to rows of operands, a row to each element of each thread."""

    def __init__(self, kernel: Kernel, type_: str, rows: int) -> None:
        self.kernel, self.type = kernel, type_
        shape, self.element = split_type(type_)
        self.format = kernel.setting.format(self.element)
        kernel.use_threads(-(-rows // math.prod(shape)))

    def check(
        self,
        syntax: str,
        rows: Sequence[Sequence[Any]],
        meaning: Callable[..., Any],
        result: str = "",
        operands: Sequence[str] = (),
    ) -> None:
        """`syntax` has {0}, {1}... for the operands. A row that means None is left out."""
        rows = [row for row in rows if meaning(*row) is not None]
        if not rows:
            return
        elements = operands or [self.element] * len(rows[0])
        names = [
            self.kernel.input(with_element(self.type, element), column)
            for element, column in zip(elements, zip(*rows, strict=True), strict=True)
        ]
        *steps, last = syntax.format(*names, T=self.type, n=names[0][1:]).split(";")
        for step in steps:
            self.kernel.code(step)
        type_ = with_element(self.type, result or self.element)
        self.kernel.check(type_, last, [meaning(*row) for row in rows])


def integer_operations(form: Any) -> dict[str, Callable[[int, int], int | None]]:
    """By arith's name and index's. Operands are signed, and None is undefined."""
    u, low = form.encode, form.signed(1 << form.bits - 1)

    def signed_division(rounding: Callable[[Fraction], int]) -> Callable[[int, int], int | None]:
        return lambda a, b: None if b == 0 or (a, b) == (low, -1) else rounding(Fraction(a, b))

    truncated = signed_division(math.trunc)
    return {
        "addi add": operator.add,
        "subi sub": operator.sub,
        "muli mul": operator.mul,
        "andi and": operator.and_,
        "ori or": operator.or_,
        "xori xor": operator.xor,
        "minsi mins": min,
        "maxsi maxs": max,
        "minui minu": lambda a, b: min(u(a), u(b)),
        "maxui maxu": lambda a, b: max(u(a), u(b)),
        "divsi divs": truncated,
        "ceildivsi ceildivs": signed_division(math.ceil),
        "floordivsi floordivs": signed_division(math.floor),
        "remsi rems": lambda a, b: None if truncated(a, b) is None else a - b * truncated(a, b),
        "divui divu": lambda a, b: u(a) // u(b) if b else None,
        "ceildivui ceildivu": lambda a, b: -(-u(a) // u(b)) if b else None,
        "remui remu": lambda a, b: u(a) % u(b) if b else None,
        "shli shl": lambda a, b: a << u(b) if u(b) < form.bits else None,
        "shrsi shrs": lambda a, b: a >> u(b) if u(b) < form.bits else None,
        "shrui shru": lambda a, b: u(a) >> u(b) if u(b) < form.bits else None,
    }


@case(INTEGER_TYPES)
def integers(k: Kernel, type_: str) -> None:
    table = Table(k, type_, 144)
    form, u = table.format, table.format.encode
    pairs = list(itertools.product(form.edges(), repeat=2))
    for names, meaning in integer_operations(form).items():
        table.check(f"arith.{names.split()[0]} {{0}}, {{1}} : {{T}}", pairs, meaning)
        if type_ == "index":
            table.check(f"index.{names.split()[1]} {{0}}, {{1}}", pairs, meaning)
    for name, compare in COMPARISONS.items():
        for prefix, view in [("", u)] if name in ("eq", "ne") else [("s", int), ("u", u)]:
            forms = [f"arith.cmpi {prefix}{name}, {{0}}, {{1}} : {{T}}"]
            forms += [f"index.cmp {prefix}{name}({{0}}, {{1}})"] * (type_ == "index")
            for syntax in forms:
                table.check(syntax, pairs, lambda a, b, c=compare, v=view: c(v(a), v(b)), "i1")
    flags = with_element(type_, "i1")
    choices = [(i % 3 == 0, *pair) for i, pair in enumerate(pairs)]
    table.check(
        f"arith.select {{0}}, {{1}}, {{2}} : {flags}, {{T}}",
        choices,
        lambda c, a, b: a if c else b,
        operands=["i1", table.element, table.element],
    )
    for name, view in (("mulsi", int), ("mului", u)):
        high = f"%w{{n}}:2 = arith.{name}_extended {{0}}, {{1}} : {{T}};"
        high += "arith.ori %w{n}#1, %w{n}#1 : {T}"
        table.check(high, pairs, lambda a, b, v=view: v(a) * v(b) >> form.bits)
    carry = f"%w{{n}}:2 = arith.addui_extended {{0}}, {{1}} : {{T}}, {flags};"
    carry += f"arith.ori %w{{n}}#1, %w{{n}}#1 : {flags}"
    table.check(carry, pairs, lambda a, b: u(a) + u(b) >> form.bits, "i1")


@case(INTEGER_TYPES)
def integer_math(k: Kernel, type_: str) -> None:
    table = Table(k, type_, 72)
    form, u = table.format, table.format.encode
    for name, meaning in {
        "absi": abs,
        "ctpop": lambda a: u(a).bit_count(),
        "ctlz": lambda a: form.bits - u(a).bit_length(),
        "cttz": lambda a: (a & -a).bit_length() - 1 if a else form.bits,
    }.items():
        table.check(f"math.{name} {{0}} : {{T}}", [(a,) for a in form.edges()], meaning)
    powers = [(a, b) for a in form.edges() for b in (0, 1, 2, 7, -1, -2) if form.signed(b) == b]
    table.check(
        "math.ipowi {0}, {1} : {T}",
        powers,
        lambda a, b: a**b if b >= 0 else None if a == 0 else a**-b if abs(a) == 1 else 0,
    )


def relaxed(k: Kernel, form: Float, meaning: Callable[..., Any], ulps: int = 0) -> Callable:
    """`meaning`, with what the setting's flags allow. Halves may be computed in f32."""
    fast, flushes = "--fast-math" in k.setting.flags, "--ftz" in k.setting.flags
    flushes &= form in (FLOATS["f32"], FLOATS["bf16"])

    def allowed(*operands: float) -> Any:
        value = meaning(*operands)
        if value is None or isinstance(value, bool):
            return None if flushes and any(map(form.is_denormal, operands)) else value
        if flushes and any(map(form.is_denormal, [*operands, value])):
            return None
        if not fast:
            return Near(value, ulps) if ulps else value
        if not math.isfinite(form.round(value)):
            return None
        if all(x == 0 or 0.01 < abs(x) < 10 for x in operands):
            return Near(float(value), 8, 1e-3 * max(1, abs(value)))
        return NOT_NAN

    return allowed


def fused(a: float, b: float, c: float) -> float | Fraction:
    if math.isfinite(a) and math.isfinite(b) and math.isinf(c):
        return c
    exact = all(map(math.isfinite, (a, b, c))) and Fraction(a) * Fraction(b) + Fraction(c)
    return exact or a * b + c


def unless_zeros_differ(choose: Callable[[float, float], float]) -> Callable:
    return lambda a, b: None if a == b == 0 else meanings.ignoring_nan(choose)(a, b)


@case(FLOAT_TYPES)
def floats(k: Kernel, type_: str) -> None:
    table = Table(k, type_, 196)
    form = table.format
    pairs = list(itertools.product(form.edges(), repeat=2))
    for name, meaning in {
        "arith.addf": operator.add,
        "arith.subf": operator.sub,
        "arith.mulf": operator.mul,
        "arith.divf": divide,
        "arith.maximumf": maximum,
        "arith.minimumf": minimum,
        "arith.maxnumf": unless_zeros_differ(max),
        "arith.minnumf": unless_zeros_differ(min),
        "math.copysign": lambda a, b: None if b != b else math.copysign(a, b),
    }.items():
        table.check(f"{name} {{0}}, {{1}} : {{T}}", pairs, relaxed(k, form, meaning))
    tests = {"ord": lambda a, b: a == a and b == b, "uno": lambda a, b: a != a or b != b}
    for name, compare in COMPARISONS.items():
        tests[f"o{name}"] = lambda a, b, c=compare: a == a and b == b and c(a, b)
        tests[f"u{name}"] = lambda a, b, c=compare: a != a or b != b or c(a, b)
    for name, test in tests.items():
        table.check(f"arith.cmpf {name}, {{0}}, {{1}} : {{T}}", pairs, relaxed(k, form, test), "i1")
    triples = [(a, b, form.edges()[i * 5 % 14]) for i, (a, b) in enumerate(pairs[:-1])]
    # Rounding the product, or the sum to f32 first, gives another result.
    step = 2.0**-form.mantissa
    triples.append((1.5, 1 + step, -form.decode(1)))
    table.check("math.fma {0}, {1}, {2} : {T}", triples, relaxed(k, form, fused))
    bounds = [(x, *pair) for x in form.edges() for pair in ((-1, 2.5), (0.25, math.inf), (3, 3))]
    clamp = relaxed(k, form, lambda x, low, high: minimum(maximum(x, low), high))
    table.check("math.clampf {0} to [{1}, {2}] : {T}", bounds, clamp)


EXACT = {
    "arith.negf": operator.neg,
    "math.absf": abs,
    "math.sqrt": total(math.sqrt, {}),
    "math.ceil": integral(math.ceil),
    "math.floor": integral(math.floor),
    "math.trunc": integral(math.trunc),
    "math.roundeven": integral(round),
    "math.round": integral(lambda x: math.floor(abs(Fraction(x)) + Fraction(1, 2))),
}
PLAIN = "acos acosh asin asinh atan cbrt cos cosh erf erfc exp exp2 expm1 sin sinh tan tanh"
APPROXIMATE = {name: total(getattr(math, name), {}) for name in PLAIN.split()} | {
    "atanh": total(math.atanh, {1: math.inf, -1: -math.inf}),
    "log": total(math.log, {0: -math.inf}),
    "log2": total(math.log2, {0: -math.inf}),
    "log10": total(math.log10, {0: -math.inf}),
    "log1p": total(math.log1p, {-1: -math.inf}),
    "rsqrt": lambda x: divide(1, total(math.sqrt, {})(x)),
}


@case(FLOAT_TYPES)
def functions(k: Kernel, type_: str) -> None:
    table = Table(k, type_, 24)
    form = table.format
    more = [0.5, -0.5, 1.5, 2.5, 2.0, 5.0, 7.0, -0.7, 1e-3, 11.3]
    rows = [(x,) for x in form.edges() + [form.round(x) for x in more]]
    for name, meaning in EXACT.items():
        table.check(f"{name} {{0}} : {{T}}", rows, relaxed(k, form, meaning))
    # The executor lacks AMD's table of 2/pi, which only huge angles in f64 need.
    angles = [row for row in rows if form.bits < 64 or not 1e9 < row[0] < math.inf]
    for name, meaning in APPROXIMATE.items():
        own = angles if name in ("sin", "cos", "tan") else rows
        table.check(f"math.{name} {{0}} : {{T}}", own, relaxed(k, form, meaning, ulps=5))
    for index, name in enumerate(("sin", "cos")):
        both = f"%w{{n}}:2 = math.sincos {{0}} : {{T}};arith.negf %w{{n}}#{index} : {{T}}"
        table.check(both, angles, relaxed(k, form, lambda x, n=name: -APPROXIMATE[n](x), ulps=5))
    for name, test in {
        "isnan": math.isnan,
        "isinf": math.isinf,
        "isfinite": math.isfinite,
        "isnormal": lambda x: math.isfinite(x) and x != 0 and not form.is_denormal(x),
    }.items():
        table.check(f"math.{name} {{0}} : {{T}}", rows, test, "i1")


@case(FLOAT_TYPES)
def powers(k: Kernel, type_: str) -> None:
    table = Table(k, type_, 64)
    form = table.format
    values = [0.0, 1.0, -1.0, -2.0, form.round(0.3), 3.0, math.inf, math.nan]
    pairs = list(itertools.product(values, repeat=2))
    table.check("math.powf {0}, {1} : {T}", pairs, relaxed(k, form, meanings.power, ulps=5))
    table.check("math.atan2 {0}, {1} : {T}", pairs, relaxed(k, form, math.atan2, ulps=5))
    table.check("arith.remf {0}, {1} : {T}", pairs, relaxed(k, form, total(math.fmod, {})))

    def by_integer(x: float, n: int) -> float:
        return math.copysign(meanings.power(abs(x), float(n)), x if n % 2 else 1)

    for exponent in ("i8", "i32", "i64", "index"):
        edges = k.setting.format(exponent).edges()
        exponents = [0, 1, 2, 3, -2, -3, edges[-1], edges[0] + 2]
        table.check(
            f"math.fpowi {{0}}, {{1}} : {{T}}, {with_element(type_, exponent)}",
            list(itertools.product(values, exponents)),
            relaxed(k, form, by_integer, ulps=64),
            operands=[table.element, exponent],
        )


def conversion(k: Kernel, table: Table, op: str, to: str, rows: Any, meaning: Callable) -> None:
    syntax = f"{op} {{0}} : {{T}} to {with_element(table.type, to)}"
    table.check(syntax, [(each,) for each in rows], meaning, to)


@case(INTEGER_TYPES)
def integer_casts(k: Kernel, type_: str) -> None:
    table = Table(k, type_, 12)
    form, u = table.format, table.format.encode
    for to in [*INTEGERS, "index"]:
        ops = {}
        if "index" in (to, table.element):
            ops = {"arith.index_cast": int, "arith.index_castui": u}
            ops |= {} if "vector" in type_ else {"index.casts": int, "index.castu": u}
        elif k.setting.format(to).bits > form.bits:
            ops = {"arith.extsi": int, "arith.extui": u}
        else:
            ops = {"arith.trunci": int}
        for op, meaning in ops.items() if to != table.element else ():
            conversion(k, table, op, to, form.edges(), meaning)
    for to in REALS if table.element != "index" else ():
        conversion(k, table, "arith.sitofp", to, form.edges(), Fraction)
        conversion(k, table, "arith.uitofp", to, form.edges(), lambda a: Fraction(u(a)))


@case(FLOAT_TYPES)
def float_casts(k: Kernel, type_: str) -> None:
    table = Table(k, type_, 16)
    form = table.format
    values = [*form.edges(), form.round(1 + 2.0**-11 + 2.0**-40), form.round(-127.9)]
    for to in REALS:
        other = FLOATS[to]
        if other.bits != form.bits:
            op = "arith.extf" if other.bits > form.bits else "arith.truncf"
            same = relaxed(k, FLOATS["f32"], float) if "--ftz" in k.setting.flags else float
            conversion(k, table, op, to, values, same)
    for to in INTEGERS[1:]:
        top = 1 << int(to[1:]) - 1
        conversion(k, table, "arith.fptosi", to, [x for x in values if -top <= x < top], int)
        conversion(k, table, "arith.fptoui", to, [x for x in values if -1 < x < 2 * top], int)
    numbers = [x for x in values if x == x]
    conversion(k, table, "arith.bitcast", f"i{form.bits}", numbers, form.encode)


def rounds_float8(setting: Setting) -> bool:
    return on("sm_9", "gfx942")(setting) and "--fast-math" not in setting.flags


@case(itertools.product([0, 1], ["f32", "f16", "f64", "vector<3xf32>"]), rounds_float8)
def float8(k: Kernel, kind: int, type_: str) -> None:
    name = (["f8E4M3FN", "f8E5M2"] if k.setting.is_nvidia else ["f8E4M3FNUZ", "f8E5M2FNUZ"])[kind]
    small = FLOATS[name]
    wide = Table(k, type_, 256)
    narrow = Table(k, with_element(type_, name), 256)
    every = [small.decode(bits) for bits in range(256)]
    conversion(k, narrow, "arith.extf", wide.element, every, float)
    # Around each point at which the rounding changes, up to past the largest number.
    steps = every[: small.largest_bits + 1]
    steps.append(2 * steps[-1] - steps[-2])
    ties = [(a + b) / 2 for a, b in itertools.pairwise(steps)][::-2]
    values = [wide.format.round(x * s) for x in ties for s in (1, -1 - 1e-12, 1 - 1e-3)]
    conversion(k, wide, "arith.truncf", name, [*values, math.inf, math.nan, 6e4], float)
    pairs = list(zip(every[:100], every[200:100:-1], strict=True))
    narrow.check("arith.mulf {0}, {1} : {T}", pairs, operator.mul)
    narrow.check("arith.cmpf olt, {0}, {1} : {T}", pairs, operator.lt, "i1")


@case()
def constants(k: Kernel) -> None:
    bits = k.setting.format("index").bits
    k.check("index", "index.sizeof", [bits])
    k.check("index", "index.constant -5", [-5])
    k.check("i1", "index.bool.constant true", [1])
    k.check("bf16", "arith.constant 0.3 : bf16", [0.3])
    k.check("f8E5M2", "arith.constant 1.5 : f8E5M2", [1.5])
    k.check("vector<3xindex>", "arith.constant dense<[1, -2, 3]> : vector<3xindex>", [1, -2, 3])
    poison = k.value("ub.poison : i32")
    k.check(
        "i32", f"arith.select {k.input('i1', [0])}, {poison}, {k.constant(4, 'i32')} : i32", [4]
    )
