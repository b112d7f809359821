// Starts a real server, and calls it as an agent or an administrator would.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import { tmpdir } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'

const writ = `${process.env.WRIT_TEST_BIN}/writ`

/** @type {Set<{stop(): Promise<void>}>} */
const running = new Set()

// Each server is in a group of its own, so that after an interrupt it is still there to delete its sandboxes.
let stopping = false
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, () => {
    if (!stopping) Promise.allSettled([...running].map((server) => server.stop())).then(() => process.exit(1))
    stopping = true
  })
}

/** @param {http.RequestListener} [handler] */
export async function listen(handler) {
  const server = http.createServer(handler).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address())
  return { server, port, url: `http://127.0.0.1:${port}`, close: () => server.close().closeAllConnections() }
}

export async function freePort() {
  const { port, close } = await listen()
  close()
  return port
}

/** @template T @param {() => T | Promise<T>} look @returns {Promise<NonNullable<T>>} */
export async function eventually(look) {
  for (const end = Date.now() + 60_000; Date.now() < end; await sleep(50)) {
    const found = await look()
    if (found) return found
  }
  throw new Error(`it never came true: ${look}`)
}

/** @param {string[]} args @param {NodeJS.ProcessEnv} env */
function launch(args, env) {
  const child = spawn(writ, args, { stdio: ['ignore', 'pipe', 'pipe'], detached: true, env: { ...process.env, ...env } })
  let log = ''
  child.stderr.on('data', (data) => {
    log = (log + data).slice(-4000)
  })
  const exited = once(child, 'exit')
  const failed = exited.then(() => Promise.reject(new Error(`writ ${args[0]} ended: ${log}`)))
  failed.catch(() => {})
  return { pid: child.pid, started: () => Promise.race([once(child.stdout, 'data'), failed]), stop: () => child.kill() && exited }
}

/** @param {{flags?: string[], env?: NodeJS.ProcessEnv, port?: number}} options */
export async function startServer({ flags = [], env = {}, port } = {}) {
  const dir = fs.mkdtempSync(`${tmpdir()}/writ-console-`)
  const address = `127.0.0.1:${port ?? (await freePort())}`
  const url = `http://${address}`
  const processes = [launch(['serve', '--listen', address, '--data', `${dir}/data`, ...flags], env)]
  await processes[0].started()
  const admin = fs.readFileSync(`${dir}/data/admin.key`, 'utf8').trim()

  /** @param {string} method @param {string} path @param {object | string} [body] */
  const send = (method, path, body, key = admin) =>
    fetch(url + path, { method, headers: { Authorization: `Bearer ${key}` }, body: typeof body === 'object' ? JSON.stringify(body) : body })

  /** @param {string} method @param {string} path @param {object | string} [body] @returns {Promise<any>} */
  async function call(method, path, body, key = admin) {
    const response = await send(method, path, body, key)
    const text = await response.text()
    if (!response.ok) throw new Error(`${method} ${path}: ${text}`)
    return response.headers.get('Content-Type')?.endsWith('/json') ? JSON.parse(text) : text
  }

  async function deleteSandboxes() {
    const { items } = await call('GET', '/v1/sandboxes?limit=1000')
    await Promise.all(items.map((/** @type {Sandbox} */ { id }) => call('DELETE', `/v1/sandboxes/${id}`)))
  }

  const server = {
    url,
    admin,
    send,
    call,
    deleteSandboxes,
    /** How much processor time the server has used, which other work on the machine hardly changes. */
    milliseconds() {
      const [user, system] = fs
        .readFileSync(`/proc/${processes.at(-1)?.pid}/stat`, 'utf8')
        .split(' ')
        .slice(13)
      return 10 * (Number(user) + Number(system))
    },
    /** @param {string} name @param {string} role @returns {Promise<string>} */
    newKey: async (name, role, more = {}) => (await call('POST', '/v1/keys', { name, role, ...more })).key,
    /** @param {string} run @returns {Promise<any[]>} */
    ledger: async (run) => (await call('GET', `/v1/runs/${run}/ledger`)).trim().split('\n').map(JSON.parse),
    /** @param {'grow' | 'edit' | 'drop'} verb @param {string} run @param {number} n */
    forge: (verb, run, n) => promisify(execFile)(`${process.env.WRIT_TEST_TOOLS}/forge`, [`${dir}/data/writ.db`, verb, run, String(n)]),
    /** @param {string} name */
    async addWorker(name) {
      const { token } = await call('POST', '/v1/workers/tokens')
      processes.unshift(
        launch(['worker', '--join', url, '--name', name, '--listen', '127.0.0.1:0', '--data', `${dir}/${name}`], { WRIT_JOIN_TOKEN: token }),
      )
      await eventually(async () =>
        (await call('GET', '/v1/workers')).items.some((/** @type {Machine} */ w) => w.name === name && w.state === 'ready'),
      )
    },
    async stop() {
      if (!running.delete(server)) return
      try {
        // Sandboxes outlive their server.
        await deleteSandboxes()
      } finally {
        for (const one of processes) await one.stop()
        fs.rmSync(dir, { recursive: true })
      }
    },
  }
  running.add(server)
  return server
}
