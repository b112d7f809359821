import assert from 'node:assert/strict'
import { after, before, describe, test } from 'node:test'
import { agent, as, create, getting, interpreter, keep, ledger, newest, output, until, writ } from './harness.mjs'

const { NotFoundError, Sandbox, TimeoutError } = interpreter

describe('code interpreter', () => {
  let sandbox
  const run = (code, options) => sandbox.runCode(code, options)
  async function value(code, options) {
    const { error, text } = await run(code, options)
    assert.equal(error, undefined)
    return text
  }
  before(async () => {
    sandbox = await Sandbox.create({ ...agent, volumeMounts: { '/mnt/kernels': 'kernels' }, envs: { PYTHONPATH: '/mnt/kernels', A: 'own' } })
    await value(`import os, subprocess, sys, time, urllib.request
def get(host):
    try: return urllib.request.urlopen(f"http://{host}/").status
    except urllib.error.HTTPError as error: return error.code`)
  })
  after(() => sandbox.kill())

  test('state, output, results and errors', async () => {
    const lines = []
    const first = await run('x = 41; print("é" * 100000); print("err", file=sys.stderr)', { onStdout: (message) => lines.push(message.line) })
    assert.deepEqual([lines.join(''), first.logs.stderr, first.results], [`${'é'.repeat(100000)}\n`, ['err\n'], []])
    const second = await run('x + 1')
    assert.deepEqual([second.text, second.executionCount], ['42', first.executionCount + 1])
    const { error } = await run('1 / 0')
    assert.deepEqual([error.name, error.value], ['ZeroDivisionError', 'division by zero'])
    assert.match(error.traceback, /^[^\x1b]*1 \/ 0[^\x1b]*$/)
    const { results } = await run('from IPython.display import HTML; display(HTML("<b>a</b>")); {"a": [1]}')
    assert.deepEqual([results[0].html, results[0].isMainResult, results[1].json], ['<b>a</b>', false, { a: [1] }])
    assert.deepEqual(await sandbox.commands.list(), [])
  })

  test("a cell's variables last for that cell", async () => {
    const code = 'os.environ["A"] + os.environ.get("B", "")'
    assert.deepEqual([await value(code, { envs: { A: "it's", B: '\\é' } }), await value(code)], ["it's\\\\é", 'own'])
  })

  test('cells take turns, and a timeout interrupts', async () => {
    assert.deepEqual(await Promise.all(['1', '2', '3'].map((n) => value(`n = ${n}; time.sleep(0.05); n`))), ['1', '2', '3'])
    await assert.rejects(run('kept = 1; time.sleep(100)', { timeoutMs: 300 }), TimeoutError)
    assert.equal(await value('kept', { timeoutMs: 8000 }), '1')
  })

  test('WRIT_STEP has the kernel for one cell', async () => {
    const both = 'get("api.test"), get("one.test")'
    assert.equal(await value(`child = subprocess.Popen(["sleep", "100"]); ${both}`, as(getting('api.test'))), '(200, 403)')
    assert.equal(await value(`${both}, child.poll()`), '(403, 200, -9)')
    const granted = (await ledger(sandbox)).findLast((entry) => entry.kind === 'step.granted')
    assert.equal(String(granted.adopt), await value('os.getpid()'))

    await assert.rejects(run('time.sleep(100)', { ...as(getting('api.test')), timeoutMs: 200 }), TimeoutError)
    assert.equal(await value(both), '(403, 200)')
    const files = { step: 'a', capabilities: [{ type: 'fs', mount: '/tmp', mode: 'read' }] }
    await assert.rejects(run('ran = 1', as(files)), /400.*cannot have fs/)
    await assert.rejects(run('ran = 1', as((await writ('POST', `/v1/sandboxes/${sandbox.sandboxId}/steps`, files)).id)), /400.*has fs/)
    await assert.rejects(run('ran = 1', as(getting('api.test', { adopt: 2 }))), /400.*adopt/)
    await assert.rejects(run('ran = 1', as(getting('elsewhere.test'))), /403.*elsewhere\.test/)
    assert.equal(await value('"ran" in dir()'), 'False')
  })

  test('an approved step has the kernel only in the cells that name it', async () => {
    const waiting = await run('1', as(getting('rare.test', { escalate: { reason: 'once' } }))).catch((error) => error.message)
    const [, id] = waiting.match(/WRIT_STEP=(\w+)/)
    await writ('POST', `/v1/steps/${id}/approve`, {})
    for (let i = 0; i < 2; i++) assert.deepEqual([await value('get("rare.test")'), await value('get("rare.test")', as(id))], ['403', '200'])
    assert.deepEqual((await ledger(sandbox)).filter((entry) => entry.kind === 'step.adopted').map((entry) => 'adopt' in entry), [true, false, true, false])
    await writ('POST', `/v1/steps/${id}/close`)
    await assert.rejects(run('1', as(id)), /closed/)
  })

  test('a kernel that a step has adopted runs no other cell', async () => {
    const { id } = await writ('POST', `/v1/sandboxes/${sandbox.sandboxId}/steps`, getting('api.test', { adopt: Number(await value('os.getpid()')) }))
    await assert.rejects(run('get("api.test")'), /409/)
    assert.equal(await value('get("api.test")', as(id)), '200')
    await writ('POST', `/v1/steps/${id}/close`)
  })

  test('contexts, in bash', { skip: !newest && 'it is slow, and the same at each version' }, async () => {
    const context = await sandbox.createCodeContext({ language: 'bash', cwd: '/tmp' })
    const printed = async (code, options) => (await run(code, { context, ...options })).logs.stdout.join('').trim()
    assert.deepEqual((await sandbox.listCodeContexts()).map(({ language, cwd }) => [language, cwd]), [['python', '/home/user'], ['bash', '/tmp']])
    assert.equal(await printed('y=1; echo $PWD $A', { envs: { A: "it's" } }), "/tmp it's")
    assert.equal(await printed('echo $y $A'), '1 own')
    assert.match(await printed('curl -s http://api.test/', as(getting('api.test'))), /kept-outside/)
    await sandbox.restartCodeContext(context)
    assert.equal(await printed('echo "[$y]"'), '[]')
    await sandbox.removeCodeContext(context)
    await assert.rejects(run('true', { context }), NotFoundError)
    await assert.rejects(sandbox.restartCodeContext(context), NotFoundError)
    await assert.rejects(run('1', { language: 'cobol' }), /no Jupyter kernel for 'cobol'/)
  })

  test('a kernel survives a pause and a fork, and a kill ends its cell', async (t) => {
    let running
    await new Promise((onStdout) => (running = run('kept = 7; print(1, flush=True); time.sleep(1); kept', { onStdout })))
    await sandbox.pause()
    await assert.rejects(run('kept'), TimeoutError)
    await sandbox.connect()
    assert.equal((await running).text, '7')
    const fork = keep(t, (await sandbox.fork({ timeoutMs: 60_000 }))[0])
    assert.equal((await fork.runCode('kept += 1; f"{kept} {os.getenv(\'E2B_SANDBOX_ID\')}"')).text, `8 ${fork.sandboxId}`)
    assert.equal(await value('kept'), '7')
    await assert.rejects(fork.runCode('print(1, flush=True); time.sleep(100)', { onStdout: () => fork.kill() }), TimeoutError)
  })

  test('a step that cannot give the kernel back is closed', { skip: !newest && 'it is slow, and the same at each version' }, async () => {
    const { id } = await writ('POST', `/v1/sandboxes/${sandbox.sandboxId}/steps`, getting('api.test'))
    await assert.rejects(run('print(1, flush=True); time.sleep(100)', { ...as(id), timeoutMs: 3000, onStdout: () => sandbox.pause() }), TimeoutError)
    await until(async () => (await writ('GET', `/v1/steps/${id}`)).state === 'closed')
    await sandbox.connect()
    assert.equal(await value('get("api.test")'), '403')
  })

  test('it says what to install, and bounds what a guest answers', async (t) => {
    const bare = await create(t, { envs: { PYTHONPATH: '/tmp/hiding' } }, Sandbox)
    await bare.files.write('/tmp/hiding/sitecustomize.py', 'import sys; sys.modules["ipykernel"] = None')
    await assert.rejects(bare.runCode('1'), /pip install ipykernel/)
    const padded = `echo -n '!{"kind": "answer", "body": []'; head -c 2000000 /dev/zero | tr '\\0' ' '; echo '}'`
    await bare.files.write('/usr/local/sbin/python3', `#!/bin/sh\n${padded}\n`, { user: 'root' })
    await output(bare, 'chmod +x /usr/local/sbin/python3', { user: 'root' })
    await assert.rejects(bare.listCodeContexts(), /cannot be read/)
  })
})
