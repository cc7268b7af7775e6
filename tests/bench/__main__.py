"""Times Kiln beside mlir-opt, and prints Markdown tables. See docs/performance.md."""

import argparse
import random
from collections.abc import Callable, Iterable
from pathlib import Path

from support.programs import Daemon

from bench import costs, forms, growth, headline, interfaces, plot, repeats, shipping
from bench.measure import CHIPS, WORKERS, Bench, Figure, Row

SECTIONS: dict[str, Callable[[Bench], Iterable[Row | Figure]]] = {
    "headline": headline.rows,
    "repeats": repeats.rows,
    "corpus": headline.corpus,
    "forms": forms.rows,
    "interfaces": interfaces.rows,
    "shipping": shipping.rows,
    "costs": costs.figures,
    "growth": growth.figures,
}


def cell(row: Row) -> str:
    ratio = row.baseline / row.kiln
    text = f"**{ratio:.2f}x** ({milliseconds(row.kiln)} / {milliseconds(row.baseline)} ms)"
    if row.note:
        text += f", {row.note}"
    if row.goal is None:
        return text
    return f"{text}, {'goal' if ratio >= row.goal else 'SHORT of'} {row.goal:g}x"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def print_table(columns: dict[str, list[Row | Figure]]) -> None:
    table: dict[str, dict[str, str]] = {}
    for vendor, rows in columns.items():
        for row in rows:
            name, text = (row.workload, cell(row)) if isinstance(row, Row) else row
            table.setdefault(name, {})[vendor] = text
    print("| Workload | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for name, cells in table.items():
        print(
            f"| {name} | " + " | ".join(cells.get(vendor, "") for vendor in columns) + " |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=SECTIONS, help="run just this table")
    parser.add_argument("--vendor", action="append", choices=CHIPS)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--effort", type=float, default=1, help="scales the number of rounds")
    parser.add_argument("--plot", type=Path, help="draw the headline table into this SVG file")
    options = parser.parse_args()

    print(f"Seed {options.seed}. Cells give the ratio, then Kiln's and the baseline's median time.")
    for section in options.only or SECTIONS:
        columns = {}
        for vendor in options.vendor or CHIPS:
            with Daemon("--jobs", WORKERS) as daemon:
                rng = random.Random(f"{options.seed}{section}")
                bench = Bench(daemon, CHIPS[vendor], rng, options.effort)
                # A server in use is warm; these kernels are not among those that are timed.
                bench.kiln(*bench.small(30), "--no-cache")
                columns[vendor] = list(SECTIONS[section](bench))
        print(f"\n## {section}\n")
        print_table(columns)
        if section == "headline" and options.plot:
            options.plot.write_text(plot.svg(columns))


main()
