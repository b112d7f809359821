import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { create, e2b, keep, newest, output, until } from './harness.mjs'

const { Sandbox } = e2b

async function listed(options) {
  const found = []
  for (const pages = Sandbox.list(options); pages.hasNext; ) found.push(...(await pages.nextItems()))
  return found.map((info) => info.sandboxId)
}

describe('lifecycle', { concurrency: 2 }, () => {
  test('create, describe, measure and kill', async (t) => {
    const sandbox = await create(t, { metadata: { job: 'a' }, envs: { GREETING: 'hello' }, timeoutMs: 100_000 })
    const info = await sandbox.getInfo()
    assert.deepEqual([info.state, info.templateId, info.metadata, info.lifecycle.onTimeout], ['running', 'base', { job: 'a' }, 'kill'])
    assert.ok(Math.abs(info.endAt - info.startedAt - 100_000) < 5000)
    assert.equal(await output(await Sandbox.connect(sandbox.sandboxId), 'echo $GREETING $E2B_SANDBOX_ID'), `hello ${sandbox.sandboxId}`)
    const [metric] = await sandbox.getMetrics()
    assert.ok(metric.memUsed > 0 && metric.memUsed < metric.memTotal && metric.diskTotal > 0 && metric.cpuCount === 2)

    const running = await sandbox.commands.run('sleep 100', { background: true })
    assert.deepEqual([await sandbox.isRunning(), await sandbox.kill(), await sandbox.kill(), await sandbox.isRunning()], [true, true, false, false])
    const gone = e2b.SandboxNotRunningError ?? e2b.TimeoutError
    await assert.rejects(running.wait(), gone)
    await assert.rejects(sandbox.files.read('a'), gone)
    await assert.rejects(sandbox.files.list('.'), gone)
    await assert.rejects(sandbox.commands.run('true'), e2b.SandboxNotRunningError ?? e2b.SandboxNotFoundError)
    for (const id of [sandbox.sandboxId, 'unknown']) {
      for (const call of ['getInfo', 'connect', 'pause', 'getMetrics', 'createSnapshot', 'fork']) {
        await assert.rejects(Sandbox[call](id), e2b.SandboxNotFoundError, call)
      }
      await assert.rejects(Sandbox.setTimeout(id, 1000), e2b.SandboxNotFoundError)
      await assert.rejects(Sandbox.updateNetwork(id, {}), e2b.SandboxNotFoundError)
    }
    await assert.rejects(Sandbox.create('no-such-template'), { name: 'SandboxError', message: /^404/ })
  })

  test('listing filters and pages', async (t) => {
    const metadata = { 'k 1': 'a&b=%20+é' }
    const ids = [(await create(t, { metadata })).sandboxId, (await create(t, { metadata })).sandboxId]
    assert.deepEqual(await listed({ query: { metadata }, limit: 1 }), ids.toReversed())
    assert.deepEqual(await listed({ query: { metadata: { 'k 1': 'a' } } }), [])
    await Sandbox.pause(ids[0])
    assert.deepEqual(await listed({ query: { metadata, state: ['paused'] } }), [ids[0]])
    assert.deepEqual(await listed({ query: { metadata, state: ['running'] } }), [ids[1]])
  })

  test('a timeout kills, or pauses until the next call', async (t) => {
    const killed = await create(t)
    const paused = await create(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
    await paused.files.write('kept', 'yes')
    await Promise.all([killed.setTimeout(1000), paused.setTimeout(1000)])
    await until(async () => !(await killed.isRunning()) && (await paused.getInfo()).state === 'paused')
    assert.equal(await output(paused, 'cat kept'), 'yes')
  })

  test('a pause keeps processes, unless it keeps only files', async (t) => {
    const sandbox = await create(t)
    const { pid } = await sandbox.commands.run('echo yes >kept; sleep 100', { background: true })
    await until(() => sandbox.files.exists('kept'))
    assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false])
    await sandbox.connect()
    assert.deepEqual((await sandbox.commands.list()).map((process) => process.pid), [pid])
    await sandbox.pause({ keepMemory: false })
    await sandbox.connect()
    assert.deepEqual([await sandbox.commands.list(), await sandbox.files.read('kept')], [[], 'yes\n'])
  })

  test('forks and snapshots are copies', async (t) => {
    const sandbox = await create(t, { envs: { GREETING: 'hello' } })
    await sandbox.files.write('state', 'before')
    const forks = (await sandbox.fork({ count: 2, timeoutMs: 60_000 })).map((fork) => keep(t, fork))
    const { snapshotId } = await sandbox.createSnapshot({ name: 'kept' })
    await forks[0].files.write('state', 'after')
    const restored = keep(t, await Sandbox.create(snapshotId))
    for (const copy of [sandbox, forks[1], restored]) assert.equal(await output(copy, 'echo $GREETING $(cat state)'), 'hello before')
    assert.deepEqual((await sandbox.listSnapshots().nextItems()).map((snapshot) => snapshot.snapshotId), [snapshotId])
    await restored.kill()
    assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false])
  })

  test('an idempotency key makes one sandbox', { skip: !newest && 'this version sends no such key' }, async (t) => {
    const first = await create(t, { idempotencyKey: 'once' })
    assert.equal((await Sandbox.create({ idempotencyKey: 'once' })).sandboxId, first.sandboxId)
    await assert.rejects(Sandbox.create({ idempotencyKey: 'once', metadata: { other: 'yes' } }), /409/)
  })
})
