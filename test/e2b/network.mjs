import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { agent, as, create, e2b, getting, output, scheme, until } from './harness.mjs'

const { ALL_TRAFFIC, Sandbox, Secret } = e2b

const reaches = (sandbox, host, options) => sandbox.commands.run(`curl -sf http://${host}/`, options).then(() => true, () => false)

// It answers with the request's headers.
const server = `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5); $| = 1; print "up";
  while ($c = $s->accept) { local $/ = "\\r\\n\\r\\n"; $h = <$c>; print $c "HTTP/1.0 200 OK\\r\\n\\r\\n$h"; close $c }'`

async function serving(t, network) {
  const sandbox = await create(t, { network })
  await new Promise((onStdout) => sandbox.commands.run(server, { background: true, onStdout }))
  return [sandbox, (port, headers) => fetch(`${scheme}//${sandbox.getHost(port)}/`, { headers })]
}

describe('network', { concurrency: 2 }, () => {
  test('ports are public unless it is said otherwise', async (t) => {
    const [sandbox, get] = await serving(t, { maskRequestHost: 'masked:${PORT}' })
    assert.match(await (await get(8000)).text(), /Host: masked:8000/)
    const closed = await get(8001)
    assert.deepEqual([closed.status, (await closed.json()).message], [502, 'The sandbox is running but port is not open'])
    await sandbox.kill()
    assert.equal((await get(8000)).status, 502)
  })

  test('a private port needs its token, which the guest never sees', async (t) => {
    const [sandbox, get] = await serving(t, { allowPublicTraffic: false })
    const header = 'E2B-Traffic-Access-Token'
    for (const headers of [{}, { [header]: 'wrong' }]) assert.equal((await get(8000, headers)).status, 403)
    const answer = await get(8000, { [header]: sandbox.trafficAccessToken })
    assert.equal(answer.status, 200)
    assert.ok(!(await answer.text()).includes(sandbox.trafficAccessToken))
  })

  test('settings only narrow the policy, for steps and open connections too', async (t) => {
    const network = { allowOut: ['one.test', 'rare.test'], denyOut: [ALL_TRAFFIC] }
    const sandbox = await create(t, { ...agent, network })
    assert.deepEqual((await sandbox.getInfo()).network.allowOut, network.allowOut)
    assert.deepEqual(await Promise.all(['one.test', 'two.test', 'rare.test'].map((host) => reaches(sandbox, host))), [true, false, false])
    assert.equal(await reaches(sandbox, 'api.test', as(getting('api.test'))), false)
    const open = await sandbox.commands.run('curl -sN http://one.test/endless', { background: true })
    await until(() => open.stdout)
    await sandbox.updateNetwork({ allowInternetAccess: false })
    await assert.rejects(open.wait(), e2b.CommandExitError)
    await sandbox.updateNetwork({})
    assert.equal(await reaches(sandbox, 'two.test'), true)
  })

  test('rules set headers, and name a secret only where the policy binds it', async (t) => {
    const rule = (host, headers) => ({ ...agent, network: { rules: { [host]: [{ transform: { headers } }] } } })
    const sandbox = await create(t, rule('one.test', { 'X-Added': 'yes' }))
    assert.match(await output(sandbox, 'curl -s https://one.test/'), /"x-added":"yes"/)
    assert.doesNotMatch(await output(sandbox, 'curl -s https://two.test/'), /x-added/)
    const secret = { Authorization: `Bearer ${Secret.fill('api')}` }
    await assert.rejects(Sandbox.create(rule('one.test', secret)), /403/)
    assert.match(await output(await create(t, rule('api.test', secret)), 'curl -s https://api.test/', as(getting('api.test'))), /Bearer kept-outside/)
    await assert.rejects(Sandbox.create({ network: { egressProxy: { address: 'localhost:1' } } }), /does not support/)
  })
})
