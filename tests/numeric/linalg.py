"""linalg on memrefs. One thread runs each kernel."""

import itertools
import math
import operator
import random
import re
from collections.abc import Callable
from typing import Any

from numeric.formats import Near
from numeric.kernel import Kernel, case

# The size of each loop, by its letter. Capitals are the windows of d, h and w.
SIZES = dict(b=2, c=2, d=2, f=3, g=2, h=2, i=2, j=3, k=2, m=2, n=2, w=2, x=2, D=1, H=2, W=2)
Indexing = list[str]


def structured(
    k: Kernel,
    op: str,
    indexing: list[Indexing],
    update: Callable[..., Any],
    element: str = "i32",
    scalars: tuple[int, ...] = (),
) -> None:
    """Each operand has an index for each dimension, which is the sum of some loops."""
    rng = random.Random(op)
    shapes = [[1 + sum(SIZES[x] - 1 for x in index) for index in each] for each in indexing]
    *inputs, sums = [
        {cell: rng.randrange(-4, 9) for cell in itertools.product(*map(range, shape))}
        for shape in shapes
    ]
    start = list(sums.values())
    loops = sorted(set("".join(sum(indexing, []))))
    for point in itertools.product(*(range(SIZES[x]) for x in loops)):
        at = dict(zip(loops, point, strict=True))
        *cells, out = [tuple(sum(at[x] for x in index) for index in each) for each in indexing]
        operands = [table[cell] for table, cell in zip(inputs, cells, strict=True)]
        sums[out] = update(sums[out], *operands, *scalars)
    *types, out_type = [f"memref<{'x'.join([*map(str, shape), element])}>" for shape in shapes]
    names = [k.memref(type_, table.values()) for type_, table in zip(types, inputs, strict=True)]
    names += [k.constant(value, element) for value in scalars]
    types += [element] * len(scalars)
    out = k.memref(out_type, start, sums.values())
    name, _, rest = op.partition("|")
    k.code(
        f"linalg.{name} ins({', '.join(names)} : {', '.join(types)}) outs({out} : {out_type}){rest}"
    )


def accumulate(total: int, a: int, b: int, a_zero: int = 0, b_zero: int = 0) -> int:
    return total + (a - a_zero) * (b - b_zero)


PRODUCTS = {
    "dot": "k k ",
    "matvec": "ik k i",
    "vecmat": "k kj j",
    "matmul": "ik kj ij",
    "quantized_matmul": "ik kj ij",
    "batch_matvec": "bik bk bi",
    "batch_vecmat": "bk bkj bj",
    "batch_matmul": "bik bkj bij",
    "quantized_batch_matmul": "bik bkj bij",
    "batch_reduce_matmul": "bik bkj ij",
    "mmt4d": "mkix nkjx mnij",
    "batch_mmt4d": "bmkix bnkjx bmnij",
}
CONVOLUTIONS = """1d 2d 3d 1d_ncw_fcw 1d_nwc_wcf 2d_nchw_fchw 2d_nchw_fchw_q 2d_ngchw_fgchw
    2d_ngchw_gfchw 2d_ngchw_gfchw_q 2d_nhwc_fhwc 2d_nhwc_fhwc_q 2d_nhwc_hwcf 2d_nhwc_hwcf_q
    2d_nhwgc_gfhwc 2d_nhwgc_gfhwc_q 3d_ncdhw_fcdhw 3d_ndhwc_dhwcf 3d_ndhwc_dhwcf_q"""
DEPTHWISE = """1d_ncw_cw 1d_nwc_wc 1d_nwc_wcm 2d_nchw_chw 2d_nhwc_hwc 2d_nhwc_hwc_q 2d_nhwc_hwcm
    2d_nhwc_hwcm_q 3d_ncdhw_cdhw 3d_ndhwc_dhwc 3d_ndhwc_dhwcm"""
POOLS = """nchw_max nchw_sum ncw_max ncw_sum ndhwc_max ndhwc_min ndhwc_sum nhwc_max nhwc_min
    nhwc_sum nhwc_max_unsigned nhwc_min_unsigned
    nwc_max nwc_min nwc_sum nwc_max_unsigned nwc_min_unsigned"""


def windowed(image: str, window: str, result: str) -> list[Indexing]:
    return [
        [x + x.upper() if x in "dhw" else x for x in image],
        [x.upper() if x in "dhw" else x for x in window],
        list(result),
    ]


@case()
def linalg_products(k: Kernel) -> None:
    for name, loops in PRODUCTS.items():
        zeros = (1, 2) if "quantized" in name else ()
        structured(k, name, [list(each) for each in loops.split(" ")], accumulate, scalars=zeros)
    maps = ", ".join(f"affine_map<(i, j, k) -> ({each})>" for each in ("k, i", "j, k", "i, j"))
    indexing = [list("ki"), list("jk"), list("ij")]
    structured(k, f"contract indexing_maps = [{maps}]", indexing, accumulate)


@case(range(3))
def linalg_convolutions(k: Kernel, share: int) -> None:
    names = [f"conv_{n}" for n in CONVOLUTIONS.split()]
    for name in (names + [f"depthwise_conv_{n}" for n in DEPTHWISE.split()])[share::3]:
        rank, *layouts = name.removesuffix("_q").partition("conv_")[2].split("_")
        image, window = layouts or ["dhw"[-int(rank[0]) :]] * 2
        result = image + "m" * ("m" in window) if "depth" in name else image.replace("c", "f")
        zeros = (1, 2) if name.endswith("_q") else ()
        structured(k, name, windowed(image, window, result), accumulate, scalars=zeros)


@case()
def linalg_pools(k: Kernel) -> None:
    for name in POOLS.split():
        image, kind, *unsigned = name.split("_")
        order = k.setting.format("i32").encode if unsigned else int

        def update(total: int, x: int, _: int, kind: str = kind, order: Any = order) -> int:
            return (
                total + x if kind == "sum" else {"max": max, "min": min}[kind](total, x, key=order)
            )

        structured(k, f"pooling_{name}", windowed(image, re.sub("[nc]", "", image), image), update)


@case()
def linalg_elementwise(k: Kernel) -> None:
    m, a, b = "memref<3xf32>", [0.25, 1.5, 4.0], [2.0, -1.0, 0.5]
    x, y = k.memref(m, a), k.memref(m, b)

    def check(op: str, inputs: list[str], expected: Any) -> None:
        out = k.memref(m, [0] * 3, [Near(value, absolute=1e-3) for value in expected])
        k.code(
            f"linalg.{op} ins({', '.join(inputs)} : {', '.join([m] * len(inputs))})"
            f" outs({out} : {m})"
        )

    unary = {name: getattr(math, name) for name in "ceil erf exp floor log sqrt tanh".split()}
    unary |= {"abs": abs, "copy": float, "negf": operator.neg, "round": round}
    unary |= {"reciprocal": lambda v: 1 / v, "rsqrt": lambda v: v**-0.5, "square": lambda v: v * v}
    for name, meaning in unary.items():
        check(name, [x], map(meaning, a))
    binary = {name: getattr(operator, name) for name in ("add", "sub", "mul")}
    binary |= {"div": operator.truediv, "max": max, "min": min, "powf": operator.pow}
    binary |= {"elementwise kind=#linalg.elementwise_kind<sub>": operator.sub}
    for name, meaning in (binary | {"map { arith.mulf }": operator.mul}).items():
        check(name, [x, y], map(meaning, a, b))
    flags, out = k.memref("memref<3xi1>", [1, 0, 1]), k.memref(m, [0] * 3, [0.25, -1, 4])
    k.code(f"linalg.select ins({flags}, {x}, {y} : memref<3xi1>, {m}, {m}) outs({out} : {m})")


@case()
def linalg_shapes(k: Kernel) -> None:
    structured(k, "transpose| permutation = [1, 0]", [["i", "j"], ["j", "i"]], lambda _, x: x)
    structured(k, "broadcast| dimensions = [0]", [["j"], ["i", "j"]], lambda _, x: x)
    structured(k, "reduce { arith.addi }| dimensions = [1]", [["i", "j"], ["i"]], operator.add)
    structured(k, "fill", [["i", "j"]], lambda _, x: x, scalars=(5,))
    m = "memref<2xi32>"
    operands = f"{k.memref(m, [-2, 9])}, {k.memref(m, [2, 4])} : {m}, {m}"
    k.code(f"linalg.div_unsigned ins({operands}) outs({k.memref(m, [0, 0], [2**31 - 1, 2])} : {m})")
    k.code(f"""linalg.generic
      {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
      outs({k.memref("memref<3xindex>", [9] * 3, range(3))} : memref<3xindex>) {{
      ^bb0(%old: index):
        %i = linalg.index 0 : index
        linalg.yield %i : index }}""")


@case()
def linalg_random_numbers(k: Kernel) -> None:
    """The operation is defined as two steps of a linear congruential generator for each element."""
    low, high, seed, word = -3.0, 5.0, 42, k.setting.format("i32")

    def element(row: int, column: int) -> Near:
        state = seed
        for index in (row, column):
            state = word.signed((state + index) * 1103515245 + 12345)
        return Near(low + (state + 2**31 - 1) * 2.3283064e-10 * (high - low), absolute=1e-6)

    m = "memref<3x4xf32>"
    out = k.memref(m, [], [element(row, column) for row in range(3) for column in range(4)])
    scalars = ", ".join([k.input("f64", [low]), k.input("f64", [high]), k.input("i32", [seed])])
    k.code(f"linalg.fill_rng_2d ins({scalars} : f64, f64, i32) outs({out} : {m})")
