// Calls Writ's public API with the session's key.
import { dropSession, sessionKey } from './session.js'

/** A refusal by the server or, with status 0, a call that got no answer. */
export class Problem extends Error {
  /** @param {number} status @param {{code?: string, detail?: string, line?: number}} body */
  constructor(status, body, retryAfterSeconds = 0) {
    super(body.detail ?? `the server answered ${status}`)
    this.status = status
    this.code = body.code ?? ''
    this.line = body.line ?? 0
    this.retryAfterSeconds = retryAfterSeconds
  }

  /** Whether the same call may work later. */
  get passing() {
    return [0, 429, 502, 503, 504].includes(this.status)
  }
}

let skew = 0

/** The time by the server's clock, which deadlines go by. */
export const now = () => Date.now() + skew

/**
 * A tag for paths, in which each value stays one segment.
 * @param {TemplateStringsArray} parts @param {(string | number)[]} values
 */
export const at = (parts, ...values) => String.raw(parts, ...values.map((value) => encodeURIComponent(value)))

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '')
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : ''
}

/** @param {string} method @param {string} path @param {CallOptions} options */
export async function request(method, path, { query = {}, json, body, signal, key } = {}) {
  const bearer = key ?? sessionKey()
  const headers = new Headers(bearer ? { Authorization: `Bearer ${bearer}` } : {})
  if (json) headers.set('Content-Type', 'application/json')
  const options = { method, headers, signal, body: json ? JSON.stringify(json) : body }
  const response = await fetch(path + queryString(query), { ...options, credentials: 'omit', redirect: 'error' }).catch((error) => {
    throw signal?.aborted ? error : new Problem(0, { detail: 'the server cannot be reached' })
  })
  // The header has whole seconds, so a small difference says nothing.
  const ahead = Date.parse(response.headers.get('Date') ?? '') - Date.now()
  skew = Math.abs(ahead) > 3000 ? ahead : 0
  if (response.ok) return response
  if (response.status === 401 && key === undefined && bearer === sessionKey()) dropSession('Your session has ended. Sign in again.')
  throw new Problem(response.status, await response.json().catch(() => ({})), Number(response.headers.get('Retry-After')) || 0)
}

/**
 * Keeps a number that a double would round as its text, since a person may be asked to approve it.
 * @param {string} _ @param {unknown} value @param {{source?: string}} [context]
 */
function exactly(_, value, context) {
  const source = context?.source ?? ''
  return typeof value === 'number' && source.length > 15 && String(value) !== source ? source : value
}

/** @param {string} method @param {string} path @param {CallOptions} [options] @returns {Promise<any>} */
export async function call(method, path, options) {
  const response = await request(method, path, options)
  return response.status === 204 ? undefined : JSON.parse(await response.text(), exactly)
}

/** @param {string} path @param {CallOptions} [options] */
export const get = (path, options) => call('GET', path, options)

/** @param {string} path @param {CallOptions} [options] */
export const post = (path, options) => call('POST', path, options)

/**
 * Reads JSON Lines as they come.
 * @param {string} path @param {CallOptions} options @returns {AsyncGenerator<any>}
 */
export async function* lines(path, options) {
  const reader = (await request('GET', path, options)).body?.pipeThrough(new TextDecoderStream()).getReader()
  let rest = ''
  while (reader) {
    const { value, done } = await reader.read().catch(() => {
      throw new Problem(0, { detail: 'the connection broke' })
    })
    if (done) return
    const whole = (rest + value).split('\n')
    rest = whole.pop() ?? ''
    for (const line of whole.map((text) => JSON.parse(text))) {
      if (line.error) throw new Problem(line.error.status, line.error)
      yield line
    }
  }
}

/**
 * Saves an answer as a file, in a type that the browser will not open.
 * @param {string} name @param {string} path @param {CallOptions} [options]
 */
export async function download(name, path, options) {
  const content = await (await request('GET', path, options)).blob()
  const url = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }))
  Object.assign(document.createElement('a'), { href: url, download: name }).click()
  setTimeout(() => URL.revokeObjectURL(url), 60_000)
}
