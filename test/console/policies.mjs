import assert from 'node:assert/strict'
import { after, describe, it } from 'node:test'
import { audit, confirm, keys, policy, press, reading, region, sees, startRun, visit, writ } from './harness.mjs'

/** @param {string} name */
const versionOf = async (name) => (await writ.call('GET', `/v1/policies/${name}`)).version

export default () =>
  describe('policies', () => {
    after(writ.deleteSandboxes)

    it('are edited with mistakes in place, tried, and replayed before they are saved', async (t) => {
      await writ.call('PUT', '/v1/policies/draft', policy)
      const { sh } = await startRun({ key: keys.admin, policy: 'draft' })
      await sh('curl -s billing.internal/invoices/1', { step: 'fetch', capabilities: [reading] })
      const tab = await visit(t, '#/policies/draft')
      const [editor, trial, replay] = [tab.getByLabel('Policy', { exact: true }), region(tab, 'Try a request'), region(tab, 'Replay')]
      await sees(tab, /^Valid$/)
      const original = await editor.inputValue()
      const line = original.split('\n').findIndex((text) => text.includes('/invoices/**')) + 1

      await editor.fill(original.replace('methods', 'method'))
      await sees(tab.locator('.remarks'), `Line ${line}`)
      await sees(tab.locator(`.copy > .bad:nth-child(${line})`), 'method')
      await audit(tab, 'policy-mistake')
      await press(tab, 'Save')
      await sees(tab, 'it was not saved')

      await editor.fill(original)
      for (const [request, words] of [
        ['GET billing.internal/invoices/42', `line ${line} covers it`],
        ['POST billing.internal/refunds', /unless it escalates.*refunds-need-a-person.*asks any approver/],
        ['DELETE billing.internal/invoices/42', 'forbids it'],
        ['{"step": "s", "capabilities": [{"type": "root"}], "escalate": {"reason": "r"}}', /^Refused\./],
        ['nonsense', "write 'GET host/path'"],
        ['GET billing.internal/invoices/42\nwrite /work', 'Granted for'],
      ]) {
        await trial.getByLabel('Request').fill(String(request))
        await sees(trial, words)
      }
      await press(replay, 'Replay')
      await sees(replay, 'No decision would differ in 1 run')
      await editor.fill(original.replace('/invoices/**', '/orders/**'))
      await sees(replay, 'The text has changed')
      await press(replay, 'Replay')
      await sees(replay, '2 decisions would differ')
      await sees(replay.getByRole('listitem').filter({ hasText: 'GET billing.internal/invoices/1' }), 'denied')
      await sees(trial, 'Refused, even if it escalates')
      await audit(tab, 'policy')
      assert.equal(await versionOf('draft'), 1)

      tab.once('dialog', (dialog) => dialog.dismiss())
      await tab.getByRole('link', { name: 'Secrets' }).click()
      await writ.call('PUT', '/v1/policies/draft', 'version: 1')
      await press(tab, 'Save')
      await sees(tab.getByRole('dialog'), '2 decisions would differ')
      await sees(tab.getByRole('dialog'), 'Somebody has changed this policy')
      await confirm(tab, 'Save')
      assert.equal(await versionOf('draft'), 3)
    })

    it('are made and deleted, and a new one replaces none', async (t) => {
      const tab = await visit(t, '#/policies')
      await tab.getByRole('link', { name: 'New policy' }).click()
      await press(tab, 'Save')
      await tab.getByLabel('Name').fill('support')
      await press(tab.getByRole('dialog'), 'Save')
      await sees(tab, 'There is a policy of that name already')
      await tab.getByLabel('Name').fill('fresh')
      await confirm(tab, 'Save')
      await sees(tab, /^Version 1$/)
      await press(tab, 'Delete')
      await confirm(tab, 'Delete')
      assert.equal((await writ.send('GET', '/v1/policies/fresh')).status, 404)
    })
  })
