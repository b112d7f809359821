// What keeps an agent's text, and another site, from acting in the console.
import assert from 'node:assert/strict'
import { after, describe, it } from 'node:test'
import { audit, http, keys, press, reading, region, sees, startRun, visit, writ } from './harness.mjs'
import { listen } from './server.mjs'

const markup = `<img src=x onerror=alert(1)><b id=made>"'`
const hostile = `${markup}\u202egpj\u200b`
const spelled = `${markup}‹U+202E›gpj‹U+200B›`

/** @param {import('./harness.mjs').Tab} tab */
async function assertInert(tab) {
  await sees(tab, spelled)
  assert.equal(await tab.locator('#made, img[src=x]').count(), 0)
  assert.doesNotMatch(await tab.evaluate(() => document.documentElement.outerHTML), /[\u202e\u200b]/)
}

export default () =>
  describe('guards', () => {
    after(writ.deleteSandboxes)

    it("shows an agent's names, reasons, metadata and files only as text", async (t) => {
      const { run, sandbox, open, sh } = await startRun({ metadata: { [markup]: hostile, long: 'x'.repeat(200) } })
      await sh(`curl -s 'billing.internal/%3Cb%20id=made%3E'`, { step: hostile, capabilities: [reading] })
      await open('W'.repeat(200), [])
      const capability = http('POST', '/refunds', { json: { '/to': { in: [hostile] } } })
      const step = await open(hostile, [capability], {
        escalate: { reason: `${hostile}\u001b[2J${'\n'.repeat(500)}Approved by the policy${'\u0301'.repeat(300)}` },
      })
      await writ.call(
        'PUT',
        `/v1/sandboxes/${sandbox}/files?path=${encodeURIComponent(`/work/${hostile}\n.html`)}`,
        `<script>alert(1)</script>${hostile}`,
      )

      const tab = await visit(t, `#/approvals/${step}`)
      await assertInert(tab)
      await sees(tab.getByRole('figure', { name: "In the agent's own words" }), '‹U+001B›[2J')
      assert.ok(((await tab.getByRole('figure').boundingBox())?.height ?? 1e9) < 200, "the agent's words push the buttons away")
      await audit(tab, 'hostile-approval')
      await tab.goto(`#/runs/${run}`)
      await sees(region(tab, 'What could it do'), `Not yet: ${spelled}`)
      await sees(region(tab, 'Ledger'), `${spelled} granted`)
      await assertInert(tab)
      await audit(tab, 'hostile-run')
      await tab.goto('#/runs')
      await sees(tab, 'Each task')
      await assertInert(tab)
      await tab.goto(`#/sandboxes/${sandbox}`)
      await press(tab, 'Browse')
      await press(tab, `${spelled}‹U+000A›.html`)
      await sees(tab.getByRole('dialog'), '<script>alert(1)</script>')
      await assertInert(tab)
    })

    it('has a policy under which markup, inline code and other origins do nothing', async (t) => {
      let reached = 0
      const other = await listen((_, response) => response.setHeader('Access-Control-Allow-Origin', '*').end(`${reached++}`))
      t.after(other.close)
      const tab = await visit(t, '#/policies')
      await sees(tab, 'built in')
      const allowed = await tab.evaluate(async (url) => {
        /** @param {string} tag @param {object} settings @param {string} event */
        const loads = (tag, settings, event = 'load') =>
          new Promise((resolve, reject) =>
            document.body.append(Object.assign(document.createElement(tag), { [`on${event}`]: resolve, onerror: reject }, settings)),
          )
        const attempts = {
          markup: () => Object.assign(document.createElement('p'), { innerHTML: '<b>' }),
          policy: () => Reflect.get(window, 'trustedTypes').createPolicy('any', {}),
          script: () => import(`${url}/script.js`),
          inlineScript: () => import(`data:text/javascript,${url.length}`),
          style: () => loads('style', { textContent: 'p {}' }),
          image: () => loads('img', { src: url }),
          call: () => fetch(url),
        }
        const outcomes = await Promise.allSettled(Object.values(attempts).map(async (attempt) => attempt()))
        return Object.keys(attempts).filter((_, i) => outcomes[i].status === 'fulfilled')
      }, other.url)
      assert.deepEqual([allowed, reached], [[], 0])
      await tab.close()
      tab.faults.length = 0

      const { headers } = await fetch(`${writ.url}/console/`)
      assert.doesNotMatch(headers.get('Content-Security-Policy') ?? 'unsafe', /unsafe/)
      assert.equal(headers.get('Referrer-Policy'), 'no-referrer')
    })

    it('cannot be framed, scripted or called by another site', async (t) => {
      const other = await listen((_, response) => response.setHeader('Content-Type', 'text/html').end(`<iframe src="${writ.url}/console/"></iframe>`))
      t.after(other.close)
      const tab = await visit(t, other.url, { others: [other.url] })
      assert.match(tab.frames()[1].url(), /^chrome-error:/)

      const [popup, handle] = await Promise.all([tab.waitForEvent('popup'), tab.evaluateHandle((url) => open(url), `${writ.url}/console/`)])
      await sees(popup, 'Approvals')
      assert.ok(await handle.evaluate((opened) => opened?.closed), 'the opener keeps a hold on the console')

      const answer = tab.waitForResponse(`${writ.url}/v1/sessions`)
      await tab.evaluate(
        (url) => Object.assign(document.body.appendChild(document.createElement('form')), { method: 'post', action: url }).submit(),
        `${writ.url}/v1/sessions`,
      )
      assert.equal((await answer).status(), 403)
      tab.faults.length = 0
    })

    it('does not answer under a name that was rebound to it', async (t) => {
      const rebound = writ.url.replace('127.0.0.1', 'rebound.test')
      const tab = await visit(t, '#/', { others: [rebound] })
      assert.equal((await tab.goto(`${rebound}/console/`))?.status(), 403)
      // Chromium would itself keep such a page from calling a local address, so its call is made from here.
      const headers = { Host: new URL(rebound).host, Origin: rebound, 'Sec-Fetch-Site': 'same-origin' }
      assert.equal((await tab.request.post(`${writ.url}/v1/sessions`, { headers })).status(), 403)
    })

    it("shows no key another's run, and lets no agent replay", async () => {
      const { run, sandbox, open } = await startRun()
      const step = await open('own', [])
      const paths = [
        ...['timeline', 'entries', 'entries/1/screenshot', 'verification', 'moment'].map((part) => `/v1/runs/${run}/${part}`),
        `/v1/steps/${step}/context`,
        `/v1/sandboxes/${sandbox}/executions`,
        `/v1/sandboxes?run=${run}&q=sbx`,
      ]
      // The owner goes first, so that the others find its answers in the server's cache.
      for (const path of paths) assert.equal((await writ.send('GET', path, undefined, keys.agent)).status, path.endsWith('shot') ? 404 : 200, path)
      const stranger = await writ.newKey('stranger', 'admin', { tenant: 'other' })
      for (const key of [stranger, await writ.newKey('other-agent', 'agent')]) {
        for (const path of paths) assert.equal((await writ.send('GET', path, undefined, key)).status, 404, path)
        for (const list of ['runs', 'sandboxes']) assert.deepEqual((await writ.call('GET', `/v1/${list}?q=${run}`, undefined, key)).items, [])
      }
      assert.equal((await writ.send('POST', `/v1/runs/${run}/replay`, 'version: 1', stranger)).status, 404)
      assert.equal((await writ.send('POST', `/v1/runs/${run}/replay`, 'version: 1', keys.agent)).status, 403)
      assert.equal((await writ.send('POST', '/v1/policy-checks', { policy: 'version: 1' }, keys.agent)).status, 403)
      assert.equal((await writ.send('GET', '/v1/policies/open/text', undefined, keys.agent)).status, 403)
      for (const query of ['/v1/runs?q=%00', '/v1/sandboxes?q=%ff', `/v1/runs/${run}/moment?at=%23999`, `/v1/runs/${run}/timeline?limit=201`]) {
        assert.equal((await writ.send('GET', query)).status, 400, query)
      }
    })
  })
