"""The fingerprint follows the shared libraries that compiles really run with."""

import os
import re
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.client import SOFTPLUS
from support.daemons import KILND, Served
from support.programs import check


def fingerprint(isolation: str, program: Path = KILND, **env: str) -> str:
    with Served(program, "--jobs", 1, "--isolation", isolation, env=env) as daemon:
        return daemon.client.info().toolchain.fingerprint


def change(library: Path) -> None:
    """Replaces the file with one that works the same, as an upgrade would."""
    changed = library.with_name("changed")
    changed.write_bytes(library.read_bytes() + bytes(4))
    changed.replace(library)


def loaded_path(name: str) -> str:
    [path] = re.findall(rf"{re.escape(name)} => (\S+)", check("ldd", KILND).decode())
    return path


@pytest.fixture
def program(tmp_path: Path) -> Iterator[Path]:
    """A copy of kilnd, with its own lib/kiln."""
    shutil.copytree(KILND.parent.parent / "lib/kiln", tmp_path / "lib/kiln")
    (tmp_path / "bin").mkdir()
    yield Path(shutil.copy(KILND, tmp_path / "bin"))
    shutil.rmtree(tmp_path)


def test_bundled_libraries_count_if_they_can_change_output(program: Path, tmp_path: Path) -> None:
    bundled = tmp_path / "lib/kiln"
    for name in ("libcurl.so.4", "libzstd.so.1"):
        shutil.copy(loaded_path(name), bundled)
    change(bundled / "libcurl.so.4")
    seen = [fingerprint("process", program)]
    assert seen == [fingerprint("process")]
    for pattern in ("libstdc++.so.*", "libgcc_s.so.*", "libzstd.so.*", "libnvJitLink.so.*"):
        change(next(bundled.glob(pattern)))
        seen.append(fingerprint("process", program))
    assert len(set(seen)) == len(seen)


def test_the_systems_libm_counts_by_content(tmp_path: Path) -> None:
    libm = Path(shutil.copy(loaded_path("libm.so.6"), tmp_path))
    usual = fingerprint("process")
    assert fingerprint("thread", LD_LIBRARY_PATH=str(tmp_path)) == usual
    change(libm)
    assert fingerprint("thread", LD_LIBRARY_PATH=str(tmp_path)) != usual
    # Worker processes get none of the daemon's environment.
    assert fingerprint("process", LD_LIBRARY_PATH=str(tmp_path)) == usual


@pytest.mark.skipif(" fma " not in Path("/proc/cpuinfo").read_text(), reason="needs x86 with FMA")
def test_the_variant_of_libm_for_the_cpu_counts() -> None:
    without_fma = "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4"
    assert fingerprint("thread", GLIBC_TUNABLES=without_fma) != fingerprint("thread")


def test_a_library_upgraded_under_a_running_daemon_stays_out_of_its_cache(
    program: Path, tmp_path: Path
) -> None:
    with Served(program, "--jobs", 1) as daemon:
        change(next((tmp_path / "lib/kiln").glob("*.so*")))
        [worker] = daemon.workers()
        os.kill(worker, signal.SIGKILL)
        daemon.wait_for_log("restart kilnd")
        for targets in [["sm_90"], ["sm_90"], ["sm_90", "sm_80"], ["sm_80"]]:
            assert set(daemon.client.compile(SOFTPLUS.read_text(), *targets).tiers) == {"miss"}
