"""The Helm chart and the sidecar pod, as a real API server sees them."""

import json
from collections.abc import Iterator

import pytest
import yaml
from support.client import expect
from support.kubernetes import CHART, SIDECAR, api_server, chart_flags, find, render
from support.programs import BIN, check, run

Env = dict[str, str]
KUBECTL = ["kubectl", "--namespace=build"]
# A pod template below the namespace's security standard earns only a warning.
DRY_RUN = [
    *KUBECTL,
    "apply",
    "--dry-run=server",
    "--validate=strict",
    "--warnings-as-errors",
    "-f-",
]


@pytest.fixture(scope="module")
def env(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Env]:
    with api_server(tmp_path_factory.mktemp("kubernetes")) as env:
        check("kubectl", "create", "namespace", "build", env=env)
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        check("kubectl", "label", "namespace", "build", *labels, env=env)
        check(*KUBECTL, "create", "serviceaccount", "default", env=env)
        yield env


@pytest.mark.parametrize(
    "values",
    [
        "",
        "autoscaling.enabled=true proxy.service.type=LoadBalancer kilnd.policy=hooks{}"
        " kilnd.extraArgs[0]=--log-level=error imagePullSecrets[0].name=pull",
        "tls.secret=a tokens.secret=b proxy.tlsSecret=c proxy.clientCASecret=d"
        " sharedCache.passwordSecret=e",
        "valkey.enabled=false sharedCache.url=https://cache.example sharedCache.caSecret=a",
        "valkey.enabled=false networkPolicy.enabled=false disruptionBudget.enabled=false",
    ],
    ids=["defaults", "scaling", "own secrets", "own cache", "least"],
)
def test_the_server_accepts_the_chart(env: Env, values: str) -> None:
    objects = render(*values.split())
    shown = check(*DRY_RUN, input=yaml.safe_dump_all(objects).encode(), env=env).decode()
    assert shown.count("created (server dry run)") == len(objects)
    pods = [each["spec"]["template"] for each in objects if "template" in each.get("spec", {})]
    for pod in pods:
        assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    for each in objects:
        spec = each.get("spec", {})
        if selector := spec.get("selector") or spec.get("podSelector"):
            labels = selector.get("matchLabels", selector)
            assert [pod["metadata"]["labels"] for pod in pods].count(labels) == 1


def test_the_server_accepts_the_sidecar_pod(env: Env) -> None:
    text = SIDECAR.read_bytes()
    check(*DRY_RUN, input=text, env=env)
    expect(run(*DRY_RUN, input=text.replace(b"[ALL]", b"[]"), env=env), 1, "PodSecurity")
    expect(run(*DRY_RUN, input=text.replace(b"workingDir", b"workDir"), env=env), 1, "workDir")


def test_an_upgrade_keeps_the_secrets(env: Env) -> None:
    def secrets() -> list[dict[str, str]]:
        names = ["kiln-tls", "kiln-tokens", "kiln-valkey"]
        listed = json.loads(check(*KUBECTL, "get", "secrets", *names, "-ojson", env=env))
        return [each["data"] for each in listed["items"]]

    check("helm", "install", *chart_flags("image=kiln:1"), env=env)
    before = secrets()
    check("helm", "upgrade", *chart_flags("image=kiln:2"), env=env)
    assert secrets() == before
    check("helm", "uninstall", "kiln", "--namespace=build", env=env)


def test_the_proxy_knows_every_replica_that_autoscaling_can_make() -> None:
    objects = render("autoscaling.enabled=true", "autoscaling.maxReplicas=9")
    assert "replicas" not in find(objects, "StatefulSet", "kiln-kilnd")["spec"]
    assert find(objects, "ConfigMap", "kiln-proxy")["data"]["replicas.cfg"].count("server ") == 9


def test_mistakes_in_values(env: Env) -> None:
    expect(run("helm", "template", *chart_flags(), env=env), 1, "set image")
    both = chart_flags("image=kiln:1", "sharedCache.url=redis://cache")
    expect(run("helm", "template", *both, env=env), 1, "valkey.enabled=false")


def test_the_chart_has_kilns_version() -> None:
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert check(BIN / "kilnd", "--version").decode().startswith(f"kilnd {version}\n")
