import { at, get, post } from '../lib/api.js'
import { h } from '../lib/dom.js'
import { count } from '../lib/format.js'
import { linkTo, remember } from '../lib/links.js'
import { ago } from '../ui/clock.js'
import { button, field, searchBox, select } from '../ui/controls.js'
import { ask } from '../ui/dialog.js'
import { badge, gauge, heading, idLink, table } from '../ui/layout.js'
import { listing } from '../ui/listing.js'
import { panel } from '../ui/panel.js'
import { empty } from '../ui/states.js'

/** @param {Sandbox[]} sandboxes */
function sandboxTable(sandboxes) {
  return table(sandboxes, [
    ['Sandbox', (s) => idLink('sandboxes', s.id)],
    ['State', (s) => badge(s.state)],
    ['Template', (s) => s.template],
    ['Worker', (s) => s.execution.worker],
    ['Execution', (s) => s.execution.generation],
    ['Run', (s) => idLink('runs', s.run)],
    ['Created', (s) => ago(s.created_at)],
  ])
}

/** @param {Quota} tenant */
function quotaGauges({ quota, used }) {
  const megabytes = (/** @type {number} */ n) => `${count(n)} MB`
  return h(
    'section',
    { class: 'gauges', 'aria-label': "The tenant's quota" },
    gauge('Sandboxes', used.sandboxes ?? 0, quota.sandboxes || undefined, count),
    gauge('Memory', used.memory_mb ?? 0, quota.memory_mb || undefined, megabytes),
    gauge('Storage', used.storage_mb ?? 0, quota.storage_mb || undefined, megabytes),
  )
}

async function create() {
  /** @type {[List<Policy>, List<{name: string, tag: string}>]} */
  const [policies, templates] = await Promise.all([get('/v1/policies'), get('/v1/templates')])
  const names = templates.items.filter(({ name }) => name !== 'base').map(({ name, tag }) => `${name}:${tag}`)
  /** @param {string} first @param {string[]} others */
  const choice = (first, others) => select({}, [['', first], ...others.map((name) => /** @type {[string, string]} */ ([name, name]))])
  const [policy, template] = [
    choice(
      'The default',
      policies.items.map(({ name }) => name),
    ),
    choice('base', names),
  ]
  ask(
    { title: 'New sandbox', verb: 'Start', busy: 'Starting…' },
    [field('Policy', policy, 'It starts a run of its own.'), field('Template', template)],
    async () => {
      const { id } = await post('/v1/sandboxes', { json: { policy: policy.value || undefined, template: template.value || undefined } })
      location.hash = linkTo('sandboxes', id)
    },
  )
}

/** @type {Page} */
export async function sandboxesPage({ me, signal, query }) {
  const search = searchBox('Search by ID, worker, template or run', restart, query.get('q') ?? '')
  /** @type {[string, string][]} */
  const states = ['running', 'paused', 'expired', 'revoked', 'lost'].map((name) => [name, name])
  const state = select({ 'aria-label': 'State', onchange: restart }, [['', 'Any state'], ...states], query.get('state') ?? '')
  const wanted = () => ({ q: search.value.trim(), state: state.value })
  const none = () =>
    wanted().q || state.value
      ? empty(
          'sandboxes',
          'No sandbox matches',
          "A search also looks in its run's ID, policy and metadata. Deleted sandboxes are in their runs' ledgers.",
        )
      : empty('sandboxes', 'No sandboxes', 'Agents start them through the API, or with ', h('code', '', 'writ sandbox create'), '.')
  const list = listing(signal, '/v1/sandboxes', wanted, (/** @type {Sandbox[]} */ found) => (found.length ? sandboxTable(found) : none()))
  const quota = me.role === 'admin' ? panel(signal, () => get(at`/v1/tenants/${me.tenant}/quota`, { signal }), quotaGauges, 10_000) : undefined
  function restart() {
    if (signal.aborted) return
    remember(wanted())
    list.restart()
  }
  await Promise.all([list.ready, quota?.ready])
  const add = me.role !== 'approver' && button('New sandbox', create, { class: 'primary' })
  return [heading('Sandboxes', 'Where agents work.', search, state, add), quota?.node, h('div', 'card', list.node)]
}
