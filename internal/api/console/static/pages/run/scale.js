// Where a time lies along a track.
import { clock } from '../../lib/format.js'

/** @param {string} from @param {string} to @returns {Span} */
export const spanOf = (from, to) => ({ from: Date.parse(from), to: Math.max(Date.parse(to), Date.parse(from) + 1) })

/** @param {Span} span @param {number} time */
const share = ({ from, to }, time) => Math.min(Math.max((time - from) / (to - from), 0), 1)

/** @param {Span} span @param {number} time */
export const percent = (span, time) => `${(share(span, time) * 100).toFixed(3)}%`

/**
 * The style of what lasts from start to end or, with no end, still does.
 * @param {Span} span @param {string} start @param {string} [end]
 */
export function extent(span, start, end) {
  const [left, right] = [share(span, Date.parse(start)), end ? share(span, Date.parse(end)) : 1]
  return { '--left': `${left * 100}%`, width: `${(right - left) * 100}%` }
}

const [second, minute, hour] = [1000, 60_000, 3_600_000]
const intervals = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [second, minute].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  [1, 2, 3, 6, 12, 24, 48, 168].map((n) => n * hour),
)

/**
 * Up to seven round local times.
 * @param {Span} span
 */
export function ticks({ from, to }) {
  const interval = intervals.find((length) => (to - from) / length <= 7) ?? Math.ceil((to - from) / 7)
  const zone = new Date(from).getTimezoneOffset() * minute
  const found = []
  for (let time = Math.ceil((from - zone) / interval) * interval + zone; time <= to; time += interval) {
    const day = new Date(time).toLocaleDateString('en-GB', { day: 'numeric', month: 'short' })
    found.push({ time, label: interval >= 3 * hour ? `${day} ${clock(time).slice(0, 5)}` : clock(time, interval < second) })
  }
  return found
}
