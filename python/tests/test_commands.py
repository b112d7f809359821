import hashlib
import time
from types import MappingProxyType

import pytest

import writ


def test_arguments_stay_text_and_a_string_is_a_shell_line(plain: writ.Sandbox) -> None:
    assert plain.exec(["echo", "$HOME; é"]).stdout == "$HOME; é\n"
    result = plain.exec('cat; echo "$V $PWD" >&2; exit 3', stdin="in", env=MappingProxyType({"V": "v"}), cwd="/usr")
    assert (result.exit_code, result.stdout, result.stderr) == (3, "in", "v /usr\n")


def test_check_raises_for_a_failure(plain: writ.Sandbox) -> None:
    with pytest.raises(writ.CommandFailed, match=r"exited with 2.*oops"):
        plain.exec("echo oops >&2; exit 2", check=True)
    with pytest.raises(writ.CommandFailed, match="timed out") as caught:
        plain.exec(["sleep", "60"], timeout_seconds=0.2, check=True)
    assert caught.value.result.timed_out


def test_a_misspelt_option_is_an_error(plain: writ.Sandbox) -> None:
    with pytest.raises(writ.WritError, match="timeout"):
        plain.exec(["true"], timeout=1)


def test_a_stream_gives_output_while_the_command_runs(plain: writ.Sandbox) -> None:
    with plain.stream(r"printf '\377'; cat >&2", keep_stdin=True) as stream:
        assert next(stream).data == b"\xff"
        stream.command.write("answer")
        stream.command.close_stdin()
        assert [(piece.stderr, piece.data) for piece in stream] == [(True, b"answer")]
    assert stream.exit.exit_code == 0


def test_leaving_a_stream_kills_its_command(plain: writ.Sandbox) -> None:
    with plain.stream(["sleep", "60"]) as stream:
        pass
    assert stream.command.wait().exit_code == 137


def test_a_background_command_takes_much_input(plain: writ.Sandbox) -> None:
    data = bytes(range(256)) * 10_000
    command = plain.start(["sha256sum"], keep_stdin=True)
    command.write(data)
    command.close_stdin()
    result = command.wait(check=True)
    assert (result.stdout.split()[0], result.truncated) == (hashlib.sha256(data).hexdigest(), False)


def test_a_background_command_outlives_its_follower(plain: writ.Sandbox) -> None:
    command = plain.start("echo ready; exec sleep 60")
    with command.follow(offset=2) as stream:
        assert next(stream).data == b"ady\n"
    command.signal("TERM")
    assert command.wait().exit_code == 143


def test_output_that_was_dropped_is_reported(plain: writ.Sandbox) -> None:
    command = plain.start("head -c 3000000 /dev/zero; touch /work/flooded")
    plain.exec("until test -e /work/flooded; do sleep 0.05; done", timeout_seconds=20, check=True)
    assert command.wait().truncated


def test_files(plain: writ.Sandbox) -> None:
    files, name = plain.files, "/work/files/a &?#%é.bin"
    assert files.mkdir("/work/files").type == "directory"
    with files.watch("/work/files") as changes:
        files.mkdir("/work/files/sub")
        assert next(changes).path.endswith("sub")
    assert files.write(name, iter([b"\x00", b"\xff"]), mode=0o600).mode == 0o600
    assert files.read(name) == b"\x00\xff"
    files.move(name, "/work/files/b")
    with files.open("/work/files/b") as pieces:
        assert b"".join(pieces) == b"\x00\xff"
    files.as_user("root").write("/work/files/empty", "")
    assert (files.read_text("/work/files/empty"), files.stat("/work/files/empty").uid) == ("", 0)
    assert len(files.list("/work/files").items) == 3
    files.remove("/work/files", recursive=True)
    with pytest.raises(writ.NotFound):
        files.stat("/work/files")


def test_a_port_needs_its_capability(sandbox: writ.Sandbox) -> None:
    serve = ["python3", "-u", "-m", "http.server", "8000", "--bind", "127.0.0.1", "--directory", "/tmp"]
    port = sandbox.port(8000)
    with sandbox.step("closed") as step, step.stream(serve) as stream:
        next(stream)
        with pytest.raises(writ.Denied, match="port 8000"):
            port.request("GET", "/")
    with sandbox.step("serve", allow=["port 8000"]) as step, step.stream(serve) as stream:
        next(stream)
        step.exec("echo hello > '/tmp/a b'", check=True)
        assert port.request("GET", "/a b?x=1").text == "hello\n"
        assert port.request("GET", "/missing").status_code == 404
    assert (port.share().public, port.share(False).public) == (True, False)
    token = port.token(ttl_seconds=60)
    assert token.url.startswith(port.info().url)
    assert token.expires_at.timestamp() <= time.time() + 60
