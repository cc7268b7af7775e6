"""What docs/cli.md, docs/build-systems.md and docs/python.md say, where no other test shows it."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import kiln
import pytest
from kiln.v1 import kiln_pb2 as pb
from support import weights
from support.client import (
    BROKEN,
    ELF,
    KILN,
    MLIR_OPT,
    NVVM,
    SOFTPLUS,
    expect,
    library,
    linking_module,
    module,
    names_in,
    new_user,
    write,
)
from support.daemons import SANITIZED, Served
from support.programs import BIN, ROOT, Daemon, check, run, wait_until
from support.scripted_server import ScriptedServer, success

ISA = "--gpu-module-to-binary=format=isa"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    write("k.mlir", module())


def test_the_highest_exit_status_counts_and_some_flags_send_the_weights() -> None:
    write("broken.mlir", BROKEN)
    write("model.mlir", weights.program(random.Random(0), 1 << 18))
    write("large.mlir", module() + "\n" * 70_000)
    with Daemon("--max-request-size", "64K", "--jobs", 1) as small:
        expect(small.kiln("compile", "large.mlir", "broken.mlir", "k.mlir", "-j1"), 3, "no.such")
        assert Path("k.m.sm_90.cubin").exists()
        expect(small.kiln("opt", "model.mlir", ISA), 0)
        for flag in (
            "--emit-bytecode",
            "--cse",
            "--hook=isa=true",
            "--line-info",
            "--split-input-file",
            "--mlir-print-debuginfo",
            "--mlir-elide-elementsattrs-if-larger=8",
            "--mlir-print-elementsattrs-with-hex-if-larger=8",
        ):
            expect(small.kiln("opt", "model.mlir", ISA, flag), 3, "--max-request-size")


def test_names_and_forms_of_outputs(daemon: Daemon) -> None:
    expect(daemon.kiln("compile", SOFTPLUS, "-t", "gfx942", "-o", "k.s"), 0)
    assert "s_endpgm" in Path("k.s").read_text()
    expect(daemon.kiln("compile", "k.mlir", "--emit=bin", "-o", "k.ll"), 0)
    assert Path("k.ll").read_bytes().startswith(ELF)
    expect(daemon.kiln("compile", "k.mlir", "--emit=mlir", "-o", "out/"), 0)
    assert names_in("out") == ["k.mlir"]


def test_an_output_replaces_its_file_and_is_not_written_into_it(daemon: Daemon) -> None:
    with write("k.cubin", "old").open() as reader:
        expect(daemon.kiln("compile", "k.mlir", "-o", "k.cubin"), 0)
        assert reader.read() == "old"
    assert Path("k.cubin").read_bytes().startswith(ELF)


@pytest.mark.parametrize(
    ("flag", "text"), [("--link", library(1)), ("--policy", "")], ids=["l", "p"]
)
def test_no_library_or_policy_is_overwritten(daemon: Daemon, flag: str, text: str) -> None:
    file = write("precious", text)
    expect(daemon.kiln("compile", "k.mlir", flag, file, "-o", file), 2, "is an input")
    assert file.read_text() == text


def test_the_level_is_the_flags_or_the_targets_or_2(daemon: Daemon) -> None:
    def level(target: str, *flags: str) -> str:
        source = write("k.mlir", module(target=target))
        text = daemon.compile(source, "--emit=mlir", "--object-format=isa", *flags)
        return re.findall(r"properties = \{O = (\d)", text.decode())[0]

    own = NVVM.replace("<", "<O = 1, ")
    assert [level(NVVM), level(own), level(own, "-O3"), level(own, "-t", "sm_90")] == list("2132")


def test_link_comes_before_the_targets_libraries_which_target_drops(daemon: Daemon) -> None:
    write("k.mlir", linking_module(write("own.ll", library(4711)).name))
    flags = ["--link", write("a.ll", library(4712)), "--link", write("b.ll", library(4713))]
    assert re.findall(rb"\b471\d\b", daemon.compile("k.mlir", "--emit=isa", *flags)) == [b"4712"]
    expect(daemon.kiln("compile", "k.mlir", "-t", "sm_90"), 1, "helper")


def test_report_marks_an_unbounded_stack(daemon: Daemon) -> None:
    source = """define ptx_kernel void @k(i32 %n) {
      %slots = alloca i32, i32 %n
      store volatile i32 1, ptr %slots
      ret void }"""
    shown = check(*daemon.command("compile", write("k.ll", source), "-t", "sm_90", "--report"))
    assert re.search(rb"^ *k +module +sm_90 .* \d+\+ ", shown, re.M)


def test_the_verbose_flag_prints_the_assemblers_figures(daemon: Daemon) -> None:
    first, hit = (daemon.kiln("compile", "k.mlir", "--assembler-flag=-v") for _ in range(2))
    expect(first, 0, "ptxas info", " registers")
    assert hit.stderr == first.stderr and daemon.kiln("compile", "k.mlir").stderr == b""


def test_json_names_the_clients_own_steps(daemon: Daemon) -> None:
    for flags, stage in [(["--link", "absent"], "setup"), (["-o", "k.mlir/k.cubin"], "write")]:
        report = daemon.report("k.mlir", *flags)
        assert (report["outcome"], report["diagnostics"][0]["stage"]) == ("failed", stage)


@pytest.mark.parametrize(("flags", "at_once"), [([], 3), (["-j2"], 2)])
def test_inputs_in_flight(flags: list[str], at_once: int) -> None:
    inputs = [write(f"k{i}.mlir", f"m{i} echo") for i in range(6)]
    with Served(SANITIZED[0], "--jobs", 1) as daemon:
        with daemon.frozen():
            batch = subprocess.Popen(daemon.command("compile", *inputs, "-t", "sm_90", *flags))
            wait_until(lambda: daemon.metric("kiln_requests_in_flight") >= at_once, "the inputs")
            in_flight = daemon.metric("kiln_requests_in_flight")
        assert (batch.wait(60), in_flight) == (0, at_once)


def test_diff_counts_rejected_kernels(daemon: Daemon) -> None:
    write("tight", "hooks { stage: OBJECT max_registers: 1 }")
    write("old", json.dumps(daemon.report(SOFTPLUS, "-t", "sm_90")))
    write("new", json.dumps(daemon.report(SOFTPLUS, "-t", "sm_90", "-O0", "--policy=tight")))
    change = json.loads(check(KILN, "diff", "old", "new", "--json"))
    assert list(change) == ["change", "input", "kernel", "module", "target", "old", "new"]
    assert change["change"] == "changed"


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([ISA, "--verify-diagnostics"], 2, "--verify-diagnostics"),
        ([ISA, "--mlir-print-ir-after-all"], 0, "--dump"),
        ([ISA, "--mlir-timing", "--no-cache"], 0, "codegen"),
        (["--gpu-lower-to-nvvm-pipeline"], 1, "sm_50"),
    ],
)
def test_what_opt_says_of_mlir_opts_flags(
    daemon: Daemon, flags: list[str], status: int, words: str
) -> None:
    source = "k.mlir" if ISA in flags else SOFTPLUS
    expect(daemon.kiln("opt", source, *flags), status, words)


def test_what_opt_sends() -> None:
    formats = {
        pb.EMIT_BITCODE: ["offloading", "llvm"],
        pb.EMIT_ISA: ["assembly", "isa"],
        pb.EMIT_BIN: ["binary", "bin"],
        pb.EMIT_FATBIN: ["fatbinary", "fatbin"],
    }
    with ScriptedServer(lambda *_: success()) as server:

        def sent(*flags: str) -> pb.Options:
            check(KILN, "opt", "k.mlir", "--server", server.address, *flags)
            return server.requests[-1].options

        for form, names in formats.items():
            for name in names:
                assert sent(f"--gpu-module-to-binary=format={name}").mlir.object_format == form
        assert (
            sent("--cse", ISA, "--pass-pipeline=canonicalize").pass_pipeline == "canonicalize,cse"
        )
        usage = check(MLIR_OPT, "--help").decode()
        (block,) = re.findall(r"--gpu-lower-to-nvvm-pipeline .*\n((?: {8}.*\n)+)", usage)
        options = re.findall(r"--([a-z-]+)", "".join(re.findall(r"^ +\S+", block, re.M)))
        assert len(options) > 5
        for option in options:
            value = {"cubin-format": "isa", "index-bitwidth": "32"}.get(option, "1")
            assert sent(f"--gpu-lower-to-nvvm-pipeline={option}={value}").emit == pb.EMIT_MLIR


def test_the_token_file_can_come_from_the_environment() -> None:
    env = {"KILN_TOKEN_FILE": str(write("token", "sesame is the word"))}
    with ScriptedServer(lambda *_: success(), tcp=True) as server:
        check(KILN, "compile", "k.mlir", env=env | {"KILN_SERVER": server.address})
    assert server.metadata[0]["authorization"] == "Bearer sesame"


def test_where_the_on_demand_daemon_keeps_its_files() -> None:
    with new_user() as env:
        home = env["TMPDIR"] = env.pop("XDG_RUNTIME_DIR")
        # kiln-ptxas starts the same daemon as the CLI does.
        version = check(BIN / "kiln-ptxas", "--version", env=env).decode()
        (socket,) = Path(home, f"kiln-{os.geteuid()}").glob("*.sock")
        status = json.loads(check(KILN, "status", "--json", env=env))
        assert status["address"] == f"unix:{socket}"
        assert status["toolchain"]["fingerprint"] in version
        arguments = Path(f"/proc/{status['pid']}/cmdline").read_text()
        assert re.search(r"--idle-exit.1800\0", arguments)
        check(KILN, "compile", "k.mlir", env=env)
        check(KILN, "stop", env=env)
        assert "input=k.mlir" in Path(f"{socket}.log").read_text()
        assert Path(home, ".cache/kiln/cache-1.sqlite").exists()


def test_an_absolute_depfile_target_makes_every_path_absolute(daemon: Daemon) -> None:
    for target, source in [("stamp", "k.mlir"), ("/stamp", os.path.abspath("k.mlir"))]:
        expect(daemon.kiln("compile", "k.mlir", "--depfile=k.d", "--depfile-target", target), 0)
        assert Path("k.d").read_text() == f"{target}: {source}\n{source}:\n"


def test_cmake_links_libraries_and_names_each_form(daemon: Daemon) -> None:
    write("k.mlir", linking_module("absent.ll"))
    write("helper.ll", library(4711))
    forms = {"fatbin": "fatbin", "isa": "ptx", "llvm": "ll", "bitcode": "bc"}
    call = "kiln_add_kernels({0} SOURCES k.mlir TARGETS sm_90 EMIT {0} LINK helper.ll)\n"
    project = f"""cmake_minimum_required(VERSION 3.25)
        project(Kernels NONE)
        add_executable(Kiln::kiln IMPORTED)
        set_target_properties(Kiln::kiln PROPERTIES IMPORTED_LOCATION "{KILN}")
        include("{ROOT}/deploy/cmake/KilnKernels.cmake")
        """
    write("CMakeLists.txt", project + "".join(map(call.format, forms)))
    check("cmake", "-G", "Unix Makefiles", "-B", "out")
    check("cmake", "--build", "out", env=os.environ | {"KILN_SERVER": daemon.address})
    for form, extension in forms.items():
        assert Path(f"out/{form}.kernels/k.sm_90.{extension}").exists()
    assert "4711" in Path("out/isa.kernels/k.sm_90.ptx").read_text()


def test_the_plugin_sends_no_host_code_and_can_skip_the_cache() -> None:
    write("k.mlir", module() + "func.func private @host_only()")
    with ScriptedServer(lambda *_: success()) as server:
        pipeline = f"builtin.module(kiln-module-to-binary{{no-cache server={server.address}}})"
        plugin = f"--load-pass-plugin={BIN.parent}/lib/libKilnPlugin.so"
        run(MLIR_OPT, "k.mlir", plugin, f"--pass-pipeline={pipeline}")
    (request,) = server.requests
    assert request.no_cache and b"nvvm" in request.input.content
    assert b"host_only" not in request.input.content


def test_python_has_bundles_parameters_and_the_clis_settings(daemon: Daemon) -> None:
    with kiln.Client(daemon.address) as client:
        result = client.compile(SOFTPLUS, targets=["sm_80", "sm_90"], emit="bundle", explain=True)
        (bundle,) = result.objects
        assert [kernel.target for kernel in bundle.kernels] == ["sm_80", "sm_90"]
        parameter = bundle.kernels[0].parameters[1]
        assert isinstance(parameter, kiln.Parameter) and parameter.part == "pointer"
        assert set(vars(parameter)) == set(pb.Parameter.DESCRIPTOR.fields_by_name)
        assert result.cache_keys[0].level == "request"
        ptx = client.compile(module(), emit="isa", ptx_version="8.2").objects[0].text
        assert ".version 8.2" in ptx and client.compile(ptx).objects[0].data.startswith(ELF)
        with pytest.raises(kiln.ServerError) as refused:
            client.compile(module(), toolchain="other")
        assert refused.value.code == "FAILED_PRECONDITION"
        # A str is code, even if a file has that name.
        ((_, failed),) = client.compile_many(["k.mlir"])
        with pytest.raises(kiln.CompileError):
            failed.check()
        threads = []
        client.compile(module(), hooks={"isa": lambda _: threads.append(threading.get_ident())})
        assert threads == [threading.get_ident()]


def test_python_loads_no_native_code_and_ctrl_c_cancels() -> None:
    program = """import signal, kiln
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    kiln.compile("m echo", targets="sm_90")
except KeyboardInterrupt:
    print(open("/proc/self/maps").read(), flush=True)
    input()"""
    package = ROOT / "build/python"
    with Served(SANITIZED[0], "--jobs", 1) as daemon, daemon.frozen():
        env = {"KILN_SERVER": daemon.address, "PYTHONPATH": str(package)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-B", "-c", program], env=env, **pipes) as python:
            try:
                daemon.wait_for("kiln_requests_in_flight", 1)
                python.send_signal(signal.SIGINT)
                daemon.wait_for('kiln_requests_total{outcome="cancelled"}', 1)
                maps = python.communicate(b"\n", timeout=60)[0]
            finally:
                python.kill()
    assert b"libc.so" in maps and os.fsencode(package) not in maps
