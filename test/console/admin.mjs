import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { audit, confirm, press, sees, visit, writ } from './harness.mjs'

/** @param {string} key */
const works = async (key) => (await writ.send('GET', '/v1/me', undefined, key)).ok

/** @param {import('./harness.mjs').Tab} tab @param {string} secret */
async function assertForgotten(tab, secret) {
  const kept = await tab.evaluate(() =>
    JSON.stringify([document.body.outerHTML, [...document.querySelectorAll('input')].map(({ value }) => value), localStorage, sessionStorage]),
  )
  assert.ok(!kept.includes(secret))
}

export default () =>
  describe('administration', () => {
    it('shows a key once, rotates it and removes it', async (t) => {
      const tab = await visit(t, '#/keys')
      async function copy() {
        const key = await tab.locator('.reveal code').innerText()
        await press(tab, 'Close')
        await tab.locator('dialog').waitFor({ state: 'detached' })
        await assertForgotten(tab, key)
        return key
      }
      await press(tab, 'New key')
      await tab.getByLabel('Name').fill('ci')
      await tab.getByLabel('Policies').fill('support, open')
      await audit(tab, 'new-key')
      await confirm(tab, 'Create')
      const first = await copy()
      assert.ok(await works(first))

      const row = tab.getByRole('row', { name: 'support, open' })
      await press(row, 'Rotate')
      await tab.getByLabel('The old secret works for').selectOption('0')
      await confirm(tab, 'Rotate')
      const second = await copy()
      assert.deepEqual([await works(first), await works(second)], [false, true])
      await press(row, 'Remove')
      await confirm(tab, 'Remove')
      assert.equal(await works(second), false)

      await tab.goto('#/audit')
      await tab.getByRole('searchbox', { name: 'Search the log' }).fill('rotated')
      await tab.getByRole('row', { name: 'admin Key rotated ci' }).waitFor()
    })

    it('never shows a secret again', async (t) => {
      const tab = await visit(t, '#/secrets')
      await press(tab, 'New secret')
      await tab.getByLabel('Name').fill('mail')
      await tab.getByLabel('Value').fill('only-for-the-gateway')
      await confirm(tab, 'Store')
      const row = tab.getByRole('row', { name: 'mail' })
      await press(row, 'Replace')
      await assertForgotten(tab, 'only-for-the-gateway')
      await press(tab, 'Cancel')
      await press(row, 'Delete')
      await confirm(tab, 'Delete')
      await row.waitFor({ state: 'detached' })
    })

    it('drains a worker, and makes a token for another', async (t) => {
      const tab = await visit(t, '#/workers')
      const row = tab.getByRole('row', { name: 'east' })
      await press(row, 'Drain')
      await confirm(tab, 'Drain')
      await sees(row, 'draining')
      await press(row, 'Undrain')
      await sees(row, 'ready')
      await press(tab, 'Add a worker')
      await sees(tab, `writ worker --join ${writ.url}`)
    })
  })
