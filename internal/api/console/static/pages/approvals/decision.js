// Deciding on a request, and what came of it.
import { at, get, post } from '../../lib/api.js'
import { fill, h, said } from '../../lib/dom.js'
import { duration, either } from '../../lib/format.js'
import { countdown } from '../../ui/clock.js'
import { button, field, input, select } from '../../ui/controls.js'
import { explain, notice, toast } from '../../ui/states.js'
import { revokeStepButton } from '../run/revoke.js'

const shorterSeconds = [3600, 900, 300, 60, 30, 10, 5]

/** @param {Step} step @param {Identity} me @param {(step: Step) => void} decided @param {boolean} explained */
export function decisionForm(step, me, decided, explained) {
  const { approvers, ttl_seconds = 0 } = step.escalation ?? {}
  if (me.role === 'agent') return notice('warn', 'It waits for an approver or an administrator.')
  if (approvers && !approvers.includes(me.name)) return notice('warn', `The rule lets only ${either(approvers)} decide.`)

  /** @type {[string, string][]} */
  const shorter = shorterSeconds.filter((s) => s < ttl_seconds).map((s) => [String(s), duration(s * 1000)])
  const ttl = select({}, [['', duration(ttl_seconds * 1000)], ...shorter])
  const note = input({ maxlength: 500, placeholder: 'Optional' })
  const refusal = h('div', 'refusal')

  /** @param {'approve' | 'deny'} verb @param {object} json */
  async function decide(verb, json) {
    try {
      decided(await post(at`/v1/steps/${step.id}/${verb}`, { json }))
    } catch (error) {
      // Somebody else may have been quicker, or only the answer may have been lost.
      const now = await get(at`/v1/steps/${step.id}`).catch(() => step)
      if (now.state === 'pending') return fill(refusal, notice('bad', explain(error)))
      toast(explain(error), 'bad')
      decided(now)
    }
  }

  return h(
    'div',
    'decision',
    refusal,
    h(
      'div',
      '',
      field('Reason to deny', note),
      button('Deny', () => decide('deny', { reason: note.value }), { class: 'danger' }),
    ),
    h(
      'div',
      '',
      field('Allow for', ttl),
      button('Approve', () => decide('approve', { ttl_seconds: Number(ttl.value) || undefined }), { class: 'primary', disabled: !explained }),
    ),
  )
}

/** @param {Step} step @param {(step: Step) => void} changed */
export function outcomeOf(step, changed) {
  const { decided_by = '', note, ttl_seconds = 0 } = step.escalation ?? {}
  const by = decided_by === 'policy' ? 'the policy' : said(decided_by)
  if (step.state === 'denied') return notice('warn', 'Denied by ', by, note ? [': ', said(note)] : '.')
  const isOpen = step.state === 'open'
  const since = isOpen ? ['It has ', countdown(step.expires_at), '.'] : `It has since ${step.state === 'revoked' ? 'been revoked' : step.state}.`
  return h(
    'div',
    'outcome',
    notice('good', 'Approved by ', by, ` for ${duration(ttl_seconds * 1000)}. `, since),
    isOpen && revokeStepButton(step.id, changed),
  )
}
