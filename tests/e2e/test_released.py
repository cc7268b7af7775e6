"""What users stored with a released version opens whole."""

import json
import shutil
from pathlib import Path

from support.programs import EXAMPLES, ROOT, Daemon

# Written by 0.1.0, compiling examples/softplus.mlir for sm_90.
CACHE = ROOT / "tests/data/released/cache-1.sqlite"


def test_the_cache_directory(tmp_path: Path) -> None:
    shutil.copy(CACHE, tmp_path)
    with Daemon("--cache-dir", tmp_path) as daemon:
        caches = json.loads(daemon.kiln("status", "--json").stdout)["caches"]
        (disk,) = [each for each in caches if each["tier"] == "disk"]
        assert (disk["entries"], disk["errors"]) == (2, 0)
        # Its objects came from another toolchain, and may be wrong.
        report = daemon.report(EXAMPLES / "softplus.mlir", "--target", "sm_90")
        assert [each["cache"] for each in report["objects"]] == ["miss"]
        assert " warning " not in daemon.log()
