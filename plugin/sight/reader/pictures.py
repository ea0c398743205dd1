"""Brings an image to a form that every provider takes, and reads the text in one."""

from __future__ import annotations

import io
import math
import os
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .limits import Picture, Unreadable, need, output

SIDE = 1568  # Providers scale a larger image down.
OCR_SIDE = 3000
MIN_SIDE = 32  # Some refuse a smaller one.
WANTED_BYTES = 400_000
MAX_BYTES = 3_750_000  # 5 MB as base64, the lowest of the providers' limits.
MAX_PIXELS = 64_000_000
MAX_PARTS = 1000
TAKEN = ("PNG", "JPEG", "GIF", "WebP")
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO", "JPEG2000", "PPM", "PSD")
OCR_LANGUAGES = 4
OCR_FIRST = ("chi_sim", "chi_tra", "jpn", "kor")  # English alone makes nothing of these.
TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # From EXIF's numbers to Pillow's.
# Without loss if that is small, as it is for charts and screenshots.
ATTEMPTS = [("PNG", 0), ("JPEG", 85), ("JPEG", 70), ("JPEG", 50), ("JPEG", 25)]


def opened(path: Path, kind: str, folder: Path) -> Any:
    from PIL import Image, ImageFile

    if kind in ("HEIC", "AVIF"):
        if not any(folder.glob("heif*.jpg")):
            output(need("heif-convert", "libheif-examples"), str(path), str(folder / "heif.jpg"))
        path = min(folder.glob("heif*.jpg"), key=lambda each: (len(each.name), each.name))
    Image.MAX_IMAGE_PIXELS = None
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    image = Image.open(path, formats=FORMATS)
    if kind in ("HEIC", "AVIF"):
        image.info.pop("exif", None)  # It has been turned already.
    return image


def orientation(image: Any) -> int:
    """As EXIF has it. Pillow turns a TIFF itself, and looking for a PNG's EXIF would decode it."""
    stated = "exif" in image.info and image.format != "TIFF" and image.getexif().get(0x112)
    return int(stated) if stated in TURNS else 1


def strips(image: Any) -> int:
    """A long screenshot goes in parts, since it cannot be read once it is scaled to fit."""
    width, height = image.size
    is_long = height > max(3 * width, SIDE) and orientation(image) == 1
    return math.ceil(height / max(2 * width, SIDE)) if is_long else 1


def frames(image: Any) -> int:
    return int(image.n_frames) if image.format == "TIFF" else 1


def picture_lines(path: Path, kind: str, folder: Path) -> Iterator[str]:
    count = 1
    if find_spec("PIL"):
        image = opened(path, kind, folder)
        count = frames(image) if frames(image) > 1 else strips(image)
        width, height = image.size[:: -1 if orientation(image) > 4 else 1]
        parts = f", in {count} parts" * (count > 1)
        yield f"[{kind} image, {width} x {height} pixels{parts}]"
    yield from map(Picture, range(1, min(count, MAX_PARTS) + 1))


def is_opaque(image: Any) -> bool:
    if image.mode == "RGBA":
        return bool(image.getextrema()[3][0] == 255)
    return image.mode in ("RGB", "L", "P") and "transparency" not in image.info


def plain(image: Any) -> Any:
    """In grey or RGB, with white behind what is transparent."""
    from PIL import Image

    if image.mode[0] in "IF":
        image = image.convert("F")
        scale = 255 / (image.getextrema()[1] or 1)
        return image.point(lambda value: value * scale).convert("L")
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        white = Image.new("RGB", image.size, "white")
        white.paste(image, mask=image)
        return white
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def encoded(image: Any, attempts: list[tuple[str, int]]) -> bytes:
    for form, quality in attempts:
        data = io.BytesIO()
        image.save(data, form, quality=quality, icc_profile=None, exif=b"")
        if data.tell() <= WANTED_BYTES:
            break
    return data.getvalue()


def picture(path: Path, kind: str, number: int, side: int, folder: Path, sent: bool) -> bytes:
    """Part `number` of an image, upright and within `side`; and small, if it is to be `sent`."""
    size = path.stat().st_size
    if not find_spec("PIL"):
        if kind in TAKEN and (size <= MAX_BYTES or not sent):
            return path.read_bytes()
        raise Unreadable("The box lacks Pillow (python3-pil), which converts it.")
    from PIL import Image

    image = opened(path, kind, folder)
    form, whole, parts = image.format, image.size, strips(image)
    if frames(image) > 1:
        image.seek(number - 1)
        parts = 1
    scale = min(side / max(image.width, image.height / parts), 1)
    image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(f"It has over {MAX_PIXELS // 10**6} million pixels, too many to show.")
    turn = TURNS.get(orientation(image))
    image.load()
    if parts > 1:
        step = image.height / parts
        bottom = min(round(step * (number + 0.03)), image.height)
        image = image.crop((0, round(step * (number - 1)), image.width, bottom))
    if kind == form and kind in TAKEN[:2] and turn is None and size <= WANTED_BYTES:
        data = path.read_bytes()
        ends = data.endswith((b"\xff\xd9", b"IEND\xaeB`\x82"))
        fits = image.size == whole and min(whole) >= MIN_SIDE and max(whole) <= side
        if ends and fits and is_opaque(image):
            return data
    image = image if image.mode in ("RGB", "RGBA", "L") else plain(image)
    image.thumbnail((side, side), Image.LANCZOS)
    image = plain(image if turn is None else image.transpose(turn))
    if min(image.size) < MIN_SIDE:
        padded = Image.new(image.mode, [max(each, MIN_SIDE) for each in image.size], "white")
        padded.paste(image)
        image = padded
    return encoded(image, ATTEMPTS[form in ("JPEG", "MPO") :] if sent else ATTEMPTS[:1])


def text_in(data: bytes, folder: Path) -> str:
    if not shutil.which("tesseract"):
        return "[You cannot be shown images, and the box lacks tesseract to read the text in one.]"
    (folder / "ocr").write_bytes(data)
    os.environ["OMP_THREAD_LIMIT"] = "1"
    installed = output("tesseract", "--list-langs").split("\n")[1:]
    others = [name for name in installed if name not in ("eng", "osd") and "_vert" not in name]
    others.sort(key=lambda name: name not in OCR_FIRST)
    languages = others[: OCR_LANGUAGES - 1] + ["eng"] * ("eng" in installed)
    text = output("tesseract", str(folder / "ocr"), "-", "-l", "+".join(languages))
    lines = [line for line in text.splitlines() if line.strip()]
    found = "Its text, by OCR:" if lines else "OCR finds no text in this one."
    return "\n".join([f"[You cannot be shown images. {found}]", *lines])
