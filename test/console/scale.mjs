// A long ledger, judged by what is sent and drawn, and not by the clock.
import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { audit, confirm, keys, policy, press, reading, region, sees, visit, writ } from './harness.mjs'

export default () =>
  describe('a long run', () => {
    it('can be revoked before its ledger has been read', async (t) => {
      const { id } = await writ.call('POST', '/v1/runs', {}, keys.agent)
      const tab = await visit(t, '#/policies')
      await tab.route(/timeline/, () => {})
      await tab.goto(`#/runs/${id}`)
      await press(tab, 'Revoke run')
      await confirm(tab, 'Revoke')
      await sees(tab, 'Revocation confirmed')
    })

    it('takes a bounded page and a bounded transfer at 100,001 entries, and can be searched', async (t) => {
      await writ.call('PUT', '/v1/policies/unlimited', { version: 1, scope: [reading], budget: { requests: 100_000 }, upstreams: policy.upstreams })
      const { id } = await writ.call('POST', '/v1/runs', { policy: 'unlimited' }, keys.agent)
      await writ.forge('grow', id, 1000)

      const tab = await visit(t, '#/policies')
      await sees(tab, 'built in')
      /** @param {string} what @param {() => Promise<unknown>} act */
      async function timed(what, act) {
        const [began, used] = [performance.now(), writ.milliseconds()]
        await act()
        t.diagnostic(`${what}: ${Math.round(performance.now() - began)} ms, with ${writ.milliseconds() - used} ms of the server's processor time`)
      }
      const [timeline, ledger, moment] = ['Timeline', 'Ledger', 'What could it do'].map((name) => region(tab, name))
      await timed('first drawing', () => tab.goto(`#/runs/${id}`).then(() => sees(timeline, '976–1,000 of 1,000 steps')))
      await timed('then verification', () => sees(tab, 'Ledger verified: 100,001 entries'))
      await sees(timeline, '97,990 uses')
      await sees(ledger, '99,977–100,001 of 100,001 entries')
      await sees(moment, '2,010')
      await timed('a page of steps', () => press(timeline, 'First steps').then(() => sees(timeline, '1–25 of 1,000 steps')))
      await timeline.getByRole('searchbox').fill('batch 500')
      await timeline.getByRole('button', { name: 'batch 500' }).waitFor()
      await timed('a moment', () => press(timeline, /batch 500/).then(() => sees(moment, 'In batch 500')))
      await press(ledger, 'Denials')
      await sees(ledger, 'Denied POST billing.internal/invoices/50050')
      await timeline.getByRole('searchbox').fill('')
      await press(ledger, 'All')
      await sees(timeline, '976–1,000 of 1,000 steps')

      const { elements, largest, total } = await tab.evaluate(() => {
        const calls = /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByType('resource')).filter(({ name }) =>
          name.includes('/v1/'),
        )
        const sizes = calls.map((call) => call.decodedBodySize)
        return { elements: document.querySelectorAll('*').length, largest: Math.max(...sizes), total: sizes.reduce((a, b) => a + b) }
      })
      t.diagnostic(`${elements} elements; the largest answer had ${largest} bytes, and all had ${total}`)
      assert.ok(elements < 1500 && largest > 1000 && largest < 50_000 && total < 2_000_000)
      await timed('drawing again', () => tab.goto(`#/runs/${id}?entry=50000`).then(() => sees(ledger.locator('[aria-current]'), 'invoices/50097')))
      await audit(tab, 'long-run')
    })
  })
