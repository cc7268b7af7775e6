"""NVIDIA's barriers in memory, tensor copies (TMA) and products by a warpgroup."""

import itertools
import math

from numeric.kernel import SHARED, Kernel, case, on
from numeric.matrices import Matrix, matrices, transposed

TOKEN = "!nvgpu.mbarrier.token"
BARRIERS = f"!nvgpu.mbarrier.group<memorySpace = {SHARED}, num_barriers = 2>"
WITH_TMA = on("sm_90", "sm_1")


def create_barriers(k: Kernel, *counts: int) -> None:
    """Makes %barriers, and %first, which holds in thread 0."""
    k.code(f"%barriers = nvgpu.mbarrier.create -> {BARRIERS}")
    k.code("%first = arith.cmpi eq, %t, %c0 : index")
    for number, count in enumerate(counts):
        barrier = f"%barriers[%c{number}], {k.constant(count)}"
        k.code(f"nvgpu.mbarrier.init {barrier}, predicate = %first : {BARRIERS}")
    k.code("gpu.barrier")


def wait_for_phase(k: Kernel, barrier: str, phase: int) -> None:
    parity, ticks = k.constant(phase % 2, "i1"), k.constant(10_000_000)
    k.code(f"nvgpu.mbarrier.try_wait.parity %barriers[{barrier}], {parity}, {ticks} : {BARRIERS}")


@case(only=on("sm_"))
def mbarrier_tokens(k: Kernel) -> None:
    """Two warps swap values, twice, with only an mbarrier between the writes and the reads."""
    k.use_threads(64)
    slots = f"memref<2x64xi32, {SHARED}>"
    k.attributions = f"workgroup(%slots: {slots})"
    create_barriers(k, 64, 3)
    other = k.value(f"arith.xori %t, {k.constant(32)} : index")
    for phase in range(2):
        values = [100 * phase + t for t in range(64)]
        k.code(f"memref.store {k.input('i32', values)}, %slots[%c{phase}, %t] : {slots}")
        token = k.value(f"nvgpu.mbarrier.arrive %barriers[%c0] : {BARRIERS} -> {TOKEN}")
        true = k.constant(1, "i1")
        k.code(f"""scf.while : () -> () {{
          %done = nvgpu.mbarrier.test.wait %barriers[%c0], {token} : {BARRIERS}, {TOKEN}
          %again = arith.xori %done, {true} : i1
          scf.condition(%again) }} do {{ scf.yield }}""")
        k.check(
            "i32", f"memref.load %slots[%c{phase}, {other}] : {slots}", values[32:] + values[:32]
        )
    # The second barrier expects three arrivals, so it opens only after the third.
    opened = k.memref("memref<2xi1>", [1, 0], [0, 1])
    k.code(f"""scf.if %first {{
      %token = nvgpu.mbarrier.arrive.nocomplete %barriers[%c1], %c2 : {BARRIERS} -> {TOKEN}
      %early = nvgpu.mbarrier.test.wait %barriers[%c1], %token : {BARRIERS}, {TOKEN}
      %last = nvgpu.mbarrier.arrive %barriers[%c1] : {BARRIERS} -> {TOKEN}
      %late = nvgpu.mbarrier.test.wait %barriers[%c1], %token : {BARRIERS}, {TOKEN}
      memref.store %early, {opened}[%c0] : memref<2xi1>
      memref.store %late, {opened}[%c1] : memref<2xi1> }}""")


@case(["i32", "i64"], on("sm_"))
def mbarrier_address(k: Kernel, type_: str) -> None:
    """An arrival through the barrier's address completes the phase of that same barrier."""
    k.code(f"""%barriers = nvgpu.mbarrier.create -> {BARRIERS}
      nvgpu.mbarrier.init %barriers[%c1], %c2 : {BARRIERS}
      %token = nvgpu.mbarrier.arrive %barriers[%c1] : {BARRIERS} -> {TOKEN}
      %address = nvgpu.mbarrier.get %barriers[%c1] : {BARRIERS} -> {type_}
      %pointer = llvm.inttoptr %address : {type_} to !llvm.ptr<3>""")
    test = f"nvgpu.mbarrier.test.wait %barriers[%c1], %token : {BARRIERS}, {TOKEN}"
    k.check("i1", test, [0])
    k.value("nvvm.mbarrier.arrive %pointer : !llvm.ptr<3> -> i64")
    k.check("i1", test, [1])


def tensor_map(
    k: Kernel, memref: str, box: list[int], element: str, swizzle: int
) -> tuple[str, str]:
    """An argument that describes `memref` to TMA, and its type. A swizzle of 0 is none."""
    tile = f"memref<{'x'.join(map(str, box))}x{element}, 3>"
    mode = f"swizzle_{swizzle}b" if swizzle else "none"
    type_ = (
        f"!nvgpu.tensormap.descriptor<tensor = {tile}, swizzle = {mode},"
        " l2promo = none, oob = zero, interleave = none>"
    )
    return k.tensor_map(type_, memref, box, swizzle), type_


@case(
    [("i32", "40", "16", "plain"), ("i16", "12x24", "8x16", "predicated")]
    + [("i8", "3x5x48", "2x4x32", "plain")],
    WITH_TMA,
)
def tma_copies(k: Kernel, element: str, tensor: str, tile: str, form: str) -> None:
    """Loads a box that sticks out of its tensor, adds 1, and stores it into another tensor."""
    shape, box = ([int(size) for size in each.split("x")] for each in (tensor, tile))
    bytes_each = k.setting.format(element).size
    start = [size - part // 2 for size, part in zip(shape, box, strict=True)]
    cells = list(itertools.product(*map(range, shape)))
    source = {cell: 1 + number % 101 for number, cell in enumerate(cells)}
    inside = itertools.product(*(range(a, a + n) for a, n in zip(start, box, strict=True)))
    loaded = {cell: source.get(cell, 0) for cell in inside}
    stored = [loaded[cell] + 1 if cell in loaded else -1 for cell in cells]

    k.use_threads(len(loaded))
    whole, part = f"memref<{tensor}x{element}>", f"memref<{tile}x{element}, 3>"
    flat = f"memref<{len(loaded)}x{element}, 3>"
    reader, map_ = tensor_map(k, k.memref(whole, source.values()), box, element, 0)
    writer, _ = tensor_map(k, k.memref(whole, [-1] * len(cells), stored), box, element, 0)
    # TMA's coordinates start with the innermost.
    at = ", ".join(k.constant(each) for each in reversed(start))
    k.attributions = f"workgroup(%tile: {part})"
    create_barriers(k, 1)

    def in_first_thread(operation: str, types: str) -> None:
        if form == "predicated":
            k.code(f"{operation}, predicate = %first : {types}")
        else:
            k.code(f"scf.if %first {{ {operation} : {types} }}")

    k.code(f"nvgpu.tma.fence.descriptor {reader} : {map_}")
    in_first_thread(f"nvgpu.tma.prefetch.descriptor {reader}", map_)
    size = k.constant(len(loaded) * bytes_each)
    in_first_thread(f"nvgpu.mbarrier.arrive.expect_tx %barriers[%c0], {size}", BARRIERS)
    load = f"nvgpu.tma.async.load {reader}[{at}], %barriers[%c0] to %tile"
    in_first_thread(load, f"{map_}, {BARRIERS} -> {part}")
    wait_for_phase(k, "%c0", 0)
    layout = f"offset: [0], sizes: [{len(loaded)}], strides: [1]"
    k.code(f"%flat = memref.reinterpret_cast %tile to {layout} : {part} to {flat}")
    value = k.check(element, f"memref.load %flat[%t] : {flat}", loaded.values())
    more = k.value(f"arith.addi {value}, {k.constant(1, element)} : {element}")
    k.code(f"""memref.store {more}, %flat[%t] : {flat}
      nvvm.fence.proxy {{kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}}
      gpu.barrier""")
    in_first_thread(f"nvgpu.tma.async.store %tile to {writer}[{at}]", f"{part} -> {map_}")
    k.code("nvvm.cp.async.bulk.commit.group\nnvvm.cp.async.bulk.wait_group 0")


def load_factor(
    k: Kernel, stored: Matrix, shape: str, element: str, barrier: str
) -> tuple[str, str]:
    """Copies a factor to shared memory with TMA, in panels whose rows have 128 bytes.

    Gives its descriptor for a product, and the descriptor's type.
    """
    rows, columns = len(stored), len(stored[0])
    width = 128 // k.setting.format(element).size
    panels, box_rows = math.ceil(columns / width), math.gcd(rows, 64)
    whole = k.memref(f"memref<{rows}x{columns}x{element}>", itertools.chain(*stored))
    map_, map_type = tensor_map(k, whole, [box_rows, width], element, 128)
    size = panels * rows * 128
    bytes_ = f"memref<{size}xi8, 3>"
    buffer = k.value(f"memref.alloc() : {bytes_}")

    def view(offset: int, type_: str) -> str:
        return k.value(f"memref.view {buffer}[{k.constant(offset)}][] : {bytes_} to {type_}")

    expect = f"nvgpu.mbarrier.arrive.expect_tx %barriers[{barrier}], {k.constant(size)}"
    k.code(f"{expect}, predicate = %first : {BARRIERS}")
    box = f"memref<{box_rows}x{width}x{element}, 3>"
    for panel, row in itertools.product(range(panels), range(0, rows, box_rows)):
        at = f"{k.constant(panel * width)}, {k.constant(row)}"
        target = view((panel * rows + row) * 128, box)
        k.code(f"""nvgpu.tma.async.load {map_}[{at}], %barriers[{barrier}] to {target},
          predicate = %first : {map_type}, {BARRIERS} -> {box}""")
    wait_for_phase(k, barrier, 0)
    tile = f"memref<{shape}x{element}, 3>"
    type_ = f"!nvgpu.warpgroup.descriptor<tensor = {tile}>"
    operands = f"{view(0, tile)}, {map_} : {tile}, {map_type}"
    return k.value(f"nvgpu.warpgroup.generate.descriptor {operands} -> {type_}"), type_


@case(
    [
        ("f16", "64x64x64", "transposeB", 1),
        ("bf16", "128x16x32", "transposeB", 1),
        ("f16", "64x80x96", "transposeB", 1),
        ("f16", "64x16x128", "", 2),
        ("f16", "128x8x32", "transposeA,transposeB", 1),
        ("f8E4M3FN", "64x8x64", "", 1),
    ],
    on("sm_90a", flags=False),
)
def warpgroup_product(k: Kernel, element: str, shape: str, transposes: str, groups: int) -> None:
    """Each warpgroup adds A * B to zero twice, and stores the sum into a matrix of its own."""
    m, n, depth = map(int, shape.split("x"))
    k.block = (64, 2 * groups, 1)
    a, b, c, d = matrices(m, n, depth)
    expected = [2 * (d[i][j] - c[i][j]) for i in range(m) for j in range(n)]
    create_barriers(k, 1, 1)
    # A row of a tile runs along the depth, unless the factor is marked as transposed.
    a = transposed(a) if "transposeA" in transposes else a
    b = b if "transposeB" in transposes else transposed(b)
    x, x_type = load_factor(k, a, f"{m}x{depth}", element, "%c0")
    y, y_type = load_factor(k, b, f"{depth}x{n}", element, "%c1")
    type_ = f"!nvgpu.warpgroup.accumulator<fragmented = vector<{m}x{n}xf32>>"
    sums = k.value(f"nvgpu.warpgroup.mma.init.accumulator -> {type_}")
    sums = k.value(f"""scf.for %i = %c0 to %c2 step %c1 iter_args(%sums = {sums}) -> {type_} {{
      %more = nvgpu.warpgroup.mma {x}, {y}, %sums {{{transposes}}}
        : {x_type}, {y_type}, {type_} -> {type_}
      scf.yield %more : {type_} }}""")
    result = f"memref<{m}x{n}xf32>"
    group = k.value(f"arith.divui %t, {k.constant(128)} : index")
    for number in range(groups):
        is_own = k.value(f"arith.cmpi eq, {group}, %c{number} : index")
        target = k.memref(result, [], expected)
        k.code(f"""scf.if {is_own} {{
          nvgpu.warpgroup.mma.store {sums}, {target} : {type_} to {result} }}""")


@case(only=on("sm_90a"))
def warpgroup_product_without_tma(k: Kernel) -> None:
    """The threads fill the tiles themselves, so nothing but the product says how to align them.

    Each row of a tile holds one number, so the swizzle within a row does not matter.
    """
    k.use_threads(128)
    tile, row = "memref<64x64xf16, 3>", "vector<32xf16>"
    numbers = [i % 7 - 3 for i in range(64)]
    map_, map_type = tensor_map(k, k.memref("memref<64x64xf16>", []), [64, 64], "f16", 128)
    k.attributions = f"workgroup(%tile: {tile})"
    number = k.input("f16", [numbers[t // 2] for t in range(128)])
    a = f"!nvgpu.warpgroup.descriptor<tensor = {tile}>"
    narrow = "memref<64x8xf16, 3>"
    b = f"!nvgpu.warpgroup.descriptor<tensor = {narrow}>"
    sums = "!nvgpu.warpgroup.accumulator<fragmented = vector<64x8xf32>>"
    expected = [64 * x * y for x in numbers for y in numbers[:8]]
    target = k.memref("memref<64x8xf32>", [], expected)
    column = k.input("index", [0, 32])
    k.code(f"""%row = arith.divui %t, %c2 : index
      %half = vector.broadcast {number} : f16 to {row}
      vector.store %half, %tile[%row, {column}] : {tile}, {row}
      nvvm.fence.proxy {{kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}}
      gpu.barrier
      %narrow = memref.reinterpret_cast %tile to offset: [0], sizes: [64, 8], strides: [8, 1]
        : {tile} to {narrow}
      %a = nvgpu.warpgroup.generate.descriptor %tile, {map_} : {tile}, {map_type} -> {a}
      %b = nvgpu.warpgroup.generate.descriptor %narrow, {map_} : {narrow}, {map_type} -> {b}
      %zero = nvgpu.warpgroup.mma.init.accumulator -> {sums}
      %sums = nvgpu.warpgroup.mma %a, %b, %zero : {a}, {b}, {sums} -> {sums}
      nvgpu.warpgroup.mma.store %sums, {target} : {sums} to memref<64x8xf32>""")
