"""The bytes that each kind of file begins with. plugin/box/look.py loads this too."""

import re

SIGNATURES = {
    "PDF": rb"(?:\xef\xbb\xbf)?\s*%PDF-",
    "zip archive": rb"PK(?:\x03\x04|\x05\x06)",
    "old or encrypted Office file": rb"\xd0\xcf\x11\xe0",
    "PNG image": rb"\x89PNG",
    "JPEG image": rb"\xff\xd8\xff",
    "GIF image": rb"GIF8[79]a",
    "WebP image": rb"RIFF....WEBP",
    "BMP image": rb"BM....\0\0\0\0",
    "TIFF image": rb"II[*+]\0|MM\0[*+]",
    "AVIF image": rb"....ftypavi[fs]",
    "HEIC image": rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1)",
    "ICO image": rb"\0\0\x01\0[\x01-\x20]\0",
    "JPEG2000 image": rb"\0\0\0\x0cjP  ",
    "PNM image": rb"P[456]\s+[\d#]",
    "MP3 audio": rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "AAC audio": rb"\xff[\xf1\xf9]",
    "WAV audio": rb"R(?:IF[FX]|F64)....WAVE",
    "FLAC audio": rb"fLaC",
    "Ogg audio": rb"OggS",
    "AMR audio": rb"#!AMR",
    "SILK audio": rb".?#!SILK",
    "M4A audio": rb"....ftypM4A",
    "MP4 or MOV video": rb"....ftyp",
    "WebM or MKV video": rb"\x1aE\xdf\xa3",
    "AVI video": rb"RIFF....AVI ",
    "FLV video": rb"FLV\x01",
    "WMV video": rb"0&\xb2u",
    "tar archive": rb".{257}ustar",
    "gzip archive": rb"\x1f\x8b",
    "bzip2 archive": rb"BZh[1-9](?:1AY|\x17rE)",
    "xz archive": rb"\xfd7zXZ",
    "zstd archive": rb"\(\xb5/\xfd",
    "7z archive": rb"7z\xbc\xaf",
    "RAR archive": rb"Rar!\x1a",
    "SQLite database": rb"SQLite format 3\0",
    "Parquet table": rb"PAR1[\0-\x08\x0e-\x1f]",
    "Linux program": rb"\x7fELF",
    "Windows program": rb"MZ.{0,62}\0\0",
}


def signed_kind(head: bytes) -> str:
    """Empty for a file that has no known signature."""
    return next(
        (kind for kind, start in SIGNATURES.items() if re.match(start, head, re.DOTALL)), ""
    )
