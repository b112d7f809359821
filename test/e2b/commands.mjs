import assert from 'node:assert/strict'
import { after, before, describe, test } from 'node:test'
import { agent, as, create, e2b, getting, newest, output, until, writ } from './harness.mjs'

const bytes = (text) => new TextEncoder().encode(text)

describe('commands', () => {
  let sandbox, commands
  before(async () => ({ commands } = sandbox = await e2b.Sandbox.create()))
  after(() => sandbox.kill())

  test('output, status, user, directory and variables', async () => {
    assert.equal(await output(sandbox, 'echo $(whoami) $PWD'), 'user /home/user')
    assert.equal(await output(sandbox, 'echo $(whoami) $PWD $A', { user: 'root', cwd: '/tmp', envs: { A: 'é' } }), 'root /tmp é')
    assert.equal((await output(sandbox, 'yes é | head -n 1000000')).length, 1_999_999)
    await assert.rejects(commands.run('echo out; echo err >&2; exit 3'), { name: 'CommandExitError', exitCode: 3, stdout: 'out\n', stderr: 'err\n' })
    await assert.rejects(commands.run('true', { cwd: '/missing' }), e2b.InvalidArgumentError)
    await assert.rejects(commands.run('true', { user: 'missing' }), e2b.AuthenticationError)
  })

  test('a timeout kills', async () => {
    await assert.rejects(commands.run('sleep 100', { timeoutMs: 300 }), e2b.TimeoutError)
    await until(async () => (await commands.list()).length === 0)
  })

  test('input, and reconnecting', async () => {
    const first = await commands.run('cat', { background: true, stdin: true })
    await first.disconnect()
    const second = await commands.connect(first.pid)
    await commands.sendStdin(first.pid, 'one ')
    if (newest) {
      const stream = commands.streamInput(first.pid)
      await stream.send('two')
      await stream.close()
    }
    await commands.closeStdin(first.pid)
    assert.equal((await second.wait()).stdout, newest ? 'one two' : 'one ')
  })

  test('listing and killing', async () => {
    const running = await commands.run('sleep 100', { background: true, envs: { A: 'b' } })
    const [listed] = await commands.list()
    assert.deepEqual([listed.pid, listed.cmd, listed.args], [running.pid, '/bin/bash', ['-l', '-c', 'sleep 100']])
    assert.equal(await running.kill(), true)
    await assert.rejects(running.wait(), { exitCode: -1 })
    assert.equal(await commands.kill(running.pid), false)
    await assert.rejects(commands.connect(99999), e2b.NotFoundError)
    await assert.rejects(commands.sendStdin(99999, 'x'), e2b.NotFoundError)
  })

  test('a terminal', async () => {
    let screen = ''
    const onData = (data) => (screen += Buffer.from(data))
    const first = await sandbox.pty.create({ cols: 80, rows: 24, onData })
    await sandbox.pty.sendInput(first.pid, bytes('stty size\n'))
    await until(() => screen.includes('24 80'))
    await first.disconnect()
    const second = await sandbox.pty.connect(first.pid, { onData })
    await sandbox.pty.resize(first.pid, { cols: 100, rows: 30 })
    await sandbox.pty.sendInput(first.pid, bytes('stty size; exit 0\n'))
    await second.wait()
    assert.match(screen, /30 100/)
    assert.equal(await sandbox.pty.kill(first.pid), false)
  })

  test('WRIT_STEP makes a command a step', async (t) => {
    const guarded = await create(t, agent)
    const fetching = (options) => output(guarded, 'curl -s http://api.test/', options)
    assert.doesNotMatch(await fetching(), /kept-outside/)
    assert.match(await fetching(as(getting('api.test'))), /Bearer kept-outside/)
    await assert.rejects(fetching(as(getting('elsewhere.test'))), { name: 'SandboxError', message: /elsewhere\.test/ })
    await assert.rejects(fetching(as('{"step": "a", "unknown": 1}')), e2b.InvalidArgumentError)
    await assert.rejects(fetching(as('')), e2b.InvalidArgumentError)

    const { id } = await writ('POST', `/v1/sandboxes/${guarded.sandboxId}/steps`, getting('api.test'))
    assert.match(await fetching(as(id)), /Bearer kept-outside/)
    await assert.rejects(commands.run('true', as(id)), e2b.NotFoundError)
    await writ('POST', `/v1/steps/${id}/close`)
    await assert.rejects(fetching(as(id)), /closed/)
  })
})
