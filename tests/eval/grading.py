"""Checks of what a user received in one turn. Each takes that, and raises `Wrong` or returns."""

import io
import itertools
import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy
import pandas
from PIL import Image

PICTURES = (".png", ".jpg", ".jpeg", ".webp")
SHARE_TOLERANCE = 0.015


class Wrong(Exception):
    pass


@dataclass
class Received:
    text: str
    files: dict[str, bytes]


def every(*checks):
    return lambda received: [check(received) for check in checks]


def figure(value, within=0.51):
    """The answer's text has this number."""

    def check(received):
        written = re.findall(r"\d+(?:[, ]\d{3})*(?:\.\d+)?", received.text)
        if not any(abs(float(re.sub("[, ]", "", one)) - value) <= within for one in written):
            raise Wrong(f"the answer does not say {value:.2f}")

    return check


def choice(right, among):
    """The first of these names in the answer is the right one."""

    def check(received):
        named = re.search("|".join(map(re.escape, among)), received.text, re.IGNORECASE)
        if not named or named[0].lower() != right.lower():
            raise Wrong(f"the answer does not name {right}")

    return check


def _any_file(suffixes, fault_of):
    def check(received):
        fault = f"no {suffixes[0]} file came"
        for name, content in received.files.items():
            if name.lower().endswith(suffixes):
                try:
                    fault = fault_of(name, io.BytesIO(content))
                except (ValueError, OSError, zipfile.BadZipFile) as error:
                    fault = f"does not open: {error}"
                if not fault:
                    return
                fault = f"{name} {fault}"
        raise Wrong(fault)

    return check


def _cells(column):
    numbers = pandas.to_numeric(column, errors="coerce")
    return [f"{n:.2f}" for n in numbers] if numbers.notna().all() else list(map(str, column))


def table(wanted, *suffixes):
    """A file has these rows and no others, in any order. It may have more columns, or other
    names for them."""
    rows = sorted(zip(*(_cells(wanted[name]) for name in wanted), strict=True))

    def fault_of(name, content):
        found = (pandas.read_excel if name.endswith("xlsx") else pandas.read_csv)(content)
        if len(found) != len(wanted):
            return f"has {len(found)} rows, not {len(wanted)}"
        columns = [_cells(found[name]) for name in found]
        alike = [[c for c in columns if sorted(c) == sorted(_cells(wanted[n]))] for n in wanted]
        if not any(sorted(zip(*some, strict=True)) == rows for some in itertools.product(*alike)):
            return "has other values"
        return None

    return _any_file(suffixes or (".csv", ".xlsx"), fault_of)


def _areas(picture):
    """The coloured areas of a chart, read as upright bars, as lying bars and as slices."""
    pixels = numpy.asarray(picture.convert("RGB")).astype(int)
    coloured = pixels.max(axis=2) - pixels.min(axis=2) > 20
    for axis in (0, 1):
        across_grid_lines = numpy.convolve(coloured.sum(axis=axis), [1, 1, 1])
        runs = itertools.groupby(across_grid_lines, key=bool)
        yield [sum(run) for inked, run in runs if inked]
    yield list(numpy.unique(pixels[coloured] @ [65536, 256, 1], return_counts=True)[1])


def chart(*series):
    """A picture has bars or slices in the proportions of one of these series. Labels are not
    read."""

    def matches(areas, values):
        large = sorted(area for area in areas if area > sum(areas) / 100)
        shares = numpy.sort(values) / sum(values)
        return len(large) == len(values) and numpy.allclose(
            numpy.array(large) / sum(large), shares, atol=SHARE_TOLERANCE, rtol=0
        )

    def fault_of(_name, content):
        pairs = itertools.product(_areas(Image.open(content)), series)
        return None if any(matches(a, list(v)) for a, v in pairs) else "shows other proportions"

    return _any_file(PICTURES, fault_of)


def picture(size):
    def fault_of(_name, content):
        found = Image.open(content).size
        return None if numpy.allclose(found, size, atol=1) else f"has the size {found}"

    return _any_file(PICTURES, fault_of)


def program(module, test):
    """The module came, alone or in a zip, and passes a test. A model wrote it, so it runs with no
    network and sees only the system's programs."""

    def fault_of(name, content):
        if name.endswith(".zip"):
            archive = zipfile.ZipFile(content)
            found = [one for one in archive.namelist() if Path(one).name == module]
            if not found:
                return f"has no {module}"
            content = archive.open(found[0])
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, module).write_bytes(content.read())
            system = [p for p in ("/usr", "/lib", "/lib64") if Path(p).exists()]
            jail = ["bwrap", "--unshare-all", "--clearenv", "--die-with-parent", "--chdir", "/job"]
            jail += [word for path in system for word in ("--ro-bind", path, path)]
            jail += ["--ro-bind", folder, "/job", "/usr/bin/timeout", "30", sys.executable]
            done = subprocess.run([*jail, "-c", test], capture_output=True, check=False)
        return "still has the bug" if done.returncode else None

    return _any_file((".zip", ".py"), fault_of)
