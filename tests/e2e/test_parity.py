"""Kiln's machine code is mlir-opt's."""

import random
import re
from pathlib import Path

import pytest
from support import kernels, oracle
from support.compiles import both_vendors, compile_text, corpus
from support.programs import FAULTS, Daemon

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
    lowered = oracle.retarget(path.read_text(), chip, level)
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
