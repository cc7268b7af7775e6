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
# Words that show that an error is about Kiln's insides and not about the user's code.
LEAKS = (
    r"crashed|verifier|legalize|unrealized|Cannot select|[Ss]yntax|Parsing|'func\.(func|return)'"
)


@pytest.fixture(scope="module")
def client(daemon: Daemon) -> Iterator[Client]:
    with Client(daemon.address) as connected:
        yield connected


def is_illegal(reply: Reply) -> bool:
    """Whether MLIR's own parser or verifier has refused the input."""
    return reply.outcome == "FAILED" and reply.errors[0].stage == "read"


def is_clean_error(reply: Reply) -> bool:
    """Whether there is one error, which points into the function and is in the user's terms."""
    if reply.outcome != "FAILED" or len(reply.errors) != 1:
        return False
    return reply.errors[0].line >= 2 and not re.search(LEAKS, reply.errors[0].message)


def compile_in_batches(
    client: Client, sources: list[str], chip: str, options: pb.Options
) -> Iterator[tuple[str, Reply]]:
    """Gives each source's reply. A batch that fails is halved, so an error is of one source."""
    reply = client.compile(sweep.join_modules(sources), chip, options=options)
    if reply.outcome == "SUCCESS" or len(sources) == 1:
        yield from ((source, reply) for source in sources)
        return
    middle = len(sources) // 2
    halves = [
        *compile_in_batches(client, sources[:middle], chip, options),
        *compile_in_batches(client, sources[middle:], chip, options),
    ]
    # A failure that only the whole batch has must not get lost.
    if all(each.outcome == "SUCCESS" for _, each in halves) and not is_clean_error(reply):
        yield sweep.join_modules(sources), reply
    yield from halves


def sweep_sources(
    client: Client, sources: list[str], settings: list[tuple[str, dict[str, int]]]
) -> tuple[int, list[str]]:
    """Gives the number of legal sources, and a description of each unclean failure.

    Most of a small compile's time is the same for any input. So the sources that gave an object
    in one setting, and probably will in the next, are compiled as one module there.
    """
    compiled: list[str] = []
    others, unclean = sources, []
    for chip, options in settings:
        batches = [compiled] * bool(compiled) + [[source] for source in others]
        compiled, others = [], []
        for batch in batches:
            for source, reply in compile_in_batches(client, batch, chip, pb.Options(**options)):
                if reply.outcome == "SUCCESS":
                    compiled.append(source)
                elif is_clean_error(reply) and not is_illegal(reply):
                    others.append(source)
                elif not is_illegal(reply):
                    errors = [(error.line, error.message) for error in reply.errors]
                    unclean.append(f"{chip} {options}: {reply.outcome} {errors}\n{source}")
    return len(compiled) + len(others) + len(unclean), unclean


@pytest.mark.parametrize("use", USES, ids=lambda use: use.code[:60])
def test_operation(client: Client, use: sweep.Use) -> None:
    sources = list(use.sources())
    if suite.FULL:
        legal, unclean = sweep_sources(client, sources, SETTINGS)
    else:
        # The short form takes four legal types, each in three settings.
        rng, legal, unclean = random.Random(use.code), 0, []
        for source in rng.sample(sources, len(sources)):
            count, found = sweep_sources(client, [source], rng.sample(SETTINGS, 3))
            legal, unclean = legal + count, unclean + found
            if legal >= 4:
                break
    assert not unclean, "\n\n".join(unclean)
    assert legal > 0, "no type makes this a legal use"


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


# The parser adds these by itself, or the cases write them without the name of their dialect.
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
    unchecked = set().union(*lowered.values()) & everything - executed
    assert not unchecked, "these are lowered, so they need a case in the numeric suite"

    cells = defaultdict(list)
    for name in sorted(everything):
        dialect, _, short = name.partition(".")
        vendors = [vendor for vendor in VENDORS if name in lowered[vendor]]
        if len(vendors) < 2:
            cells[dialect, vendors[0] if vendors else "neither"].append(f"`{short}`")
    rows = [
        f"| `{dialect}` | {column} | {' '.join(names)} |"
        for (dialect, column), names in sorted(cells.items())
    ]
    manual = (ROOT / "docs/inputs.md").read_text()
    listed = re.findall(r"^\| `\w+` \| (?:NVIDIA|AMD|neither) \|.*", manual, re.MULTILINE)
    assert listed == rows, "the table should be:\n" + "\n".join(rows)
