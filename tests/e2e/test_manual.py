"""The manual's links resolve, its examples run, and its tables match the programs."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml
from kiln.v1 import kiln_pb2 as pb
from kiln.v1 import policy_pb2
from support.client import KILN, examples_in, module
from support.compiles import compile_text
from support.daemons import KILND, Served, http_get
from support.programs import EXAMPLES, ROOT, Daemon, check

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
DAEMON_PAGES = ["daemon", "caching", "security"]
EMPTY_PTX = ".version 8.0\n.target sm_80\n.address_size 64\n"


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def section(page: str, heading: str) -> str:
    """The text from a heading to the next one."""
    (text,) = re.findall(
        rf"^#+ {heading}\n(.*?)(?=^#|\Z)", prose(ROOT / "docs" / page), re.M | re.S
    )
    return text


def rows(text: str) -> list[list[str]]:
    """The cells of each table row that has code in it."""
    lines = [line for line in text.splitlines() if line.startswith("|") and "`" in line]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def code(text: str) -> list[str]:
    return re.findall(r"`([^`]+)`", text)


def names_in_first_column(page: str, heading: str) -> set[str]:
    return {name for row in rows(section(page, heading)) for name in code(row[0])}


@pytest.fixture(scope="module")
def served() -> Iterator[Served]:
    with Served(KILND, "--jobs", 1, "--log-format", "json") as daemon:
        yield daemon


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page: Path) -> None:
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize(
    ("page", "files"),
    [
        ("launching.md", ["softplus.cubin", "softplus.fatbin", "softplus.hipfb", "out"]),
        ("ptxas.md", ["softplus.ptx", "softplus.cubin"]),
    ],
)
def test_examples_run(served: Daemon, tmp_path: Path, page: str, files: list[str]) -> None:
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    env = {"PATH": f"{KILN.parent}:/usr/bin:/bin", "KILN_SERVER": served.address}
    for example in examples_in(page, "sh"):
        check("bash", "-ec", example, env=env, cwd=tmp_path)
    assert [name for name in files if not (tmp_path / name).exists()] == []


def test_the_daemons_flags_and_their_defaults() -> None:
    usage = check(KILND, "--help").decode()
    text = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in DAEMON_PAGES)
    assert set(re.findall(r"--[a-z-]+", usage)) <= set(re.findall(r"--[a-z-]+", text))
    stated = {
        flag: re.sub(r"(\d+)G", lambda size: f"{int(size[1]) * 1024}M", row[1].strip("`"))
        for row in rows(text)
        for flag in re.findall(r"^`(--[a-z-]+)", row[0])
    }
    # CLI11 writes a default as "N=2" or, in later versions, as "N [2]".
    defaults = dict(re.findall(r"(--[a-z-]+) \S+?(?:=| \[)([^\s\]]+)", usage))
    # The manual gives these two in words.
    del defaults["--jobs"], defaults["--idle-exit"]
    assert len(defaults) > 15 and {flag: stated[flag] for flag in defaults} == defaults


def test_the_table_of_metrics(served: Served) -> None:
    page = http_get(served.http_port, "/metrics")[1]
    assert names_in_first_column("daemon.md", "Metrics") == set(re.findall(r"# TYPE (\w+)", page))
    (requests,) = [row for row in rows(section("daemon.md", "Metrics")) if "outcome" in row[1]]
    assert set(code(requests[2])) == set(re.findall(r'outcome="(\w+)"', page))


def test_the_example_of_a_log_line(served: Served) -> None:
    (example,) = examples_in("daemon.md", "json")
    request_id = served.client.compile(module()).result.request_id
    (line,) = [line for line in served.log().splitlines() if request_id in line]
    assert list(json.loads(line)) == list(json.loads(example))


def test_the_table_of_json_fields(served: Served) -> None:
    budget = "hooks { stage: OBJECT max_code_bytes: 1 }"
    passed = compile_text(served, module(), "--dump=isa", "--explain", "--line-info").report
    failed = compile_text(served, module(), policy=budget).report
    assert names_in_first_column("cli.md", "JSON") == set(passed) == set(failed)
    described = {row[0].strip("`"): set(code(row[1])) for row in rows(section("cli.md", "JSON"))}
    for name in ("diagnostics", "objects", "dumps", "rejected", "timings", "cache_keys"):
        assert set((passed[name] or failed[name])[0]) <= described[name], name
    (kernel,) = passed["objects"][0]["kernels"]
    assert set(kernel) == set(pb.KernelReport.DESCRIPTOR.fields_by_name)


def test_the_tables_of_hook_fields_and_parameter_parts() -> None:
    fields = names_in_first_column("policies.md", "Fields of a hook")
    assert fields == set(policy_pb2.Hook.DESCRIPTOR.fields_by_name)
    parts = {name.removeprefix("PART_").lower() for name in pb.ParameterPart.keys()}
    facts = names_in_first_column("launching.md", "Launch facts") - {"part"}
    assert parts <= facts and facts - parts <= set(pb.KernelReport.DESCRIPTOR.fields_by_name)


def test_the_example_of_a_violation(served: Served) -> None:
    (shown,) = examples_in("policies.md", "text")
    source = """declare ptr @malloc(i64)
      define ptx_kernel void @k(ptr %p) {
        %m = call ptr @malloc(i64 8)
        store ptr %m, ptr %p
        ret void }"""
    policy = examples_in("policies.md", "textproto")[0]
    error = compile_text(served, source, "-t", "sm_90", policy=policy).error
    assert shown.endswith(f": error: {error['message']}\n")


def test_the_table_of_assembler_flags(served: Served) -> None:
    table = rows(section("security.md", "Assembler flags"))
    listed = [flag for row in table for flag in code(row[1])]
    source = (ROOT / "common/ptxas_flags.cc").read_text().partition("ChangesCode")[0]
    patterns = "|".join(re.findall(r'"--\((.*?)\)\|"', re.sub(r'"\n\s*"(?!-\()', "", source)))
    assert sorted(listed) == sorted(
        "--" + name.replace("[-a-z]+", "*") for name in patterns.split("|")
    )
    for flag in ("--output-file=k.o", "--options-file=k", "--gpu-name=sm_90"):
        refused = compile_text(served, EMPTY_PTX, f"--assembler-flag={flag}")
        assert "not on the allow list" in refused.error["message"]


def test_the_defaults_of_the_proxy_and_the_chart() -> None:
    config = (ROOT / "deploy/haproxy/haproxy.cfg").read_text()
    table = rows(section("deployment.md", "Replicas behind HAProxy"))
    stated = {code(row[0])[0]: code(row[1]) for row in table if row[0].startswith("`KILN_")}
    assert {name: value[0] for name, value in stated.items() if value} == dict(
        re.findall(r"presetenv (\w+) (\S+)", config)
    )
    values = yaml.safe_load((ROOT / "deploy/helm/kiln/values.yaml").read_text())
    for row in rows(section("deployment.md", "Helm chart")):
        value = values
        for key in code(row[0])[0].split("."):
            value = value[key]
        assert [str(value).lower()] == ([each.lower() for each in code(row[1])] or [""]), row
