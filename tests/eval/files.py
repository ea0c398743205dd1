"""The files that users attach, made from a seeded generator."""

import io
import zipfile

import numpy
import pandas
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image


def uneven(random, names):
    """A column in which each name comes a different number of times, so that a chart of sums
    looks like no chart of means or of largest values."""
    counts = random.sample(range(4, 4 * len(names) + 4, 4), len(names))
    column = [name for name, count in zip(names, counts, strict=True) for _ in range(count)]
    return random.sample(column, len(column))


def amounts(random, count, low, high):
    return [round(random.uniform(low, high), 2) for _ in range(count)]


def sales(random):
    regions = uneven(random, ["North", "South", "East", "West"])
    return pandas.DataFrame(
        {
            "month": sorted(f"2025-{random.randint(1, 3):02}" for _ in regions),
            "region": regions,
            "product": random.choices(["Green tea", "Oolong", "Black tea"], k=len(regions)),
            "units": [random.randint(20, 200) for _ in regions],
            "revenue": amounts(random, len(regions), 200, 900),
        }
    )


def ledger(random, key, names, value, low, high):
    """A table with an id, a column of names, and a column of amounts."""
    column = uneven(random, names)
    ids = random.sample(range(1000, 9999), len(column))
    return pandas.DataFrame({"id": ids, key: column, value: amounts(random, len(ids), low, high)})


def csv(table, encoding="utf-8", **options):
    return table.to_csv(index=False, **options).encode(encoding)


def xlsx(table):
    content = io.BytesIO()
    table.to_excel(content, index=False)
    return content.getvalue()


def pdf(*pages):
    content = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}), PdfPages(content) as document:
        for lines in pages:
            page = Figure(figsize=(8.27, 11.69))
            for number, line in enumerate(lines):
                page.text(0.1, 0.9 - number * 0.03, line)
            document.savefig(page)
    return content.getvalue()


def archive(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, text in members.items():
            packed.writestr(name, text)
    return content.getvalue()


def photo(random, size):
    pixels = numpy.frombuffer(random.randbytes(8 * 8 * 3), "uint8").reshape(8, 8, 3)
    content = io.BytesIO()
    Image.fromarray(pixels).resize(size).save(content, "JPEG")
    return content.getvalue()
