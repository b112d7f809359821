// A sandbox: its state, its executions, and ways into it.
import { at, get } from '../../lib/api.js'
import { fill, h } from '../../lib/dom.js'
import { count, counted, dateAndTime, duration, sentence } from '../../lib/format.js'
import { ago, countdown } from '../../ui/clock.js'

import { badge, card, facts, heading, idLink, named, table } from '../../ui/layout.js'
import { panel } from '../../ui/panel.js'
import { notice } from '../../ui/states.js'
import { actionsOn } from './actions.js'
import { filesCard } from './files.js'
import { hasEnded } from './state.js'
import { terminalCard } from './terminal.js'

/** @param {Sandbox} s */
function summary(s) {
  const { cpus = 0, memory_mb = 0, disk_mb = 0 } = s.limits
  return [
    s.reason && notice('warn', sentence(s.reason)),
    h(
      'div',
      'card body',
      facts([
        ['Run', idLink('runs', s.run)],
        ['Template', s.template],
        ['Worker', s.state === 'running' && `${s.execution.worker}, under ${s.execution.substrate}`],
        ['Limits', `${counted(cpus, 'CPU')}, ${count(memory_mb)} MB, ${count(disk_mb)} MB of disk`],
        ['Not enforced', s.unenforced_limits?.join(', ')],
        ['Public ports', s.public_ports?.join(', ')],
        ['Created', ago(s.created_at)],
        [s.state === 'paused' ? 'Kept for' : 'Lifetime', !hasEnded(s) && countdown(s.expires_at)],
      ]),
    ),
  ]
}

/** @param {List<Residence>} executions */
function history({ items }) {
  return table(items.toReversed(), [
    ['Execution', (r) => r.generation],
    ['Worker', (r) => r.worker],
    ['Began', (r) => [sentence(r.origin).slice(0, -1), r.by && ` by ${r.by}`]],
    ['At', (r) => dateAndTime(r.started_at)],
    ['Lasted', (r) => r.ended_at && duration(Date.parse(r.ended_at) - Date.parse(r.started_at))],
    ['End', (r) => [badge(r.ending ?? 'running'), ' ', h('span', 'muted', r.reason)]],
  ])
}

/** @type {Page} */
export async function sandboxPage({ id, me, signal }) {
  /** @returns {Promise<Sandbox>} */
  const load = () => get(at`/v1/sandboxes/${id}`, { signal })
  const mayEnter = !hasEnded(await load()) && me.role !== 'approver'
  const [state, actions] = [h('span'), h('span', 'contents')]
  const ways = h('div', '', mayEnter && [terminalCard(id, signal), filesCard(id, signal)])
  const executions = panel(signal, () => get(at`/v1/sandboxes/${id}/executions`, { signal }), history, 0)
  const current = panel(signal, load, draw, 2000)

  /** @param {Sandbox} sandbox */
  function draw(sandbox) {
    fill(state, badge(sandbox.state))
    fill(actions, me.role !== 'approver' && actionsOn(sandbox, me, current.refresh))
    ways.hidden = hasEnded(sandbox)
    executions.refresh()
    return summary(sandbox)
  }

  await Promise.all([current.ready, executions.ready])

  return [heading(named('Sandbox', id), state, actions), current.node, ways, card('Executions', '', executions.node)]
}
