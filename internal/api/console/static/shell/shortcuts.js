// No shortcut decides or destroys anything.
import { h } from '../lib/dom.js'
import { show } from '../ui/dialog.js'
import { facts } from '../ui/layout.js'

/** @param {import('./sections.js').Section[]} sections */
export function showShortcuts(sections) {
  /** @param {string[]} names */
  const keys = (...names) => names.map((name) => [h('kbd', '', name), ' '])
  /** @type {[string, Child][]} */
  const jumps = sections.map(({ title, key }) => [title, keys('g', key)])
  show('Keyboard shortcuts', facts([...jumps, ['Search', keys('/')], ['Leave a terminal', keys('Shift', 'Tab')], ['This list', keys('?')]]))
}

/** @param {import('./sections.js').Section[]} sections @param {AbortSignal} signal */
export function listenForShortcuts(sections, signal) {
  let previous = ''
  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const isTyping = event.target instanceof Element && event.target.closest('input, textarea, select, dialog')
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return
    const section = previous === 'g' && sections.find(({ key }) => key === event.key)
    const search = document.querySelector('main input[type=search]')
    previous = event.key
    if (section) location.hash = `#/${section.name}`
    else if (event.key === '?') showShortcuts(sections)
    else if (event.key === '/' && search instanceof HTMLElement) search.focus()
    else return
    event.preventDefault()
  }
  addEventListener('keydown', onKey, { signal })
}
