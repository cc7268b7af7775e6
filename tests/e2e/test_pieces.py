"""A module of many kernels is compiled in pieces, which give the code of the whole."""

import random
import re
from pathlib import Path

import pytest
from support import kernels, oracle
from support.compiles import Compiled, both_vendors, compile_text, corpus
from support.daemons import KILND, Served, process_status
from support.programs import CASES, TOOLS, Daemon, check

CHIPS = ["sm_80", "sm_90", "sm_100", "sm_120", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
# A rule on the assembly keeps a module whole.
WHOLE = 'hooks { stage: ISA deny_text: "no such text" }'


def compile_both_ways(daemon: Daemon, source: str, *flags: object) -> tuple[Compiled, Compiled]:
    pieces = compile_text(daemon, source, *flags)
    whole = compile_text(daemon, source, *flags, policy=WHOLE)
    assert oracle.machine_code(pieces.data) == oracle.machine_code(whole.data)
    assert list(pieces.kernels.items()) == list(whole.kernels.items())
    return pieces, whole


@pytest.mark.parametrize("chip", [*CHIPS, "gfx1100:wavefrontsize64+"])
@pytest.mark.parametrize("features", [["shared"], ["stack"], ["dynamic", "shared"]], ids=str)
def test_kernels_that_can_be_divided(daemon: Daemon, chip: str, features: list[str]) -> None:
    rng = random.Random(f"{chip}{features}")
    source = kernels.mixed_module(rng, features)
    flags = rng.choice(
        [["-O1"], ["-O3"], ["--fast-math", "--ftz"], ["--assembler-flag=--maxrregcount=32"]]
    )
    pieces, whole = compile_both_ways(daemon, source, "--target", chip, *flags)
    # The linker lays the object out in its own way.
    stays_whole = ("dynamic" in features and "sm_" in chip) or (
        "stack" in features and "sm_1" in chip
    )
    assert (pieces.data == whole.data) == stays_whole


@pytest.mark.parametrize("chip", CHIPS)
def test_kernels_that_call_only_leaves_are_optimized_in_pieces(daemon: Daemon, chip: str) -> None:
    rng = random.Random(chip)
    source = kernels.mixed_module(rng, ["shared", "stack"][: 1 if "sm_1" in chip else 2], calls=0)
    flags = rng.choice([["-O1"], ["-O2"], ["-O3"], ["--fast-math", "--ftz"]])
    # On NVIDIA chips, this is a call to a small library function.
    source = source.replace("maximumf", "maxnumf")
    pieces, _ = compile_both_ways(daemon, source, "--target", chip, *flags, "--explain")
    keys = [key["parts"] for key in pieces.report["cache_keys"] if key["level"] == "piece"]
    assert len(keys) > 1 and all("needs_optimizing = true" in parts for parts in keys)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100"])
def test_pieces_that_ask_for_different_block_sizes(daemon: Daemon, chip: str) -> None:
    """Each size is a call to one library function, with a constant that differs between pieces."""
    rng = random.Random(chip)
    functions = [kernels.kernel(rng, f"k{i}", steps=30, calls=0) for i in range(40)]
    for number, axis in ((3, "y"), (17, "z")):
        functions[number] = functions[number].replace("global_id x", f"global_id {axis}")
    functions[9] = functions[9].replace("global_id x", "grid_dim y")
    source = f"gpu.module @m {{ {''.join(functions)} }}"
    pieces, _ = compile_both_ways(daemon, source, "--target", chip, "--explain")
    assert "needs_optimizing = true" in str(pieces.report["cache_keys"])


@both_vendors
def test_a_unit_is_compiled_whole_if_optimizing_a_piece_makes_a_table(
    daemon: Daemon, chip: str
) -> None:
    convention = "amdgpu_kernel" if oracle.is_amd(chip) else "ptx_kernel"
    cases = "".join(f"i32 {i}, label %case{i} " for i in range(60))
    blocks = "".join(f"case{i}: br label %end\n" for i in range(60))
    values = "".join(f", [{i * i * 7919 % 1013}, %case{i}]" for i in range(60))
    source = "".join(
        f"""define {convention} void @k{number}(ptr %p, i32 %x) {{
        start: switch i32 %x, label %end [{cases}]
        {blocks}
        end: %v = phi i32 [0, %start]{values}
          store i32 %v, ptr %p
          ret void }}\n"""
        for number in range(24)
    )
    compile_both_ways(daemon, source, "--target", chip)


def test_relocatable_code_of_many_kernels_is_that_of_ptxas(daemon: Daemon, tmp_path: Path) -> None:
    source = kernels.mixed_module(random.Random(5), ["helper"], count=9)
    (tmp_path / "k.ptx").write_bytes(compile_text(daemon, source, "-t", "sm_80", "--emit=isa").data)
    check(TOOLS / "ptxas", "-arch=sm_80", "-O2", "-c", "k.ptx", "-o", "k.cubin", cwd=tmp_path)
    ours = compile_text(daemon, source, "-t", "sm_80", "--assembler-flag=-c").data
    assert oracle.machine_code(ours) == oracle.machine_code((tmp_path / "k.cubin").read_bytes())


@pytest.mark.parametrize("chip", CHIPS)
def test_kernels_of_every_kind(daemon: Daemon, chip: str) -> None:
    rng = random.Random(chip)
    compile_both_ways(
        daemon, kernels.mixed_module(rng, rng.sample(kernels.FEATURES, 2)), "--target", chip
    )


@pytest.mark.parametrize(("path", "chip"), corpus("lowered", "high-level", "llvm-ir"))
def test_corpus(daemon: Daemon, path: Path, chip: str) -> None:
    compile_both_ways(daemon, path.read_text(), "--target", chip)


def test_variables_without_names_stay_apart(daemon: Daemon) -> None:
    cubin = compile_text(daemon, (CASES / "unnamed_globals.ll").read_text(), "--target=sm_90").data
    assert len(oracle.sections(cubin)[".nv.global"]) == 2 * 16 * 4


@both_vendors
def test_editing_adding_or_removing_a_kernel_compiles_one_piece(chip: str) -> None:
    rng = random.Random(1)
    functions = [kernels.kernel(rng, f"k{i}", steps=20) for i in range(40)]
    with Served(KILND) as daemon:

        def tasks_run() -> float:
            before = daemon.metric("kiln_tasks_total")
            assert compile_text(
                daemon, f"gpu.module @m {{ {''.join(functions)} }}", "--target", chip
            ).ok
            return daemon.metric("kiln_tasks_total") - before

        assert tasks_run() > 5
        # Reading, the piece, and the join.
        functions[7] = kernels.kernel(rng, "k7", steps=21)
        assert tasks_run() == 3
        functions.insert(3, kernels.kernel(rng, "new"))
        assert tasks_run() == 3
        del functions[20]
        assert tasks_run() == 3


@both_vendors
def test_every_output_form_of_a_divided_module(daemon: Daemon, chip: str) -> None:
    source = oracle.lower(kernels.module(random.Random(2), kernels=24, steps=20), chip)
    code = compile_text(daemon, source).data
    fatbin = compile_text(daemon, source, "--emit", "fatbin").data
    assert code in fatbin
    if not oracle.is_amd(chip):
        assert len(fatbin) == len(code) + len(
            compile_text(daemon, source, "--emit", "fatbin", policy=WHOLE).data
        ) - len(compile_text(daemon, source, policy=WHOLE).data)
    embedded = compile_text(daemon, source, "--emit", "mlir", "--object-format", "bin").data
    assert oracle.embedded_objects(embedded) == [code]
    upstream = oracle.mlir_opt(source, "--gpu-module-to-binary=format=bin")
    assert re.findall(b"kernels = .*]>", embedded) == re.findall(b"kernels = .*]>", upstream)
    assert b"m_k23" in compile_text(daemon, source, "--dump", "optimized").dump


@both_vendors
def test_a_budget_or_an_error_in_a_divided_module_is_located(daemon: Daemon, chip: str) -> None:
    source = kernels.module(random.Random(3), kernels=24, steps=20)
    budget = 'hooks { stage: OBJECT kernel: "k17" max_registers: 1 }'
    error = compile_text(daemon, source, "--target", chip, policy=budget).error
    assert "@m_k17" in source.splitlines()[error["line"] - 1]
    wide = """gpu.func @wide(%m: memref<f128>, %x: f128) kernel {
      %y = arith.divf %x, %x : f128
      memref.store %y, %m[] : memref<f128>
      gpu.return }"""
    error = compile_text(daemon, source.replace("{", "{\n" + wide, 1), "--target", chip).error
    assert error["line"] == 3 and "arith.divf" in error["message"]


def test_a_workers_peak_memory_does_not_grow_with_their_number() -> None:
    source = kernels.module(random.Random(4), kernels=300, steps=4, calls=0)
    peaks = []
    for jobs in (1, 8):
        with Served(KILND, "--jobs", jobs) as daemon:
            assert len(compile_text(daemon, source, "--target", "sm_90").kernels) == 300
            peaks.append(
                max(int(process_status(pid)["VmHWM"].split()[0]) for pid in daemon.workers())
            )
    assert peaks[1] < 1.1 * peaks[0]
