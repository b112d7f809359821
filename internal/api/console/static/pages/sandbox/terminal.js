// The terminal's card. Its shell outlives the page, so that a reload or a lost connection comes back to it.
import { at, post } from '../../lib/api.js'
import { fill, h } from '../../lib/dom.js'
import { button } from '../../ui/controls.js'
import { card } from '../../ui/layout.js'
import { empty, explain } from '../../ui/states.js'
import { authorityPicker } from './authority.js'
import { follow, writer } from './stream.js'

const shell = {
  argv: ['sh', '-c', 'command -v bash >/dev/null && exec bash || exec sh'],
  env: { TERM: 'xterm-256color' },
  terminal: { rows: 24, cols: 80 },
  background: true,
  keep_stdin: true,
  // This ends one whose tab was closed.
  timeout_seconds: 8 * 3600,
}

/** @param {string} sandbox @param {AbortSignal} signal */
export function terminalCard(sandbox, signal) {
  const kept = `writ.terminal.${sandbox}`
  const picker = authorityPicker(sandbox, "The terminal's capabilities", signal)
  const status = h('span', { class: 'muted', role: 'status' })
  const tools = h('span', 'contents')
  const screen = h(
    'div',
    '',
    empty(
      'sandboxes',
      'A shell in the sandbox',
      "It has the agent's capabilities and no more, and what it does on the network goes in the run's ledger.",
    ),
  )
  const offer = () => fill(tools, picker, button('Open terminal', start, { class: 'primary', 'data-key': 'terminal' }))
  let dispose = () => {}

  async function start() {
    const { id } = await post(at`/v1/sandboxes/${sandbox}/exec`, { json: { ...shell, step: picker.value || undefined } })
    sessionStorage.setItem(kept, id)
    attach(id, true)
  }

  /** @param {string} id @param {boolean} takesFocus */
  async function attach(id, takesFocus) {
    const command = at`/v1/sandboxes/${sandbox}/commands/${id}`
    const life = new AbortController()
    const own = AbortSignal.any([signal, life.signal])
    fill(
      tools,
      button('End', () => post(`${command}/signal`, { json: { signal: 'KILL' } }), { 'data-key': 'terminal' }),
    )
    try {
      const { openScreen } = await import('./screen.js')
      dispose()
      const type = writer(command, own, (error) => fill(status, `Input was lost. ${explain(error)}`))
      let resized = Promise.resolve()
      const terminal = openScreen(screen, type, (size) => {
        resized = resized.then(() => post(`${command}/resize`, { json: size })).catch(() => {})
      })
      dispose = terminal.dispose
      if (takesFocus) terminal.focus()
      const exit = await follow(command, own, terminal.write, (text) => fill(status, text))
      fill(status, exit?.step_ended ? 'Its step has ended.' : `The shell has ended, with status ${exit?.exit_code}.`)
    } catch (error) {
      fill(status, explain(error))
    }
    life.abort()
    if (signal.aborted) return
    sessionStorage.removeItem(kept)
    offer()
  }

  signal.addEventListener('abort', () => dispose())
  const earlier = sessionStorage.getItem(kept)
  if (earlier) attach(earlier, false)
  else offer()
  return card('Terminal', [status, tools], screen)
}
