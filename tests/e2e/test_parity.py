"""Kiln's machine code is mlir-opt's, and the same every time."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import kernels, oracle
from support.compiles import CHIPS, both_vendors, compile_text, corpus
from support.programs import EXAMPLES, FAULTS, Daemon

levels = pytest.mark.parametrize("level", [0, 3])


def assert_same_code(daemon: Daemon, lowered: str) -> None:
    expected = [oracle.machine_code(each) for each in oracle.compile_upstream(lowered)]
    assert all(expected) and expected
    # The second compile links slices of the device libraries, not the whole.
    for _ in range(2):
        ours = compile_text(daemon, lowered, "--no-cache").objects
        assert [oracle.machine_code(each) for each in ours] == expected


@pytest.mark.parametrize("level", [0, 1, 2, 3])
@pytest.mark.parametrize("chip", ["sm_80", "sm_90a", "sm_120", "gfx90a", "gfx942", "gfx1201"])
def test_generated_kernels(daemon: Daemon, chip: str, level: int) -> None:
    rng = random.Random(f"{chip}{level}")
    source = kernels.module(rng, "a", kernels=2) + kernels.module(rng, "b")
    assert_same_code(daemon, oracle.lower(source, chip, level))


@levels
@both_vendors
def test_a_module_of_many_kernels(daemon: Daemon, chip: str, level: int) -> None:
    source = kernels.module(random.Random(level), kernels=12)
    assert_same_code(daemon, oracle.lower(source, chip, level))


@levels
@pytest.mark.parametrize(("path", "chip"), corpus("lowered"))
def test_lowered_corpus(daemon: Daemon, path: Path, chip: str, level: int) -> None:
    untargeted = re.sub(r"\[#(nvvm|rocdl)\.target<.*>\]", "", path.read_text())
    attach = f"--pass-pipeline=builtin.module({oracle.attach_pass(chip, level)})"
    lowered = oracle.mlir_opt(untargeted, attach).decode()
    expected = [oracle.machine_code(each) for each in oracle.compile_upstream(lowered)]
    assert [oracle.machine_code(o) for o in compile_text(daemon, lowered).objects] == expected


@levels
@pytest.mark.parametrize(
    ("path", "chip"), [p for p in corpus("high-level") if "resnet" in (p.id or "resnet")]
)
def test_resnet(daemon: Daemon, path: Path, chip: str, level: int) -> None:
    assert_same_code(daemon, oracle.lower(path.read_text(), chip, level))
    assert len(compile_text(daemon, path.read_text(), "--target", chip).kernels) == 81


@both_vendors
@pytest.mark.parametrize(("emit", "form"), [("isa", "isa"), ("bitcode", "llvm")])
def test_other_forms(daemon: Daemon, chip: str, emit: str, form: str) -> None:
    lowered = oracle.lower(kernels.module(random.Random(5)), chip)
    (expected,) = oracle.compile_upstream(lowered, form)
    assert compile_text(daemon, lowered, "--emit", emit).data == expected


@pytest.mark.parametrize("chip", ["sm_90", "sm_90a", "sm_100f"])
def test_a_fatbin_holds_the_cubin_and_the_ptx(daemon: Daemon, chip: str) -> None:
    source = (FAULTS / "ok_nv.mlir").read_text().replace("sm_90", chip).replace("ptx80", "ptx90")
    fatbin = compile_text(daemon, source, "--emit", "fatbin").data
    (expected,) = oracle.compile_upstream(source, "fatbin")

    def entries(data: bytes) -> list[tuple[int, int, int]]:
        """The kind, the chip and the flags of each entry."""
        assert data[:4] == b"\x50\xed\x55\xba"
        found, at = [], 16
        while at < len(data):
            word = [int.from_bytes(data[at + i : at + i + 4], "little") for i in range(0, 44, 4)]
            found.append((word[0] & 0xFFFF, word[7], word[10]))
            at += word[1] + word[2]
        return sorted(found)

    assert entries(fatbin) == entries(expected)
    assert [kind for kind, *_ in entries(fatbin)] == [1, 2]
    assert compile_text(daemon, source).data in fatbin


@pytest.mark.parametrize("vendor", ["nv", "amd"])
def test_libraries_link_as_upstream_links_them(daemon: Daemon, vendor: str) -> None:
    source = (FAULTS / f"{vendor}_link_good.mlir").read_text().replace("files/", f"{FAULTS}/files/")
    assert_same_code(daemon, source)
    (expected,) = oracle.compile_upstream(source)
    unlinked = re.sub(r", link = \[.*?\]", "", source)
    linked = compile_text(daemon, unlinked, "--link", FAULTS / f"files/helper_{vendor}.bc")
    assert oracle.machine_code(linked.data) == oracle.machine_code(expected)


def test_a_wave_reduction_reduces_and_stores(daemon: Daemon) -> None:
    source = (FAULTS / "amd_wave_reduction_gfx90a.mlir").read_text()
    assembly = compile_text(daemon, source, "--emit", "isa").text
    assert "v_add_u32_dpp" in assembly and "global_store_dword" in assembly
    (expected,) = oracle.compile_upstream(oracle.with_isa_version(source, "gfx90a"))
    assert oracle.machine_code(compile_text(daemon, source).data) == oracle.machine_code(expected)


@pytest.mark.parametrize(
    ("name", "lanes"), [("amd_wave64_default_on_rdna", 32), ("amd_wave64_on_rdna", 64)]
)
def test_the_libraries_follow_the_wave_size(daemon: Daemon, name: str, lanes: int) -> None:
    source = (FAULTS / f"{name}.mlir").read_text()
    assembly = compile_text(daemon, source, "--emit", "isa").text
    assert f".wavefront_size: {lanes}" in assembly
    # Only a sum over 64 lanes reads a lane of the upper half.
    assert bool(re.search(r"v_readlane_b32 \w+, \w+, (32|63)", assembly)) == (lanes == 64)


@pytest.mark.parametrize("chip", [*CHIPS, "gfx1100"])
@pytest.mark.parametrize("seed", range(3))
def test_dividing_a_module_among_threads_changes_no_byte(chip: str, seed: int) -> None:
    rng = random.Random(seed)
    source = kernels.module(rng, kernels=rng.randrange(9, 16), steps=rng.randrange(4, 20))
    # A sine brings in a global table and a stack frame.
    source = source.replace("math.exp ", "math.sin ") if seed else source
    results = set()
    for jobs in (1, 2 + 2 * seed):
        with Daemon("--jobs", jobs, "--no-cache") as daemon:
            forms = ("isa", "bin")
            results.add(
                tuple(
                    compile_text(daemon, source, "--target", chip, "--emit", e).data for e in forms
                )
            )
    assert len(results) == 1


def test_the_same_bytes_cold_or_warm_in_any_order_and_either_isolation() -> None:
    struct = """gpu.module @m {{ llvm.func @k(%p: !llvm.ptr, %s: !llvm.struct<"S", ({})>) {{
        llvm.store %s, %p : !llvm.struct<"S", ({})>, !llvm.ptr
        llvm.return }} }}"""
    softplus = (EXAMPLES / "softplus.mlir").read_text()
    jobs: list[tuple[str, ...]] = [
        (source, "--target", chip, "--emit", emit)
        for chip in CHIPS
        for emit in ("bin", "bitcode", "mlir")
        for source in (softplus, kernels.module(random.Random(emit)))
    ]
    blob = """gpu.module @m {{
        llvm.mlir.global @g(dense_resource<w> : tensor<1xi32>) : !llvm.array<1 x i32> }}
        {{-# dialect_resources: {{ builtin: {{ w: "0x040000000{}000000" }} }} #-}}"""
    # Both of these leave a name behind in MLIR's context. Two targets send them as bytecode.
    for source in (
        struct.format("i32", "i32"),
        struct.format("f64", "f64"),
        *map(blob.format, "12"),
    ):
        source = "func.func private @host()\n" + source
        for targets in (["sm_90"], ["sm_90", "sm_80"]):
            jobs.append((source, *(f"--target={chip}" for chip in targets), "--emit", "mlir"))
    jobs += [
        ((FAULTS / f"{name}.mlir").read_text(), "--emit", emit)
        for name in ("nv_recursion", "nv_printf_vprintf", "amd_recursion", "amd_debug_full")
        for emit in ("isa", "fatbin")
    ]

    def cold(job: tuple[str, ...]) -> bytes:
        with Daemon("--jobs", 1, "--no-cache") as fresh:
            return compile_text(fresh, *job).data

    expected = {job: cold(job) for job in jobs}
    for isolation in ("process", "thread"):
        with Daemon("--isolation", isolation, "--no-cache") as warm, ThreadPoolExecutor(3) as pool:
            order = random.Random(isolation).sample(jobs * 3, len(jobs) * 3)
            results = pool.map(lambda job: compile_text(warm, *job).data, order)
            for job, result in zip(order, results, strict=True):
                assert result == expected[job], job[1:]
