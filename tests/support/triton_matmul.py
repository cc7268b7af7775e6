"""A program for Triton's own Python. It compiles a matmul for sm_90, which needs no GPU.

Its arguments are the side of a tile, and the folder that gets matmul.ptx and matmul.cubin.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(a, b, c, n, depth, TILE: tl.constexpr):  # noqa: ANN001, ANN201
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for start in range(0, depth, 32):
        steps = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * depth + steps[None, :])
        right = tl.load(b + steps[:, None] * n + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total)


types = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "n": "i32", "depth": "i32", "TILE": "constexpr"}
source = ASTSource(matmul, types, constexprs={"TILE": int(sys.argv[1])})
compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
(Path(sys.argv[2]) / "matmul.ptx").write_text(compiled.asm["ptx"])
(Path(sys.argv[2]) / "matmul.cubin").write_bytes(compiled.asm["cubin"])
