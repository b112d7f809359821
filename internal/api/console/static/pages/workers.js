import { at, call, get, post } from '../lib/api.js'
import { h } from '../lib/dom.js'
import { count, dateAndTime } from '../lib/format.js'
import { button } from '../ui/controls.js'
import { ask, reveal } from '../ui/dialog.js'
import { badge, heading, table } from '../ui/layout.js'
import { panel } from '../ui/panel.js'
import { empty, toast } from '../ui/states.js'

async function add() {
  const { token, expires_at } = await post('/v1/workers/tokens')
  const about = `Run this on the new machine, with a name of your choosing. The token admits one worker until ${dateAndTime(expires_at)}, and is not shown again.`
  reveal('Add a worker', about, `WRIT_JOIN_TOKEN=${token} writ worker --join ${location.origin} --name NAME`)
}

/** @param {Machine} worker @param {() => Promise<unknown>} changed */
function actionsOn({ name, state }, changed) {
  const path = at`/v1/workers/${name}`
  function drain() {
    const about = h('p', '', 'It gets nothing new, and its sandboxes move away. Those that no other worker can take are paused.')
    ask({ title: `Drain ${name}?`, verb: 'Drain', busy: 'Draining…' }, about, () =>
      post(`${path}/drain`)
        .finally(changed)
        .then(() => toast(`${name} is empty.`)),
    )
  }
  function remove() {
    const about = h('p', '', 'It must be empty or silent. Its process exits, and it needs a new token to come back.')
    ask({ title: `Remove ${name}?`, verb: 'Remove', danger: true }, about, () => call('DELETE', path).finally(changed))
  }
  const props = { class: 'small', 'data-key': `drain ${name}` }
  return [
    state === 'draining' ? button('Undrain', () => post(`${path}/undrain`).finally(changed), props) : button('Drain', drain, props),
    button('Remove', remove, { class: 'small danger', 'data-key': `remove ${name}` }),
  ]
}

/** @type {Page} */
export async function workersPage({ signal }) {
  /** @param {List<Machine>} workers @returns {Child} */
  function draw({ items }) {
    if (items.length === 0) return empty('workers', 'No workers', 'No sandbox can start until one has joined.')
    return table(items, [
      ['Worker', (w) => [h('strong', '', w.name), h('small', '', w.address)]],
      ['State', (w) => badge(w.state)],
      ['Substrate', (w) => [w.substrate, w.unenforced_limits && h('small', '', `Cannot limit ${w.unenforced_limits.join(', ')}`)]],
      [
        'Sandboxes',
        (w) => h('a', { href: `#/sandboxes?state=running&q=${encodeURIComponent(w.name)}` }, `${count(w.sandboxes)} of ${count(w.slots)}`),
      ],
      ['Memory promised', (w) => `${count(w.promised_mb)} of ${count(w.memory_mb)} MB`],
      ['', (w) => actionsOn(w, list.refresh)],
    ])
  }
  const list = panel(signal, () => get('/v1/workers', { signal }), draw)
  await list.ready
  return [
    heading('Workers', 'The machines and pods that run sandboxes.', button('Add a worker', add, { class: 'primary' })),
    h('div', 'card', list.node),
  ]
}
