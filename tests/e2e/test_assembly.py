"""PTX and AMDGPU assembly as input."""

import random
import re
from pathlib import Path

import pytest
from support import kernels, oracle
from support.bundles import fatbin_contents
from support.compiles import both_vendors, compile_text, line_of
from support.daemons import operator
from support.programs import CASES, EXAMPLES, Daemon

SOFTPLUS = (EXAMPLES / "softplus.mlir").read_text()
FIGURES = ("registers", "spill_bytes", "stack_bytes", "shared_bytes", "code_bytes", "subgroup_size")
PTX_HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


def assembly_for(daemon: Daemon, chip: str, source: str = SOFTPLUS) -> str:
    return compile_text(daemon, source, "-t", chip, "--emit=isa").text


@pytest.mark.parametrize(
    "chip", ["sm_80", "sm_90a", "gfx942", "gfx90a:xnack-", "gfx1100", "gfx1100:wavefrontsize64+"]
)
def test_assembly_gives_the_code_and_the_figures_of_its_source(daemon: Daemon, chip: str) -> None:
    source = kernels.mixed_module(random.Random(chip), ["shared", "stack"], count=10)
    direct = compile_text(daemon, source, "-t", chip)
    # The chip comes from the text.
    assembled = compile_text(daemon, assembly_for(daemon, chip, source), name="in.s")
    assert oracle.machine_code(assembled.data) == oracle.machine_code(direct.data)
    assert assembled.report["objects"][0]["target"] == chip and not assembled.report["diagnostics"]
    assert list(assembled.kernels) == list(direct.kernels)
    for ours, theirs in zip(assembled.kernels.values(), direct.kernels.values(), strict=True):
        assert [ours[name] for name in FIGURES] == [theirs[name] for name in FIGURES]
        for mine, other in zip(ours["parameters"], theirs["parameters"], strict=True):
            assert all(mine[name] == other[name] for name in ("offset", "size", "alignment"))


def test_target_overrides_the_chip_but_not_its_modes(daemon: Daemon) -> None:
    ptx = assembly_for(daemon, "sm_80")
    fatbin = compile_text(daemon, ptx, "-t", "sm_86,sm_90", "--emit=bundle").data
    assert set(fatbin_contents(fatbin)) == {"sm_86.cubin", "sm_90.cubin", "sm_80.ptx"}
    amd = compile_text(daemon, assembly_for(daemon, "gfx90a:xnack-"), "-t", "gfx90a")
    assert amd.report["objects"][0]["target"] == "gfx90a:xnack-"


@both_vendors
def test_ordinary_files_work_and_hit_the_cache_under_any_name(daemon: Daemon, chip: str) -> None:
    text = assembly_for(daemon, chip).replace("softplus", "renamed")
    plain = compile_text(daemon, text, name="a.s")
    for name, variant in (("b é.s", "\ufeff" + text.replace("\n", "\r\n")), ("c.txt", text + "\0")):
        result = compile_text(daemon, variant, name=name)
        assert (result.data, result.report["objects"][0]["cache"]) == (plain.data, "memory")
    comment = "; a comment\n" if oracle.is_amd(chip) else "/* a\n * comment */ "
    assert compile_text(daemon, comment + text).kernels == plain.kernels
    assert oracle.embedded_objects(
        compile_text(daemon, text, "--emit=mlir", "--object-format=bin").data
    ) == [plain.data]


@both_vendors
def test_errors_and_violations_name_the_inputs_line(daemon: Daemon, chip: str) -> None:
    text = assembly_for(daemon, chip)
    last = "s_endpgm" if oracle.is_amd(chip) else "ret;"
    broken = text.replace(last, "nonsense;", 1)
    error = compile_text(daemon, broken, name="k.s").error
    assert (error["file"], error["line"]) == ("k.s", line_of(broken, "nonsense"))
    denied = compile_text(daemon, text, policy=f'hooks {{ stage: ISA deny_text: "{last}" }}').error
    assert (
        last in text.splitlines()[denied["line"] - 1] and "kernel 'softplus'" in denied["message"]
    )
    over = compile_text(daemon, text, policy="hooks { stage: OBJECT max_registers: 1 }").error
    assert re.search(r"\.(entry|type)\s+softplus", text.splitlines()[over["line"] - 1])


@both_vendors
def test_hooks_and_dumps_run_from_isa_on(daemon: Daemon, chip: str) -> None:
    text = assembly_for(daemon, chip)
    hooked = compile_text(daemon, text, "--hook", "isa=sed s/softplus/other/g", "--dump=isa")
    assert list(hooked.kernels) == ["other"] and b"softplus" not in hooked.dump
    assert (
        "the input is assembly" in compile_text(daemon, text, "--dump=optimized").error["message"]
    )


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (PTX_HEADER, "-t gfx942", "PTX, which cannot be compiled for AMD"),
        (PTX_HEADER, "-t sm_75", "higher than"),
        (PTX_HEADER, "--emit llvm", "gives no LLVM IR"),
        (PTX_HEADER, f"--link {CASES}/helper_malloc.ll", "linked only into IR"),
        (PTX_HEADER + "\0.entry lost() { ret; }", "", "NUL byte"),
        (".text\ns_endpgm\n", "", "names no chip"),
        (".text\ns_endpgm\n", "-t sm_90", "cannot be compiled for NVIDIA"),
        (".text\ns_endpgm\n", "-t gfx942", ".amdgpu_metadata"),
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"\n', "-t gfx942", "does not match"),
        ('.text\n.incbin "/etc/passwd"\n', "-t gfx942", "cannot read the server's files"),
    ],
)
def test_mistakes(daemon: Daemon, text: str, flags: str, words: str) -> None:
    assert words in compile_text(daemon, text, *flags.split()).errors[0]["message"]


def test_an_option_that_comes_too_late_draws_a_warning(daemon: Daemon) -> None:
    (warning,) = compile_text(daemon, PTX_HEADER, "--fast-math").diagnostics("warning")
    assert "--fast-math has no effect" in warning["message"]


# Laid out as no compiler would, with decoys in comments.
HAND_WRITTEN = (
    PTX_HEADER
    + """
.extern .shared .align 16 .b8 dynamic[];
.func leaf(); // .entry decoy() { call leaf; }
  .func recursive() { .reg .pred %p; .reg .b32 %x;
    mov.u32 %x, %clock; setp.eq.u32 %p, %x, 0; @%p call recursive;
    st.shared.u32 [dynamic], %x; ret; }
  .func leaf() { .reg .b32 %x; mov.u32 %x, %clock; st.volatile.shared.u32 [dynamic], %x; ret; }
.visible.entry plain() .pragma "nounroll"; { /* call alloca dynamic } */ ret; }
  .visible .entry /* } */ calls() { call.uni leaf; ret; }
  .visible .entry recurses() { call recursive; ret; }
  .visible .entry indirect(.param .u64 f) { .reg .b64 target; ld.param.u64 target, [f];
    p: .callprototype _ (); call target, p; ret; }
  .visible .entry allocates(.param .u64 n) { .reg .b64 %r; ld.param.u64 %r, [n];
    alloca.u64 %r, %r; st.global.u64 [%r], %r; ret; }
"""
)


def test_calls_in_ptx_are_followed(daemon: Daemon) -> None:
    reports = compile_text(daemon, HAND_WRITTEN).kernels
    assert [
        (name, each["unbounded_stack"], each["uses_dynamic_shared"], each["unknown_figures"])
        for name, each in reports.items()
    ] == [
        ("plain", False, False, []),
        ("calls", False, True, []),
        ("recurses", True, True, []),
        ("indirect", True, True, []),
        ("allocates", True, False, []),
    ]


def test_spills_in_a_callee_of_ptx_count(daemon: Daemon) -> None:
    loads = "".join(f"%v{i} = load volatile i32, ptr %p\n" for i in range(400))
    stores = "".join(f"store volatile i32 %v{i}, ptr %p\n" for i in range(400))
    source = f"""define internal void @crowded(ptr %p) noinline {{ {loads} {stores} ret void }}
      define ptx_kernel void @k(ptr %p) {{ call void @crowded(ptr %p) ret void }}
      define ptx_kernel void @idle() {{ ret void }}"""
    direct = compile_text(daemon, source, "-t", "sm_90").kernels
    assembled = compile_text(daemon, assembly_for(daemon, "sm_90", source)).kernels
    assert assembled["k"]["spill_bytes"] == direct["k"]["spill_bytes"] > 0
    assert assembled["idle"]["spill_bytes"] == 0


@pytest.mark.parametrize("chip", ["gfx906", "gfx942", "gfx1100"])
def test_false_metadata_does_not_get_amd_assembly_past_a_budget(
    daemon: Daemon, tmp_path: Path, chip: str
) -> None:
    honest = assembly_for(daemon, chip)
    with operator(
        tmp_path, "stage: OBJECT max_registers: 64 max_shared_bytes: 64 max_stack_bytes: 64"
    ) as guarded:
        assert compile_text(guarded, honest).ok
        for directive, rule in (
            ("next_free_vgpr", "max_registers"),
            ("group_segment_fixed_size", "max_shared_bytes"),
            ("private_segment_fixed_size", "max_stack_bytes"),
        ):
            greedy = re.sub(rf"(\.amdhsa_{directive}) .*", r"\1 72", honest)
            assert rule in compile_text(guarded, greedy).error["message"]
        unlisted = re.sub(r"(\.name: +)softplus", r"\1other", honest)
        assert "an entry of that name" in compile_text(guarded, unlisted).error["message"]
