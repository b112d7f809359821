// A ledger's entries in plain words.
import { h, said } from '../../lib/dom.js'
import { clock, counted, short } from '../../lib/format.js'
import { amountsInWords } from '../../ui/capability.js'

/** @param {Entry} e */
const by = (e) => e.by && [' by ', e.by === 'policy' ? 'the policy' : said(e.by.replace(/\/run\w+$/, ''))]

/** @param {Entry} e */
const until = (e) => e.expires_at && ` until ${clock(e.expires_at)}`

/** @param {Entry} e */
const sandbox = (e) => `Sandbox ${short(e.sandbox ?? '')}`

/** @type {Record<string, (e: Entry, subject: Child) => Child>} */
const sentences = {
  'run.started': (e) => [`Run started under the policy ${e.policy_name}`, by(e)],
  'run.labelled': (e) => `Run labelled ${e.labels?.join(', ')}`,
  'run.revoked': (e) => ['Run revoked', by(e)],
  'execution.started': (e) => `${sandbox(e)} ${e.reason ?? 'started'} ${e.reason === 'moved' ? 'to' : 'on'} ${e.execution?.worker}`,
  'execution.activated': (e) => [`${sandbox(e)} reactivated`, by(e)],
  'execution.ended': (e) => [`${sandbox(e)} ${e.code ?? 'ended'}`, by(e)],
  'snapshot.taken': (e) => [`${sandbox(e)} saved`, by(e)],
  'egress.changed': (e) => [`${sandbox(e)} had its network settings changed`, by(e)],
  'port.shared': (e) => [`${e.port ? `Port ${e.port}` : 'Every granted port'} ${e.code === 'token' ? 'got a token' : `made ${e.code}`}`, by(e)],
  'standing.changed': () => 'Standing narrowed by new labels',
  'step.granted': (e, step) => [step, ' granted', until(e)],
  'step.renewed': (e, step) => [step, ' renewed', until(e)],
  'step.regranted': (e, step) => [step, ' carries on', until(e)],
  'step.adopted': (e, step) => [step, e.adopt ? ` adopts process ${e.adopt}` : ' gives its process back'],
  'step.narrowed': (_, step) => [step, ' narrowed by new labels'],
  'step.refused': (_, step) => [step, ' refused'],
  'step.closed': (_, step) => [step, ' closed'],
  'step.expired': (_, step) => [step, ' expired'],
  'step.revoked': (e, step) => [step, ' revoked', by(e)],
  'escalation.requested': (e, step) => [step, ' escalates', e.rule && ` under ${e.rule}`],
  'escalation.decided': (e, step) => [step, ` ${e.decision}`, by(e)],
  'arm.stopped': (e) => [`Arm ${e.arm} stopped`, e.motion && ` in ${e.motion.seconds} s and ${e.motion.metres ?? 0} m`],
  throttled: (e) => `${counted(e.count ?? 0, 'action')} denied for coming too fast to record`,
  gap: (e) => `${sandbox(e)} may have uses and denials missing`,
  use: (e, action) => [
    action,
    e.credential && h('span', 'muted', ' with a credential'),
    e.sums && h('span', 'muted', `, ${amountsInWords({ sums: e.sums }).join(', ')}`),
  ],
  denial: (_, action) => [h('strong', 'denials', 'Denied '), action],
}

/** @param {ExcerptItem} item */
export function sentenceOf({ entry, action, step_name }) {
  const subject = action === undefined ? h('q', 'step-name', said(entry.name ?? step_name ?? '')) : h('code', '', said(action))
  return sentences[entry.kind]?.(entry, subject) ?? entry.kind
}

/** @param {ExcerptItem} item */
export function reasonOf({ entry: { kind, reason, command }, action }) {
  if (!reason || kind === 'execution.started') return undefined
  if (kind === 'escalation.requested' && !command) return ['The agent says: ', h('q', '', said(reason))]
  return said(reason.startsWith(`${action} is `) ? reason.slice(`${action} is `.length) : reason)
}

/** @param {Entry} e */
export function toneOf({ kind, decision, code }) {
  if (['denial', 'step.refused', 'step.revoked', 'run.revoked', 'throttled', 'gap'].includes(kind) || decision === 'denied' || code === 'lost')
    return 'denied'
  if (kind.startsWith('escalation.')) return decision ? 'open' : 'pending'
  return kind === 'step.granted' ? 'closed' : ''
}
