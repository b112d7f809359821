import { h } from '../lib/dom.js'
import { count } from '../lib/format.js'
import { remember } from '../lib/links.js'
import { ago } from '../ui/clock.js'
import { searchBox } from '../ui/controls.js'
import { badge, heading, idLink, table, tags } from '../ui/layout.js'
import { listing } from '../ui/listing.js'
import { empty } from '../ui/states.js'

/** @param {Run} run @param {'steps' | 'requests' | 'escalations'} counter */
function spent(run, counter) {
  const limit = run.budget[counter]
  return [count(run.spent[counter] ?? 0), limit !== undefined && h('span', 'muted', ` / ${count(limit)}`)]
}

/** @param {Run[]} runs */
function runTable(runs) {
  return table(runs, [
    ['Run', (run) => idLink('runs', run.id)],
    ['State', (run) => badge(run.state)],
    ['Policy', (run) => run.policy],
    ['Metadata', (run) => tags(run.metadata, 2)],
    ['Steps', (run) => spent(run, 'steps')],
    ['Requests', (run) => spent(run, 'requests')],
    ['Escalations', (run) => spent(run, 'escalations')],
    ['Started', (run) => ago(run.created_at)],
  ])
}

/** @type {Page} */
export async function runsPage({ signal, query }) {
  const search = searchBox('Search by ID, policy, label or metadata', restart, query.get('q') ?? '')
  const wanted = () => ({ q: search.value.trim() })
  const none = () =>
    wanted().q
      ? empty('runs', 'No run matches', 'Try a part of an ID, or a value from its metadata.')
      : empty(
          'runs',
          'No runs yet',
          'A run is one task, with its policy, budget and ledger. Start one with ',
          h('code', '', 'writ sandbox create'),
          '.',
        )
  const list = listing(signal, '/v1/runs', wanted, (/** @type {Run[]} */ runs) => (runs.length ? runTable(runs) : none()))
  function restart() {
    if (signal.aborted) return
    remember(wanted())
    list.restart()
  }
  await list.ready
  return [heading('Runs', 'Each task, with what it has spent.', search), h('div', 'card', list.node)]
}
