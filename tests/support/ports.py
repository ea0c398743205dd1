"""Ports for servers that start later, or start again."""

import socket
import weakref


def port_for(owner):
    """A port of 127.0.0.1 that the kernel gives to nobody else for as long as `owner` lives.

    The socket that holds it is bound and does not listen. So a server with SO_REUSEADDR can listen
    there, and connections are refused while none does.
    """
    holder = socket.socket()
    weakref.finalize(owner, holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]
