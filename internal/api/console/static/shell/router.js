// Shows the page that the address names, and ends the one before.
import { Problem } from '../lib/api.js'
import { fill } from '../lib/dom.js'
import { failure, loading } from '../ui/states.js'
import { sections } from './sections.js'

/** @param {Identity} me @param {AbortSignal} signal */
async function pageAt(me, signal) {
  const [path, query] = location.hash.slice('#/'.length).split('?')
  const [name, id, ...rest] = path.split('/')
  const section = sections.find((one) => one.name === (name || 'approvals'))
  const page = id ? section?.one : section?.all
  // An ID that is only dots would take a call to another route.
  if (!page || rest.length || !/^(\w[\w.:-]*|-)?$/.test(id ?? '')) throw new Problem(404, { code: 'not_found', detail: 'there is no such page' })
  return page({ id, me, signal, query: new URLSearchParams(query) })
}

/** @param {HTMLElement} main @param {Identity} me @param {AbortSignal} signal @param {() => void} navigated */
export function route(main, me, signal, navigated) {
  let life = new AbortController()
  let shown = location.href

  async function show() {
    life.abort()
    life = new AbortController()
    const own = life.signal
    for (const dialog of document.querySelectorAll('dialog')) dialog.close()
    fill(main, loading())
    navigated()
    const content = await pageAt(me, own).catch((error) => failure(error, show, 'h1'))
    if (own.aborted) return
    fill(main, content)
    scrollTo(0, 0)
    main.querySelector('h1')?.focus({ preventScroll: true })
    navigated()
  }

  // A page with unsaved work cancels "leave".
  function onHashChange() {
    if (!dispatchEvent(new Event('leave', { cancelable: true }))) return history.replaceState(null, '', shown)
    shown = location.href
    show()
  }

  addEventListener('hashchange', onHashChange, { signal })
  signal.addEventListener('abort', () => life.abort())
  show()
}
