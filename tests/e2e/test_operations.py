"""The dashboard and the systemd unit, against what the daemon really does."""

import json
import re
import shlex
import subprocess
from collections import defaultdict
from pathlib import Path

from support.certificates import Authority
from support.client import ELF, SOFTPLUS, write
from support.daemons import KILND, Served, http_get
from support.programs import BIN, ROOT, check, free_port, run

UNIT = ROOT / "deploy/systemd/kilnd.service"


def test_the_dashboard_names_real_metrics_and_labels() -> None:
    with Served(KILND) as daemon:
        page = http_get(daemon.http_port, "/metrics")[1]
    # Prometheus adds these two.
    exported: dict[str, set[str]] = defaultdict(lambda: {"job", "instance"})
    for name, labels in re.findall(r"^(\w+)(.*)", page, re.M):
        exported[name].update(re.findall(r'(\w+)="', labels))
    text = (ROOT / "deploy/grafana/kiln.json").read_text()
    assert set(re.findall(r"kiln_\w+", text)) <= set(exported)
    targets = [target for panel in json.loads(text)["panels"] for target in panel["targets"]]
    assert targets
    for target in targets:
        groups = " ".join(re.findall(r"by \((.*?)\)", target["expr"]))
        labels = re.findall(r"\w+", groups) + re.findall(r"{{(\w+)}}", target["legendFormat"])
        for name in re.findall(r"kiln_\w+", target["expr"]):
            assert set(labels) <= exported[name], target


def settings(key: str) -> list[str]:
    lines = re.findall(rf"^{key}=(.*)", UNIT.read_text().replace("\\\n", ""), re.M)
    return shlex.split(" ".join(lines))


def system_calls(name: str) -> set[str]:
    if not name.startswith("@"):
        return {name}
    listed = check("systemd-analyze", "syscall-filter", name).decode()
    return set().union(*map(system_calls, re.findall(r"^ +([@\w-]+)$", listed, re.M)))


def test_systemd_accepts_the_unit(tmp_path: Path) -> None:
    unit = write(tmp_path / UNIT.name, UNIT.read_text().replace("Start=kilnd", f"Start={KILND}"))
    # An unknown setting is only a warning.
    verified = run("systemd-analyze", "verify", unit)
    assert (verified.returncode, verified.stderr) == (0, b"")
    check("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_units_command_serves_within_its_system_call_filter(tmp_path: Path) -> None:
    authority, address = Authority(tmp_path), f"127.0.0.1:{free_port()}"
    identity, tokens = authority.issue("kilnd"), write(tmp_path / "tokens", "secret")
    places = {
        "0.0.0.0:7470": address,
        "/etc/kiln/tls/tls.crt": identity.cert,
        "/etc/kiln/tls/tls.key": identity.key,
        "/etc/kiln/tokens": tokens,
        "/run/kiln": tmp_path,
        "/var/cache/kiln": tmp_path / "cache",
        "$KILND_FLAGS": "--jobs=1",
    }
    flags = settings("ExecStart")[1:]
    for place, here in places.items():
        flags = [flag.replace(place, str(here)) for flag in flags]
    remote = ["--server", address, "--tls-ca", authority.cert, "--token-file", tokens]
    with subprocess.Popen(["strace", "-f", "-o", tmp_path / "trace", KILND, *flags]) as traced:
        try:
            for chip in ("sm_90", "gfx942"):
                words = ["compile", SOFTPLUS, "-t", chip, "-o", "-", "--retry-for=60", *remote]
                assert check(BIN / "kiln", *words).startswith(ELF)
        finally:
            run(BIN / "kiln", "stop", "--server", f"unix:{tmp_path}/socket")
        assert traced.wait(60) == 0
    trace = (tmp_path / "trace").read_text(errors="replace")
    used = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M))
    assert "seccomp" in used
    assert used - set().union(*map(system_calls, settings("SystemCallFilter"))) == set()
    # MemoryDenyWriteExecute and RestrictAddressFamilies.
    assert not re.search(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC", trace)
    families = set(re.findall(r"socket\((\w+)", trace))
    assert families <= set(settings("RestrictAddressFamilies"))
