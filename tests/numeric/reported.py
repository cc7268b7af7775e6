"""The files of tests/data/cases that mlir-opt's lowering gets wrong. Each says what is right."""

import math

from support.programs import CASES

from numeric.formats import Near
from numeric.kernel import Kernel, Setting, case, on


def load(k: Kernel, name: str, threads: int = 1) -> None:
    k.text = (CASES / f"{name}.mlir").read_text()
    k.use_threads(threads)


def has_descriptors(setting: Setting) -> bool:
    return not {"--bare-pointers", "--index-bits=32"} & set(setting.flags)


@case()
def clampf(k: Kernel) -> None:
    load(k, "clampf", 4)
    k.memref("memref<4xf32>", [0, 1, -5, 9], [0, 1, -1, 2.5])


@case()
def dynamic_shared_alias(k: Kernel) -> None:
    load(k, "dynamic_shared_alias")
    k.shared_bytes = 16
    k.memref("memref<1xi32>", [0], [2])


@case()
def dynamic_shared_overlap(k: Kernel) -> None:
    load(k, "dynamic_shared_overlap", 32)
    k.shared_bytes = 128
    k.memref("memref<64xi32>", range(64), [t ^ 31 for t in range(64)])


@case()
def alloc_workgroup(k: Kernel) -> None:
    load(k, "alloc_workgroup", 64)
    k.memref("memref<64xf32>", range(64), [40] * 64)
    k.scalar("index", 40)


@case()
def shared_default_alignment(k: Kernel) -> None:
    load(k, "shared_default_alignment", 3)
    k.memref("memref<4xf64>", [0] * 4, [36] * 3)
    k.scalar("f64", 3)


@case(only=on("sm_"))
def async_copy_alignment(k: Kernel) -> None:
    load(k, "async_copy_alignment")
    k.memref("memref<128xf16>", range(128))
    k.memref("memref<128xf32>", [5], [5])


@case()
def all_reduce_loop(k: Kernel) -> None:
    load(k, "all_reduce_loop", 128)
    k.memref("memref<128xi32>", [1] * 128, [16512] * 128)


@case()
def subgroup_partial(k: Kernel) -> None:
    load(k, "subgroup_partial", 48)
    wave = k.setting.wave
    k.memref("memref<48xi32>", range(1, 49), [t // wave * wave + 1 for t in range(48)])


@case()
def subgroup_divergent(k: Kernel) -> None:
    load(k, "subgroup_divergent", 64)
    k.memref("memref<64xi32>", range(1, 65), [15] * 5 + list(range(6, 65)))


def shuffled(k: Kernel, expected: list[int | None]) -> None:
    k.memref("memref<64xi32>", range(1, 65), expected)
    k.memref("memref<64xi1>", [], [value is not None for value in expected])


@case([("shuffle_up", 32), ("shuffle_up_narrow", 16)])
def shuffle_up(k: Kernel, name: str, threads: int) -> None:
    load(k, name, threads)
    shuffled(k, [None, *range(1, threads)])


@case()
def shuffle_width_7(k: Kernel) -> None:
    load(k, "shuffle_width_7", 7)
    shuffled(k, [*range(2, 8), None])


@case(only=lambda setting: setting.wave == 64)
def shuffle_rdna_wave64(k: Kernel) -> None:
    load(k, "shuffle_rdna_wave64", 64)
    shuffled(k, list(range(64, 0, -1)))


@case()
def masked_maximumf(k: Kernel) -> None:
    load(k, "masked_maximumf", 2)
    k.memref("memref<4xf32>", [-3, -2, -1, -1], [-2])


@case(only=has_descriptors)
def transfer_large(k: Kernel) -> None:
    load(k, "transfer_large")
    k.memref(f"memref<{3 << 30}xi8>", [1, 2, 3, 4])
    k.memref("memref<4xi8>", [], [1, 2, 3, 4])


@case()
def subbyte_store(k: Kernel) -> None:
    load(k, "subbyte_store")
    k.memref("memref<8xi4>", [0] * 8)
    k.memref("memref<1xi32>", [], [5])


@case()
def block_dim_32(k: Kernel) -> None:
    load(k, "block_dim_32")
    k.memref("memref<2xindex>", [7, 7], [1, 7])


@case(only=on("sm_"))
def printf_narrow(k: Kernel) -> None:
    load(k, "printf_narrow")
    k.memref("memref<2xi8>", [5, 6])
    k.prints = ["5 6 9"]


@case(only=lambda setting: "--fast-math" not in setting.flags)
def sqrt(k: Kernel) -> None:
    load(k, "sqrt")
    k.memref("memref<2xf32>", [5, 6], [math.sqrt(5), math.sqrt(6)])


@case()
def powf_fast(k: Kernel) -> None:
    load(k, "powf_fast")
    k.flags = ["--fast-math"]
    k.memref("memref<2xf32>", [-2, 2], [Near(4, 8)])


@case()
def launch_1024_threads(k: Kernel) -> None:
    load(k, "launch_1024_threads", 1024)
    k.memref("memref<1024xindex>", [], range(1024))
