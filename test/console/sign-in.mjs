import assert from 'node:assert/strict'
import { after, before, describe, it } from 'node:test'
import { audit, furnish, http, keys, phone, press, sees, startRun, visit, writ } from './harness.mjs'
import { client, startProvider } from './provider.mjs'
import { freePort, startServer } from './server.mjs'

/** @typedef {import('./harness.mjs').Tab} Tab */

/** @param {Tab} tab */
const sessionOf = (tab) => tab.evaluate(() => localStorage.getItem('writ.session') ?? '')

/** @param {Tab} tab @param {string} key */
async function paste(tab, key) {
  await tab.getByLabel('API key').fill(key)
  await tab.keyboard.press('Enter')
}

function withKeys() {
  it('keeps a session and not the key, lends it to a terminal, and ends it in every tab', async (t) => {
    const tab = await visit(t, '#/runs', { key: '' })
    await paste(tab, 'e2b_wrong ✓')
    await sees(tab, 'That key is not valid here')
    await paste(tab, (await writ.call('POST', '/v1/runs', {}, keys.agent)).key)
    await sees(tab, 'may not start a session')
    await paste(tab, ` ${keys.approver} `)
    await sees(tab, 'Each task')
    assert.ok(!JSON.stringify([await tab.context().storageState(), await tab.evaluate(() => ({ ...sessionStorage }))]).includes(keys.approver))

    await press(tab, /on-call/)
    await press(tab, 'Use from a terminal')
    const [, session] = (await tab.locator('.reveal code').innerText()).split('WRIT_KEY=')
    assert.equal((await writ.call('GET', '/v1/me', undefined, session)).name, 'on-call')
    await press(tab, 'Close')

    const second = await tab.context().newPage()
    await second.goto('#/runs')
    await press(second, /on-call/)
    await press(second, 'Sign out')
    await sees(tab, 'Sign in to Writ')
    assert.equal((await writ.send('GET', '/v1/me', undefined, session)).status, 401)
  })
}

function withProvider() {
  /** @param {string} name @param {string[]} groups */
  const account = (name, groups, email_verified = true) => ({ email: `${name}@example.com`, email_verified, groups })
  const accounts = {
    finance: account('finance', ['staff', 'on-call']),
    support: account('support', ['on-call']),
    mover: account('mover', ['platform']),
    visitor: account('visitor', ['staff']),
    pretender: account('finance', ['on-call'], false),
  }
  /** @type {typeof writ} */
  let server
  /** @type {Awaited<ReturnType<typeof startProvider>>} */
  let provider

  before(async () => {
    const port = await freePort()
    provider = await startProvider(`http://127.0.0.1:${port}/console/`, accounts)
    const roles = ['--oidc-role', 'platform=admin', '--oidc-role', 'on-call=approver']
    const flags = ['--oidc-issuer', provider.url, '--oidc-client', client.client_id, ...roles]
    server = await startServer({ port, flags, env: { WRIT_OIDC_SECRET: client.client_secret } })
  })
  after(async () => {
    provider.close()
    await server.stop()
  })

  /** @param {import('node:test').TestContext} t */
  const arrive = (t, address = '#/runs', more = {}) => visit(t, address, { key: '', server, others: [provider.url], ...more })

  /** @param {Tab} tab @param {keyof accounts} login */
  async function logIn(tab, login) {
    await press(tab, /^Continue with 127\.0\.0\.1/)
    await tab.locator('[name=login]').fill(login)
    await tab.locator('[name=password]').fill('any')
    await press(tab, 'Sign-in')
    await press(tab, 'Continue')
  }

  /**
   * Signs in at the provider, and keeps the console from using the answer.
   * @param {Tab} tab
   */
  async function intercept(tab) {
    await tab.route('**/v1/sign-in/finish', (route) => route.abort(), { times: 1 })
    const [request] = await Promise.all([tab.waitForRequest('**/v1/sign-in/finish'), logIn(tab, 'support')])
    await sees(tab, 'The server cannot be reached')
    return request.postDataJSON()
  }

  it('brings a person back to the approval, which only the named one can decide, and the ledger names them', async (t) => {
    const { run, open } = await startRun({ server, key: await furnish(server) })
    const step = await open('credit', [http('POST', '/credits')], { escalate: { reason: 'goodwill' } })
    const other = await arrive(t)
    await logIn(other, 'support')
    await sees(other, 'approver in default')
    assert.equal((await server.send('POST', `/v1/steps/${step}/approve`, {}, await sessionOf(other))).status, 403)

    const tab = await arrive(t, `#/approvals/${step}`, { viewport: phone })
    await sees(tab, 'Sign in to Writ')
    await audit(tab, 'sign-in')
    await logIn(tab, 'finance')
    await press(tab, 'Approve')
    await sees(tab, 'Approved by finance@example.com')
    assert.equal(tab.url(), `${server.url}/console/#/approvals/${step}`)
    assert.equal((await server.ledger(run)).find(({ kind }) => kind === 'escalation.decided').by, 'finance@example.com')
  })

  it('refuses a person with no group, and an address that is not verified', async (t) => {
    for (const [login, words] of /** @type {const} */ ([
      ['visitor', /in no group/],
      ['pretender', /verified/],
    ])) {
      const tab = await arrive(t)
      await logIn(tab, login)
      await sees(tab.getByRole('alert'), words)
      assert.equal(await sessionOf(tab), '')
    }
  })

  it('ends the old session of a person whose group has changed', async (t) => {
    const [old, fresh] = [await arrive(t), await arrive(t)]
    await logIn(old, 'mover')
    await sees(old, 'admin in default')
    accounts.mover.groups = ['on-call']
    await logIn(fresh, 'mover')
    await sees(fresh, 'approver in default')
    await sees(old, 'Your session has ended')
  })

  it('refuses an answer with the wrong state, though its code is good', async (t) => {
    const tab = await arrive(t)
    await tab.route('**/v1/sign-in', async (route) => route.fulfill({ json: { ...(await (await route.fetch()).json()), state: 'another' } }))
    await logIn(tab, 'support')
    await sees(tab, 'That sign-in was not begun in this tab')
    assert.deepEqual([await sessionOf(tab), new URL(tab.url()).search], ['', ''])
  })

  it("takes a code once, and only with its own sign-in's ticket", async (t) => {
    /** @param {object} body */
    const finish = async (body) => (await server.send('POST', '/v1/sign-in/finish', body, '')).status
    const [own, stolen] = [await intercept(await arrive(t)), await intercept(await arrive(t))]
    assert.equal(await finish({ code: stolen.code, ticket: own.ticket }), 401)
    assert.deepEqual([await finish(own), await finish(own)], [201, 401])
  })

  it('says what the provider said, and takes keys while it is down', async (t) => {
    const tab = await arrive(t)
    await press(tab, /^Continue with/)
    await tab.getByRole('link', { name: 'Cancel' }).click()
    await sees(tab, 'The provider did not sign you in: End-User aborted')
    const pending = await intercept(tab)
    provider.close()
    await assert.rejects(server.call('POST', '/v1/sign-in/finish', pending, ''), /the server's log says why/)
    await tab.reload()
    await paste(tab, server.admin)
    await sees(tab, 'admin in default')
  })
}

export default () => {
  describe('signing in with a key', withKeys)
  describe('signing in through a provider', withProvider)
}
