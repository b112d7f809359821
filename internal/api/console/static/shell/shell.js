// What surrounds every page.
import { fill, h } from '../lib/dom.js'
import { watchPending } from '../pages/approvals/pending.js'
import { icon } from '../ui/icons.js'
import { account } from './account.js'
import { route } from './router.js'
import { sections } from './sections.js'
import { listenForShortcuts, showShortcuts } from './shortcuts.js'

/** @param {Identity} me @param {AbortSignal} signal */
export function shell(me, signal) {
  const mine = sections.filter(({ isFor }) => isFor?.(me) ?? true)
  const main = h('main', { tabindex: -1 })
  const tally = h('span', 'tally')
  const links = mine.map(({ name, title }) => h('a', { href: `#/${name}` }, icon(name), title, name === 'approvals' && [' ', tally]))

  function update() {
    for (const link of links) link.ariaCurrent = (location.hash || '#/approvals').startsWith(link.hash) ? 'page' : null
    document.title = `${tally.textContent && `(${tally.textContent}) `}${main.querySelector('h1')?.textContent ?? 'Loading'} · Writ`
  }

  watchPending(signal, (steps) => {
    fill(tally, steps.length > 0 && steps.length)
    update()
  })
  listenForShortcuts(mine, signal)
  route(main, me, signal, update)
  return [
    h(
      'header',
      'side',
      h('button', { type: 'button', class: 'skip', onclick: () => main.focus() }, 'Skip to the page'),
      h('a', { class: 'brand', href: '#/' }, h('img', { src: 'icon.svg', alt: '' }), 'Writ'),
      h('nav', { 'aria-label': 'Sections' }, links),
      account(me, () => showShortcuts(mine)),
    ),
    main,
    h('div', { class: 'toasts', role: 'status' }),
  ]
}
