import assert from 'node:assert/strict'
import { afterEach, describe, it } from 'node:test'
import { announced, audit, confirm, http, keys, phone, press, reading, refunding, sees, startRun, visit, writ } from './harness.mjs'
import { eventually } from './server.mjs'

const asking = { ttl_seconds: 120, escalate: { reason: 'The customer was charged twice.' } }

/** @param {string} id */
const stepOf = (id) => writ.call('GET', `/v1/steps/${id}`)

export default () =>
  describe('approvals', () => {
    afterEach(writ.deleteSandboxes)

    it("takes a phone from the webhook's link, through sign-in, to a shorter approval", async (t) => {
      const { open, sh, sandbox } = await startRun()
      await sh('curl -s billing.internal/invoices/1 billing.internal/customers', { step: 'look around', capabilities: [reading] })
      const step = await open('refund', [refunding], asking)
      const { data } = await eventually(() => announced.find((message) => message.data.step === step))

      const tab = await visit(t, data.url, { key: '', viewport: phone })
      await tab.getByLabel('API key').fill(keys.approver)
      await tab.getByRole('button', { name: 'Sign in' }).tap()
      await sees(tab, 'Send POST requests to billing.internal at /refunds')
      await sees(tab, 'where in the body /amount is at most 120')
      await sees(tab.getByRole('figure', { name: "In the agent's own words" }), 'The customer was charged twice.')
      await sees(tab.getByRole('listitem').filter({ hasText: 'look around' }), '1 denied')
      await audit(tab, 'approval')
      await tab.getByLabel('Allow for').selectOption('30')
      await tab.getByRole('button', { name: 'Approve', exact: true }).tap()
      await sees(tab, 'Approved by on-call for 30 s')
      const { state, escalation } = await stepOf(step)
      assert.deepEqual([state, escalation.ttl_seconds, escalation.decided_by], ['open', 30, 'on-call'])

      await press(tab, 'Revoke step')
      await confirm(tab, 'Revoke')
      await sees(tab, 'Revocation confirmed')
      await writ.call('DELETE', `/v1/sandboxes/${sandbox}`)
      const later = await tab.context().newPage()
      await later.goto(data.url)
      await sees(later, 'It has since been revoked')
      await sees(later, 'look around')
    })

    it('lets nobody approve a request whose cautions could not be read', async (t) => {
      const step = await (await startRun()).open('refund', [refunding], asking)
      const tab = await visit(t, '#/runs')
      await tab.route('**/context', (route) => route.fulfill({ status: 503, json: { code: 'unavailable', detail: 'it is busy' } }))
      await tab.goto(`${writ.url}/console/#/approvals/${step}`)
      await sees(tab, 'it cannot be approved')
      assert.equal(await tab.getByRole('button', { name: 'Approve', exact: true }).isDisabled(), true)
      await press(tab, 'Deny')
      await sees(tab, 'Denied by')
    })

    it('keeps the inbox live, and moves no card when one above it is decided', async (t) => {
      const tab = await visit(t, '#/approvals', { key: keys.approver })
      await sees(tab, 'Nothing is waiting')
      const { open } = await startRun()
      const [first, second] = [await open('first', [refunding], asking), await open('second', [refunding], asking)]
      const [upper, lower] = [first, second].map((id) => tab.locator(`[data-step=${id}]`))
      await lower.getByLabel('Reason to deny').fill('once is enough')
      assert.match(await tab.title(), /^\(2\) Approvals/)

      const place = await lower.boundingBox()
      await writ.call('POST', `/v1/steps/${first}/deny`, { reason: 'not today' })
      await sees(upper, 'Denied by admin: not today')
      assert.deepEqual(await lower.boundingBox(), place)
      await tab.keyboard.press('Tab')
      await tab.keyboard.press('Enter')
      await sees(lower, 'Denied by on-call: once is enough')
      assert.equal((await stepOf(second)).state, 'denied')
    })

    it('says why a decision is not for this key', async (t) => {
      const { open } = await startRun({ key: keys.admin, policy: 'support' })
      await open('own', [refunding], asking)
      await open('credit', [http('POST', '/credits')], asking)
      const tab = await visit(t, '#/approvals')
      await sees(tab, 'The rule lets only finance@example.com decide')
      await press(tab, 'Approve')
      await sees(tab, 'Nobody can approve their own request')
    })

    it('rounds no number that it asks about', async (t) => {
      const { sandbox } = await startRun()
      const request = { step: 'pay', capabilities: [http('POST', '/refunds', { json: { '/account': { in: ['N'] } } })], ...asking }
      await writ.call('POST', `/v1/sandboxes/${sandbox}/steps`, JSON.stringify(request).replace('"N"', '9007199254740993'), keys.agent)
      await sees(await visit(t, '#/approvals'), '9007199254740993')
    })
  })
