"""Draws the headline table as bars on a logarithmic scale."""

import math
from xml.sax.saxutils import escape

from bench.measure import Row

COLOURS = ["#3f7f2a", "#b5442e"]


def svg(columns: dict[str, list[Row]]) -> str:
    def x(ratio: float) -> float:
        return round(400 + 72 * math.log2(max(ratio, 1)), 1)

    # A goal below 1 is not a comparison with mlir-opt.
    rows = [each for each in zip(*columns.values(), strict=True) if (each[0].goal or 0) > 1]
    height = 40 * len(rows) + 60
    parts = [f'<rect width="900" height="{height}" fill="white"/>']
    for tick in (1, 2, 4, 8, 16, 32, 64):
        parts.append(f'<path d="M{x(tick)} 26V{height - 28}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(tick)}" y="{height - 12}" text-anchor="middle">{tick}x</text>')
    for i, (vendor, colour) in enumerate(zip(columns, COLOURS, strict=False)):
        parts.append(f'<text x="{400 + 70 * i}" y="18" fill="{colour}">■ {vendor}</text>')
    parts.append('<text x="390" y="18" text-anchor="end">Times faster than mlir-opt</text>')
    for i, group in enumerate(rows):
        top = 32 + 40 * i
        label = escape(group[0].workload.replace("`", ""))
        parts.append(f'<text x="390" y="{top + 19}" text-anchor="end">{label}</text>')
        for j, (row, colour) in enumerate(zip(group, COLOURS, strict=False)):
            ratio, y = row.baseline / row.kiln, top + 15 * j
            parts.append(f'<path d="M400 {y + 7}H{x(ratio)}" stroke="{colour}" stroke-width="13"/>')
            parts.append(f'<text x="{x(ratio) + 6}" y="{y + 12}">{ratio:.1f}</text>')
    font = 'font-family="sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}" {font}>'
    return "\n".join([opening, *parts, "</svg>\n"])
