// Capabilities and amounts in plain words.
import { h } from '../lib/dom.js'
import { count, counted, exactBytes } from '../lib/format.js'

/** @param {string | number} value */
const code = (value) => h('code', '', value)

/** @param {Child[]} items @returns {Child} */
const listed = (items, word = 'or') => items.map((item, i) => [i > 0 && (i < items.length - 1 ? ', ' : ` ${word} `), item])

/**
 * A list that is left out, as forbid may, matches everything.
 * @param {(string | number)[] | undefined} values @param {string} noun @param {string} wildcard
 */
function oneOf(values, noun, wildcard = '*') {
  if (!values || values.includes(wildcard)) return h('strong', '', `any ${noun}`)
  return values.length ? listed(values.map(code)) : `no ${noun}`
}

/** @param {string} host @returns {Child} */
const hostOf = (host = '*') => (host.startsWith('*.') ? [h('strong', '', 'any host'), ' under ', code(host.slice(2))] : oneOf([host], 'host'))

/** @param {Capability} c */
const portsOf = (c) => c.ports && c.ports.join() !== '80,443' && [', on ', !c.ports.includes('*') && 'port ', oneOf(c.ports, 'port')]

/** @type {Record<string, (c: Capability) => Child>} */
const sentences = {
  http: (c) => ['Send ', oneOf(c.methods, 'kind of'), ' requests to ', hostOf(c.host), ' at ', oneOf(c.paths, 'path', '/**'), portsOf(c)],
  tcp: (c) => ['Open connections that Writ cannot read to ', hostOf(c.host), portsOf(c)],
  mcp: (c) => [
    'Call ',
    oneOf(c.tools, 'tool'),
    ' of the MCP server at ',
    hostOf(c.host),
    c.paths && [' ', oneOf(c.paths, 'path', '/**')],
    portsOf(c),
  ],
  port: (c) => ['Be reached from outside on ', c.ports && !c.ports.includes('*') && 'port ', oneOf(c.ports, 'port')],
  fs: (c) => [c.mode === 'write' ? 'Read and write' : 'Read', ' files in ', code(c.mount ?? '/')],
  root: () => ['Be ', h('strong', '', 'root'), ' inside the sandbox'],
  browser: (c) => ['Use the browser for ', oneOf(c.actions, 'action'), ' at ', oneOf(c.urls, 'URL')],
  desktop: (c) => ['Use the desktop for ', oneOf(c.actions, 'action'), ' in ', oneOf(c.apps, 'app')],
  robot: (c) => ['Move ', c.arm ? ['the arm ', code(c.arm)] : 'any arm'],
}

const inSentence = ['type', 'host', 'methods', 'paths', 'ports', 'tools', 'mount', 'mode', 'actions', 'urls', 'apps', 'arm']

/** @param {Matcher} matcher @returns {Child} */
function matching(matcher) {
  if (matcher === 'any') return 'anything'
  const { in: values, min, max } = matcher
  if (values) return values.length ? listed(values.map((value) => code(JSON.stringify(value)))) : 'nothing'
  return listed([min !== undefined && ['at least ', code(min)], max !== undefined && ['at most ', code(max)]].filter(Boolean), 'and')
}

/** @param {string} where @returns {(matchers: Record<string, Matcher>) => Child} */
const argumentsIn = (where) => (matchers) => {
  const all = Object.entries(matchers).map(([name, matcher]) => [code(name), ' is ', matching(matcher)])
  return all.length ? [`where in the ${where} `, listed(all, 'and')] : `with nothing in the ${where}`
}

/** @type {Record<string, (value: any) => Child>} */
const conditions = {
  query: argumentsIn('query'),
  form: argumentsIn('form'),
  json: argumentsIn('body'),
  args: argumentsIn('arguments'),
  max_requests: (n) => `at most ${counted(n, 'request')}`,
  max_bytes_out: (n) => `sending at most ${exactBytes(n)}`,
  subresources: (urls) => ['pages may also load ', oneOf(urls, 'URL')],
  region: (r) => `within ${r.width}×${r.height} pixels from ${r.x}, ${r.y}`,
  max_speed: (n) => `at up to ${n} m/s`,
  max_force: (n) => `with up to ${n} N`,
}

/**
 * Leaves out no field: one that has no words here is shown as it is.
 * @param {Capability} c
 */
export function inWords(c) {
  const rest = Object.entries(c).filter(([name]) => !inSentence.includes(name))
  return [
    sentences[c.type]?.(c) ?? code(JSON.stringify(c)),
    rest.map(([name, value]) => h('span', 'condition', conditions[name]?.(value) ?? [`${name} `, code(JSON.stringify(value))])),
  ]
}

/** @param {Capability[]} all @param {'may' | 'asks' | 'never'} kind */
export function capabilityList(all, kind, most = 64) {
  const items = all.slice(0, most).map((c) => h('li', '', inWords(c)))
  return h('ul', `capabilities ${kind}`, items, all.length > most && h('li', '', `And ${count(all.length - most)} more`))
}

/** @param {Amounts} amounts @returns {string[]} */
export function amountsInWords({ steps, requests, bytes_out, escalations, sums = {} }) {
  return [
    steps !== undefined && counted(steps, 'step'),
    requests !== undefined && counted(requests, 'request'),
    bytes_out !== undefined && `${exactBytes(bytes_out)} out`,
    escalations !== undefined && counted(escalations, 'escalation'),
    ...Object.entries(sums).map(([name, amount]) => `${count(amount)} ${name}`),
  ].filter((part) => part !== false)
}
