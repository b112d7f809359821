"""Performs every action that Anthropic's and OpenAI's SDKs define, as their own objects. It takes a sandbox's ID."""

import sys
import time
from typing import get_args

from anthropic.types import ComputerToolUseBlock, ToolUseBlock
from openai.types.responses import ComputerAction

import writ

# A value for each field, inside the app's window. A field that an SDK adds is a KeyError.
FIELDS = {
    "coordinate": [300, 250],
    "start_coordinate": [200, 200],
    "region": [0, 0, 640, 400],
    "text": "shift",
    "repeat": 2,
    "duration": 0,
    "scroll_direction": "down",
    "scroll_amount": 3,
    "x": 300,
    "y": 250,
    "button": "back",
    "keys": ["SHIFT"],
    "path": [{"x": 200, "y": 200}, {"x": 300, "y": 250}],
    "scroll_x": -100,
    "scroll_y": 240,
}


def members(union):
    """Gives the classes of a union, which may be annotated."""
    return (
        [union]
        if isinstance(union, type)
        else [m for part in get_args(union) if get_args(part) or isinstance(part, type) for m in members(part)]
    )


def literal(model, field):
    return get_args(model.model_fields[field].annotation)[0]


def anthropics():
    for block in members(ComputerToolUseBlock):
        given = {name: FIELDS[name] for name in block.model_fields["input"].annotation.model_fields}
        yield block(
            type="tool_use", id="toolu_1", caller={"type": "direct"}, toolset_name="computer", name=literal(block, "name"), input=given
        )
    yield ToolUseBlock(type="tool_use", id="toolu_2", name="computer", input={"action": "left_click", "coordinate": [300, 250]})


def openais():
    for action in members(ComputerAction):
        yield action(type=literal(action, "type"), **{name: FIELDS[name] for name in action.model_fields if name != "type"})


def expect(desktop, keys, buttons):
    deadline = time.monotonic() + 60
    while (got := desktop.windows()[0].title.split()[:4]) != [str(keys)] * 2 + [str(buttons)] * 2:
        assert time.monotonic() < deadline, got
        time.sleep(0.05)


with writ.Client() as client:
    sandbox = client.get_sandbox(sys.argv[1])
    with sandbox.step("sdks", writ.desktop(["launch", "pointer", "keyboard", "screenshot"], "red"), ttl_seconds=600) as step:
        assert step.desktop.launch("red")[0].app == "red"
        step.desktop.act([{"action": "focus", "app": "red"}, {"action": "mouse_move", "coordinate": [300, 250]}])
        results = [step.desktop.act(block) for block in anthropics()]
        assert len(results) == 18
        assert [result.coordinate for result in results if result.coordinate] == [(300, 250)]
        assert sum(result.screenshot is not None for result in results) == 2
        expect(step.desktop, keys=15, buttons=14)

        assert len(actions := list(openais())) == 9
        assert step.desktop.act(actions).screenshot.startswith(b"\x89PNG")
        expect(step.desktop, keys=15 + 11, buttons=14 + 7)
        try:
            step.desktop.launch("green")
            sys.exit("the launch was not denied")
        except writ.Denied as denied:
            assert denied.allow == ["desktop launch green"]
