import assert from 'node:assert/strict'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { test } from 'node:test'

import { agent, e2b, keep, output } from './harness.mjs'

const { Sandbox, Template, waitForFile } = e2b

test('a template is built, tagged and started warm', async (t) => {
  const files = await mkdtemp(`${tmpdir()}/template-`)
  t.after(() => rm(files, { recursive: true }))
  await writeFile(`${files}/word`, 'copied')
  const template = Template({ fileContextPath: files })
    .fromBaseImage()
    .setEnvs({ WHO: 'built' })
    .setWorkdir('/home/user/app')
    .copy('word', '.')
    .runCmd('echo "$WHO and logged" | tee made')
    .setStartCmd('hostname >/tmp/started; sleep 1000', waitForFile('/tmp/started'))
  const log = []
  await Template.build(template, 'web:v1', { onBuildLogs: (entry) => log.push(entry.message) })
  assert.ok(log.includes('built and logged'), log.join('\n'))
  assert.deepEqual((await Template.assignTags('web:v1', 'stable')).tags, ['stable'])
  assert.deepEqual([await Template.exists('web'), await Template.exists('absent')], [true, false])

  const sandbox = keep(t, await Sandbox.create('web:stable'))
  assert.equal(await output(sandbox, 'cat made word'), 'built and logged\ncopied')
  assert.notEqual(await output(sandbox, 'cat /tmp/started'), await output(sandbox, 'hostname'))
})

test('a failed step fails the build, and an agent builds nothing', async () => {
  await assert.rejects(Template.build(Template().fromBaseImage().runCmd('exit 3'), 'broken'), /exit status 3/)
  await assert.rejects(Template.build(Template().fromBaseImage(), 'theirs', agent), /may not write templates/)
})
