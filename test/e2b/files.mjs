import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { buffer } from 'node:stream/consumers'
import { after, before, describe, test } from 'node:test'
import { e2b, output, until } from './harness.mjs'

describe('files', () => {
  let sandbox, files
  before(async () => ({ files } = sandbox = await e2b.Sandbox.create()))
  after(() => sandbox.kill())

  test('text, several at once, and nothing', async () => {
    const written = await files.write('a/b c.txt', 'é')
    assert.deepEqual([written.name, written.path, written.type], ['b c.txt', '/home/user/a/b c.txt', 'file'])
    assert.equal(await files.read('~/a/b c.txt'), 'é')
    const names = ['/tmp/deep/er/1', '/tmp/"quoted" é', '/tmp/back\\slash', '/tmp/a;b=c%20']
    assert.deepEqual((await files.write(names.map((path) => ({ path, data: '' })))).map((file) => file.path), names)
    assert.equal(await files.read(names[1]), '')
    assert.equal((await files.read(names[1], { format: 'bytes' })).length, 0)
  })

  test('streams, gzip and metadata', async () => {
    const data = randomBytes(3 << 20)
    await files.write('streamed', new Blob([data]).stream())
    assert.ok(data.equals(await buffer(await files.read('streamed', { format: 'stream' }))))
    const written = await files.write('zipped', new Blob([data]), { gzip: true, metadata: { Owner: 'me' } })
    assert.ok(data.equals(await files.read('zipped', { format: 'bytes', gzip: true })))
    assert.deepEqual([written.metadata, (await files.getInfo('zipped')).metadata], [{ owner: 'me' }, { owner: 'me' }])
  })

  test('directories and entries', async () => {
    assert.deepEqual([await files.makeDir('d/e'), await files.makeDir('d/e')], [true, false])
    await files.write('d/e/f', 'four')
    const info = await files.rename('d/e/f', 'd/g/h')
    assert.deepEqual([info.type, info.size, info.mode, info.permissions, info.owner, info.group], ['file', 4, 0o644, '-rw-r--r--', 'user', 'user'])
    assert.ok(Math.abs(info.modifiedTime - Date.now()) < 60_000)
    assert.deepEqual((await files.list('d', { depth: 2 })).map((entry) => `${entry.type} ${entry.name}`), ['dir e', 'dir g', 'file h'])
    await output(sandbox, 'ln -s d/g/h link')
    assert.equal((await files.getInfo('link')).symlinkTarget, '/home/user/d/g/h')
    await files.remove('d')
    await files.remove('d')
    assert.equal(await files.exists('d'), false)
    await files.write('/etc/mine', 'x', { user: 'root' })
    assert.equal((await files.getInfo('/etc/mine')).owner, 'root')
  })

  test('errors', async () => {
    for (const call of ['read', 'list', 'getInfo']) await assert.rejects(files[call]('missing'), e2b.FileNotFoundError, call)
    await assert.rejects(files.rename('missing', 'other'), e2b.FileNotFoundError)
    await assert.rejects(files.watchDir('missing', () => {}), e2b.FileNotFoundError)
    await assert.rejects(files.read('/tmp'), e2b.InvalidArgumentError)
    await assert.rejects(files.write('/tmp', 'x'), e2b.InvalidArgumentError)
    for (const call of ['list', 'makeDir']) await assert.rejects(files[call]('/etc/passwd'), e2b.InvalidArgumentError, call)
    await assert.rejects(files.watchDir('/etc/passwd', () => {}), e2b.InvalidArgumentError)
    for (const call of ['read', 'getInfo']) await assert.rejects(files[call]('/etc/passwd', { user: 'missing' }), e2b.AuthenticationError, call)
  })

  test('a watcher', async () => {
    await files.makeDir('watched/below')
    const events = []
    const watcher = await files.watchDir('watched', (event) => events.push(event), { recursive: true, includeEntry: true })
    const seen = (type) => events.find((event) => event.type === type && event.name === 'below/a')
    await files.write('watched/below/a', 'x')
    await until(() => seen('create') && seen('write'))
    assert.equal(seen('write').entry.path, '/home/user/watched/below/a')
    await files.remove('watched/below/a')
    await until(() => seen('remove'))
    await watcher.stop()
    const ended = await new Promise((onExit) => files.watchDir('watched', () => {}, { timeoutMs: 300, onExit }))
    assert.ok(ended instanceof e2b.TimeoutError)
  })

  test('a signed URL is good for one path and one way, until it expires', async () => {
    const body = new FormData()
    body.append('file', new Blob(['signed']), '/tmp/elsewhere')
    assert.equal((await fetch(await sandbox.uploadUrl('a b', { useSignatureExpiration: 60 }), { method: 'POST', body })).status, 200)
    const url = await sandbox.downloadUrl('a b')
    assert.equal(await (await fetch(url)).text(), 'signed')
    assert.equal((await fetch(url, { method: 'POST', body })).status, 401)
    for (const wrong of [url.replace('a+b', 'other'), `${url}&username=root`, url.replace(/&signature=.*/, '')]) assert.equal((await fetch(wrong)).status, 401)
    const late = await fetch(await sandbox.downloadUrl('a b', { useSignatureExpiration: -10 }))
    assert.deepEqual([late.status, await late.json()], [401, { code: 401, message: 'signature is already expired' }])
  })
})
