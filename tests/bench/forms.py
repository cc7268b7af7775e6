"""Each form of input, small and large, beside the upstream commands that do the same."""

import re
from collections.abc import Iterator
from pathlib import Path

from support import kernels, oracle
from support.programs import CORPUS, SAMPLES, TOOLS, check

from bench.measure import TO_BINARY, Action, Bench, Row, execute, race


def llvm_tools(bench: Bench, path: Path, chip: str, to_object: bool = True) -> None:
    """What users run on LLVM IR that needs no library: opt, llc, then ptxas or lld."""
    amd = oracle.is_amd(chip)
    machine = [
        "-O2",
        f"-mcpu={chip}",
        "-mtriple=" + ("amdgcn-amd-amdhsa" if amd else "nvptx64-nvidia-cuda"),
    ]
    optimized, code, final = (bench.daemon.dir / name for name in ("o.bc", "o.code", "o.bin"))
    execute(oracle.LLVM / "opt", *machine, path, "-o", optimized)
    kind = "-filetype=obj" if amd and to_object else "-filetype=asm"
    execute(
        oracle.LLVM / "llc",
        *machine,
        kind,
        *([] if amd else ["-mattr=+ptx90"]),
        optimized,
        "-o",
        code,
    )
    if to_object:
        tool = (
            [oracle.LLVM / "ld.lld", "-shared"]
            if amd
            else [TOOLS / "ptxas", "-O2", f"-arch={chip}"]
        )
        execute(*tool, code, "-o", final)


def compare(bench: Bench, workload: str, upstream: Action, *args: object) -> Row:
    return Row(
        workload, *race(bench.rounds(5), lambda _: bench.kiln(*args, "--no-cache"), upstream)
    )


def of_one_size(bench: Bench, size: str, count: int) -> Iterator[Row]:
    chip = bench.chip
    passes = (
        f"--pass-pipeline=builtin.module(gpu-kernel-outlining,{oracle.lowering_passes(chip)},"
        f"{oracle.attach_pass(chip)},gpu-module-to-binary{{format=bin}})"
    )
    source = kernels.module(bench.rng, kernels=count)
    high = bench.write(source)
    yield compare(
        bench,
        f"Not lowered, {size}",
        lambda _: bench.upstream(high, passes),
        high,
        "--target",
        chip,
    )

    whole = bench.write(kernels.host_program(bench.rng, count))
    flags = ("--target", chip, "--emit", "mlir")
    yield compare(
        bench, f"A whole program, {size}", lambda _: bench.upstream(whole, passes), whole, *flags
    )

    (lowered,) = bench.lowered([source])
    bytecode = bench.write(oracle.mlir_opt(lowered.read_bytes(), "--emit-bytecode"), ".mlirbc")
    yield compare(bench, f"Bytecode, {size}", lambda _: bench.upstream(bytecode), bytecode)

    opt = bench.daemon.command(
        "opt", lowered, TO_BINARY, "--no-cache", "-o", bench.daemon.dir / "opt.mlir"
    )
    times = race(bench.rounds(5), lambda _: execute(*opt), lambda _: bench.upstream(lowered))
    yield Row(f"`kiln opt`, {size}", *times)

    # Linked already, so that the upstream tools need no library.
    stop = bench.write("hooks { stage: LINKED stop: true }", ".policy")
    ir = bench.write(bench.daemon.compile(lowered, "--policy", stop), ".ll")
    bitcode = bench.write(check(oracle.LLVM / "llvm-as", ir, "-o", "-"), ".bc")
    for form, path in (("LLVM IR", ir), ("Bitcode", bitcode)):
        yield compare(
            bench,
            f"{form}, {size}",
            lambda _, p=path: llvm_tools(bench, p, chip),
            path,
            "--target",
            chip,
        )

    sample = (SAMPLES / f"openmp_{'amd' if oracle.is_amd(chip) else 'nvidia'}.mlir").read_text()
    head, function = (
        re.sub(r"fused<#sp2?>\[(.*?)\]", r"\1", sample).rstrip()[:-1].split("  llvm.func @axpy")
    )
    openmp = bench.write(head + "".join(f"llvm.func @f{i}{function}" for i in range(count)) + "}")
    translated = bench.daemon.dir / "openmp.ll"

    def openmp_upstream(_: int) -> None:
        execute(oracle.LLVM / "mlir-translate", "--mlir-to-llvmir", openmp, "-o", translated)
        execute(oracle.LLVM / "opt", "-O2", f"-mcpu={chip}", translated, "-o", f"{translated}.bc")

    yield compare(
        bench,
        f"OpenMP to bitcode, {size}",
        openmp_upstream,
        openmp,
        "--target",
        chip,
        "--emit",
        "bitcode",
    )


def rows(bench: Bench) -> Iterator[Row]:
    yield from of_one_size(bench, "1 kernel", 1)
    yield from of_one_size(bench, "64 kernels", 64)
    if CORPUS is not None and oracle.is_amd(bench.chip):
        for path in (CORPUS / "triton_attention.ll", CORPUS / "triton_fused_moe.ll"):
            yield compare(
                bench,
                f"Corpus: `{path.name}`",
                lambda _, p=path: llvm_tools(bench, p, bench.chip),
                path,
                "--target",
                bench.chip,
            )
