"""AMD's pointers into buffers, and its ways into and out of shared memory."""

import itertools
import math
import operator

from numeric.formats import split_type
from numeric.kernel import SHARED, Kernel, case, on

BUFFER = "#amdgpu.address_space<fat_raw_buffer>"


@case(["i16", "index"], on("gfx"))
def fat_raw_buffer(k: Kernel, element: str) -> None:
    """Past the end of a buffer, a load gives 0 and a store does nothing."""
    k.use_threads(8)
    whole, values = f"memref<12x{element}>", list(range(10, 22))
    part = f"memref<6x{element}, strided<[1], offset: 4>"
    target = k.memref(whole, [-1] * 12, [-1] * 4 + values[4:10] + [-1] * 2)

    def cast(memref: str, options: str, type_: str) -> str:
        view = k.value(f"memref.subview {memref}[4] [6] [1] : {whole} to {part}>")
        return k.value(f"amdgpu.fat_raw_buffer_cast {view} {options} : {part}> to {type_}")

    with_offset, reset = f"{part}, {BUFFER}>", f"memref<6x{element}, {BUFFER}>"
    two = f"validBytes({k.constant(2 * k.setting.format(element).size, 'i64')})"
    stride = f"cacheSwizzleStride({k.constant(64, 'i14')})"
    for options, type_, count in [
        (f"resetOffset {two}", reset, 2),
        (f"resetOffset {stride}", reset, 6),
        ("", with_offset, 6),
    ]:
        expected = values[4 : 4 + count] + [0] * (8 - count)
        # LLVM takes two buffers over the same memory to read the same, whatever their sizes.
        source = k.memref(whole, values)
        load = f"memref.load {cast(source, options, type_)}[%t] : {type_}"
        loaded = k.check(element, load, expected)
    k.code(f"memref.store {loaded}, {cast(target, '', with_offset)}[%t] : {with_offset}")


@case(only=on("gfx", "gfx908", "gfx1250"))
def lds_barrier(k: Kernel) -> None:
    k.use_threads(130)
    slots = f"memref<130xindex, {SHARED}>"
    k.attributions = f"workgroup(%slots: {slots})"
    k.code(f"memref.store %t, %slots[%t] : {slots}\namdgpu.lds_barrier")
    mirrored = list(reversed(range(130)))
    k.check("index", f"memref.load %slots[{k.input('index', mirrored)}] : {slots}", mirrored)


def gather_to_lds(k: Kernel, type_: str, space: str) -> None:
    """Each lane reads where it likes, and the lanes of a wave fill consecutive places."""
    k.use_threads(128)
    shape, element = split_type(type_)
    count, size = math.prod(shape), k.setting.format(element).size
    # A place has 4 or 16 bytes. A smaller scalar is extended with zeros.
    step = (4 if count * size <= 4 else 16) // size
    values = [1 + i % 120 for i in range(128 * count)]
    starts = [t * 37 % 128 * count for t in range(128)]
    plain, lds = f"memref<{len(values)}x{element}>", f"memref<{128 * step}x{element}, {SHARED}>"
    far = f"{plain[:-1]}, {BUFFER if space == 'buffer' else '#gpu.address_space<global>'}>"
    cast = "amdgpu.fat_raw_buffer_cast" if space == "buffer" else "memref.memory_space_cast"
    source = k.value(f"{cast} {k.memref(plain, values)} : {plain} to {far}")
    k.attributions = f"workgroup(%lds: {lds})"
    first = k.input("index", [t // 64 * 64 * step for t in range(128)])
    operands = f"{source}[{k.input('index', starts)}], %lds[{first}]"
    k.code(f"amdgpu.gather_to_lds {operands} : {type_}, {far}, {lds}\ngpu.barrier")
    read = count if count * size > 4 else step
    expected = sum((values[at : at + count] + [0] * (read - count) for at in starts), [])
    own = k.input("index", range(0, 128 * step, step))
    vector = f"vector<{read}x{element}>"
    k.check(vector, f"vector.load %lds[{own}] : {lds}, {vector}", expected)


case([("i8", "global"), ("vector<2xf16>", "buffer")], on("gfx9"))(gather_to_lds)
case([("vector<3xi32>", "buffer"), ("vector<8xi16>", "global")], on("gfx950"))(gather_to_lds)


@case(only=on("gfx950"))
def transpose_load(k: Kernel) -> None:
    """Every 16 lanes point to the rows of a matrix of 16 columns, and each gets one column."""
    k.use_threads(64)
    for element, rows, storage in (
        ("f16", 4, "f16"),
        ("i8", 8, "i8"),
        ("i4", 16, "i8"),
        ("i6", 16, "i8"),
    ):
        bits, vector = k.setting.format(element).bits, f"vector<{rows}x{element}>"
        cells = itertools.product(range(4), range(rows), range(16))
        matrices = {
            (g, row, column): (5 * g + 7 * row + 3 * column) % 61 for g, row, column in cells
        }
        # The lanes hold the matrices in row-major order, and each stores its part at its own place.
        own = k.input(vector, matrices.values())
        units = rows * bits // k.setting.format(storage).bits
        packed, lds = f"vector<{units}x{storage}>", f"memref<64x16x{storage}, {SHARED}>"
        own = k.value(f"vector.bitcast {own} : {vector} to {packed}")
        tile = k.value(f"memref.alloc() : {lds}")
        k.code(f"vector.store {own}, {tile}[%t, %c0] : {lds}, {packed}\ngpu.barrier")
        expected = [matrices[t // 16, row, t % 16] for t in range(64) for row in range(rows)]
        k.check(vector, f"amdgpu.transpose_load {tile}[%t, %c0] : {lds} -> {vector}", expected)


class TensorCopy:
    """A tensor of 1, 2, 3 and so on, an equal one that starts as -1, and shared memory of -7."""

    def __init__(self, k: Kernel, element: str, size: int, shared_size: int) -> None:
        self.k, self.element, self.shared_size = k, element, shared_size
        k.use_threads(32)
        self.values = [1 + i % 120 for i in range(size)]
        self.whole = f"memref<{size}x{element}>"
        self.lds = f"memref<{shared_size}x{element}, {SHARED}>"
        self.share = f"vector<{shared_size // 32}x{element}>"
        k.attributions = f"workgroup(%lds: {self.lds})"
        self.own = k.input("index", range(0, shared_size, shared_size // 32))
        filler = k.value(f"arith.constant dense<-7> : {self.share}")
        k.code(f"vector.store {filler}, %lds[{self.own}] : {self.lds}, {self.share}")
        # One wave needs no barrier, and one would keep LLVM from moving accesses past a copy.
        k.code("amdgpu.memory_counter_wait ds(0)")

    def _run(self, operation: str, tensor: str, layout: str, rows: tuple[str, str] | None) -> None:
        k, places = self.k, f"{tensor}[%c0], %lds[%c0] : {self.whole}, {self.lds}"
        if rows:
            type_ = f"!amdgpu.tdm_gather_base<{self.element}, {split_type(rows[1])[1]}>"
            base = k.value(f"amdgpu.make_gather_dma_base {places} -> {type_}")
            make = (
                f"amdgpu.make_gather_dma_descriptor {base}[{rows[0]}] {layout} : {type_}, {rows[1]}"
            )
        else:
            type_ = f"!amdgpu.tdm_base<{self.element}>"
            base = k.value(f"amdgpu.make_dma_base {places} -> {type_}")
            make = f"amdgpu.make_dma_descriptor {base} {layout} : {type_}"
        descriptor = k.value(f"{make} -> !amdgpu.tdm_descriptor")
        k.code(f"{operation} {descriptor} : !amdgpu.tdm_descriptor")
        k.code("amdgpu.memory_counter_wait tensor(0)")

    def load(self, layout: str, expected: list[int], rows: tuple[str, str] | None = None) -> None:
        read = f"vector.load %lds[{self.own}] : {self.lds}, {self.share}"
        # LLVM must not reuse this read for the one after the copy.
        self.k.check(self.share, read, [-7])
        self._run("amdgpu.tensor_load_to_lds", self.k.memref(self.whole, self.values), layout, rows)
        self.k.check(self.share, read, expected + [-7] * (self.shared_size - len(expected)))

    def round_trip(
        self, layout: str, offsets: list[int | None], rows: tuple[str, str] | None = None
    ) -> None:
        """`offsets` has each of the tile's elements in the tensor, or None if it is outside."""
        self.load(layout, [0 if at is None else self.values[at] for at in offsets], rows)
        expected = [value if at in offsets else -1 for at, value in enumerate(self.values)]
        target = self.k.memref(self.whole, [-1] * len(self.values), expected)
        self._run("amdgpu.tensor_store_from_lds", target, layout, rows)


@case([("i32", 1), ("i16", 2), ("i64", 3), ("i8", 4), ("i32", 5)], on("gfx1250"))
def tensor_copy(k: Kernel, element: str, rank: int) -> None:
    """The tile sticks out of the tensor's two innermost dimensions, whose rows have gaps."""
    sizes, tile = [2, 3, 3, 2, 3][-rank:], [2, 1, 2, 3, 4][-rank:]
    strides = [191, 61, 20, 5, 1][-rank:]
    offsets = [
        sum(map(operator.mul, cell, strides)) if all(map(operator.lt, cell, sizes)) else None
        for cell in itertools.product(*map(range, tile))
    ]
    copy = TensorCopy(k, element, sizes[0] * strides[0], 64)
    # One size is known only at run time.
    sizes_text = ", ".join([k.input("index", sizes[:1]), *map(str, sizes[1:])])
    copy.round_trip(f"globalSize [{sizes_text}] globalStride {strides} sharedSize {tile}", offsets)


@case([("i16", 11), ("i32", 6)], on("gfx1250"))
def tensor_gather(k: Kernel, index: str, count: int) -> None:
    """The last row that it asks for is past the tensor's end."""
    rows = [*range(1, 2 * count - 1, 2), 30]
    copy = TensorCopy(k, "i32", 24 * 5, 64)
    vector = f"vector<{count}x{index}>"
    copy.round_trip(
        f"globalSize [24, 4] globalStride [5, 1] sharedSize [{count}, 4]",
        [5 * row + i if row < 24 else None for row in rows for i in range(4)],
        (k.input(vector, rows), vector),
    )


@case(["padded", "repeated"], on("gfx1250"))
def tensor_load(k: Kernel, form: str) -> None:
    copy = TensorCopy(k, "i32", 64, 32)
    rows = [copy.values[8 * i : 8 * i + 4] for i in range(8)]
    layout = "globalSize [8, 8] globalStride [8, 1] sharedSize [2, 4]"
    if form == "padded":
        padding = f"padShared({k.constant(3, 'i32')} every {k.constant(4, 'i32')})"
        copy.load(f"{layout} {padding}", rows[0] + [-7] * 3 + rows[1])
    else:
        steps = f"iterate {k.constant(24)}, {k.constant(10, 'i32')}, %c3"
        copy.load(
            f"{layout} {steps}", sum((rows[i] + rows[i + 1] + [-7] * 2 for i in (0, 3, 6)), [])
        )
