"""The Helm chart, a real API server, and pods run on a `Network` in place of a kubelet."""

import base64
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from support.certificates import Authority
from support.containers import Container, Image, Network
from support.programs import ROOT, TOOLS, check, free_port, run, wait_until
from support.stores import Store

CHART = ROOT / "deploy/helm/kiln"
SIDECAR = ROOT / "deploy/kubernetes/sidecar.yaml"
Object = dict[str, Any]


def chart_flags(*values: str) -> list[object]:
    return ["kiln", CHART, "--namespace=build", *(f"--set={each}" for each in values)]


def render(*values: str) -> list[Object]:
    text = check(TOOLS / "helm", "template", *chart_flags("image=kiln:0.1.0", *values))
    return [each for each in yaml.safe_load_all(text) if each]


def find(objects: list[Object], kind: str, name: str) -> Object:
    (found,) = [o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name)]
    return found


@contextmanager
def api_server(directory: Path) -> Iterator[dict[str, str]]:
    """Runs an API server, and yields the environment in which kubectl and helm use it."""
    store, peers, port = free_port(), free_port(), free_port()
    url, peer_url = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peers}"
    etcd = [TOOLS / "etcd", f"--data-dir={directory}/etcd", f"--initial-cluster=default={peer_url}"]
    etcd += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    etcd += [f"--listen-peer-urls={peer_url}", f"--initial-advertise-peer-urls={peer_url}"]
    authority = Authority(directory)
    tls = authority.issue("api")
    (directory / "users.csv").write_text("secret,admin,1,system:masters\n")
    server = [
        TOOLS / "kube-apiserver",
        *(f"--etcd-servers={url}", "--bind-address=127.0.0.1", f"--secure-port={port}"),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--tls-cert-file={tls.cert}", f"--tls-private-key-file={tls.key}"),
        *(
            f"--service-account-key-file={tls.cert}",
            f"--service-account-signing-key-file={tls.key}",
        ),
        *("--service-account-issuer=test", f"--token-auth-file={directory}/users.csv"),
        *("--service-cluster-ip-range=192.0.2.0/24", "--authorization-mode=RBAC"),
    ]
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority.cert)}
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "secret"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    (directory / "config").write_text(yaml.safe_dump(config))
    env = {"HOME": str(directory), "KUBECONFIG": f"{directory}/config", "PATH": f"{TOOLS}:/usr/bin"}
    with Store(etcd, store), Store(server, port):
        wait_until(
            lambda: not run("kubectl", "get", "--raw=/readyz", env=env).returncode, "the API"
        )
        yield env


class Pod:
    """A simulated pod, with its volumes and its own host. The caller starts its containers."""

    def __init__(
        self, network: Network, kiln: Image, spec: Object, objects: list[Object], *names: str
    ) -> None:
        self._kiln, self._spec = kiln, spec
        self.host = network.add_host(*names)
        self.volumes = {volume["name"]: network.volume() for volume in spec["volumes"]}
        for volume in spec["volumes"]:
            files = {}
            if "secret" in volume:
                data = find(objects, "Secret", volume["secret"]["secretName"])["data"]
                files = {name: base64.b64decode(text).decode() for name, text in data.items()}
            elif "configMap" in volume:
                files = find(objects, "ConfigMap", volume["configMap"]["name"])["data"]
            for name, text in files.items():
                (self.volumes[volume["name"]] / name).write_text(text)

    def container(self, spec: Object) -> Container:
        return Container(
            self._kiln if spec["image"].startswith("kiln:") else Image(),
            user="{runAsUser}:{runAsGroup}".format(**self._spec["securityContext"]),
            entrypoint=spec.get("command", []),
            args=spec.get("args", []),
            env={each["name"]: each["value"] for each in spec.get("env", [])},
            mounts=[
                (self.volumes[mount["name"]], mount["mountPath"], mount.get("readOnly", False))
                for mount in spec["volumeMounts"]
            ],
            directory=spec.get("workingDir", "/"),
        )

    def start(self, spec: Object) -> subprocess.Popen[bytes]:
        """Returns when each of the container's probes has passed."""
        process = self.host.start(self.container(spec))
        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            if kind in spec:
                probe = self._probe(spec, spec[kind])
                wait_until(
                    lambda p=probe: process.poll() is not None or not run(*p).returncode, kind
                )
                assert process.returncode is None
        return process

    def _probe(self, spec: Object, probe: Object) -> list[str]:
        if "exec" in probe:
            return self.host.command(self.container(spec | probe["exec"] | {"args": []}))
        target = probe.get("httpGet") or probe["tcpSocket"]
        (port,) = [
            each["containerPort"] for each in spec["ports"] if each["name"] == target["port"]
        ]
        if "httpGet" in probe:
            url = f"http://127.0.0.1:{port}{target['path']}"
            return [*self.host.enter, "curl", "--fail", "--noproxy", "*", url]
        return [*self.host.enter, "bash", "-c", f"</dev/tcp/127.0.0.1/{port}"]
