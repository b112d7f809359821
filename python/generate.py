"""Writes src/writ/_sync from src/writ/_async. With --check, fails if it is out of date."""

import subprocess
import sys
import tempfile
from pathlib import Path

import unasync

PACKAGE = Path(__file__).resolve().parent / "src" / "writ"
CLASSES = ["Client", "Command", "Connection", "Desktop", "Files", "Port", "Run", "Sandbox", "Step", "Stream", "Workspace"]
NAMES = {f"Async{name}": name for name in CLASSES} | {
    "aclose": "close",
    "aclosing": "closing",
    "aread": "read",
    "aiter_bytes": "iter_bytes",
    "anext": "next",
}


def synchronous(source: Path, target: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        unasync.unasync_files([str(source)], [unasync.Rule(str(source.parent), scratch, NAMES)])
        text = f"# Code generated from _async/{source.name} by generate.py. DO NOT EDIT.\n"
        text += Path(scratch, source.name).read_text()
    for tidy in (["check", "--select", "I", "--fix"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *tidy, "--quiet", "--no-cache", "--stdin-filename", str(target)]
        text = subprocess.run(ruff, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    return text


def main() -> None:
    for source in sorted((PACKAGE / "_async").glob("*.py")):
        target = PACKAGE / "_sync" / source.name
        text = synchronous(source, target)
        if "--check" not in sys.argv:
            target.write_text(text)
        elif not target.exists() or target.read_text() != text:
            sys.exit(f"{target} is out of date: run test/python/run --generate")


if __name__ == "__main__":
    main()
