"""Which cases run under which settings, and how one is compiled and run."""

import copy
import random
import zlib
from typing import Any

import pytest
from support import kernels
from support.compiles import Compiled, compile_text
from support.programs import ROOT, Daemon

from numeric import (  # noqa: F401  Each registers its cases.
    amd_lanes,
    amd_memory,
    arithmetic,
    collectives,
    complex_numbers,
    control,
    linalg,
    matrices,
    memory,
    nvidia_async,
    reported,
    small_floats,
    sparse_and_scaled,
    vectors,
)
from numeric.kernel import CASES, FULL, SPECIAL_CHIPS, Case, Facts, Kernel, Setting
from numeric.replay import Driver, DriverError

EXECUTOR = ROOT / "build/tests/executor/libkiln_executor.so"
NVIDIA = ["sm_80", "sm_90", "sm_90a"]
AMD = ["gfx942", "gfx1100", "gfx1100:wavefrontsize64+", "gfx908", "gfx950", "gfx1250"]
FLAGS = ["--index-bits=32", "--bare-pointers", "--fast-math", "--ftz", "-O0"]


def targets_of_gpu(chip: str) -> list[str]:
    """An NVIDIA GPU also runs the cases for its own special instructions, if there are any."""
    return [chip, *({chip + "a"} & SPECIAL_CHIPS)]


def settings_for(case: Case, targets: list[str], full: bool = FULL) -> list[Setting]:
    """Each target with each flag. The short form has each flag on only one of the targets."""
    chosen = []
    for number, flags in enumerate([(), *((flag,) for flag in FLAGS)]):
        fitting = [each for t in targets if case.applies(each := Setting(t, flags))]
        if flags and fitting and not full:
            fitting = [fitting[(zlib.crc32(case.name.encode()) + number) % len(fitting)]]
        chosen += fitting
    return chosen


def all_runs(targets: list[str], full: bool = FULL) -> list[tuple[Case, Setting]]:
    return [(case, each) for case in CASES for each in settings_for(case, targets, full)]


def for_each_run(targets: list[str]) -> Any:
    runs = [pytest.param(*run, id=f"{run[0].name}-{run[1]}") for run in all_runs(targets)]
    return pytest.mark.parametrize(("case", "setting"), runs)


def compile_kernel(daemon: Daemon, kernel: Kernel, *more: str) -> Compiled:
    flags = ["--target", kernel.setting.target, *kernel.setting.flags, *kernel.flags]
    return compile_text(daemon, kernel.source(), *flags, *more)


def compile_for_gpu(daemon: Daemon, kernel: Kernel, form: str) -> Compiled:
    """`form` is one of --emit, or "linked" for a cubin joined from pieces, where it can be."""
    if form != "linked":
        return compile_kernel(daemon, kernel, "--emit", form)
    rng = random.Random(0)
    others = "".join(kernels.kernel(rng, f"other{i}", steps=40, calls=0) for i in range(30))
    crowded = copy.copy(kernel)
    crowded.text = kernel.source().replace(
        "gpu.module @m {", "gpu.module @m {\n" + others.replace("?", "64")
    )
    return compile_kernel(daemon, crowded)


def execute(ir: bytes, kernel: Kernel, facts: Facts) -> list[str]:
    """Runs both rounds on the CPU, and gives a line for each wrong result."""
    executor, launch, wrong = Driver(str(EXECUTOR)), kernel.launch(facts), []
    for round_ in (0, 1):
        executor.call("KilnConfigure", kernel.setting.chip.encode(), facts["subgroup_size"], round_)
        wrong += executor.run(ir, launch)
    return wrong


def check_on_executor(daemon: Daemon, kernel: Kernel) -> None:
    """Runs the optimized IR of a compile, which must also give an object."""
    compiled = compile_kernel(daemon, kernel, "--dump", "optimized")
    ir, facts = compiled.dump, compiled.kernels["k"]
    if kernel.traps:
        with pytest.raises(DriverError, match=kernel.traps):
            execute(ir, kernel, facts)
    elif wrong := execute(ir, kernel, facts):
        pytest.fail("\n".join(wrong[:10]), pytrace=False)
