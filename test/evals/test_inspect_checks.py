"""Inspect's own checks of a sandbox provider, each as a test, with none expected to fail."""

import subprocess
import sys

import pytest
from inspect_ai.util import SandboxEnvironmentLimits, SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.limits import override_max_exec_output_size

from writ.inspect import Config, WritSandbox

pytestmark = pytest.mark.anyio


async def started(config):
    environments = await WritSandbox.sample_init("checks", config, {})
    yield environments["default"]
    await WritSandbox.sample_cleanup("checks", config, environments, False)


# The checks add users as root, and expect file modes to stop the default user.
@pytest.fixture(scope="module")
async def roomy(admin):
    async for sandbox in started(Config(default=["root", "write /"], user="user")):
        yield sandbox


@pytest.fixture(scope="module")
async def plain(admin):
    async for sandbox in started(None):
        yield sandbox


def test_the_pinned_version_has_the_checks_that_the_manual_counts():
    assert len(self_check.__all__) == 50


def test_inspect_finds_the_provider_with_no_import():
    code = "from inspect_ai.util._sandbox.registry import registry_find_sandboxenv as find; print(find('writ').__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "WritSandbox\n"


@pytest.mark.parametrize("name", self_check.__all__)
async def test_inspects_check(roomy, name):
    await getattr(self_check, name)(roomy)


async def test_with_no_configuration_a_step_has_the_work_directory_alone(plain):
    await plain.write_file("a", "b\r\n")
    assert await plain.read_file("/work/a") == "b\r\n"
    with pytest.raises(PermissionError, match="write /srv"):
        await plain.write_file("/srv/a", "b")
    with pytest.raises(SandboxUserUnsupportedError):
        await plain.exec(["true"], user="root")


async def test_a_models_bad_call_is_a_result(plain):
    for command, cwd in [(["echo", "\0"], None), (["true"], "missing"), (["echo", "x" * (2 << 20)], None)]:
        result = await plain.exec(command, cwd=cwd)
        assert not result.success
        assert result.stderr.startswith("writ: ")
    assert (await plain.exec(["sh", "-c", "exit 126"])).returncode == 126


async def test_input_need_not_be_read(plain):
    for script in ["true", "exec <&-; sleep 0.3", "exec 3<&0; sleep 1000 <&3 >/dev/null 2>&1 &"]:
        assert (await plain.exec(["sh", "-c", script], input=b"x" * (3 << 20))).success


async def test_only_the_end_of_long_output_is_kept(plain):
    with override_max_exec_output_size(1000):
        output = (await plain.exec(["seq", "100000"])).stdout
        assert len(output) == SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
    assert output.endswith("99999\n100000\n")
