"""The tarball and the wheel on systems where Kiln was not built and nothing is installed."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.certificates import Authority
from support.client import ELF, SOFTPLUS, package, wheel, write
from support.containers import LOOPBACK_NAME, Network
from support.debian_root import NEEDS_ROOT, THIS_RELEASE, debian_root
from support.programs import ROOT, Daemon, check, run, wait_until
from support.stores import Nginx

# The environment of cmake/deps/oldest.conda.
OLDEST = ROOT / ".deps/oldest"
GLIBC = OLDEST / "x86_64-conda-linux-gnu/sysroot/lib64"
EXAMPLE = "/opt/kiln/share/doc/kiln/examples/softplus.mlir"
USER = 1000

BUILT_FOR_OLDEST_GLIBC = pytest.mark.skipif(
    THIS_RELEASE != "bookworm", reason="only a build on Debian 12 runs on glibc 2.34"
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    scratch = tmp_path_factory.mktemp("tarball")
    tarball = package("TGZ", "kiln-*.tar.gz", scratch)
    check("tar", "-xf", tarball, "-C", scratch)
    yield scratch / tarball.name.removesuffix(".tar.gz")
    shutil.rmtree(scratch)


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Where the oldest supported Python has installed the wheel."""
    target = tmp_path_factory.mktemp("wheel") / "site-packages"
    check(OLDEST / "bin/python", "-m", "pip", "install", "--no-index", "--target", target, wheel())
    return target


@pytest.fixture(scope="module")
def binaries(prefix: Path, site_packages: Path) -> dict[Path, str]:
    """Every program and shared library that is shipped, with what `objdump -p` says of it."""
    found = {}
    for path in [*prefix.glob("bin/*"), *prefix.glob("lib/**/*"), *site_packages.glob("**/*")]:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(ELF)) == ELF:
                    found[path] = check("objdump", "-p", path).decode()
    assert {"kiln", "kilnd", "kiln-bridge", "libcurl.so.4"} <= {path.name for path in found}
    return found


@BUILT_FOR_OLDEST_GLIBC
def test_nothing_asks_for_more_than_glibc_2_34(binaries: dict[Path, str]) -> None:
    offered = set(re.findall(r"GLIBC_\S+", check("objdump", "-p", GLIBC / "libc.so.6").decode()))
    offered |= set(re.findall(r"GLIBC_\S+", check("objdump", "-p", GLIBC / "libm.so.6").decode()))
    assert "GLIBC_2.34" in offered and "GLIBC_2.36" not in offered
    # RHEL 9 has added a few functions of 2.35 to its glibc 2.34, which others do not have.
    offered -= {"GLIBC_2.35", "GLIBC_PRIVATE", "GLIBC_ABI_DT_RELR"}
    asked = {
        (path.name, version)
        for path, headers in binaries.items()
        for version in re.findall(r"GLIBC_\S+", headers)
    }
    assert ("kilnd", "GLIBC_2.34") in asked
    assert {(name, version) for name, version in asked if version not in offered} == set()


def test_every_library_but_glibc_is_shipped(binaries: dict[Path, str], prefix: Path) -> None:
    available = {path.name for path in [*GLIBC.iterdir(), *prefix.glob("lib/kiln/*")]}
    for path, headers in binaries.items():
        assert set(re.findall(r"NEEDED +(\S+)", headers)) <= available, path


def test_every_bundled_library_has_its_licence_and_source(prefix: Path) -> None:
    licences = prefix / "share/doc/kiln/licenses"
    sources = dict(
        re.findall(r"^(\S+) (\S+=\S+)$", (licences / "bundled/SOURCES").read_text(), re.M)
    )
    from_conda = {
        "libgcc_s": "gcc-runtime",
        "libstdc++": "gcc-runtime",
        "libnvfatbin": "nvfatbin",
        "libnvJitLink": "nvjitlink",
    }
    owned = {
        Path(path).name: name
        for name in sources
        for path in check("dpkg-query", "--listfiles", name).decode().splitlines()
    }
    for library in prefix.glob("lib/kiln/*.so*"):
        name = from_conda.get(library.name.partition(".")[0]) or f"bundled/{owned[library.name]}"
        assert (licences / f"{name}.txt").read_text()
    assert (licences / "common/LGPL-3").read_text()


@dataclass
class System:
    """A root file system with the tarball in /opt/kiln, which an ordinary user enters."""

    root: Path
    # The file in which its distribution keeps the certificate authorities.
    authorities: str
    mounts: list[tuple[Path, str]]

    def command(self, *words: object) -> list[str]:
        # chroot runs from outside, so that the root need not hold any program of its own.
        enter: list[object] = ["bwrap", "--dev-bind", "/", "/", "--clearenv"]
        for source, target in self.mounts:
            enter += ["--ro-bind", source, f"{self.root}{target}"]
        enter += ["--proc", self.root / "proc", "--dev", self.root / "dev"]
        enter += ["--setenv", "PATH", "/opt/kiln/bin", "--setenv", "HOME", "/home"]
        enter += ["/usr/sbin/chroot", f"--userspec={USER}:{USER}", self.root]
        return [str(word) for word in [*enter, *words]]


@pytest.fixture(
    params=[
        pytest.param("Debian 13", marks=NEEDS_ROOT),
        pytest.param("only glibc 2.34", marks=[NEEDS_ROOT, BUILT_FOR_OLDEST_GLIBC]),
    ]
)
def system(request: pytest.FixtureRequest, prefix: Path, tmp_path: Path) -> Iterator[System]:
    root = tmp_path / "root"
    if request.param == "Debian 13":
        check("cp", "--archive", debian_root("trixie"), root)
        authorities = "etc/ssl/certs/ca-certificates.crt"
    else:
        # This glibc is built from RHEL 9's sources, so the authorities are where RHEL has them.
        shutil.copytree(GLIBC, root / "lib64")
        authorities = "etc/pki/tls/certs/ca-bundle.crt"
    for name in ("home", "opt", "tmp"):
        (root / name).mkdir(exist_ok=True)
        shutil.chown(root / name, USER, USER)
    made = System(root, authorities, [(prefix, "/opt/kiln")])
    yield made
    run(*made.command("kiln", "stop"))
    shutil.rmtree(root)


def test_every_program_starts(system: System, prefix: Path) -> None:
    for program in prefix.glob("bin/*"):
        assert check(*system.command(program.name, "--version"))


def test_a_confined_daemon_makes_the_same_objects(system: System, daemon: Daemon) -> None:
    for flags in (["-t", "sm_90"], ["-t", "gfx942"], ["-t", "sm_90", "--emit", "fatbin"]):
        made = check(*system.command("kiln", "compile", EXAMPLE, *flags, "-o", "-"))
        assert made == daemon.compile(SOFTPLUS, *flags)
    status = json.loads(check(*system.command("kiln", "status", "--json")))
    here = json.loads(check(*daemon.command("status", "--json")))
    assert status["pool"]["sandbox"] == here["pool"]["sandbox"]
    assert status["pool"]["sandbox"].endswith(", seccomp")
    assert "disk" in [cache["tier"] for cache in status["caches"]]
    assert (system.root / "home/.cache/kiln").stat().st_uid == USER
    # The flag parser throws an exception here, which takes the shipped C++ runtime to catch.
    assert b"--no-such-flag" in run(*system.command("kilnd", "--no-such-flag")).stderr


def test_the_wheel(system: System, site_packages: Path, daemon: Daemon) -> None:
    system.mounts += [(OLDEST, "/opt/python"), (site_packages, "/opt/site-packages")]
    script = f"""import pathlib, sys
sys.path.append("/opt/site-packages")
import kiln
result = kiln.compile(pathlib.Path("{EXAMPLE}"), targets=["sm_90"])
sys.stdout.buffer.write(result.objects[0].data)"""
    made = check(*system.command("/opt/python/bin/python", "-c", script))
    assert made == daemon.compile(SOFTPLUS, "-t", "sm_90")


def test_names_are_looked_up_and_the_systems_authorities_trusted(
    system: System, tmp_path: Path
) -> None:
    """`kiln` reaches `kilnd`, and `kilnd` its HTTPS store, by a name that only DNS knows."""
    authority = Authority(tmp_path)
    identity = authority.issue("server", f"DNS:{LOOPBACK_NAME}")
    for name, source in [
        (system.authorities, authority.cert),
        ("cert", identity.cert),
        ("key", identity.key),
    ]:
        write(system.root / name, source.read_text())
    with ExitStack() as stack:
        network = Network(stack, tmp_path)
        shutil.copy(network.dir / "resolv.conf", system.root / "etc")
        stack.enter_context(network.add_host().entered())
        store = stack.enter_context(Nginx(tmp_path, tls=identity))
        flags = ["--listen=127.0.0.1:7470", "--tls-cert=/cert", "--tls-key=/key", "--jobs=1"]
        flags += [f"--token-file={write(system.root / 'token', 'secret').name}"]
        flags += [f"--shared-cache={store.url.replace('127.0.0.1', LOOPBACK_NAME)}"]
        network.spawn(system.command("kilnd", *flags))
        flags = [f"--server=tls://{LOOPBACK_NAME}:7470", "--token-file=/token", "--retry-for=60"]
        made = check(*system.command("kiln", "compile", EXAMPLE, "-t", "sm_90", "-o", "-", *flags))
        assert made.startswith(ELF)
        wait_until(lambda: any(store.root.glob("ac/*")), "a write to the store")
