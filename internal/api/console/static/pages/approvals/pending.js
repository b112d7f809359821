// One poll of what waits, for the tally and the inbox. A long poll in each tab would use up the browser's six connections.
import { get, Problem } from '../../lib/api.js'
import { repeat } from '../../lib/timing.js'

/** @typedef {(steps: Step[], error?: unknown) => void} Listener */

/** @type {Set<Listener>} */
const listeners = new Set()
/** @type {Step[]} */
let latest = []

export async function checkPending() {
  let failed
  try {
    latest = (await get('/v1/escalations?brief=true')).items
  } catch (error) {
    failed = error
  }
  for (const listener of listeners) listener(latest, failed)
  return failed instanceof Problem ? failed.retryAfterSeconds : 0
}

/** @param {AbortSignal} signal @param {Listener} listener */
export function onPending(signal, listener) {
  listeners.add(listener)
  signal.addEventListener('abort', () => listeners.delete(listener))
}

/**
 * It goes on in a hidden tab, whose title has the tally.
 * @param {AbortSignal} signal @param {Listener} listener
 */
export function watchPending(signal, listener) {
  latest = []
  onPending(signal, listener)
  checkPending()
  repeat(1500, signal, checkPending, true)
}
