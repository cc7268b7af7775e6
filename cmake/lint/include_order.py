"""Checks that includes point one way: a folder sees only itself and those listed for it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILER = "server/compiler"
# Each of the compiler's folders may include those before it. Its root may include them all.
LAYERS = ["runtime", "ir", "locate", "backend", "lower", "translate", "policy", "front"]
VENDORS = [f"{COMPILER}/backend/nvidia", f"{COMPILER}/backend/amd"]
# What the rest of the server sees of the compiler. None of these includes LLVM.
INTERFACE = [
    f"{COMPILER}/{name}.h" for name in ("compiler", "runtime/step", "locate/location_table")
]


def allowed_includes() -> dict[str, list[str]]:
    """For each folder or file, the folders and files that it may include beside its own."""
    layers = [f"{COMPILER}/{layer}" for layer in LAYERS]
    allowed = {layer: ["common", *layers[:index]] for index, layer in enumerate(layers)}
    allowed |= {vendor: ["common", *layers[: LAYERS.index("backend") + 1]] for vendor in VENDORS}
    server = ["common", "server/base"]
    return allowed | {
        "common": [],
        "client": ["common"],
        "client/cli": ["common", "client"],
        "client/ptxas": ["common", "client", "client/cli"],
        "plugin": ["common", "client"],
        COMPILER: ["common", *layers],
        f"{COMPILER}/backend/vendors.cc": [*allowed[VENDORS[0]], *VENDORS],
        "server/base": ["common"],
        "server/cache": server,
        "server/pool": [*server, *INTERFACE],
        "server/service": [*server, *INTERFACE, "server/cache", "server/pool"],
        "server": [*server, "server/cache", "server/pool", "server/service"],
    }


def main(paths: list[str]) -> int:
    allowed = allowed_includes()

    def owner(name: str) -> str | None:
        places = (Path(name), *Path(name).parents)
        return next((str(place) for place in places if str(place) in allowed), None)

    status = 0
    for path in paths:
        name = str(Path(path).resolve().relative_to(ROOT))
        own = owner(name)
        if own is None:
            continue
        for header in re.findall(r'^#include "(.*)"', Path(path).read_text(), re.MULTILINE):
            # Generated headers and other projects' are not in the tree.
            if (ROOT / header).exists() and not {owner(header), header} & {own, *allowed[own]}:
                print(f"{name}: error: {own} may not include {header}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
