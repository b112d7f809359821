import { get } from '../lib/api.js'
import { h } from '../lib/dom.js'
import { linkTo } from '../lib/links.js'
import { heading, table } from '../ui/layout.js'
import { empty } from '../ui/states.js'
import { unnamed } from './policy/page.js'

/** @type {Page} */
export async function policiesPage({ me, signal }) {
  /** @type {List<Policy>} */
  const { items } = await get('/v1/policies', { signal })
  const rows = table(items, [
    ['Policy', (p) => h('a', { href: linkTo('policies', p.name) }, p.name)],
    ['Version', (p) => p.version || h('span', 'badge', 'built in')],
    ['Hash', (p) => h('span', { class: 'id muted', title: p.hash }, p.hash.replace('sha256:', '').slice(0, 12))],
    ['', (p) => h('a', { href: `#/runs?q=${encodeURIComponent(p.name)}`, 'aria-label': `Runs under ${p.name}` }, 'Runs')],
  ])
  const add = me.role === 'admin' && h('a', { class: 'button primary', href: linkTo('policies', unnamed) }, 'New policy')
  return [
    heading('Policies', 'What a run may ask for. Each run keeps the version that it began with.', add),
    h('div', 'card', items.length ? rows : empty('policies', 'Your key names no policy', "Its runs have the server's default.")),
  ]
}
