import assert from 'node:assert/strict'
import { text } from 'node:stream/consumers'
import { afterEach, describe, it } from 'node:test'
import { chromium } from 'playwright-core'
import { audit, confirm, keys, policy, press, reading, region, sees, startRun, visit, writ } from './harness.mjs'
import { eventually } from './server.mjs'
import { tellStory } from './story.mjs'

export default () =>
  describe('a run', () => {
    afterEach(writ.deleteSandboxes)

    it('shows its steps, denials, escalations, moves and budget, and what it could do at each moment', async (t) => {
      const { run, open } = await tellStory()
      const tab = await visit(t, `#/runs/${run}`, { key: keys.approver })
      const [timeline, ledger, moment] = ['Timeline', 'Ledger', 'What could it do'].map((name) => region(tab, name))
      const lane = (/** @type {string} */ name) => timeline.locator('.lane', { hasText: name })
      await sees(lane('read the ticket'), '2 denied')
      await sees(lane('clean up records'), 'refused')
      await sees(lane('refund the customer'), 'approved by on-call')
      await sees(timeline, 'moved to east')
      assert.equal(await tab.getByRole('meter', { name: 'refunded' }).getAttribute('aria-valuenow'), '120')

      await timeline.getByRole('button', { name: 'read the ticket' }).press('Enter')
      await sees(moment, 'In read the ticket')
      await sees(ledger.locator('.chosen'), 'read the ticket')
      await press(ledger, 'Denials')
      await eventually(async () => (await ledger.locator('.entries > li').count()) === 2)
      await sees(ledger, 'Denied POST paste.example.com/upload')

      // A step that opens now is drawn with no reload, and leaves the focus where it is.
      await timeline.getByRole('button', { name: 'read the ticket' }).focus()
      await open('late', [reading])
      await sees(timeline, 'late')
      assert.match(await tab.locator(':focus').innerText(), /read the ticket/)
      await press(moment, 'Now')
      await sees(moment, 'In late')
      await press(ledger, 'Show every step')
      await writ.deleteSandboxes()
      await sees(timeline, 'deleted')

      await timeline.scrollIntoViewIfNeeded()
      const box = await eventually(() => lane('refund the customer').locator('.bar.waited').boundingBox())
      await tab.mouse.click(box.x + box.width / 2, box.y)
      await sees(moment, 'Not yet: refund the customer')
      await tab.reload()
      await sees(moment, 'Not yet: refund the customer')
      await moment.getByRole('slider').press('Home')
      await sees(moment, 'Nothing: no sandbox was live')

      await timeline.scrollIntoViewIfNeeded()
      const waited = await eventually(() => lane('refund the customer').locator('.bar.waited').boundingBox())
      await tab.mouse.move(waited.x, waited.y)
      await tab.mouse.down()
      await tab.mouse.move(waited.x + 40, waited.y)
      await tab.mouse.up()
      await lane('read the ticket').waitFor({ state: 'detached' })
      await press(timeline, 'Whole run')
      await press(timeline, 'Trouble')
      await eventually(
        async () => (await timeline.locator('.name').allInnerTexts()).join() === 'read the ticket,clean up records,refund the customer',
      )

      const [saved] = await Promise.all([tab.waitForEvent('download'), press(tab, 'Export ledger')])
      assert.match(await text(await saved.createReadStream()), /"kind":"head"[^\n]*\n$/)
    })

    it('says that a revocation is confirmed only when it is', async (t) => {
      const { run, sandbox, open } = await startRun()
      const step = await open('busy', [reading])
      const tab = await visit(t, `#/runs/${run}`, { key: keys.approver })
      await tab.route('**/revoke', (route) => route.abort(), { times: 1 })
      await press(tab, 'Revoke run')
      await press(tab.getByRole('dialog'), 'Revoke')
      await sees(tab.getByRole('dialog'), 'The server cannot be reached')
      assert.equal(await tab.getByText('Revocation confirmed').count(), 0)
      await confirm(tab, 'Revoke')
      await sees(tab, /Revocation confirmed at .*, in /)
      assert.equal((await writ.call('GET', `/v1/sandboxes/${sandbox}`)).state, 'revoked')
      assert.equal((await writ.call('GET', `/v1/steps/${step}`)).state, 'revoked')

      await tab.route(/v1\/sandboxes\?/, (route) => route.fulfill({ json: { items: [{ id: sandbox, state: 'stopping' }] } }))
      await tab.reload()
      await sees(tab, 'Revoked, but not yet confirmed')
      await tab.unrouteAll()
      await sees(tab, 'Revocation confirmed.')
    })

    for (const verb of /** @type {const} */ (['edit', 'drop'])) {
      it(`warns of a ledger that was tampered with: ${verb}`, async (t) => {
        const { run, sh } = await startRun()
        await sh('true', { step: 'one', capabilities: [] })
        const tab = await visit(t, `#/runs/${run}`)
        await sees(tab, 'Ledger verified: 4 entries')
        await writ.forge(verb, run, 3)
        await press(tab, /Ledger verified/)
        await sees(tab, 'Do not trust this page')
      })
    }

    it("shows what a sandbox's real browser had on its screen at a denial", async (t) => {
      const browsing = { type: 'browser', actions: ['navigate'], urls: ['billing.internal/invoices/**'] }
      await writ.call('PUT', '/v1/policies/browsing', { version: 1, scope: [browsing], budget: { max_ttl: '5m' }, upstreams: policy.upstreams })
      const { run, sandbox, open, post } = await startRun({ policy: 'browsing' })
      const step = await open('read the invoice', [browsing])
      const driven = await chromium.connectOverCDP((await writ.call('GET', `/v1/sandboxes/${sandbox}/browser?step=${step}`)).url)
      const page = await driven.contexts()[0].newPage()
      await page.goto('http://billing.internal/invoices/1042')
      await assert.rejects(page.goto('http://billing.internal/admin/export'))
      await post(`/v1/steps/${step}/close`)
      await driven.close()

      const tab = await visit(t, `#/runs/${run}`)
      await press(region(tab, 'Screenshots'), /admin\/export/)
      await eventually(() => tab.locator('dialog img').evaluate((image) => image instanceof HTMLImageElement && image.naturalWidth > 100))
      await press(tab, 'Close')
      await audit(tab, 'screenshots')
    })
  })
