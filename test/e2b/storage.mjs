import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { create, e2b, output } from './harness.mjs'

const { Secret, Volume } = e2b

describe('storage', () => {
  test('a volume is shared with sandboxes, and outlasts them', async (t) => {
    const volume = await Volume.create('shared')
    assert.equal((await volume.makeDir('/d', { uid: 1000, gid: 1000 })).type, 'directory')
    assert.equal((await volume.writeFile('/d/in', 'from outside')).size, 12)
    const sandbox = await create(t, { volumeMounts: { '/mnt/data': volume } })
    assert.deepEqual((await sandbox.getInfo()).volumeMounts, [{ name: 'shared', path: '/mnt/data' }])
    assert.equal(await output(sandbox, 'cd /mnt/data/d; echo inside >out; ln -s /etc/passwd link; cat in'), 'from outside')
    await sandbox.kill()

    const again = await Volume.connect(volume.volumeId)
    assert.equal(await again.readFile('/d/out'), 'inside\n')
    await assert.rejects(again.readFile('/d/link'), e2b.VolumeError)
    assert.deepEqual((await again.list('/d')).map((entry) => entry.name), ['in', 'link', 'out'])
    assert.equal((await again.updateMetadata('/d/in', { mode: 0o600 })).mode, 0o600)
    await again.remove('/d')
    assert.equal(await again.exists('/d'), false)
    await assert.rejects(again.readFile('/d/in'), e2b.VolumePathNotFoundError)
    assert.ok((await Volume.list()).some(({ name }) => name === 'shared'))
    assert.deepEqual([await Volume.destroy(volume.volumeId), await Volume.destroy(volume.volumeId)], [true, false])
    await assert.rejects(Volume.connect(volume.volumeId), e2b.VolumeNotFoundError)
  })

  test('a secret has versions, and is never shown', async () => {
    const made = await Secret.create('token', 'first-value', { metadata: { for: 'tests' } })
    await assert.rejects(Secret.create('token', 'again'), e2b.SecretError)
    const updated = await Secret.update(made.secretId, 'second-value')
    assert.deepEqual([made.version, updated.version, updated.metadata], [1, 2, { for: 'tests' }])
    const all = await Secret.list().nextItems()
    assert.deepEqual(all.map(({ name }) => name).sort(), ['api', 'token'])
    assert.doesNotMatch(JSON.stringify(all), /-value/)
    assert.deepEqual([await Secret.destroy('token'), await Secret.destroy('token'), await Secret.exists('token')], [true, false, false])
    await assert.rejects(Secret.update('token', 'x'), e2b.SecretNotFoundError)
  })
})
