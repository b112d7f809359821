import { at, call, get, post } from '../lib/api.js'
import { h, said } from '../lib/dom.js'
import { ago } from '../ui/clock.js'
import { button, field, input, select } from '../ui/controls.js'
import { ask, reveal } from '../ui/dialog.js'
import { heading, table } from '../ui/layout.js'
import { panel } from '../ui/panel.js'
import { toast } from '../ui/states.js'

/** @param {Key} key */
const showOnce = ({ name, key = '' }) => reveal(`The key for ${name}`, 'Copy it now. Writ keeps only its hash, so it is never shown again.', key)

/** @param {Identity} me @param {() => Promise<unknown>} changed */
function create(me, changed) {
  const [name, tenant, policies] = [input({ required: true, maxlength: 64 }), input({ value: me.tenant, required: true }), input({})]
  const limited = field('Policies', policies, "What it may start runs under, with commas between. With none, the server's default.")
  const role = select({ onchange: () => limited.toggleAttribute('hidden', role.value !== 'agent') }, [
    ['agent', 'agent: starts runs, and uses them'],
    ['approver', 'approver: reads runs, decides and revokes'],
    ['admin', 'admin: everything in its tenant'],
    ['metrics', 'metrics: reads /metrics'],
  ])
  const content = [
    field('Name', name, 'The ledger names it in all that it does.'),
    field('Role', role),
    limited,
    me.operator && field('Tenant', tenant, 'A new name makes a new tenant.'),
  ]
  ask({ title: 'New key', verb: 'Create' }, content, async () => {
    const named = limited.hidden ? [] : policies.value.split(/[\s,]+/).filter(Boolean)
    showOnce(await post('/v1/keys', { json: { name: name.value, role: role.value, tenant: tenant.value, policies: named } }).finally(changed))
  })
}

/** @param {Key} key @param {Identity} me @param {() => Promise<unknown>} changed */
function actionsOn({ id, name, person }, me, changed) {
  const path = at`/v1/keys/${id}`
  const own = id === me.id && h('p', '', h('strong', '', 'You are signed in with this key.'))
  function rotate() {
    const overlap = select({}, [
      ['3600', 'An hour'],
      ['86400', 'A day'],
      ['0', 'No time: it has leaked'],
    ])
    ask(
      { title: `Rotate ${name}?`, verb: 'Rotate' },
      [field('The old secret works for', overlap, 'The key keeps its name, its role and its runs.'), own],
      async () => showOnce(await post(`${path}/rotate`, { json: { overlap_seconds: Number(overlap.value) || undefined } })),
    )
  }
  function remove() {
    const work = select({}, [
      ['', 'Leave its sandboxes running'],
      ['revoke', 'Revoke them, with their files'],
    ])
    const about = person && h('p', '', 'They can sign in again for as long as the provider gives them a role.')
    ask({ title: `Remove ${name}?`, verb: 'Remove', busy: 'Removing…', danger: true }, [field('Its runs', work), about, own], async () => {
      await (work.value ? post(`${path}/revoke`) : call('DELETE', path)).finally(changed)
      toast(work.value ? 'Removed. The revocation of its runs is confirmed.' : 'Removed.')
    })
  }
  return [
    !person && button('Rotate', rotate, { class: 'small', 'data-key': `rotate ${id}` }),
    button('Remove', remove, { class: 'small danger', 'data-key': `remove ${id}` }),
  ]
}

/** @type {Page} */
export async function keysPage({ me, signal }) {
  /** @param {List<Key>} keys @returns {Child} */
  const draw = ({ items }) =>
    table(items, [
      ['Name', (k) => [h('strong', '', said(k.name)), ' ', k.person && h('span', 'badge', 'person'), k.id === me.id && h('span', 'muted', ' you')]],
      ['Role', (k) => k.role],
      ['Tenant', (k) => k.tenant],
      ['Policies', (k) => k.policies?.join(', ')],
      ['Created', (k) => ago(k.created_at)],
      ['', (k) => actionsOn(k, me, list.refresh)],
    ])
  const list = panel(signal, () => get('/v1/keys', { signal }), draw, 10_000)
  await list.ready
  const add = me.role === 'admin' && button('New key', () => create(me, list.refresh), { class: 'primary' })
  return [heading('Keys', 'Who may call Writ: agents, scripts, and people who have signed in.', add), h('div', 'card', list.node)]
}
