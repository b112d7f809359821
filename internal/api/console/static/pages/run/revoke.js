// Revoking a run or a step, and saying when that is confirmed.
import { at, get, post } from '../../lib/api.js'
import { fill, h } from '../../lib/dom.js'
import { clock, counted, duration } from '../../lib/format.js'
import { repeat } from '../../lib/timing.js'
import { button } from '../../ui/controls.js'
import { ask } from '../../ui/dialog.js'
import { notice, toast } from '../../ui/states.js'
import { hasEnded } from '../sandbox/state.js'

const words = { busy: 'Waiting for confirmation…', danger: true }

/** @param {string} id @param {(step: Step) => unknown} revoked */
export function revokeStepButton(id, revoked) {
  async function revoke() {
    revoked(await post(at`/v1/steps/${id}/revoke`))
    toast("Revocation confirmed: the step's processes and connections are gone.")
  }
  const about = h('p', '', 'Its connections are cut and its processes killed. Other steps are untouched.')
  return button('Revoke step', () => ask({ title: 'Revoke this step?', verb: 'Revoke', ...words }, about, revoke), { class: 'danger' })
}

/** @param {RunView} view */
export function revocation({ id, signal, changed }) {
  const report = h('div', { 'aria-live': 'polite' })
  let [isRevoked, isConfirmed, left] = [false, false, 0]

  /** @param {string} when */
  function confirmed(when) {
    isConfirmed = true
    fill(report, notice('good', h('strong', '', `Revocation confirmed${when}.`), ' Its sandboxes, with their processes and connections, are gone.'))
  }

  async function revoke() {
    const began = performance.now()
    await post(at`/v1/runs/${id}/revoke`).finally(changed)
    confirmed(` at ${clock(Date.now())}, in ${duration(performance.now() - began)}`)
  }

  // A run is marked as revoked before its sandboxes have stopped, so the mark confirms nothing.
  async function look() {
    if (!isRevoked || isConfirmed) return
    let live = 0
    for (let after = ''; ; ) {
      /** @type {List<Sandbox>} */
      const page = await get('/v1/sandboxes', { signal, query: { run: id, limit: 1000, after } })
      live += page.items.filter((sandbox) => !hasEnded(sandbox)).length
      if (!page.next) break
      after = page.next
    }
    if (isConfirmed) return
    if (live === 0) return confirmed('')
    if (live === left) return
    left = live
    const waiting = ` Nothing can be renewed or spent, and the server keeps trying to stop ${counted(live, 'sandbox', 'sandboxes')}.`
    fill(report, notice('warn', h('strong', '', 'Revoked, but not yet confirmed.'), waiting))
  }
  const tryToLook = () => look().catch(() => {})
  repeat(1000, signal, tryToLook)

  const about = h(
    'p',
    '',
    'All of its steps and sandboxes end, ',
    h('strong', '', 'with their files'),
    ', and it can start no more. Its ledger is kept.',
  )
  const node = button('Revoke run', () => ask({ title: 'Revoke this run?', verb: 'Revoke', ...words }, about, revoke), { class: 'danger' })
  return {
    button: node,
    report,
    /** @param {Run} run */
    follow(run) {
      isRevoked = node.hidden = run.state === 'revoked'
      tryToLook()
    },
  }
}
