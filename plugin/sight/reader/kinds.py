"""Tells what a file is by its content, and chooses its reader."""

from __future__ import annotations

import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

from .limits import Unreadable, need, output
from .markup import related
from .opendocument import opendocument_lines
from .pdf import pdf_lines
from .pictures import picture_lines
from .prose import document_lines, slide_lines
from .sheets import workbook_lines
from .signatures import signed_kind

HEAD_BYTES = 4096
MAX_NAMES = 20

TAR_KINDS = [f"{name} archive" for name in ("tar", "gzip", "bzip2", "xz", "zstd")]
OFFICE = {
    "word": ("Word document", document_lines),
    "xl": ("Excel workbook", workbook_lines),
    "ppt": ("PowerPoint presentation", slide_lines),
}
# By the name of a stream: the kind, and its newer format.
OLD_OFFICE = {
    "WordDocument": ("Word 97 document", "docx"),
    "PowerPoint Document": ("PowerPoint 97 presentation", "pptx"),
    "Workbook": ("Excel 97 workbook", "xlsx"),
}


def kind_of(head: bytes) -> str:
    """Empty for text, in any charset."""
    if kind := signed_kind(head):
        return kind
    if head.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        return ""
    for wide in ("utf-16-le", "utf-16-be"):
        text = head.decode(wide, "replace")[:-1]
        if "\n" in text and not re.search("[\0-\x08\x0e-\x1a\ufffd]", text):
            return ""
    controls = len(re.findall(rb"[\0-\x06\x0e-\x1a]", head))
    return "binary file" if controls > max(len(head) // 50, 2) else ""


def listing(names: Iterable[str]) -> str:
    first = [" ".join(name.split())[:100] for name in islice(names, MAX_NAMES + 1)]
    more = ", ..." * (len(first) > MAX_NAMES)
    return f"It holds: {', '.join(first[:MAX_NAMES]) or 'nothing'}{more}. Unpack it with exec."


def zip_name(name: str, flags: int) -> str:
    """Without the flag for UTF-8, a name is in its maker's charset."""
    for charset in () if flags & 0x800 else ("utf-8", "gb18030"):
        try:
            return name.encode("cp437").decode(charset)
        except UnicodeError:
            continue
    return name


def zip_reader(path: Path) -> tuple[str, Iterable[str]]:
    archive = ZipFile(path)
    entries = archive.infolist()
    if any(entry.flag_bits & 1 for entry in entries):
        raise Unreadable("It is locked with a password.")
    for part in related(archive, "", "officeDocument"):
        if part.partition("/")[0] in OFFICE and part.endswith(".xml"):
            kind, reader = OFFICE[part.partition("/")[0]]
            return kind, reader(archive, part)
    if "mimetype" in archive.NameToInfo:
        mime = archive.open("mimetype").read(100)
        if found := re.search(rb"opendocument\.([a-z]+)", mime):
            kind = found[1].decode()
            return f"OpenDocument {kind}", opendocument_lines(archive, kind == "spreadsheet")
    size = sum(entry.file_size for entry in entries)
    names = listing(zip_name(entry.filename, entry.flag_bits) for entry in entries)
    return "zip archive", f"{len(entries)} entries, {size} bytes when unpacked. {names}"


def converted_lines(path: Path, form: str, folder: Path) -> Iterator[str]:
    (folder / "old").symlink_to(path)
    profile = f"-env:UserInstallation=file://{folder}/profile"
    convert = ("--headless", "--convert-to", form, "--outdir", str(folder / "new"))
    output(need("soffice", "LibreOffice"), profile, *convert, str(folder / "old"))
    made = folder / "new" / f"old.{form}"
    if not made.exists():
        raise Unreadable("LibreOffice cannot open it. It may be damaged, or have a password.")
    yield from zip_reader(made)[1]


def old_office_reader(path: Path, folder: Path) -> tuple[str, Iterable[str]]:
    with path.open("rb") as file:
        header = file.read(512)
        sector = 1 << min(header[30], 12)
        file.seek((int.from_bytes(header[48:52], "little") + 1) * sector)
        directory = file.read(1 << 16)
        file.seek(0)
        everywhere = file.read(32 << 20)
    if "EncryptedPackage".encode("utf-16-le") in everywhere:
        raise Unreadable("It is locked with a password.")
    # One document may hold another, so the first name in the directory decides.
    for data in (directory, everywhere):
        places = {data.find(f"{name}\0".encode("utf-16-le")): name for name in OLD_OFFICE}
        for _, name in sorted(item for item in places.items() if item[0] >= 0):
            kind, form = OLD_OFFICE[name]
            return kind, converted_lines(path, form, folder)
    raise Unreadable("It holds no Word, Excel or PowerPoint document.")


def media_line(path: Path) -> str:
    if not shutil.which("ffprobe"):
        return "It has no text. The box lacks ffmpeg, which examines and converts it."
    entries = "format=duration:stream=codec_name,width,height,sample_rate,channels"
    form = ("-show_entries", entries, "-of", "default=nw=1")
    facts = " ".join(output("ffprobe", "-v", "error", *form, str(path)).split()[:20])
    return f"{facts}. It has no text. Use ffmpeg, such as for a frame to read."


def archive_line(path: Path) -> str:
    try:
        with tarfile.open(path) as archive:
            return listing(member.name for member in archive)
    except tarfile.TarError:
        return "Unpack it with exec."


def reader_of(path: Path, kind: str, folder: Path) -> tuple[str, Iterable[str]]:
    """The exact kind, and its lines, or a string if it has no text. `folder` is for scratch."""
    if kind == "PDF":
        return kind, pdf_lines(path)
    if kind.endswith(" image"):
        return kind, picture_lines(path, kind.split()[0], folder)
    if kind == "zip archive":
        return zip_reader(path)
    if kind.endswith(" Office file"):
        return old_office_reader(path, folder)
    if kind.endswith((" audio", " video")):
        return kind, media_line(path)
    if kind in TAR_KINDS:
        return kind, archive_line(path)
    return kind, "It is not text: use exec."
