"""Time and memory along each axis of size: at a usual size, and at ten times that."""

import time
from collections.abc import Callable, Iterator

from kiln.v1 import kiln_pb2 as pb
from kiln.v1.policy_pb2 import ISA
from support import kernels, oracle
from support.api import Client, request
from support.programs import Daemon

from bench.measure import WORKERS, Bench, Figure, server_peaks, watch


def describe(seconds: float, daemon: int, worker: int) -> str:
    return f"{seconds:.2f} s, {daemon} / {worker} MB"


def compile_once(bench: Bench, *args: object, status: int = 0) -> str:
    with Daemon("--jobs", WORKERS, "--no-cache") as daemon:
        command = daemon.command("compile", *args, "--target", bench.chip, "-o", bench.out)
        seconds, _, *peaks = watch(daemon, *command, status=status)
        return describe(seconds, *peaks)


def many_kernels(bench: Bench, count: int) -> Iterator[Figure]:
    (path,) = bench.lowered([kernels.module(bench.rng, kernels=count)])
    yield f"One module of {count} kernels", compile_once(bench, path)


def violations(bench: Bench, count: int) -> Iterator[Figure]:
    convention = "amdgpu_kernel" if oracle.is_amd(bench.chip) else "ptx_kernel"
    text = "".join(
        f"define {convention} void @k{i}(ptr %p) {{\n  store i32 {i}, ptr %p\n  ret void\n}}\n"
        for i in range(count)
    )
    arguments = (bench.write(text, ".ll"), "--emit", "llvm")
    rule = bench.write('hooks { stage: OPTIMIZED deny_text: "store" severity: WARNING }', ".policy")
    yield f"{count} kernels to LLVM IR, no rule", compile_once(bench, *arguments)
    yield (
        f"The same, with {count} `deny_text` violations",
        compile_once(bench, *arguments, "--policy", rule),
    )


def library(bench: Bench, kilobytes: int) -> Iterator[Figure]:
    steps = "".join(f"  %v{i + 1} = fmul float %v{i}, %v0\n" for i in range(30))
    function = "define float @f{}(float %v0) {{\n" + steps + "  ret float %v30\n}}\n"
    count = max(1, kilobytes * 1000 // len(function))
    path = bench.write("".join(map(function.format, range(count))), ".ll")
    modules = "".join(
        f"""gpu.module @m{i} {{
          func.func private @f{i % count}(f32) -> f32
          gpu.func @k{i}(%m: memref<f32>, %x: f32) kernel {{
            %y = func.call @f{i % count}(%x) : (f32) -> f32
            memref.store %y, %m[] : memref<f32>
            gpu.return }} }}\n"""
        for i in range(30)
    )
    yield (
        f"30 modules that link one library of {kilobytes} KB",
        compile_once(bench, bench.write(modules), "--link", path),
    )


def hooks(bench: Bench, count: int) -> Iterator[Figure]:
    source = "".join(kernels.module(bench.rng, f"m{i}") for i in range(count))
    with Daemon("--jobs", WORKERS, "--no-cache") as daemon, Client(daemon.address) as client:
        start = time.perf_counter()
        call = client.start(request(source, bench.chip, client_hooks=[ISA]))
        for hook in call.hook_calls():
            call.send(hook_reply=pb.HookReply(id=hook.id))
        assert len(call.finish().objects) == count
        seconds = time.perf_counter() - start
        yield f"{count} units that each wait for a hook", describe(seconds, *server_peaks(daemon))


def request_size(bench: Bench, megabytes: int) -> Iterator[Figure]:
    """The bulk is comments, which the client cannot leave out as it does weights."""
    path = bench.write(kernels.module(bench.rng) + ("//" + "x" * 997 + "\n") * 1000 * megabytes)
    yield f"A request of {megabytes} MB", compile_once(bench, path)


AXES: list[tuple[Callable[[Bench, int], Iterator[Figure]], int]] = [
    (many_kernels, 64),
    (violations, 3000),
    (library, 3700),
    (hooks, 30),
    (request_size, 20),
]


def figures(bench: Bench) -> Iterator[Figure]:
    """Each gives the time on a new daemon, then its peak memory and its largest worker's."""
    for axis, usual in AXES:
        if axis is library:
            yield from library(bench, 1)
        size = max(1, round(usual * min(1, bench.effort)))
        yield from axis(bench, size)
        yield from axis(bench, 10 * size)
