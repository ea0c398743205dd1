"""Draws the ratios of the last `tools/dev bench` as an SVG chart, on standard output."""

import json
import math
from html import escape

from tests.support.build import BUILD

WIDTH, ROW, LEFT, RIGHT, TOP = 900, 36, 20, 20, 62
DECADES = 3  # On each side of 1x.


def position(ratio):
    share = (max(-DECADES, min(DECADES, math.log10(max(ratio, 1e-9)))) + DECADES) / (2 * DECADES)
    return LEFT + share * (WIDTH - LEFT - RIGHT)


def draw(rows):
    height = TOP + ROW * len(rows)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
        f'<text x="{LEFT}" y="20" font-size="14">Each measure as a ratio to its peer. '
        "A black mark is the target, and orange misses it.</text>"
    )
    for power in range(1 - DECADES, DECADES):
        x = position(10**power)
        yield f'<path d="M{x:.0f} {TOP - 16}V{height}" stroke="#ddd"/>'
        yield f'<text x="{x:.0f}" y="{TOP - 20}" text-anchor="middle">{10**power:g}x</text>'
    for number, row in enumerate(rows):
        y = TOP + ROW * number
        start, end = sorted((position(1), position(row["ratio"])))
        colour = "#2b6cb0" if row["met"] else "#dd6b20"
        yield f'<text x="{LEFT}" y="{y}">{escape(row["measure"])}: {row["ratio"]:.3g}x</text>'
        yield f'<path d="M{start:.0f} {y + 11}H{end + 1:.0f}" stroke="{colour}" stroke-width="10"/>'
        for target in filter(None, (row["at_most"], row["at_least"])):
            yield f'<path d="M{position(target):.0f} {y + 3}v16" stroke="black" stroke-width="2"/>'
    yield "</svg>"


if __name__ == "__main__":
    lines = (BUILD / "bench.jsonl").read_text().splitlines()
    print("\n".join(draw([json.loads(line) for line in lines])))
