// A part of a page that follows the server.
import { Problem } from '../lib/api.js'
import { fill, h } from '../lib/dom.js'
import { repeat, sleep } from '../lib/timing.js'
import { explain, failure, loading, notice } from './states.js'

let pressedAt = Number.NEGATIVE_INFINITY
for (const type of ['pointerdown', 'click', 'pointercancel']) {
  addEventListener(type, () => {
    pressedAt = type === 'pointerdown' ? performance.now() : Number.NEGATIVE_INFINITY
  })
}

// A button that is drawn anew between press and release gets no click.
async function pointerLifted() {
  while (performance.now() - pressedAt < 1000) await sleep(20)
}

/**
 * Draws what load returns, and again whenever that differs. While the server is away, the last answer stays under a warning.
 * @template T @param {AbortSignal} signal @param {() => Promise<T>} load @param {(data: T) => Child} draw
 * @param {number} period between loads, or 0 to load only on refresh
 */
export function panel(signal, load, draw, period = 3000) {
  const [warning, content] = [h('div', 'stale'), h('div', '', loading())]
  let [asked, drawn] = [0, '']

  async function refresh() {
    const turn = ++asked
    const isLatest = () => turn === asked && !signal.aborted
    if (signal.aborted) return 0
    try {
      const data = await load()
      await pointerLifted()
      if (!isLatest()) return 0
      const text = JSON.stringify([data])
      if (text !== drawn) fill(content, draw(data))
      drawn = text
      fill(warning)
      return 0
    } catch (error) {
      if (!isLatest()) return 0
      if (period && drawn && error instanceof Problem && error.passing) {
        if (!warning.firstChild) fill(warning, notice('warn', explain(error), ' This is how it last was; trying again.'))
      } else if (drawn || content.querySelector('.loading')) {
        drawn = ''
        fill(warning)
        fill(content, failure(error, refresh))
      }
      return error instanceof Problem ? error.retryAfterSeconds : 0
    }
  }

  const ready = refresh()
  if (period) ready.then(() => repeat(period, signal, refresh))
  return { node: h('div', '', warning, content), refresh, ready }
}
