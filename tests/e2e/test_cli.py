"""The CLI against a real daemon: outputs, diagnostics, reports and hooks."""

import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.client import (
    BROKEN,
    ELF,
    KILN,
    SOFTPLUS,
    examples_in,
    expect,
    is_running,
    module,
    names_in,
    write,
)
from support.programs import EXAMPLES, ROOT, Daemon, check, run, wait_until


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def on_terminal(command: list[str], **env: str) -> tuple[int, bytes]:
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env={"TERM": "xterm"} | env)
    os.close(theirs)
    shown = b""
    try:
        while block := os.read(ours, 4096):
            shown += block
    except OSError:  # How a terminal says that its other side has closed.
        pass
    os.close(ours)
    return process.wait(), shown


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k.cubin", rb"\A\x7fELF"),
        ("k.fatbin", rb"\A\x50\xed\x55\xba"),
        ("k.ptx", rb"\.entry softplus"),
        ("k.ll", rb"define .*@softplus"),
        ("k.bc", rb"\ABC\xc0\xde"),
        ("k.mlir", rb"gpu\.binary @activations"),
        ("k.mlirbc", rb"\AML\xefR"),
    ],
)
def test_extension_chooses_the_form(daemon: Daemon, name: str, content: bytes) -> None:
    expect(daemon.kiln("compile", SOFTPLUS, "--target", "sm_90", "-o", name), 0)
    assert re.search(content, Path(name).read_bytes())
    assert names_in(".") == [name]


@pytest.mark.parametrize(("output", "directory"), [(["-o", "a/b/"], "a/b"), ([], ".")])
def test_generated_names(daemon: Daemon, output: list[str], directory: str) -> None:
    expect(daemon.kiln("compile", SOFTPLUS, "-t", "sm_90,gfx90a:xnack-", *output), 0)
    assert names_in(directory) == [
        "softplus.activations.gfx90a_xnack-.hsaco",
        "softplus.activations.sm_90.cubin",
    ]


def test_colliding_names_lose_nothing(daemon: Daemon) -> None:
    write("a/k.mlir", module("x/y", "first") + module("x_y", "second"))
    write("b/k.mlir", module("x_y", "third") + module("n" * 400) + module("n" * 401))
    result = daemon.kiln("compile", "a/k.mlir", "b/k.mlir", "--emit", "isa", "-o", "out/")
    expect(result, 0, "warning", "so this one is 'out/k.x_y.sm_90-3.ptx'")
    assert len(names_in("out")) == 5
    for suffix, kernel in [("", "first"), ("-2", "second"), ("-3", "third")]:
        assert kernel in Path(f"out/k.x_y.sm_90{suffix}.ptx").read_text()


def test_one_file_takes_one_object(daemon: Daemon) -> None:
    expect(daemon.kiln("compile", SOFTPLUS, "-t", "sm_80,sm_90", "-o", "k.cubin"), 2, "-o DIR/")
    expect(daemon.kiln("compile", SOFTPLUS, SOFTPLUS, "-t", "sm_90", "-o", "k.cubin"), 2, "-o DIR/")
    expect(daemon.kiln("compile", SOFTPLUS, "-t", "sm_80,sm_90", "-o", "/dev/null"), 0)
    assert names_in(".") == []


def test_no_input_is_overwritten(daemon: Daemon) -> None:
    source = write("k.mlir", module())
    os.symlink("k.mlir", "alias.mlir")
    expect(daemon.kiln("compile", source, "-o", "alias.mlir"), 2, "is an input")
    expect(daemon.kiln("compile", source, "--depfile", source), 2, "is an input")
    expect(daemon.kiln("compile", source, "--emit", "mlir"), 0, "k-2.mlir")
    assert source.read_text() == module()


def test_failure_leaves_outputs_alone(daemon: Daemon) -> None:
    old = write("out/k.m.sm_90.cubin", "old")
    second = module("second").replace("llvm.return", "llvm.call @gone() : () -> ()\nllvm.return")
    write("k.mlir", module() + second.replace("{\n", "{ llvm.func @gone()\n", 1))
    expect(daemon.kiln("compile", "k.mlir", "-o", "out/"), 1, "gone")
    assert names_in("out") == [old.name]

    write("k.mlir", module() + module("blocked"))
    os.mkdir("out/k.blocked.sm_90.cubin")
    expect(daemon.kiln("compile", "k.mlir", "-o", "out/"), 1, "Is a directory")
    assert old.read_text() == "old"
    assert len(names_in("out")) == 2


def test_special_files_are_written_through(daemon: Daemon) -> None:
    source = write("k.mlir", module())
    expected = daemon.compile(source)
    os.symlink("real.cubin", "link.cubin")
    expect(daemon.kiln("compile", source, "-o", "link.cubin"), 0)
    assert Path("link.cubin").is_symlink()
    assert Path("real.cubin").read_bytes() == expected

    os.mkfifo("fifo")
    with subprocess.Popen(daemon.command("compile", source, "-o", "fifo")):
        assert Path("fifo").read_bytes() == expected

    with open("redirected", "w+b") as stream:
        subprocess.run(daemon.command("compile", source, "-o", "/dev/stdout"), stdout=stream)
        assert stream.read() == expected


def test_write_errors_fail(daemon: Daemon) -> None:
    source = write("k.mlir", module())
    with open("/dev/full", "wb") as full:
        command = daemon.command("compile", source, "-o", "-")
        expect(subprocess.run(command, stdout=full, stderr=subprocess.PIPE), 1, "No space")
    expect(daemon.kiln("compile", source, "-o", "k.mlir/x.cubin"), 1, "cannot create")


def test_binary_is_not_sent_to_a_terminal(daemon: Daemon) -> None:
    status, shown = on_terminal(daemon.command("compile", write("k.mlir", module()), "-o", "-"))
    assert status == 1
    assert b"terminal" in shown and ELF not in shown


def test_standard_input(daemon: Daemon) -> None:
    assert daemon.compile("-", input=module().encode()).startswith(ELF)
    expect(daemon.kiln("compile", "-", "-t", "sm_90", input=BROKEN.encode()), 1, "<stdin>:2:")


def test_any_file_name_works(daemon: Daemon) -> None:
    for name in [
        "two words.mlir",
        "é.mlir",
        os.fsdecode(b"latin\xe9.mlir"),
        "[a,b].mlir",
        "-dash.mlir",
    ]:
        write(name, module())
        expect(daemon.kiln("compile", "-o", "out/", "--", name), 0)
        assert Path(f"out/{Path(name).stem}.m.sm_90.cubin").exists()


def test_a_failing_input_stops_no_other(daemon: Daemon) -> None:
    inputs = [write(f"k{i}.mlir", module(kernel=f"k{i}")).name for i in range(20)]
    write(inputs[3], BROKEN)
    os.unlink(inputs[7])
    result = daemon.kiln("compile", *inputs, "-o", "out/", "--json")
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == 1
    assert [report["input"] for report in reports] == inputs
    assert [i for i, report in enumerate(reports) if not report["ok"]] == [3, 7]
    assert "cannot read 'k7.mlir'" in reports[7]["diagnostics"][0]["message"]
    assert len(names_in("out")) == 18


@pytest.mark.parametrize("saved", [BROKEN, "\ufeff" + BROKEN.replace("\n", "\r\n")])
def test_diagnostics_print_as_a_compilers(daemon: Daemon, saved: str) -> None:
    result = daemon.kiln("compile", write("k.mlir", saved), "-t", "sm_90")
    first, line, caret = result.stderr.decode().split("\n")[:3]
    assert first.startswith("k.mlir:2:25: error: ")
    assert line == "\tgpu.func @k() kernel { no.such.op }"
    assert caret == "\t" + " " * 23 + "^"
    found = daemon.report("k.mlir", "-t", "sm_90")["diagnostics"][0]
    expected = {"severity": "error", "stage": "read", "file": "k.mlir", "line": 2, "column": 25}
    assert expected.items() <= found.items()


def test_colour_is_for_terminals(daemon: Daemon) -> None:
    command = daemon.command("compile", write("k.mlir", BROKEN))
    assert b"\x1b[1;31merror:" in on_terminal(command)[1]
    assert b"\x1b" not in on_terminal(command, NO_COLOR="1")[1]
    assert b"\x1b" not in run(*command).stderr


def test_a_long_batch_shows_progress(daemon: Daemon) -> None:
    inputs = [write(f"k{i}.mlir", module()) for i in range(3)]
    command = daemon.command("compile", *inputs, "-j1", "-o", "out/", "--hook", "isa=sleep 0.2")
    status, shown = on_terminal(command)
    assert status == 0
    assert b"[2/3]" in shown and shown.endswith(b"\r\x1b[K")
    assert run(*command).stderr == b""


def test_report_and_timings(daemon: Daemon) -> None:
    arguments = [SOFTPLUS, "-t", "gfx942", "-o", "k.hsaco", "--no-cache"]
    (kernel,) = daemon.report(*arguments)["objects"][0]["kernels"]
    result = daemon.kiln("compile", *arguments, "--report", "--timings")
    numbers = "registers scalar_registers spill_bytes stack_bytes shared_bytes code_bytes"
    row = ["softplus", "activations", "gfx942", *(str(kernel[name]) for name in numbers.split())]
    assert result.stdout.decode().splitlines()[2].split() == row
    assert kernel["registers"] > 0
    assert re.search(rb"codegen +\d+\.\d\d ms", result.stderr)


def test_status_targets_and_clear_cache(daemon: Daemon) -> None:
    source = write("k.mlir", module(kernel="counted"))
    assert [daemon.report(source)["objects"][0]["cache"] for _ in "12"] == ["miss", "memory"]
    info = json.loads(daemon.kiln("status", "--json").stdout)
    assert info["pid"] == daemon.process.pid
    assert info["caches"][0]["tier"] == "memory" and info["caches"][0]["hits"] > 0
    text = daemon.kiln("status").stdout.decode()
    for fact in [daemon.address, info["pool"]["sandbox"], info["toolchain"]["fingerprint"], "disk"]:
        assert fact in text
    assert {b"sm_90", b"gfx942"} <= set(daemon.kiln("targets").stdout.split())
    expect(daemon.kiln("clear-cache"), 0)
    assert daemon.report(source)["objects"][0]["cache"] == "miss"


def test_toolchain_pin(daemon: Daemon) -> None:
    source = write("k.mlir", module())
    fingerprint = json.loads(daemon.kiln("targets", "--json").stdout)["fingerprint"]
    assert daemon.compile(source, "--toolchain", fingerprint).startswith(ELF)
    expect(daemon.kiln("compile", source, "--toolchain", "other"), 3, "refused")


def test_policies_merge_and_dumps_outlive_a_failure(daemon: Daemon) -> None:
    write("a.txtpb", 'hooks { stage: ISA deny_text: "entry" message: "from a" }')
    write("b.json", '{"hooks": [{"stage": "ISA", "denyText": ["ret"], "message": "from b"}]}')
    flags = ["--policy", "a.txtpb", "--policy", "b.json", "--dump", "LINKED", "-o", "out/k.cubin"]
    expect(daemon.kiln("compile", write("k.mlir", module()), *flags), 1, "from a", "from b")
    assert names_in("out") == ["k.m.sm_90.linked.ll"]
    assert "@k()" in Path("out/k.m.sm_90.linked.ll").read_text()


def test_a_bad_policy_is_located(daemon: Daemon) -> None:
    policy = write("p.txtpb", "# A comment.\nhooks { stage: ISA deny_txet: 'x' }")
    (error,) = daemon.report(SOFTPLUS, "--policy", policy)["diagnostics"]
    assert (error["file"], error["line"]) == ("p.txtpb", 2)
    assert "deny_txet" in error["message"]
    assert "docs/policies.md" in error["message"]
    result = daemon.kiln("compile", SOFTPLUS, SOFTPLUS, "--policy", "absent")
    expect(result, 1)
    assert result.stderr.count(b"cannot read 'absent'") == 1


def test_hooks_watch_replace_and_reject(daemon: Daemon) -> None:
    source = write("k.mlir", module("a $(b) 'c'", "before"))
    watch = 'isa=cat > seen; echo "$KILN_STAGE|$KILN_MODULE|$KILN_TARGET" > env'
    assert daemon.compile(source, "--hook", watch) == daemon.compile(source)
    assert Path("seen").read_bytes() == daemon.compile(source, "--emit", "isa")
    assert Path("env").read_text() == "ISA|a $(b) 'c'|sm_90\n"

    chain = ["--hook", "isa=sed 's/ret;/trap;/'", "--hook", "isa=sed 's/trap;/exit;/'"]
    assert b"exit;" in daemon.compile(source, "--emit", "isa", *chain)

    expect(daemon.kiln("compile", source, "--hook", "linked=echo no way >&2; false"), 1, "no way")
    expect(daemon.kiln("compile", source, "--hook", "mlir=exit 7"), 1, "exited with status 7")


def test_large_data_passes_through_hooks_and_outputs(daemon: Daemon) -> None:
    padding = "yes '// Padding.' | head -n 500000"
    grown = daemon.compile(write("k.mlir", module()), "--emit=isa", f"--hook=isa=cat; {padding}")
    assert grown == daemon.compile("k.mlir", "--emit=isa") + b"// Padding.\n" * 500_000

    text = "x" * 5_000_000
    write("k.mlir", module().replace("{\n", f'{{ llvm.mlir.global constant @s("{text}")\n', 1))
    assert text.encode() in daemon.compile("k.mlir", "--emit=llvm", "--hook=initial=tee seen")
    assert text in Path("seen").read_text()


@pytest.mark.parametrize(("command", "stream"), [("yes", "output"), ("yes >&2", "error")])
def test_a_hook_that_prints_without_end_is_stopped(command: str, stream: str) -> None:
    with Daemon("--max-request-size", "1M", "--max-hook-seconds", 1000) as small:
        result = small.kiln("compile", write("k.mlir", module()), "--hook", f"isa={command}")
    expect(result, 1, f"was stopped, as it printed more than 1048576 bytes to standard {stream}")
    assert (b"--max-request-size" in result.stderr) == (stream == "output")


@pytest.mark.parametrize("ending", ["timeout", "kill"])
def test_hooks_end_with_the_call(daemon: Daemon, ending: str) -> None:
    hook = "isa=sleep 600 & echo $! > started; mv started pid; wait"
    command = daemon.command("compile", write("k.mlir", module()), "--hook", hook)
    with subprocess.Popen(command + ["--timeout", "2"] * (ending == "timeout")) as process:
        wait_until(Path("pid").exists, "the hook to start")
        if ending == "kill":
            process.kill()
    assert process.returncode == (1 if ending == "timeout" else -9)
    wait_until(lambda: not is_running(int(Path("pid").read_text())), "the hook's child to die")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("", "a command is needed"),
        ("compil", "not a command"),
        ("compile", "INPUT is required"),
        ("compile k --emitt bin", "--emitt"),
        ("compile k --emit elf", "bin|fatbin"),
        ("compile k -O4", "0|1|2|3"),
        ("compile k --timeout nan", "seconds"),
        ("compile k --hook cat", "STAGE=COMMAND"),
        ("compile k --dump ptx", "optimized|isa"),
        ("compile k --json -o -", "standard output"),
        ("compile k --emit-bytecode", "--emit mlir"),
        ("compile - -", "only once"),
        ("compile k --server /a/socket", "unix:PATH"),
        ("opt k", "--gpu-module-to-binary or"),
        ("opt k --gpu-module-to-binary=format=elf", "no such format"),
        ("@absent", "cannot read 'absent'"),
    ],
)
def test_usage_errors(arguments: str, phrase: str) -> None:
    expect(run(KILN, *arguments.split()), 2, phrase)


def test_the_manual(daemon: Daemon) -> None:
    shutil.copytree(EXAMPLES, "examples")
    env = {"PATH": f"{KILN.parent}:/usr/bin:/bin", "KILN_SERVER": daemon.address}
    for example in examples_in("cli.md", "sh"):
        check("bash", "-ec", example, env=env)
    documented = set(re.findall(r"--[a-z-]+", (ROOT / "docs/cli.md").read_text()))
    assert set(re.findall(r"--[a-z-]+", check(KILN, "compile", "-h").decode())) <= documented
