"""Makes an installed Kiln an input of the build, so that upgrading it rebuilds kernels."""

_BUILD = """\
exports_files(["bin/kiln"])

filegroup(
    name = "toolchain",
    srcs = glob(["bin/*", "lib/kiln/**"], allow_empty = True),
    visibility = ["//visibility:public"],
)
"""

def _kiln_installation_impl(ctx):
    # Reading PATH this way has Bazel look again when it changes.
    ctx.getenv("PATH")
    named = ctx.getenv("KILN")
    program = ctx.path(named) if named else ctx.which("kiln")
    if not program or not program.exists:
        fail("kiln is not on PATH; install it, or pass --repo_env=KILN=/path/to/bin/kiln")
    program = program.realpath
    ctx.symlink(program, "bin/kiln")
    for part in ["bin/kilnd", "lib/kiln"]:
        path = program.dirname.dirname.get_child(part)
        if path.exists:
            ctx.symlink(path, part)
    ctx.file("BUILD.bazel", _BUILD)

kiln_installation = repository_rule(implementation = _kiln_installation_impl, local = True)
