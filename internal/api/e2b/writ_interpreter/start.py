"""Unpacks this package from standard input, and leaves the interpreter running unless it is already."""

import fcntl
import importlib
import importlib.util
import json
import os
import socket
import sys
from pathlib import Path

if importlib.util.find_spec("ipykernel") is None:
    sys.exit(
        f"{sys.executable} cannot import ipykernel. Install it with `python3 -m pip install ipykernel`, and pandas and "
        "matplotlib if wanted: in the sandbox, in its template or, for the template base, under the server's /usr"
    )

# No step sees standing's /dev/shm, whatever files it is granted.
state = Path(f"/dev/shm/writ-interpreter-{os.getuid()}")
state.mkdir(mode=0o700, exist_ok=True)
lock = os.open(state / "lock", os.O_CREAT | os.O_WRONLY)
fcntl.flock(lock, fcntl.LOCK_EX)
address = str(state / "socket")
if socket.socket(socket.AF_UNIX).connect_ex(address) == 0:
    sys.exit(0)

package = state / "writ_interpreter"
package.mkdir(exist_ok=True)
for name, source in json.load(sys.stdin).items():
    (package / name).write_text(source)
sys.path[0] = str(state)
server = importlib.import_module("writ_interpreter.server")

Path(address).unlink(missing_ok=True)
listener = socket.socket(socket.AF_UNIX)
listener.bind(address)
listener.listen(256)
os.close(lock)
if os.fork():
    os._exit(0)
os.setsid()
for stream in range(3):
    os.dup2(os.open(os.devnull, os.O_RDWR), stream)
server.run(listener)
