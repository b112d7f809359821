"""The blocking client is generated from this one, so these tests are about what only this one does."""

import asyncio
from collections.abc import AsyncIterator

import pytest
from conftest import Server

import writ

pytestmark = pytest.mark.anyio

GET_INVOICE = ["curl", "-sSf", "https://billing.internal/invoices/42"]


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture
async def box(server: Server) -> AsyncIterator[writ.AsyncSandbox]:
    async with writ.AsyncClient(server.url, server.agent_key) as client, await client.create_sandbox() as sandbox:
        yield sandbox


async def test_concurrent_steps_keep_their_own_authority(box: writ.AsyncSandbox) -> None:
    async with box.step("fetch", allow=["GET billing.internal/invoices/*"]) as fetch, box.step("bare") as bare:
        got, denied = await asyncio.gather(fetch.exec(GET_INVOICE), bare.exec(GET_INVOICE), return_exceptions=True)
    assert got.stdout == "GET /invoices/42"
    assert denied.allow == ["GET billing.internal/invoices/42"]


async def test_streams_and_files(box: writ.AsyncSandbox) -> None:
    async def pieces() -> AsyncIterator[bytes]:
        yield b"a"
        yield b"b"

    async with box.step("copy", allow=["write /work"]) as step:
        async with step.files.watch("/work") as changes:
            await step.files.write("/work/in", pieces())
            assert (await anext(changes)).type == "create"
        async with step.stream(["cat", "/work/in"]) as stream:
            assert [piece.data async for piece in stream] == [b"ab"]
        assert (await (await step.start(["cat", "/work/in"])).wait()).stdout == "ab"


async def test_cancelling_closes_an_open_step_and_withdraws_a_pending_one(box: writ.AsyncSandbox, admin: writ.Client) -> None:
    began = asyncio.Event()

    async def sleep() -> None:
        async with box.step("sleep") as step, step.stream(["sleep", "60"]) as stream:
            began.set()
            await anext(stream)

    async def refund() -> None:
        async with box.step("refund", allow=["POST billing.internal/refunds"], escalate="why"):
            pytest.fail("the block ran")

    tasks = [asyncio.create_task(refund()), asyncio.create_task(sleep())]
    assert await asyncio.to_thread(admin.escalations, 30)
    await began.wait()
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert {step.info.state for step in await box.steps()} <= {"closed", "denied"}
