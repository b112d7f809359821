// What the policy in the editor would have decided otherwise in past runs.
import { at, get, post } from '../../lib/api.js'
import { fill, h, said } from '../../lib/dom.js'
import { count, counted } from '../../lib/format.js'
import { linkTo } from '../../lib/links.js'
import { button, select } from '../../ui/controls.js'
import { badge, card, idLink } from '../../ui/layout.js'
import { explain, notice } from '../../ui/states.js'

const mostFindings = 20

/** @param {string} run @param {Findings} findings */
function findingList(run, { items, total }) {
  const shown = items.slice(0, mostFindings)
  const unlisted = shown.reduce((left, finding) => left - finding.count, total)
  /** @param {Finding} f */
  const item = (f) =>
    h(
      'li',
      '',
      h('div', 'change', badge(f.was), ' → ', badge(f.now), f.count > 1 && h('span', 'muted', ` ${count(f.count)} times`)),
      h('a', { href: linkTo('runs', run, { entry: f.seq }), target: '_blank' }, said(f.subject)),
      h('div', 'muted clipped', said(f.why ?? '')),
    )
  return (
    total > 0 &&
    h('ul', 'findings', shown.map(item), unlisted > 0 && h('li', 'muted', `And ${count(unlisted)} more, which writ policy replay lists.`))
  )
}

/** @param {string} run @param {Replay} report */
function reportOn(run, { differences, unknowns, notes }) {
  const title = h('h3', '', 'Run ', idLink('runs', run))
  return (
    differences.total + unknowns.total > 0 &&
    h(
      'div',
      '',
      title,
      findingList(run, differences),
      findingList(run, unknowns),
      notes?.map((note) => h('small', '', `Note: ${note}.`)),
    )
  )
}

/** @param {string} name empty for a new policy @param {() => string} text @param {AbortSignal} signal */
export function replayCard(name, text, signal) {
  /** @type {[string, string][]} */
  const own = name ? [[name, 'Under this policy']] : []
  const among = select({ 'aria-label': 'Runs to replay' }, [...own, ['', 'Under any policy']], name)
  const status = h(
    'div',
    { 'aria-live': 'polite' },
    h('p', 'muted', 'See what this text would have decided otherwise in the latest 20 runs, had their agents done the same.'),
  )
  const reports = h('div', 'reports')
  /** @type {(() => Child) | undefined} */
  let summary
  let edits = 0

  async function replay() {
    const [body, began] = [text(), edits]
    /** @type {List<Run>} */
    const { items } = await get('/v1/runs', { signal, query: { policy: among.value, limit: 20 } })
    const sum = { differences: 0, unknowns: 0, runs: 0 }
    summary = undefined
    fill(reports)
    for (const [i, { id }] of items.entries()) {
      fill(status, h('p', 'muted', `Replaying run ${i + 1} of ${items.length}…`))
      try {
        /** @type {Replay} */
        const report = await post(at`/v1/runs/${id}/replay`, { signal, body })
        sum.differences += report.differences.total
        sum.unknowns += report.unknowns.total
        sum.runs++
        reports.append(reportOn(id, report) || '')
      } catch (error) {
        if (signal.aborted) return
        if (error instanceof Error && 'line' in error && error.line) return fill(status, notice('bad', 'Mend the policy first.'))
        reports.append(notice('warn', 'Run ', idLink('runs', id), ` was left out. ${explain(error)}`))
      }
    }
    if (items.length === 0) return fill(status, h('p', 'muted', 'There are no such runs yet.'))
    const unknown = sum.unknowns > 0 && ` The ledgers cannot tell for ${count(sum.unknowns)} more.`
    const outcome = `${sum.differences ? counted(sum.differences, 'decision') : 'No decision'} would differ in ${counted(sum.runs, 'run')}.`
    summary = () => notice(sum.differences || unknown || sum.runs < items.length ? 'warn' : 'good', outcome, unknown)
    fill(status, summary())
    if (edits !== began) outdate()
  }

  function outdate() {
    edits++
    if (summary) fill(status, h('p', 'muted', 'The text has changed since this replay.'))
    summary = undefined
  }

  return {
    node: card('Replay past runs', [among, button('Replay', replay)], h('div', 'body', status, reports)),
    outdate,
    summary: () => summary?.() ?? h('p', 'muted', 'This text has not been replayed against past runs.'),
  }
}
