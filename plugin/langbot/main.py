"""LangBot's plugin class: it starts and stops the package's .so, which the runner relays to."""

import asyncio
import ctypes
import json
import platform
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from langbot_plugin.api.definition.plugin import BasePlugin

PACKAGE = Path(__file__).resolve().parent
JSON_ONLY = 2


class Options(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("size", "flags")),
        *((name, ctypes.c_char_p) for name in ("address", "token")),
    )


class Entry(ctypes.Structure):
    """`cubby_plugin_abi` of <cubby/plugin.h>."""

    _takes = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t)
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("abi_version", "size")),
        ("manifest", ctypes.c_char_p),
        ("start", ctypes.CFUNCTYPE(ctypes.c_void_p, *_takes)),
        ("wait", ctypes.CFUNCTYPE(ctypes.c_int, *_takes)),
        ("stop", ctypes.CFUNCTYPE(None, ctypes.c_void_p)),
    )


def load() -> Entry:
    needs = json.loads((PACKAGE / "cubby-package.json").read_bytes())
    system, machine = platform.system(), platform.machine()
    if (system, machine) != (needs["system"], needs["architecture"]):
        raise OSError(
            f"this package is for {needs['system']} on {needs['architecture']}, but LangBot's "
            f"plugin runtime is on {system} on {machine}: install a package built for it"
        )
    libc, version = platform.libc_ver()
    wanted = [int(part) for part in needs["glibc"].split(".")]
    if libc != "glibc" or [int(part) for part in version.split(".")] < wanted:
        found = f"glibc {version}" if libc == "glibc" else "another C library"
        raise OSError(
            f"this package needs glibc {needs['glibc']} or later, but LangBot's plugin runtime "
            f"has {found}: use LangBot's own image, or build the package on this system"
        )
    return Entry.in_dll(ctypes.CDLL(str(PACKAGE / "lib" / "plugin.so")), "cubby_plugin_entry")


class CubbyPlugin(BasePlugin):
    @asynccontextmanager
    async def running(self, address: str, token: str) -> AsyncIterator[None]:
        entry, message = load(), ctypes.create_string_buffer(1024)
        options = Options(ctypes.sizeof(Options), JSON_ONLY, address.encode(), token.encode())
        if not (instance := entry.start(ctypes.byref(options), message, len(message))):
            raise OSError(message.value.decode(errors="replace"))
        try:
            yield
        finally:
            entry.stop(instance)
            if await asyncio.to_thread(entry.wait, instance, message, len(message)):
                print(message.value.decode(errors="replace"), file=sys.stderr)
