"""kiln_kernel: compiles GPU modules with Kiln, which runs as a persistent worker."""

def _extension(emit, chip):
    nvidia = chip.startswith("sm_")
    return {
        "bin": "cubin" if nvidia else "hsaco",
        "fatbin": "fatbin" if nvidia else "hsaco",
        "isa": "ptx" if nvidia else "s",
        "llvm": "ll",
        "bitcode": "bc",
    }[emit]

def _compile(ctx, chips, output):
    args = ctx.actions.args()
    args.use_param_file("@%s", use_always = True)
    args.set_param_file_format("multiline")
    args.add("compile")
    args.add("--emit", ctx.attr.emit)
    args.add_all(chips, format_each = "--target=%s")
    args.add_all(ctx.files.link, format_each = "--link=%s")
    args.add_all(ctx.files.policies, format_each = "--policy=%s")
    args.add_all(ctx.attr.copts)
    args.add("--output=" + output.path + ("/" if output.is_directory else ""))

    # The prefix keeps a name that starts with @ or - from being read as anything else.
    args.add(ctx.file.src, format = "./%s" if ctx.file.src.path[0] in "@-" else "%s")
    ctx.actions.run(
        executable = ctx.file._kiln,
        tools = ctx.files._toolchain,
        arguments = [args],
        inputs = [ctx.file.src] + ctx.files.link + ctx.files.policies + ctx.files.data,
        outputs = [output],
        mnemonic = "KilnCompile",
        progress_message = "Compiling GPU code %{output}",
        # For --action_env=KILN_SERVER and the like.
        use_default_shell_env = True,
        execution_requirements = {
            "supports-workers": "1",
            "supports-multiplex-workers": "1",
            "supports-multiplex-sandboxing": "1",
            "supports-worker-cancellation": "1",
            "requires-worker-protocol": ctx.attr.worker_protocol,
        },
    )
    return output

def _kiln_kernel_impl(ctx):
    name, chips, emit = ctx.label.name, ctx.attr.targets, ctx.attr.emit
    if ctx.attr.directory:
        outputs = [_compile(ctx, chips, ctx.actions.declare_directory(name))]
    elif emit == "mlir":
        outputs = [_compile(ctx, chips, ctx.actions.declare_file(name + ".out.mlir"))]
    elif emit == "bundle" and chips:
        by_extension = {}
        for chip in chips:
            by_extension.setdefault("fatbin" if chip.startswith("sm_") else "hipfb", []).append(chip)
        outputs = [
            _compile(ctx, of_vendor, ctx.actions.declare_file(name + "." + extension))
            for extension, of_vendor in by_extension.items()
        ]
    elif chips:
        outputs = [
            _compile(ctx, [chip], ctx.actions.declare_file(
                "%s.%s.%s" % (name, chip.replace(":", "_"), _extension(emit, chip)),
            ))
            for chip in chips
        ]
    else:
        fail("give `targets`, or `directory = True` to use the module's own")
    return [DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(files = outputs))]

kiln_kernel = rule(
    implementation = _kiln_kernel_impl,
    doc = "Compiles one input to NAME.CHIP.EXT for each chip.",
    attrs = {
        "src": attr.label(doc = "MLIR, LLVM IR or assembly.", allow_single_file = True, mandatory = True),
        "targets": attr.string_list(doc = "Chips, such as sm_90 and gfx942."),
        "emit": attr.string(
            doc = "As --emit. mlir gives NAME.out.mlir, and bundle NAME.fatbin and NAME.hipfb.",
            default = "bin",
            values = ["bin", "fatbin", "isa", "llvm", "bitcode", "mlir", "bundle"],
        ),
        "directory": attr.bool(doc = "Output a directory, for an input with several modules."),
        "link": attr.label_list(doc = "LLVM bitcode or IR to link.", allow_files = True),
        "policies": attr.label_list(doc = "Policy files.", allow_files = True),
        "data": attr.label_list(doc = "Files that the input or a hook names.", allow_files = True),
        "copts": attr.string_list(doc = "More flags for `kiln compile`."),
        "worker_protocol": attr.string(default = "proto", values = ["proto", "json"]),
        "_kiln": attr.label(default = "@kiln//:bin/kiln", allow_single_file = True, cfg = "exec"),
        "_toolchain": attr.label(default = "@kiln//:toolchain", cfg = "exec"),
    },
)
