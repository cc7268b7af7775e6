"""The compile half of an autotuner: finds the tilings of a matmul that are worth timing.

It compiles every tiling, drops those that spill or pass a budget of registers, and ranks the rest
by how often they use each fragment that they load.
"""

import argparse
import sys
from pathlib import Path

import kiln
from matmuls import Tiling, matmul, tilings


def survivors(space: list[Tiling], chip: str, budget: int) -> list[tuple[Tiling, kiln.Output]]:
    """The tilings within the budget, each with its cubin, best first."""
    kept = []
    for index, result in kiln.compile_many(map(matmul, space), targets=chip, bare_pointers=True):
        (cubin,) = result.check().objects
        (kernel,) = cubin.kernels
        if kernel.registers <= budget and kernel.spill_bytes == 0:
            kept.append((space[index], cubin))
    return sorted(kept, key=lambda x: (-x[0].reuse, x[1].kernels[0].registers, x[0].name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="sm_90", help="an NVIDIA chip")
    parser.add_argument("--max-registers", type=int, default=168, help="for each thread")
    parser.add_argument("--warps", type=int, choices=(1, 2, 4), help="try only this block size")
    parser.add_argument("--keep", type=int, default=5, help="how many cubins to write")
    parser.add_argument("--output", type=Path, default=Path("tuned"), help="their folder")
    args = parser.parse_args()

    space = [tiling for tiling in tilings() if args.warps in (None, tiling.warps)]
    try:
        kept = survivors(space, args.target, args.max_registers)
    except kiln.Error as error:
        sys.exit(str(error))
    print(f"{len(kept)} of {len(space)} tilings fit {args.max_registers} registers with no spills")
    args.output.mkdir(parents=True, exist_ok=True)
    for tiling, cubin in kept[: args.keep]:
        path = args.output / f"{tiling.name}.cubin"
        path.write_bytes(cubin.data)
        print(f"{path}: {cubin.kernels[0].registers} registers, reuse {tiling.reuse:.2f}")


if __name__ == "__main__":
    main()
