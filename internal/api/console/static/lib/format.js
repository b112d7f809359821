// Numbers, times and IDs as people read them.

/** @param {number} n */
export const count = (n) => new Intl.NumberFormat('en', { maximumFractionDigits: 9 }).format(n)

/** @param {number} n @param {string} noun */
export const counted = (n, noun, plural = `${noun}s`) => `${count(n)} ${n === 1 ? noun : plural}`

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), 4)
  return `${Number((n / 1000 ** power).toFixed(1))} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${Math.max(Math.round(milliseconds), 0)} ms`
  if (milliseconds < 10_000) return `${Number((milliseconds / 1000).toFixed(1))} s`
  const s = Math.round(milliseconds / 1000)
  const [days, hours, minutes] = [Math.floor(s / 86400), Math.floor(s / 3600) % 24, Math.floor(s / 60) % 60]
  const parts = [days && `${days} d`, hours && `${hours} h`, !days && minutes && `${minutes} min`, s < 3600 && s % 60 && `${s % 60} s`]
  return parts.filter(Boolean).join(' ')
}

/**
 * These two are for what somebody approves, which must not look smaller than it is.
 * @param {number} n
 */
export const exactBytes = (n) => (/^\d{1,3}(000)*$/.test(String(n)) ? bytes(n) : `${count(n)} B`)

/** @param {number} seconds */
export const exactDuration = (seconds) => (seconds < 3600 || seconds % 3600 === 0 ? duration(seconds * 1000) : `${count(seconds)} s`)

/** @param {string | number} time */
export function clock(time, precise = false) {
  return new Date(time).toLocaleTimeString('en-GB', {
    hour: '2-digit',
    minute: '2-digit',
    second: '2-digit',
    fractionalSecondDigits: precise ? 3 : undefined,
  })
}

/** @param {string | number} time */
export const dateAndTime = (time) => `${new Date(time).toLocaleDateString('en-GB', { dateStyle: 'medium' })}, ${clock(time)}`

/**
 * IDs begin with the time, so it is their ends that differ.
 * @param {string} id
 */
export const short = (id) => (id.length > 14 ? `${id.slice(0, 3)}…${id.slice(-6)}` : id)

/**
 * Makes a sentence of one of the server's messages.
 * @param {string} text
 */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? '' : '.')

/** @param {string[]} items */
export const either = (items) => new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(items)
