// Times that are shown as their distance from now.
import { now } from '../lib/api.js'
import { h } from '../lib/dom.js'
import { dateAndTime, duration } from '../lib/format.js'

/** @param {string} time @param {boolean} isDeadline */
function distance(time, isDeadline) {
  const seconds = Math.round((Date.parse(time) - now()) / 1000)
  if (isDeadline) return seconds > 0 ? `${duration(seconds * 1000)} left` : 'no time left'
  const unit = [86400, 3600, 60].find((length) => -seconds >= length)
  return unit ? `${duration(Math.floor(-seconds / unit) * unit * 1000)} ago` : 'just now'
}

/** @param {string} time */
export const ago = (time) => h('time', { class: 'ago', datetime: time, title: dateAndTime(time) }, distance(time, false))

/** @param {string} time */
export const countdown = (time) => h('time', { class: 'countdown', datetime: time, title: dateAndTime(time) }, distance(time, true))

export function keepClocksTicking() {
  setInterval(() => {
    for (const time of document.querySelectorAll('time.ago, time.countdown')) {
      const text = distance(time.getAttribute('datetime') ?? '', time.matches('.countdown'))
      if (time.textContent !== text) time.textContent = text
    }
  }, 1000)
}
