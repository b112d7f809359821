"""The strings of `allow` must mean what they mean to `writ --allow`."""

import json
from collections.abc import Iterator
from decimal import Decimal

import pytest
from conftest import Server

import writ


@pytest.fixture(scope="module")
def empty(admin: writ.Client) -> Iterator[writ.Sandbox]:
    """Refuses everything, and so answers with the canonical form of what was asked for."""
    admin.put_policy("empty", {"version": 1})
    with admin.create_sandbox(policy="empty") as sandbox:
        yield sandbox


@pytest.mark.parametrize(
    "text",
    [
        "GET a.test",
        "GET a.test/",
        "get,POST HTTPS://A.test:8443,80/x/* /y/**",
        "GET *.a.test:*/x",
        "GET [2001:db8::1]/x",
        'POST a.test/r json={"/amount":{"max":0.10000000000000000001},"/b c=":{"in":["x y=1",true]}} max_requests=3',
        'GET a.test/q query={"q":"any"}  max_bytes_out= 10',
        "GET a.test/q query={}",
        "TCP [2001:db8::1]:5432 max_requests=1",
        'mcp https://A.test b,a args={"repo":"any"}',
        "mcp a.test:8443/v1/mcp /v2 *",
        "port 80,8080",
        "port *",
        "  Write  /work/a b=c",
        "read /work",
        "root",
    ],
)
def test_a_string_means_the_same_as_on_the_command_line(server: Server, empty: writ.Sandbox, text: str) -> None:
    answer = server.cli("step", "open", empty.id, "--allow", text, "--json")
    expected = json.loads(answer.stdout, parse_float=Decimal)["error"]["needs"]
    with pytest.raises(writ.StepRefused) as parsed:
        empty.open_step("parsed", allow=[text])
    with pytest.raises(writ.StepRefused) as formatted:
        empty.open_step("formatted", allow=parsed.value.allow)
    assert parsed.value.needs == formatted.value.needs == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a.test",
        "root /",
        "write",
        "GET a.test /x",
        "tcp a.test:80 x",
        "tcp 2001:db8::1",
        "mcp a.test",
        "port 8_0",
        "GET a.test/ max_request=1",
        "GET a.test/ max_requests=1 max_requests=2",
        "GET a.test/ json=null",
        "GET a.test/ json={",
    ],
)
def test_a_bad_string_is_bad_on_the_command_line_too(server: Server, empty: writ.Sandbox, text: str) -> None:
    assert server.cli("step", "open", empty.id, "--allow", text).stderr.startswith("writ: --allow")
    with pytest.raises(ValueError, match=r"^'"):
        writ.parse_allow(text)
