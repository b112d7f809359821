import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { agent, create, e2b, inside, stranger } from './harness.mjs'

const { Sandbox, Secret, Volume } = e2b

describe('access', () => {
  test('a wrong key', async () => {
    await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(40)}` }), e2b.AuthenticationError)
  })

  test('another tenant finds nothing, and neither does another key', async (t) => {
    const sandbox = await create(t)
    const { snapshotId } = await sandbox.createSnapshot()
    for (const other of [stranger, agent]) {
      for (const call of ['connect', 'getInfo', 'pause', 'fork', 'createSnapshot', 'getMetrics']) {
        await assert.rejects(Sandbox[call](sandbox.sandboxId, other), e2b.SandboxNotFoundError, call)
      }
      assert.deepEqual([await Sandbox.kill(sandbox.sandboxId, other), await Sandbox.deleteSnapshot(snapshotId, other)], [false, false])
      assert.deepEqual(await Sandbox.list(other).nextItems(), [])
      await assert.rejects(Sandbox.create(snapshotId, other), /404/)
    }
    assert.deepEqual([await Volume.list(stranger), await Secret.exists('api', stranger)], [[], false])
    await assert.rejects(Sandbox.create({ ...stranger, volumeMounts: { '/mnt/a': 'kernels' } }), /404/)
    await assert.rejects(Secret.update('api', 'x', agent), /403/)
    assert.equal(await sandbox.isRunning(), true)
  })

  test("a token is good for its own sandbox or volume, and a port's is not for commands", async (t) => {
    const [mine, theirs] = [await create(t), await create(t, stranger)]
    const read = async (token) => (await inside(mine, 49983, '/files?path=/etc/passwd', { 'X-Access-Token': token })).status
    assert.equal(await read(mine.envdAccessToken), 200)
    for (const token of ['', 'wrong', theirs.envdAccessToken, mine.trafficAccessToken, process.env.E2B_API_KEY]) assert.equal(await read(token), 401)
    const forged = new Sandbox({ sandboxId: mine.sandboxId, sandboxDomain: mine.sandboxDomain, envdVersion: '0.6.4', envdAccessToken: theirs.envdAccessToken })
    await assert.rejects(forged.commands.run('true'), e2b.AuthenticationError)
    await assert.rejects(forged.files.list('/'), e2b.AuthenticationError)

    for (const headers of [{}, { 'E2B-Traffic-Access-Token': theirs.trafficAccessToken }]) assert.equal((await inside(mine, 49999, '/contexts', headers)).status, 401)
    const cell = await inside(mine, 49999, '/execute', { 'E2B-Traffic-Access-Token': mine.trafficAccessToken }, { method: 'POST', body: '{"code": "1"}' })
    assert.equal(cell.status, 401)

    const [{ volumeId }] = await Volume.list()
    const { token } = await Volume.create('theirs', stranger)
    await assert.rejects(new Volume(volumeId, 'kernels', token).list('/'), e2b.AuthenticationError)
  })
})
