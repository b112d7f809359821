"""Joins one call's standard streams to the sandbox's interpreter. It starts for each call, so it imports little."""

import _socket
import posix
import select
import sys

NOT_STARTED = 75

link = _socket.socket(_socket.AF_UNIX)
try:
    link.connect(f"/dev/shm/writ-interpreter-{posix.getuid()}/socket")
except (FileNotFoundError, ConnectionRefusedError):
    posix._exit(NOT_STARTED)
# A sandbox that was made from a snapshot has other variables than the interpreter started with.
link.sendall(b"\0".join(name + b"=" + value for name, value in posix.environ.items()).hex().encode() + b"\n")
sources = [0, link.fileno()]
while True:
    if 0 not in select.select(sources, [], [])[0]:
        if not (piece := link.recv(1 << 16)):
            posix._exit(0)
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
    elif piece := posix.read(0, 1 << 16):
        link.sendall(piece)
    else:
        sources.remove(0)
        link.shutdown(_socket.SHUT_WR)
