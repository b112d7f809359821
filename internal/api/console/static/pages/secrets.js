import { at, call, get } from '../lib/api.js'
import { h } from '../lib/dom.js'
import { ago } from '../ui/clock.js'
import { button, field, input } from '../ui/controls.js'
import { ask } from '../ui/dialog.js'
import { heading, table } from '../ui/layout.js'
import { panel } from '../ui/panel.js'
import { empty, toast } from '../ui/states.js'

/** @type {Page} */
export async function secretsPage({ me, signal }) {
  /** @type {string[]} */
  let names = []

  /** @param {string} [existing] */
  function store(existing) {
    const name = input({ required: true, maxlength: 64, value: existing })
    const value = input({ type: 'password', required: true, autocomplete: 'new-password' })
    const content = [!existing && field('Name', name), field('Value', value, 'It is never shown again. Steps get it as they open or renew.')]
    ask({ title: existing ? `Replace ${existing}` : 'New secret', verb: 'Store' }, content, async () => {
      if (!existing && names.includes(name.value)) throw new Error('there is a secret of that name already; use Replace')
      await call('PUT', at`/v1/secrets/${name.value}`, { json: { value: value.value } }).finally(list.refresh)
      toast('Stored.')
    })
  }

  /** @param {string} name */
  function remove(name) {
    const about = h('p', '', 'Steps that need it will be refused. Those that hold it keep it until they end or renew.')
    ask({ title: `Delete ${name}?`, verb: 'Delete', danger: true }, about, () => call('DELETE', at`/v1/secrets/${name}`).finally(list.refresh))
  }

  /** @param {List<{name: string, updated_at: string}>} secrets */
  function draw({ items }) {
    names = items.map(({ name }) => name)
    if (items.length === 0)
      return empty('secrets', 'No secrets', 'Store one, and name it in a policy as ', h('code', '', 'credential: {secret: NAME}'), '.')
    return table(items, [
      ['Name', (s) => h('strong', '', s.name)],
      ['Value', () => h('span', 'muted', 'Never shown')],
      ['Stored', (s) => ago(s.updated_at)],
      [
        '',
        ({ name }) => [
          button('Replace', () => store(name), { class: 'small', 'data-key': name }),
          button('Delete', () => remove(name), { class: 'small danger' }),
        ],
      ],
    ])
  }

  const list = panel(signal, () => get('/v1/secrets', { signal }), draw, 10_000)
  await list.ready
  const add = me.role === 'admin' && button('New secret', () => store(), { class: 'primary' })
  return [heading('Secrets', 'Credentials that the gateway adds to permitted requests. No sandbox ever holds one.', add), h('div', 'card', list.node)]
}
