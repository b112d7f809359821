// A list that the server pages, newest first.
import { get } from '../lib/api.js'
import { h } from '../lib/dom.js'
import { button } from './controls.js'
import { panel } from './panel.js'

const limit = 50

/** @template T @param {AbortSignal} signal @param {string} path @param {() => Query} query @param {(items: T[]) => Child} draw */
export function listing(signal, path, query, draw) {
  /** @type {string[]} */
  let trail = []
  /** @param {string[]} to */
  function turn(to) {
    trail = to
    return list.refresh()
  }
  /** @param {List<T>} page */
  function footer({ next }) {
    const newer = trail.length > 0 && button('Newer', () => turn(trail.slice(0, -1)))
    return (newer || next) && h('div', 'pager', newer, next && button('Older', () => turn([...trail, next])))
  }
  /** @type {Panel} */
  const list = panel(
    signal,
    /** @returns {Promise<List<T>>} */
    () => get(path, { signal, query: { ...query(), limit, after: trail.at(-1) } }),
    (page) => [draw(page.items), footer(page)],
  )
  return { ...list, restart: () => turn([]) }
}
