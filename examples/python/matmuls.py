"""Generates tiled matrix multiplications for NVIDIA's tensor cores, as MLIR."""

import itertools
from dataclasses import dataclass

# A tensor core multiplies square fragments of this size.
FRAGMENT = 16
WARP = 32


@dataclass(frozen=True)
class Tiling:
    """How C = A x B is divided, for f16 inputs and an f32 result."""

    # The fragments of C that one warp keeps in its registers.
    rows: int
    columns: int
    # The fragments along K that one turn of the loop takes.
    depth: int
    # The warps of a block, which lie side by side along N.
    warps: int

    @property
    def name(self) -> str:
        return f"matmul_{self.rows}x{self.columns}x{self.depth}_w{self.warps}"

    @property
    def reuse(self) -> float:
        """Multiplications for each fragment loaded."""
        return self.rows * self.columns / (self.rows + self.columns)


def tilings() -> list[Tiling]:
    """The space to search: 144 tilings."""
    sides = (1, 2, 4, 8)
    return list(itertools.starmap(Tiling, itertools.product(sides, sides, (1, 2, 4), (1, 2, 4))))


def matmul(tiling: Tiling, m: int = 4096, n: int = 4096, k: int = 4096) -> str:
    """One kernel. Block (x, y) computes the x-th tile along N and the y-th along M."""
    tile_m, tile_n, tile_k = (FRAGMENT * x for x in (tiling.rows, tiling.columns, tiling.depth))
    if m % tile_m or n % (tile_n * tiling.warps) or k % tile_k:
        raise ValueError(f"{tiling} does not divide {m} x {n} x {k}")
    a_type, b_type, c_type = f"memref<{m}x{k}xf16>", f"memref<{k}x{n}xf16>", f"memref<{m}x{n}xf32>"
    a_part, b_part, c_part = (
        f'!gpu.mma_matrix<16x16x{element}, "{role}Op">'
        for element, role in (("f16", "A"), ("f16", "B"), ("f32", "C"))
    )
    rows, columns = range(tiling.rows), range(tiling.columns)
    cells = list(itertools.product(rows, columns))
    offsets = range(0, max(tile_m, tile_n, tile_k) + 1, FRAGMENT)

    setup = [f"%c{x} = arith.constant {x} : index" for x in sorted({*offsets, k, WARP})]
    setup += [
        "%zero = arith.constant 0.0 : f32",
        f"%zeros = gpu.subgroup_mma_constant_matrix %zero : {c_part}",
        "%thread = gpu.global_id x",
        "%block = gpu.block_id y",
        f"%warp = arith.divui %thread, %c{WARP} : index",
        f"%top = arith.muli %block, %c{tile_m} : index",
        f"%left = arith.muli %warp, %c{tile_n} : index",
        *(f"%i{i} = arith.addi %top, %c{i * FRAGMENT} : index" for i in rows),
        *(f"%j{j} = arith.addi %left, %c{j * FRAGMENT} : index" for j in columns),
    ]

    loop = []
    for d in range(tiling.depth):
        loop.append(f"%k{d} = arith.addi %k, %c{d * FRAGMENT} : index")
        loop += [
            f"%a{i}_{d} = gpu.subgroup_mma_load_matrix %a[%i{i}, %k{d}] "
            f"{{leadDimension = {k} : index}} : {a_type} -> {a_part}"
            for i in rows
        ]
        loop += [
            f"%b{j}_{d} = gpu.subgroup_mma_load_matrix %b[%k{d}, %j{j}] "
            f"{{leadDimension = {n} : index}} : {b_type} -> {b_part}"
            for j in columns
        ]
        loop += [
            f"%s{i}_{j}_{d + 1} = gpu.subgroup_mma_compute %a{i}_{d}, %b{j}_{d}, %s{i}_{j}_{d} "
            f": {a_part}, {b_part} -> {c_part}"
            for i, j in cells
        ]

    stores = [
        f"gpu.subgroup_mma_store_matrix %sums#{index}, %c[%i{i}, %j{j}] "
        f"{{leadDimension = {n} : index}} : {c_part}, {c_type}"
        for index, (i, j) in enumerate(cells)
    ]
    sum_types = ", ".join([c_part] * len(cells))
    first_sums = ", ".join(f"%s{i}_{j}_0 = %zeros" for i, j in cells)
    last_sums = ", ".join(f"%s{i}_{j}_{tiling.depth}" for i, j in cells)
    return "\n".join(
        [
            "gpu.module @matmul {",
            f"  gpu.func @{tiling.name}(%a: {a_type}, %b: {b_type}, %c: {c_type}) kernel",
            f"      attributes {{known_block_size = array<i32: {WARP * tiling.warps}, 1, 1>}} {{",
            *(f"    {line}" for line in setup),
            f"    %sums:{len(cells)} = scf.for %k = %c0 to %c{k} step %c{tile_k}",
            f"        iter_args({first_sums}) -> ({sum_types}) {{",
            *(f"      {line}" for line in loop),
            f"      scf.yield {last_sums} : {sum_types}",
            "    }",
            *(f"    {line}" for line in stores),
            "    gpu.return",
            "  }",
            "}\n",
        ]
    )
