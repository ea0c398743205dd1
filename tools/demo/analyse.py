"""Usage: analyse.py FILE.csv FOLDER. Writes report.md and chart.svg. Runs in the box."""

import html
import re
import statistics
import sys
import unicodedata
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path

from table import Table, TableError, read_table

MAX_BARS = 12

Bars = list[tuple[str, Decimal]]


def figure(value: Decimal) -> str:
    """Two decimals, or for a small value as many as show four digits."""
    places = max(2, 3 - value.adjusted()) if value else 2
    return f"{value:,.{places}f}".rstrip("0").rstrip(".")


def one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+", " ", text)


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#!~])", r"\\\1", one_line(text))


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def unify(labels: list[str]) -> list[str]:
    """Gives labels that differ only in case, width or a last full stop their commonest spelling."""
    usual: dict[str, str] = {}
    spellings = {
        label: usual.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        for label, _ in Counter(labels).most_common()
    }
    return [spellings[label] for label in labels]


def rank(table: Table) -> tuple[str, Bars]:
    """A title, and the last numeric column's largest totals by the best grouping column."""
    measure, values = list(table.numbers.items())[-1]
    labels = {name: unify(cells) for name, cells in table.texts.items()}
    choices = {name: cells for name, cells in labels.items() if len(set(cells)) > 1}
    # The first of the columns with the most groups that still fit in a chart.
    sizes = {name: len(set(cells)) for name, cells in choices.items()}
    group = max(
        sizes, key=lambda n: sizes[n] if sizes[n] <= MAX_BARS else -sizes[n], default="line"
    )
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for label, value in zip(choices.get(group, map(str, table.lines)), values, strict=True):
        if value is not None:
            totals[label or "(blank)"] += value
    part = f" (the largest {MAX_BARS} of {len(totals):,})" if len(totals) > MAX_BARS else ""
    bars = sorted(totals.items(), key=lambda bar: -bar[1])[:MAX_BARS]
    return f"{measure} by {group}{part}", bars


def chart(title: str, bars: Bars) -> str:
    low = min(0, *(float(value) for _, value in bars))
    scale = 400 / ((max(0, *(float(value) for _, value in bars)) - low) or 1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{70 + 32 * len(bars)}" '
        'font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="20" y="32" font-size="18">{html.escape(one_line(title))}</text>',
    ]
    for index, (label, value) in enumerate(bars):
        top, width = 52 + 32 * index, abs(float(value)) * scale
        left = 210 + (min(0, float(value)) - low) * scale
        name = one_line(label) if len(label) <= 24 else one_line(label)[:23] + "…"
        parts += [
            f'<text x="200" y="{top + 17}" text-anchor="end">{html.escape(name)}</text>',
            f'<rect x="{left:.1f}" y="{top}" width="{width:.1f}" height="24" fill="#3b7ea1"/>',
            f'<text x="{left + width + 8:.1f}" y="{top + 17}">{figure(value)}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def summarise(cells: list[Decimal | None]) -> dict[str, str]:
    values = [value for value in cells if value is not None]
    total = sum(values, Decimal())
    return {
        "values": f"{len(values):,}",
        "total": figure(total),
        "mean": figure(total / len(values)),
        "median": figure(statistics.median(values)),
        "least": figure(min(values)),
        "most": figure(max(values)),
    }


def analyse(source: Path, folder: Path) -> None:
    table = read_table(source)
    summaries = {name: summarise(cells) for name, cells in table.numbers.items()}
    title, bars = rank(table)
    size = f"{len(table.lines):,} rows, {len(table.texts) + len(table.numbers)} columns."
    sections = [
        f"# {markdown(source.name)}",
        size,
        markdown_table(
            ["column", *next(iter(summaries.values()))],
            [[markdown(name), *summary.values()] for name, summary in summaries.items()],
        ),
        f"## {markdown(title)}",
        markdown_table(["", "total"], [[markdown(label), figure(value)] for label, value in bars]),
        *map(markdown, table.notes),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    (folder / "chart.svg").write_text(chart(title, bars), encoding="utf-8")

    print(f"{source.name}: {size}")
    for name, summary in list(summaries.items())[:MAX_BARS]:
        print(f"{one_line(name)[:60]}: total {summary['total']}, mean {summary['mean']}.")
    print(one_line(f"Highest {title}: {bars[0][0][:60]}, with {figure(bars[0][1])}."))
    for note in table.notes[:MAX_BARS]:
        print(one_line(note))


if __name__ == "__main__":
    try:
        analyse(Path(sys.argv[1]), Path(sys.argv[2]))
    except TableError as error:
        sys.exit(f"Cannot analyse {Path(sys.argv[1]).name}: {one_line(str(error))}.")
