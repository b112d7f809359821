"""The drivers' capabilities, built and as strings, must mean what they mean to `writ --allow`."""

import json
from decimal import Decimal

import pytest
from conftest import Server

import writ

CELL = writ.box([-1, -1, 0], [1, 1, 1.5])


@pytest.mark.parametrize(
    ("built", "text"),
    [
        (writ.browser("navigate", "a.test/x"), "Browser navigate a.test/x"),
        (
            writ.browser(["navigate", "submit"], ["a.test/x", "b.test/**"], subresources="c.test/**"),
            'browser submit,navigate a.test/x b.test/** subresources=["c.test/**"]',
        ),
        (writ.desktop("screenshot", "*"), "desktop screenshot *"),
        (
            writ.desktop(["pointer", "keyboard"], ["a", "b"], region=(0, 1, 2, 3)),
            'desktop pointer,keyboard a,b region={"x":0,"y":1,"width":2,"height":3}',
        ),
        (
            writ.robot("ur5e", [CELL], max_speed=0.25, max_force=40, keep_out=[writ.box([0, 0, 0], [0.1, 0.1, 0.1])]),
            f'robot ur5e workspace={json.dumps([CELL])} keep_out=[{{"min":[0,0,0],"max":[0.1,0.1,0.1]}}] '
            "max_speed=0.25 max_force=40",
        ),
    ],
)
def test_every_form_is_one_capability(server: Server, sandbox: writ.Sandbox, built: writ.Capability, text: str) -> None:
    answer = server.cli("step", "open", sandbox.id, "--allow", text, "--json")
    expected = json.loads(answer.stdout, parse_float=Decimal)["error"]["needs"]
    for allow in (built, text, writ.format_allow(expected[0])):
        with pytest.raises(writ.StepRefused) as refused:
            sandbox.open_step("drive", allow=allow)
        assert refused.value.needs == expected


@pytest.mark.parametrize("text", ["desktop pointer", "desktop pointer a b", "browser navigate", "robot", "robot a b"])
def test_a_bad_string_is_bad_on_the_command_line_too(server: Server, sandbox: writ.Sandbox, text: str) -> None:
    assert server.cli("step", "open", sandbox.id, "--allow", text).stderr.startswith("writ: --allow")
    with pytest.raises(ValueError, match=r"^'"):
        writ.parse_allow(text)
