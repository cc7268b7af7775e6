"""Every operation, on any type and chip, gives an object or one clean error."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator

import pytest
from numeric import suite
from numeric.kernel import CASES, Setting
from support import sweep
from support.api import Client, Reply, pb
from support.programs import ROOT, Daemon

USES = sweep.all_uses()
SETTINGS = [
    (chip, {}) for chip in "sm_75 sm_90a sm_120 gfx90a gfx942 gfx950 gfx1201 gfx1250".split()
]
SETTINGS += [(chip, {"index_bits": 32, "opt_level": 0}) for chip in ("sm_80", "gfx1100")]
# What shows that an error is about Kiln's insides and not the user's code.
LEAKS = (
    r"crashed|verifier|legalize|unrealized|Cannot select|[Ss]yntax|Parsing|'func\.(func|return)'"
)


@pytest.fixture(scope="module")
def client(daemon: Daemon) -> Iterator[Client]:
    with Client(daemon.address) as connected:
        yield connected


def is_illegal(reply: Reply) -> bool:
    """MLIR's own parser or verifier has refused it."""
    return reply.outcome == "FAILED" and reply.errors[0].stage == "read"


@pytest.mark.parametrize("use", USES, ids=lambda use: use.code[:60])
def test_operation(client: Client, use: sweep.Use) -> None:
    rng, sources, tried = random.Random(use.code), list(use.sources()), 0
    for source in rng.sample(sources, len(sources)):
        for chip, options in SETTINGS if suite.FULL else rng.sample(SETTINGS, 3):
            reply = client.compile(source, chip, options=pb.Options(**options))
            if is_illegal(reply):
                break
            if reply.outcome != "SUCCESS":
                errors = [(error.line, error.message) for error in reply.errors]
                assert reply.outcome == "FAILED" and len(errors) == 1, (source, chip, errors)
                assert errors[0][0] >= 2 and not re.search(LEAKS, errors[0][1]), (
                    source,
                    chip,
                    errors,
                )
        else:
            tried += 1
        if tried == 4 and not suite.FULL:
            break
    assert tried > 0, "no type makes this a legal use"


@pytest.mark.parametrize("chip", ["sm_90", "gfx942"])
@pytest.mark.parametrize("linkage", ["", "internal"])
def test_names_and_types_of_globals(client: Client, chip: str, linkage: str) -> None:
    kernel = "amdgpu_kernel" if chip == "gfx942" else "ptx_kernel"
    variable = """@"{name}" = {linkage} addrspace({space}) global {type_} {value}
      define {kernel} void @k(ptr %p) {{
        store volatile ptr addrspace({space}) @"{name}", ptr %p
        ret void }}"""
    function = """define {linkage} void @"{name}"(ptr %p) noinline {{ store volatile i8 1, ptr %p
        ret void }}
      define {kernel} void @k(ptr %p) {{ call void @"{name}"(ptr %p)
        ret void }}"""
    parameter = (
        "define {kernel} void @k(ptr %p, {type_} %x) {{ store {type_} %x, ptr %p\nret void }}"
    )
    names = [
        *"a.b a-b 0a _ $ % é v0 s1 vcc exec m0 off WARP_SZ function_name .L1 a@b a;b".split(),
        "a b",
        "a\\22b",
    ]
    types = "i1 i2 i7 i24 i48 i65 i128 i256 half bfloat fp128"
    types += " <3xi1> <3xi4> <2xi24> [3xi2] {i2,i64} ptr {}"
    types = [each.replace("x", " x ") for each in types.split()]
    common = {"linkage": linkage, "kernel": kernel, "name": "g", "type_": "i32"}
    sources = [function.format_map(common | {"name": name}) for name in names]
    sources += [f'define {kernel} void @"{name}"() {{ ret void }}' for name in names]
    sources += [parameter.format_map(common | {"type_": each}) for each in types]
    for space, value in ((1, "zeroinitializer"), (3, "undef"), (4, "zeroinitializer")):
        fields = common | {"space": space, "value": value}
        sources += [variable.format_map(fields | {"name": name}) for name in names]
        sources += [variable.format_map(fields | {"type_": each}) for each in types]
    unclean = []
    for source in sources:
        reply = client.compile(source, chip)
        errors = [(error.line, error.message) for error in reply.errors]
        is_named = len(errors) == 1 and errors[0][0] == 1 and errors[0][1].startswith("'")
        if reply.outcome != "SUCCESS" and not is_named:
            unclean.append((source.splitlines()[0], errors[0][1][:90]))
    assert not unclean, "\n".join(map(str, unclean))


# What the parser adds, or the cases spell without its dialect.
IMPLIED = {"func.return", "scf.forall.in_parallel", "vector.yield"}
# These stand around or beside device code, and are not lowered with it.
STRUCTURE = {"gpu.binary", "gpu.launch", "gpu.launch_func", "gpu.module", "gpu.terminator"}
VENDORS = {"NVIDIA": ["sm_90a"], "AMD": ["gfx950", "gfx942", "gfx1250"]}


def test_the_manuals_table_of_operations(client: Client) -> None:
    executed: set[str] = set(IMPLIED)
    lowered = {vendor: set(IMPLIED) for vendor in VENDORS}
    for vendor, targets in zip(VENDORS, (suite.NVIDIA, suite.AMD), strict=True):
        for case in CASES:
            if setting := next(filter(case.applies, map(Setting, targets[::-1])), None):
                names = sweep.operations_in(case.build(setting).source())
                lowered[vendor] |= names
                executed |= names
    swept: set[str] = set()
    for use in USES:
        swept |= (names := sweep.operations_in(use.code))
        for vendor, chips in VENDORS.items():
            replies = (client.compile(source, chip) for source in use.sources() for chip in chips)
            if names - lowered[vendor] and any(reply.outcome == "SUCCESS" for reply in replies):
                lowered[vendor] |= names
    everything = sweep.all_operations() - STRUCTURE
    assert everything - executed - swept == set(), "these need a case or a line in operations.txt"

    cells = defaultdict(list)
    for name in sorted(everything):
        dialect, _, short = name.partition(".")
        vendors = [vendor for vendor in VENDORS if name in lowered[vendor]]
        if len(vendors) < 2 or name not in executed:
            column = "neither" if not vendors else "both" if len(vendors) == 2 else vendors[0]
            cells[dialect, column].append(
                f"`{short}`" + "†" * bool(vendors and name not in executed)
            )
    rows = [
        f"| `{dialect}` | {column} | {' '.join(names)} |"
        for (dialect, column), names in sorted(cells.items())
    ]
    manual = (ROOT / "docs/inputs.md").read_text()
    listed = re.findall(r"^\| `\w+` \| (?:NVIDIA|AMD|both|neither) \|.*", manual, re.MULTILINE)
    assert listed == rows, "the table should be:\n" + "\n".join(rows)
