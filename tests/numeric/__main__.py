"""Writes the numeric suite to a folder that replay.py runs on an NVIDIA GPU."""

import argparse
import json
import re
import shutil
from pathlib import Path

from support.programs import Daemon

from numeric import replay, suite


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev numeric", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", action="append", help="a chip; by default sm_90")
    parser.add_argument("--only", default="", help="a pattern for the names of the cases")
    parser.add_argument("--emit", default="bin,fatbin,linked", help="the forms of the objects")
    options = parser.parse_args()
    targets = [each for chip in options.target or ["sm_90"] for each in suite.targets_of_gpu(chip)]
    with Daemon() as daemon:
        for case, setting in suite.all_runs(targets, full=True):
            # A trap would leave the GPU's context unusable.
            if not re.search(options.only, case.name) or (kernel := case.build(setting)).traps:
                continue
            folder = options.folder / setting.chip.removesuffix("a")
            folder.mkdir(parents=True, exist_ok=True)
            stem = re.sub(r"[^\w-]", "_", case.name + "".join(setting.flags))
            objects = {f"{stem}.{emit}": emit for emit in options.emit.split(",")}
            for name, emit in objects.items():
                (folder / name).write_bytes(suite.compile_for_gpu(daemon, kernel, emit).data)
            facts = suite.compile_kernel(daemon, kernel).kernels["k"]
            launch = kernel.launch(facts) | {"objects": list(objects)}
            (folder / f"{stem}.json").write_text(json.dumps(launch))
    shutil.copy(replay.__file__, options.folder)


main()
