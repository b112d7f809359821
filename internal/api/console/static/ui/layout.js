// The pieces that pages are laid out with.
import { h, said } from '../lib/dom.js'
import { short } from '../lib/format.js'
import { linkTo } from '../lib/links.js'

/** @param {Child} title @param {Child} about @param {Child[]} actions */
export function heading(title, about, ...actions) {
  return h('div', 'heading', h('div', '', h('h1', { tabindex: -1 }, title), h('div', 'about', about)), h('div', 'actions', actions))
}

/** @param {string} noun @param {string} id */
export const named = (noun, id) => [`${noun} `, h('span', 'id', id)]

/** @param {string} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  return h('section', { class: 'card', 'aria-label': title }, h('header', '', h('h2', '', title), h('div', 'actions', tools)), content)
}

/**
 * On a phone each row becomes a block, whose cells take their labels from data-label. A column whose title is empty has actions.
 * @template T @param {T[]} items @param {[title: string, cell: (item: T) => Child][]} columns
 */
export function table(items, columns) {
  const head = columns.map(([title]) => h('th', { scope: 'col' }, title || h('span', 'unseen', 'Actions')))
  /** @param {T} item */
  const row = (item) => columns.map(([title, cell]) => h('td', { 'data-label': title }, h('div', title ? '' : 'actions', cell(item))))
  return h(
    'table',
    '',
    h('thead', '', h('tr', '', head)),
    h(
      'tbody',
      '',
      items.map((item) => h('tr', '', row(item))),
    ),
  )
}

/** @param {[label: string, value: Child][]} pairs those without a value are left out */
export function facts(pairs) {
  return h(
    'dl',
    'facts',
    pairs.map(([label, value]) => value && h('div', '', h('dt', '', label), h('dd', '', value))),
  )
}

const tones = {
  good: ['active', 'open', 'running', 'ready', 'granted', 'approved', 'allowed'],
  warn: ['pending', 'paused', 'draining', 'restarting', 'silent', 'asked', 'unclear'],
  bad: ['revoked', 'denied', 'refused', 'lost'],
}

/** @param {string} state */
export function badge(state) {
  return h('span', `badge ${Object.entries(tones).find(([, states]) => states.includes(state))?.[0] ?? ''}`, state)
}

/** @param {string} section @param {string} id @param {Query} [query] */
export const idLink = (section, id, query) => h('a', { class: 'id', href: linkTo(section, id, query), title: id }, short(id))

/** @param {Record<string, string>} metadata */
export function tags(metadata = {}, most = 8) {
  const all = Object.entries(metadata)
  const shown = all
    .slice(0, most)
    .map(([name, value]) => h('span', { class: 'tag', title: `${name}: ${value}` }, h('span', '', said(name)), ' ', said(value)))
  return all.length > 0 && h('span', 'tags', shown, all.length > most && h('span', 'muted', `and ${all.length - most} more`))
}

/** @param {string} label @param {number} used @param {number | undefined} limit @param {(n: number) => string} format */
export function gauge(label, used, limit, format) {
  const share = limit === undefined ? 0 : limit > 0 ? Math.min(used / limit, 1) : 1
  const meter = { role: 'meter', 'aria-label': label, 'aria-valuemin': 0, 'aria-valuemax': limit, 'aria-valuenow': Math.min(used, limit ?? 0) }
  return h(
    'div',
    `gauge ${share >= 1 ? 'bad' : share >= 0.8 ? 'warn' : ''}`,
    h('div', 'label', label),
    h('div', '', h('strong', '', format(used)), h('span', 'muted', limit === undefined ? ' with no limit' : ` of ${format(limit)}`)),
    h('div', limit === undefined ? 'meter unlimited' : { class: 'meter', ...meter }, h('div', { style: { width: `${share * 100}%` } })),
  )
}
