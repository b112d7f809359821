import os
import socket
import subprocess
from pathlib import Path

from conftest import BIN

UNITS = Path(__file__).parents[2] / "deploy/systemd"


def test_systemd_accepts_the_units(tmp_path):
    for unit in UNITS.glob("*.service"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/local/bin", str(BIN)))
    for unit in UNITS.glob("*.service"):
        said = subprocess.run(["systemd-analyze", "verify", tmp_path / unit.name], capture_output=True, text=True)
        assert (said.returncode, said.stderr) == (0, "")


def test_the_shipped_configurations_start_and_say_that_they_are_ready(serve, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0writ-test-{os.getpid()}")
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@writ-test-{os.getpid()}")
        server = serve("--config", UNITS / "writ.yaml")
        assert systemd.recv(100) == b"READY=1"
        flags = ["--config", UNITS / "worker.yaml", "--join", server.url, "--data", tmp_path / "worker"]
        worker = subprocess.Popen([BIN / "writ", "worker", *flags], env={**os.environ, "WRIT_JOIN_TOKEN": server.writ("workers", "token")})
        try:
            assert systemd.recv(100) == b"READY=1"
            assert "worker-1" in server.writ("workers", "list")
        finally:
            worker.terminate()
            worker.wait(60)


def test_bash_completes_commands_flags_and_the_servers_names(serve):
    server = serve()
    sandbox = server.writ("sandbox", "create")
    script = """
        . /usr/share/bash-completion/bash_completion; . <(writ completion bash)
        COMP_LINE=$1 COMP_POINT=${#1}; read -ra COMP_WORDS <<<"$1"; [[ $1 != *' ' ]] || COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); __start_writ 2>/dev/null; echo "${COMPREPLY[@]}"
    """
    for line, wanted in {
        "writ back": "backup",
        "writ serve --retain-e": "--retain-export",
        "writ sandbox pause ": sandbox,
        "writ exec sb": sandbox,
        "writ policy delete op": "open",
        "writ workers drain ": "local",
    }.items():
        offered = subprocess.run(["bash", "-c", script, "bash", line], env=server.environment, capture_output=True, text=True)
        assert offered.stdout.strip() == wanted, line
