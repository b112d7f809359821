import socket

import pytest
from conftest import Server

import writ


def test_policies_secrets_and_keys(server: Server, admin: writ.Client, agent: writ.Client) -> None:
    admin.put_policy("mine", {"version": 1, "scope": [{"type": "root"}]})
    assert admin.get_policy("mine").document["scope"] == [{"type": "root"}]
    with pytest.raises(writ.WritError, match="line 2"):
        admin.put_policy("mine", "version: 1\nscpoe: []")
    admin.delete_policy("mine")
    assert "mine" not in [policy.name for policy in admin.policies()]

    assert admin.put_secret("mine", "value") in admin.secrets()
    with pytest.raises(writ.WritError, match="not_permitted"):
        agent.delete_secret("mine")
    admin.delete_secret("mine")
    assert [secret.name for secret in admin.secrets()] == ["billing"]

    key = admin.create_key("gone", "approver")
    assert key.key not in repr(key)
    admin.delete_key(key.id)
    with writ.Client(server.url, key.key) as gone, pytest.raises(writ.WritError, match="unauthenticated"):
        gone.runs()


def test_a_name_cannot_reach_another_route(admin: writ.Client) -> None:
    with pytest.raises(writ.WritError):
        admin.get_policy("../policies/default")
    with pytest.raises(ValueError, match="not a name"):
        admin.get_policy("..")


def test_settings_come_from_the_environment(server: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("WRIT_URL", server.url + "/")
    monkeypatch.setenv("WRIT_KEY", server.admin_key + "\n")
    monkeypatch.setenv("http_proxy", server.billing)
    monkeypatch.setenv("no_proxy", "")
    with writ.Client() as client:
        assert client.get_policy("default").name == "default"
    with pytest.raises(ValueError, match="WRIT_KEY"):
        writ.Client(key="")
    with pytest.raises(ValueError, match="not a URL"):
        writ.Client("localhost:7070")


def test_what_is_not_writ_is_a_writ_error(server: Server) -> None:
    with writ.Client(server.billing, "key") as client, pytest.raises(writ.WritError, match="not an answer of Writ's"):
        client.runs()
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with writ.Client(f"http://127.0.0.1:{silent.getsockname()[1]}", "key") as client, pytest.raises(writ.WritError) as caught:
            client.runs()
    assert caught.value.code == "unreachable"
