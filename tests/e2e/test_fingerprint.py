"""The fingerprint follows the shared libraries that compiles really run with."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from support.client import SOFTPLUS
from support.daemons import KILND, Served
from support.programs import check


def fingerprint(isolation: str, **env: str) -> str:
    with Served(KILND, "--jobs", 1, "--isolation", isolation, env=env) as daemon:
        return daemon.client.info().toolchain.fingerprint


def change(library: Path) -> None:
    """Replaces the file with one that works the same, as an upgrade would."""
    changed = library.with_name("changed")
    changed.write_bytes(library.read_bytes() + bytes(4))
    changed.replace(library)


@pytest.mark.parametrize("name", ["libm.so.6", "libstdc++.so.6", "libzstd.so.1"])
def test_system_libraries_count_by_content(tmp_path: Path, name: str) -> None:
    [path] = re.findall(rf"{re.escape(name)} => (\S+)", check("ldd", KILND).decode())
    shutil.copy(path, tmp_path / name)
    usual = fingerprint("process")
    assert fingerprint("thread", LD_LIBRARY_PATH=str(tmp_path)) == usual
    change(tmp_path / name)
    assert fingerprint("thread", LD_LIBRARY_PATH=str(tmp_path)) != usual
    # Worker processes get none of the daemon's environment.
    assert fingerprint("process", LD_LIBRARY_PATH=str(tmp_path)) == usual


@pytest.mark.skipif(" fma " not in Path("/proc/cpuinfo").read_text(), reason="needs x86 with FMA")
def test_the_variant_of_libm_for_the_cpu_counts() -> None:
    without_fma = "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4"
    assert fingerprint("thread", GLIBC_TUNABLES=without_fma) != fingerprint("thread")


def test_a_library_upgraded_under_a_running_daemon_stays_out_of_its_cache(tmp_path: Path) -> None:
    shutil.copytree(KILND.parent.parent / "lib/kiln", tmp_path / "lib/kiln")
    (tmp_path / "bin").mkdir()
    program = Path(shutil.copy(KILND, tmp_path / "bin"))
    with Served(program, "--jobs", 1) as daemon:
        change(next((tmp_path / "lib/kiln").glob("*.so*")))
        [worker] = daemon.workers()
        os.kill(worker, signal.SIGKILL)
        daemon.wait_for_log("restart kilnd")
        for targets in [["sm_90"], ["sm_90"], ["sm_90", "sm_80"], ["sm_80"]]:
            assert set(daemon.client.compile(SOFTPLUS.read_text(), *targets).tiers) == {"miss"}
    program.unlink()
