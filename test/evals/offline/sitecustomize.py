"""Keeps the frameworks under test on loopback, whatever they would like to download or report."""

import sys


def refuse_other_hosts(event: str, arguments: tuple[object, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "127.0.0.1", b"127.0.0.1", "localhost"):
        raise OSError(f"these tests stay on loopback, which {host!r} is not")


sys.addaudithook(refuse_other_hosts)
