// Every page, as axe sees it, and the console as a whole.
import assert from 'node:assert/strict'
import { after, describe, it } from 'node:test'
import { audit, keys, press, refunding, region, sees, visit, writ } from './harness.mjs'
import { tellStory } from './story.mjs'

export default () =>
  describe('the console', () => {
    after(writ.deleteSandboxes)

    it('says what each empty page is for', async (t) => {
      const tab = await visit(t, writ.url, { key: await writ.newKey('newcomer', 'admin', { tenant: 'empty' }) })
      await sees(tab, 'Nothing is waiting')
      await audit(tab, 'empty')
      for (const [section, words] of [
        ['Runs', 'No runs yet'],
        ['Sandboxes', 'No sandboxes'],
        ['Secrets', 'No secrets'],
      ]) {
        await tab.getByRole('link', { name: section }).click()
        await sees(tab, words)
      }
      for (const address of ['#/runs/run0', '#/nowhere', '#/runs/..', '#/runs/%2e%2e%2fkeys']) {
        await tab.goto('#/secrets')
        await sees(tab, 'No secrets')
        await tab.goto(address)
        await tab.getByRole('heading', { name: 'Not found' }).waitFor()
      }
      await audit(tab, 'missing')
    })

    it('passes axe on every page, in both themes and at both widths', async (t) => {
      const { run, sandbox, open, refund } = await tellStory()
      const tab = await visit(t, `#/runs/${run}?step=${refund}&at=step:4`)
      await sees(tab, /Ledger verified: \d+ entries/)
      await sees(region(tab, 'What could it do'), 'In refund the customer')
      await audit(tab, 'run')
      const reason = 'Invoice 1043 was charged twice as well. I would like to refund the second charge of 120.00.'
      await open('refund the second charge', [refunding], { ttl_seconds: 120, escalate: { reason, budget: { requests: 20 } } })
      for (const [name, address, words] of [
        ['approvals', '#/approvals', 'check the balance'],
        ['runs', '#/runs', 'refund a double charge'],
        ['sandboxes', '#/sandboxes', 'east'],
        ['sandbox', `#/sandboxes/${sandbox}`, 'Moved by support-agent'],
        ['policies', '#/policies', 'built in'],
        ['workers', '#/workers', 'gvisor'],
        ['keys', '#/keys', 'on-call'],
        ['secrets', '#/secrets', 'Never shown'],
        ['audit', '#/audit', 'Policy stored'],
      ]) {
        await tab.goto(address)
        await sees(tab, words)
        await audit(tab, name)
      }
    })

    it('works from the keyboard', async (t) => {
      const tab = await visit(t, '#/approvals')
      const focused = (/** @type {string} */ selector) => tab.locator(`${selector}:focus`).waitFor()
      await focused('h1')
      await tab.keyboard.type('gr')
      await focused('h1:text("Runs")')
      await tab.keyboard.type('/gs?')
      assert.equal(await tab.locator('input:focus').inputValue(), 'gs?')
      await sees(tab, 'No run matches')
      await tab.getByRole('button', { name: 'Skip to the page' }).press('Enter')
      await focused('main')
      await tab.keyboard.type('?')
      await sees(tab.getByRole('dialog'), 'Leave a terminal')
      await tab.keyboard.press('Escape')
      await focused('main')
    })

    it("keeps a theme that is not the system's", async (t) => {
      const tab = await visit(t, '#/policies')
      const background = () => tab.evaluate(() => getComputedStyle(document.body).backgroundColor)
      const light = await background()
      await press(tab, /admin in default/)
      await press(tab, 'Switch theme')
      await tab.reload()
      await sees(tab, 'built in')
      assert.notEqual(await background(), light)
    })

    it('keeps what it last saw while the server is away, and says so', async (t) => {
      const tab = await visit(t, '#/workers')
      await sees(tab, 'east')
      await tab.context().setOffline(true)
      await sees(tab, 'The server cannot be reached. This is how it last was')
      await sees(tab, 'east')
      await tab.keyboard.type('gk')
      await sees(tab, 'That did not work')
      await tab.context().setOffline(false)
      await press(tab, 'Try again')
      await sees(tab, 'on-call')
    })

    it('shows each role what it may use, and leaves refusing to the server', async (t) => {
      const common = ['Approvals', 'Runs', 'Sandboxes', 'Policies']
      for (const [key, sections] of /** @type {const} */ ([
        [keys.approver, [...common, 'Audit log']],
        [keys.agent, common],
      ])) {
        const tab = await visit(t, '#/secrets', { key })
        await sees(tab, 'Your role does not allow this')
        assert.deepEqual(
          (await tab.locator('nav a').allInnerTexts()).map((name) => name.replace(/\s*\d*$/, '')),
          sections,
        )
        await tab.goto('#/policies/support')
        await tab.getByLabel('Policy', { exact: true }).waitFor()
        assert.equal(await tab.getByRole('button', { name: 'Save' }).count(), 0)
      }
    })
  })
