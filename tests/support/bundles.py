"""Readers for objects that hold several chips."""

import struct
import tempfile
from pathlib import Path

from support import oracle
from support.programs import TOOLS, check


def fatbin_contents(fatbin: bytes) -> dict[str, bytes]:
    """What cuobjdump extracts, under names such as "sm_90.cubin" and "sm_90.ptx"."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "all.fatbin").write_bytes(fatbin)
        for kind in ("--extract-elf", "--extract-ptx"):
            check(TOOLS / "cuobjdump", kind, "all", "all.fatbin", cwd=folder)
        files = sorted(Path(folder).glob("all.*.sm_*"))
        contents = {".".join(path.name.split(".")[-2:]): path.read_bytes() for path in files}
        assert len(contents) == len(files)
        return contents


def offload_bundle_contents(bundle: bytes) -> dict[str, bytes]:
    """What clang-offload-bundler extracts for each device, by its target ID."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "all.hipfb").write_bytes(bundle)
        bundler = (oracle.LLVM / "clang-offload-bundler", "--type=o", "--input=all.hipfb")
        contents = {}
        for entry in check(*bundler, "--list", cwd=folder).decode().split():
            if entry.startswith("hipv4-amdgcn-amd-amdhsa--"):
                check(*bundler, "--unbundle", f"--targets={entry}", "--output=one", cwd=folder)
                contents[entry.partition("--")[2]] = (Path(folder) / "one").read_bytes()
        (count,) = struct.unpack_from("<Q", bundle, len("__CLANG_OFFLOAD_BUNDLE__"))
        # The other entry is the host's.
        assert count == len(contents) + 1
        return contents
