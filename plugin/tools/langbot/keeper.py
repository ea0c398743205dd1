"""Keeps the shell and Python between LangBot's commands. See session.h.

As a program, it passes the call on its standard input to the keeper, which it starts if need be.
Its argument is the pid of the command that runs it. It prints the result as
langbot_whole_collect() takes it.
"""

from __future__ import annotations

import fcntl
import os
import socket
import sys

KIT = os.path.dirname(os.path.abspath(__file__))


def start(address: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    if os.path.exists(address):
        os.unlink(address)
    listener.bind(address)
    listener.listen()
    if os.fork() > 0:
        listener.close()
        return
    os.setsid()
    os.chdir("/")
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)
    os.closerange(3, listener.fileno())
    sys.path.insert(0, KIT)
    try:
        import jobs

        # Under nsjail, a command is the first process of its own, and takes all others with it.
        jobs.serve(listener, lasts=sys.argv[1] != "1")
    finally:
        os._exit(0)


def ask(call: bytes) -> bytes:
    address = f"{os.environ.get('TMPDIR', '/tmp')}/.{os.path.basename(KIT)}"
    with open(__file__) as lock, socket.socket(socket.AF_UNIX) as line:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if line.connect_ex(address):
            start(address)
            line.connect(address)
        fcntl.flock(lock, fcntl.LOCK_UN)
        line.sendall(call)
        line.shutdown(socket.SHUT_WR)
        return line.makefile("rb").read()


sys.stdout.buffer.write(ask(sys.stdin.buffer.read()))
