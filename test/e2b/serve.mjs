// Runs a command with E2B's variables pointing at a new server: on one plain port, or by host name with TLS.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import https from 'node:https'
import { tmpdir } from 'node:os'
import { json } from 'node:stream/consumers'

const [mode, program, ...args] = process.argv.slice(2)
const tls = mode === 'tls'
const dir = fs.mkdtempSync(`${tmpdir()}/writ-e2b-`)

async function listen(handler) {
  const server = http.createServer(handler).listen(0, '127.0.0.1')
  await once(server, 'listening')
  return server
}

const upstream = await listen((request, response) => {
  if (request.url === '/endless') response.write('begun\n')
  else response.end(JSON.stringify(request.headers))
})
const origin = `http://127.0.0.1:${upstream.address().port}`
const spare = await listen()
const { port } = spare.address()
spare.close()

const flags = ['serve', '--listen', `127.0.0.1:${port}`, '--data', `${dir}/data`]
const domain = `writ.localhost:${port}`
if (tls) {
  const names = 'subjectAltName=DNS:*.writ.localhost,IP:127.0.0.1'
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext ${names} -keyout key.pem -out cert.pem`
  execFileSync('openssl', request.split(' '), { cwd: dir, stdio: 'ignore' })
  flags.push('--tls-cert', `${dir}/cert.pem`, '--tls-key', `${dir}/key.pem`, '--ports-url', `https://*.${domain}`)
}
const server = spawn(`${process.env.WRIT_TEST_BIN}/writ`, flags, { stdio: ['ignore', 'pipe', 'inherit'], detached: true })
const stopped = once(server, 'exit')
await Promise.race([once(server.stdout, 'data'), stopped])
const url = `${tls ? 'https' : 'http'}://127.0.0.1:${port}`
const admin = fs.readFileSync(`${dir}/data/admin.key`, 'utf8').trim()

async function call(method, path, body, key = admin) {
  const headers = { Authorization: `Bearer ${key}`, 'Content-Type': 'application/json' }
  const request = (tls ? https : http).request(url + path, { method, headers, ca: tls ? fs.readFileSync(`${dir}/cert.pem`) : undefined })
  const [response] = await once(request.end(body && JSON.stringify(body)), 'response')
  const answer = await json(response).catch(() => undefined)
  if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${JSON.stringify(answer)}`)
  return answer
}

const keys = [admin]
async function newKey(body) {
  keys.push((await call('POST', '/v1/keys', body)).key)
  return keys.at(-1)
}

try {
  const get = (host) => ({ type: 'http', host, methods: ['GET'], paths: ['/**'] })
  const standing = [{ type: 'fs', mount: '/', mode: 'write' }, get('one.test'), get('two.test')]
  await call('PUT', '/v1/secrets/api', { value: 'kept-outside' })
  await call('PUT', '/v1/policies/steps', {
    version: 1,
    standing,
    scope: [...standing, get('api.test')],
    escalation: [{ name: 'ask', within: [get('rare.test')], decision: 'ask' }],
    upstreams: {
      'one.test': { origin },
      'two.test': { origin },
      'rare.test': { origin },
      'api.test': { origin, credential: { secret: 'api', header: 'Authorization', prefix: 'Bearer ' } },
    },
  })
  // The kernels come in a volume, so that nothing is installed under this machine's /usr.
  const { volumeID } = await call('POST', '/volumes', { name: 'kernels' })
  const copy = (how) => execFileSync('cp', [how, `${process.env.WRIT_TEST_TOOLS}/kernels/.`, `${dir}/data/volumes/${volumeID}`], { stdio: 'ignore' })
  try {
    copy('-al')
  } catch {
    copy('-a')
  }

  const api = tls ? `https://api.${domain}` : url
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^E2B_|_proxy$/i.test(name))),
    ...(tls ? { NODE_EXTRA_CA_CERTS: `${dir}/cert.pem` } : { E2B_SANDBOX_URL: url }),
    E2B_API_URL: api,
    E2B_VOLUME_API_URL: api,
    E2B_DOMAIN: 'localhost',
    E2B_API_KEY: admin,
    PYTHONDONTWRITEBYTECODE: '1',
    WRIT_URL: url,
    WRIT_TEST_AGENT_KEY: await newKey({ name: 'agent', tenant: 'default', role: 'agent', policies: ['steps'] }),
    WRIT_TEST_STRANGER_KEY: await newKey({ name: 'stranger', tenant: 'other', role: 'admin' }),
  }
  const command = spawn(program, args, { env, stdio: 'inherit', timeout: 300_000 })
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => command.kill(signal))
  const [code] = await once(command, 'exit')
  process.exitCode = code ?? 1
} finally {
  // Sandboxes outlive their server.
  for (const key of keys) {
    for (const { id } of (await call('GET', '/v1/sandboxes?limit=1000', undefined, key)).items) await call('DELETE', `/v1/sandboxes/${id}`, undefined, key)
  }
  server.kill()
  await stopped
  upstream.close().closeAllConnections()
  fs.rmSync(dir, { recursive: true })
}
