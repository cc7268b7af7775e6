"""Builds the image from the Debian package, and runs the chart, the pod and Compose with it."""

import itertools
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from support.client import ELF, SOFTPLUS, expect, module, package
from support.containers import Container, Host, Image, Network
from support.debian_root import NEEDS_ROOT, debian_root
from support.kubernetes import SIDECAR, Pod, find, render
from support.programs import ROOT, TOOLS, Daemon, check, run, wait_until

pytestmark = NEEDS_ROOT
BOTH_VENDORS = ["-t", "sm_90", "-t", "gfx942"]


@pytest.fixture(scope="module")
def image(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Image]:
    scratch = tmp_path_factory.mktemp("image")
    deb = package("DEB", "kiln_*.deb", scratch / "context")

    def buildah(*words: object) -> str:
        storage = [f"--root={scratch}/root", f"--runroot={scratch}/run", "--storage-driver=vfs"]
        return check("buildah", *storage, *words, timeout=800).decode().strip()

    base = buildah("from", "scratch")
    buildah("add", base, debian_root(), "/")
    buildah("commit", "--rm", base, "localhost/base")
    recipe = ["-f", ROOT / "deploy/container/Containerfile", "--build-arg=BASE=localhost/base"]
    # By default, buildah raises its limits, which needs a right that root may not have.
    recipe += ["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"]
    buildah("build", "--isolation=chroot", "--pull-never", *recipe, "-t", "kiln", deb.parent)
    config = json.loads(buildah("inspect", "--type=image", "localhost/kiln"))["OCIv1"]["config"]
    yield Image(
        Path(buildah("mount", buildah("from", "--pull-never", "localhost/kiln"))),
        config["User"],
        config["Entrypoint"],
        dict(each.split("=", 1) for each in config["Env"]),
        list(config["Volumes"]),
    )
    shutil.rmtree(scratch)


@pytest.fixture
def network(tmp_path: Path) -> Iterator[Network]:
    with ExitStack() as stack:
        yield Network(stack, tmp_path)


def check_objects(directory: Path, daemon: Daemon) -> None:
    """They must be those that the build tree makes."""
    for chip in ("sm_90", "gfx942"):
        (made,) = directory.glob(f"*.{chip}.*")
        assert made.read_bytes() == daemon.compile(SOFTPLUS, "-t", chip)


def check_farm(client: Host, cli: Container, replicas: list[Host], daemon: Daemon) -> None:
    """Compiles through the proxy until every replica has had a hit in the shared cache."""
    out = cli.mounts[0][0]
    compile_ = ["compile", "--retry-for=60", "-o", "/out/"]
    example = "/usr/share/doc/kiln/examples/softplus.mlir"
    check(*client.command(replace(cli, args=[*compile_, example, *BOTH_VENDORS])))
    check_objects(out, daemon)
    expect(run(*client.command(replace(cli, args=["stop"]))), 3, "admin token")
    waiting, rounds = set(replicas), itertools.count()

    def all_have_hit() -> bool:
        # These have different routing keys, and the same unit.
        kernel = f"k{next(rounds)}"
        for i in range(9):
            (out / f"{i}.mlir").write_text(f"{module(kernel=kernel)}// {i}\n")
        inputs = [f"/out/{i}.mlir" for i in range(9)]
        check(*client.command(replace(cli, args=[*compile_, "-j1", *inputs])))
        for host in list(waiting):
            page = check(*host.enter, "curl", "--noproxy", "*", "127.0.0.1:9470/metrics").decode()
            if 'kiln_cache_hits_total{tier="shared"} 0\n' not in page:
                assert 'kiln_cache_hits_total{tier="shared"}' in page
                waiting.remove(host)
        return not waiting

    wait_until(all_have_hit, "a shared hit on every replica")


def remote_cli(image: Image, network: Network, server: str, ca: Path, token: Path) -> Container:
    mounts = [(network.volume(), "/out", False), (ca, "/ca", True), (token, "/token", True)]
    env = {"KILN_SERVER": server, "KILN_TLS_CA": "/ca", "KILN_TOKEN_FILE": "/token"}
    return Container(image, entrypoint=["kiln"], env=env, mounts=mounts)


def test_the_image_serves_both_vendors(image: Image, network: Network, daemon: Daemon) -> None:
    assert image.user == "10001:10001"
    assert not check("find", image.root, "-type", "f", "-perm", "/6000")
    host, shared = network.add_host(), network.volume()
    server = Container(image, mounts=[(shared, "/run/kiln", False)])
    process = host.start(server)
    script = """touch /tmp/x 2>&1 | grep -q Read-only
        kiln compile --retry-for=60 /usr/share/doc/kiln/examples/softplus.mlir -o /run/kiln/ "$@"
        kiln status --json; kiln stop"""
    client = replace(server, entrypoint=["sh", "-ec", script, "sh"], args=BOTH_VENDORS)
    status = json.loads(check(*host.command(client)).splitlines()[0])
    check_objects(shared, daemon)
    assert status["pool"]["sandbox"].endswith(", seccomp")
    assert "disk" in [cache["tier"] for cache in status["caches"]]
    assert process.wait(60) == 0


def test_the_package_starts_a_daemon_on_demand(
    image: Image, network: Network, daemon: Daemon
) -> None:
    home = network.volume()
    script = 'kiln compile /usr/share/doc/kiln/examples/softplus.mlir -o "$HOME/" "$@"; kiln stop'
    user = Container(
        Image(image.root, "1000:1000", ["sh", "-ec", script, "sh"], {"HOME": "/home"}, ["/tmp"]),
        args=BOTH_VENDORS,
        mounts=[(home, "/home", False)],
    )
    check(*network.add_host().command(user))
    check_objects(home, daemon)


def test_sidecar_pod(image: Image, network: Network) -> None:
    spec = yaml.safe_load(SIDECAR.read_text())["spec"]
    pod = Pod(network, image, spec, [])
    copy, sidecar = spec["initContainers"]
    assert pod.start(copy).wait(60) == 0
    pod.start(sidecar)
    assert pod.start(spec["containers"][0]).wait(60) == 0
    assert [path.read_bytes()[:4] for path in pod.volumes["work"].glob("out/*")] == [ELF, ELF]


def test_chart(image: Image, network: Network, daemon: Daemon) -> None:
    objects = render("kilnd.jobs=1", "kilnd.policy=hooks { stage: ISA deny_text: 'forbidden' }")

    def start(kind: str, name: str, host_name: str) -> Pod:
        spec = find(objects, kind, name)["spec"]["template"]["spec"]
        pod = Pod(network, image, spec, objects, host_name)
        pod.start(spec["containers"][0])
        return pod

    def replica(index: int) -> Pod:
        service = find(objects, "StatefulSet", "kiln-kilnd")["spec"]["serviceName"]
        name = f"kiln-kilnd-{index}.{service}.build.svc.cluster.local"
        return start("StatefulSet", "kiln-kilnd", name)

    start("Deployment", "kiln-valkey", "kiln-valkey.build.svc")
    first = replica(0)
    start("Deployment", "kiln-proxy", "kiln.build.svc")
    # The proxy has to find these, as it does those that autoscaling adds.
    hosts = [first.host, replica(1).host, replica(2).host]
    secrets = first.volumes["tls"] / "ca.crt", first.volumes["tokens"] / "tokens"
    cli, client = remote_cli(image, network, "kiln.build.svc:7443", *secrets), network.add_host()
    check_farm(client, cli, hosts, daemon)
    denied = client.command(replace(cli, args=["compile", "-", "-o", "-"]))
    expect(run(*denied, input=module(kernel="forbidden").encode()), 1, "forbidden")


def test_compose(image: Image, network: Network, daemon: Daemon, tmp_path: Path) -> None:
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))
    directory = tmp_path / "deploy/compose"
    check(directory / "make-secrets.sh", "proxy")
    config = [TOOLS / "docker-compose", "config", "--format=json"]
    project = json.loads(check(*config, cwd=directory, env={"KILN_JOBS": "1"}))
    hosts = {}
    for name, service in project["services"].items():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        mounts = [(Path(v["source"]), v["target"], v["read_only"]) for v in service["volumes"]]
        for secret in service.get("secrets", []):
            mounts += [(Path(project["secrets"][secret["source"]]["file"]), secret["target"], True)]
        container = Container(
            image if service["image"].startswith("kiln:") else Image(),
            service["user"],
            [word.replace("$$", "$") for word in service["entrypoint"] or []],
            service["command"] or [],
            mounts=mounts,
        )
        hosts[name] = network.add_host(name)
        hosts[name].start(container)
    secrets = directory / "secrets/tls/ca.crt", directory / "secrets/tokens"
    cli = remote_cli(image, network, "proxy:7443", *secrets)
    check_farm(network.add_host(), cli, [hosts[f"kilnd-{i}"] for i in (1, 2, 3)], daemon)
