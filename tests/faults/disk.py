"""A small real disk, in a mount namespace of this process's own."""

import ctypes
import os
from contextlib import contextmanager, suppress
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_REC, MS_PRIVATE = 0x4000, 0x40000
PR_SET_CHILD_SUBREAPER = 36

libc = ctypes.CDLL(None, use_errno=True)


def call(name, *arguments):
    if getattr(libc, name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def stand_apart():
    """Gives this process, which must have one thread, its own mounts and its orphans."""
    uid, gid = os.geteuid(), os.getegid()
    call("unshare", CLONE_NEWNS | (CLONE_NEWUSER if uid else 0))
    maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    for name, text in maps.items() if uid else ():
        Path("/proc/self", name).write_text(text)
    call("mount", None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None)
    call("prctl", PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


@contextmanager
def mounted(folder):
    folder.mkdir()
    call("mount", b"tmpfs", bytes(folder), b"tmpfs", ctypes.c_ulong(0), b"size=4m,mode=755")
    try:
        yield
    finally:
        call("umount2", bytes(folder), 2)  # MNT_DETACH


def fill(folder):
    with open(folder / "ballast", "wb", buffering=0) as ballast, suppress(OSError):
        while True:
            ballast.write(bytes(1 << 20))


def relieve(folder):
    (folder / "ballast").unlink(missing_ok=True)
