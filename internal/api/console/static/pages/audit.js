// The tenant's ledger of administrative acts.
import { download, lines } from '../lib/api.js'
import { fill, h, said } from '../lib/dom.js'
import { count, dateAndTime, sentence } from '../lib/format.js'
import { button, pager, searchBox } from '../ui/controls.js'
import { heading, table, tags } from '../ui/layout.js'
import { empty } from '../ui/states.js'

const path = '/v1/admin/ledger'
const pageSize = 50
const mostKept = 10_000

/** @param {Entry} act */
const inWords = ({ kind }) => sentence(kind.replace(/[._]/g, ' ')).slice(0, -1)

/** @param {Entry} act */
const details = ({ metadata = {} }) => Object.fromEntries(Object.entries(metadata).filter(([name]) => name !== 'by_key'))

/** @type {Page} */
export async function auditPage({ me, signal }) {
  /** @type {Entry[]} */
  let acts = []
  let total = 0
  for await (const entry of lines(path, { signal })) {
    if (entry.kind === 'head' || entry.kind === 'admin.started') continue
    total++
    if (acts.push(entry) > 2 * mostKept) acts = acts.slice(-mostKept)
  }
  acts = acts.slice(-mostKept).reverse()

  const content = h('div', 'card')
  const search = searchBox('Search the log', () => draw(0))
  /** @param {number} wanted */
  function draw(wanted) {
    const text = search.value.trim().toLowerCase()
    const found = acts.filter((act) => [inWords(act), act.by, act.name, ...Object.values(act.metadata ?? {})].join(' ').toLowerCase().includes(text))
    const offset = wanted < 0 ? found.length - pageSize : wanted
    const rows = table(found.slice(offset, offset + pageSize), [
      ['When', (act) => h('time', '', dateAndTime(act.time))],
      ['Who', (act) => h('span', { title: act.metadata?.by_key }, said(act.by ?? ''))],
      ['Act', inWords],
      ['Of', (act) => h('strong', '', said(act.name ?? ''))],
      ['Details', (act) => tags(details(act))],
    ])
    const none = empty(
      'audit',
      text ? 'No act matches' : 'Nothing yet',
      'Changes to policies, keys, secrets and workers are recorded here, with who made them.',
    )
    fill(content, found.length ? rows : none, pager('acts', { offset, matched: found.length }, pageSize, draw))
  }
  draw(0)
  const about = [
    'Administrative acts, newest first, from a signed ledger of their own.',
    total > mostKept && ` The latest ${count(mostKept)} are here; the export has all.`,
  ]
  return [
    heading(
      'Audit log',
      about,
      search,
      button('Export ledger', () => download(`admin-${me.tenant}.jsonl`, path)),
    ),
    content,
  ]
}
