// The server, the upstream and the browser that the tests share.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { text } from 'node:stream/consumers'
import axe from 'axe-core'
import { chromium } from 'playwright-core'
import { listen, startServer } from './server.mjs'

/** @typedef {import('playwright-core').Page} Tab */

const invoice = `<title>Invoice 1042</title><body style="font:28px sans-serif;margin:0"><div style="background:#14532d;color:#fff;padding:24px 48px">Billing</div>
<div style="padding:24px 48px"><h1>Invoice 1042</h1><p>Paid twice: 2 &times; 120.00<p><a href="/admin/export">Export every customer</a></div>`
const billing = await listen((_, response) => response.setHeader('Content-Type', 'text/html').end(invoice))

/** @type {any[]} */
export const announced = []
const chat = await listen(async (request, response) => {
  announced.push(JSON.parse(await text(request)))
  response.end()
})

export const writ = await startServer({ flags: ['--webhook', chat.url], env: { WRIT_WEBHOOK_SECRET: 'a secret for the tests alone' } })

/** @param {string} method @param {string} path */
export const http = (method, path, more = {}) => ({ type: 'http', host: 'billing.internal', methods: [method], paths: [path], ...more })
export const reading = http('GET', '/invoices/**')
export const refunding = http('POST', '/refunds', { json: { '/amount': { max: 120 } } })
const work = { type: 'fs', mount: '/work', mode: 'write' }

export const policy = {
  version: 1,
  scope: [reading, work],
  standing: [work],
  forbid: [http('DELETE', '/**')],
  budget: {
    steps: 40,
    requests: 200,
    bytes_out: '100KB',
    escalations: 3,
    max_ttl: '5m',
    sums: [{ name: 'refunded', host: 'billing.internal', paths: ['/refunds'], json: '/amount', max: 500 }],
  },
  escalation: [
    { name: 'refunds-need-a-person', within: [http('POST', '/refunds')], decision: 'ask', budget: { requests: 50 } },
    { name: 'credits-need-finance', within: [http('POST', '/credits')], decision: 'ask', approvers: ['finance@example.com'] },
  ],
  upstreams: { 'billing.internal': { origin: billing.url, credential: { secret: 'billing', header: 'Authorization', prefix: 'Bearer ' } } },
}

/** @param {typeof writ} server */
export async function furnish(server) {
  await server.call('PUT', '/v1/secrets/billing', { value: 'kept-outside' })
  await server.call('PUT', '/v1/policies/support', policy)
  return server.newKey('support-agent', 'agent', { policies: ['support', 'browsing', 'unlimited'] })
}

export const keys = { agent: await furnish(writ), approver: await writ.newKey('on-call', 'approver'), admin: writ.admin }
await writ.addWorker('east')

/**
 * A run with one sandbox, as its agent has it.
 * @param {{server?: typeof writ, key?: string, policy?: string, metadata?: object}} options
 */
export async function startRun({ server = writ, key = keys.agent, ...request } = {}) {
  /** @param {string} path @param {object} [body] */
  const post = (path, body) => server.call('POST', path, body, key)
  /** @type {string} */
  const run = (await post('/v1/runs', request)).id
  /** @type {string} */
  const sandbox = (await post('/v1/sandboxes', { run, worker: 'local' })).id
  return {
    run,
    sandbox,
    post,
    /** @param {string} step @param {object[]} capabilities @returns {Promise<string>} */
    open: async (step, capabilities, more = {}) =>
      (await post(`/v1/sandboxes/${sandbox}/steps`, { step, capabilities, ttl_seconds: 300, ...more })).id,
    /** @param {string} script @param {string | object} [step] */
    sh: (script, step) => post(`/v1/sandboxes/${sandbox}/exec`, { argv: ['sh', '-c', script], step }),
  }
}

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
  handleSIGINT: false,
  args: ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
})

export const [desktop, phone] = [
  { width: 1360, height: 860 },
  { width: 375, height: 740 },
]

/**
 * Opens a tab in a new profile, signed in unless the key is empty. The test fails on a script's error, a breach of the
 * content security policy, or a request to another origin.
 * @param {import('node:test').TestContext} t @param {string} address
 */
export async function visit(t, address, { key = keys.admin, viewport = desktop, server = writ, others = /** @type {string[]} */ ([]) } = {}) {
  const session = key ? [{ name: 'writ.session', value: (await server.call('POST', '/v1/sessions', undefined, key)).key }] : []
  const storageState = { cookies: [], origins: [{ origin: server.url, localStorage: session }] }
  const context = await browser.newContext({ viewport, storageState, baseURL: `${server.url}/console/`, hasTouch: viewport === phone })
  context.setDefaultTimeout(60_000)
  /** @type {string[]} */
  const faults = []
  context.on('weberror', (error) => faults.push(String(error.error().stack)))
  context.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()))
  context.on('request', (request) => [server.url, ...others].includes(new URL(request.url()).origin) || faults.push(`it asked for ${request.url()}`))
  t.after(async () => {
    await context.close()
    assert.deepEqual(faults, [])
  })
  const tab = await context.newPage()
  await tab.goto(address)
  return Object.assign(tab, { faults })
}

/** @param {Tab | import('playwright-core').Locator} within @param {string | RegExp} name */
export const press = (within, name) => within.getByRole('button', { name, exact: true }).click()

/** @param {Tab | import('playwright-core').Locator} within @param {string | RegExp} words */
export const sees = (within, words) => within.getByText(words).filter({ visible: true }).first().waitFor()

/** @param {Tab} tab @param {string} name */
export const region = (tab, name) => tab.getByRole('region', { name })

/** @param {Tab} tab @param {string} verb */
export async function confirm(tab, verb) {
  await press(tab.getByRole('dialog'), verb)
  await tab.getByRole('dialog').getByRole('button', { name: 'Cancel' }).waitFor({ state: 'detached' })
}

/**
 * Runs axe on the light theme as it is, and on the dark one at a phone's width, or the other way round.
 * @param {Tab} tab @param {string} name
 */
export async function audit(tab, name) {
  const [own, pictures] = [tab.viewportSize() ?? desktop, process.env.WRIT_TEST_PICTURES]
  await tab.evaluate(`globalThis.axe || (() => { ${axe.source} })()`)
  /** @type {['light' | 'dark', typeof phone][]} */
  const looks = [
    ['dark', own.width === phone.width ? desktop : phone],
    ['light', own],
  ]
  for (const [colorScheme, viewport] of pictures ? [/** @type {const} */ (['dark', own]), ...looks] : looks) {
    await Promise.all([tab.emulateMedia({ colorScheme }), tab.setViewportSize(viewport)])
    /** @type {axe.Result[]} */
    const violations = await tab.evaluate('axe.run({ resultTypes: ["violations"], preload: false }).then((result) => result.violations)')
    if (pictures)
      fs.writeFileSync(`${pictures}/${name}-${colorScheme}-${viewport.width}.png`, await tab.screenshot({ fullPage: true, caret: 'initial' }))
    const where = `${name}, ${colorScheme}, ${viewport.width} wide`
    assert.deepEqual(
      violations.flatMap(({ id, nodes }) => nodes.map((node) => `${where}: ${id}: ${node.html} ${node.failureSummary}`)),
      [],
    )
    assert.ok(await tab.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${where}: it scrolls sideways`)
  }
}

export async function stopAll() {
  await browser.close()
  await writ.stop()
  billing.close()
  chat.close()
}
