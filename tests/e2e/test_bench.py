"""The benchmark runs, and checks machine code as it goes. Its figures are not judged here."""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

from support.programs import check


def test_every_table_and_the_plot(tmp_path: Path) -> None:
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "KILN_CORPUS": ""}
    flags = ("--vendor", "AMD", "--seed", 1, "--effort", 0.01, "--plot", tmp_path / "plot.svg")
    output = check(sys.executable, "-B", "-m", "bench", *flags, env=env, timeout=800).decode()
    assert re.findall(r"^## (\w+)", output, flags=re.M) == [
        "headline",
        "repeats",
        "corpus",
        "forms",
        "interfaces",
        "shipping",
        "costs",
        "growth",
    ]
    assert len(re.findall(r"\*\*[\d.]+x\*\*", output)) >= 30
    assert "One small kernel" in "".join(
        ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()
    )
