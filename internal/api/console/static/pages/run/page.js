// A run: its budget, its timeline, its ledger, and what it could do at any moment.
import { at, download, get } from '../../lib/api.js'
import { fill, h } from '../../lib/dom.js'
import { bytes, count, dateAndTime } from '../../lib/format.js'
import { linkTo, remember } from '../../lib/links.js'
import { sleep } from '../../lib/timing.js'
import { button } from '../../ui/controls.js'
import { badge, gauge, heading, named, tags } from '../../ui/layout.js'
import { panel } from '../../ui/panel.js'
import { ledgerCard } from './ledger.js'
import { momentCard } from './moment.js'
import { revocation } from './revoke.js'
import { screenshotsCard } from './screenshots.js'
import { timelineCard } from './timeline.js'
import { verification } from './verification.js'

/** @param {Run} run */
function gauges({ budget, spent }) {
  return h(
    'section',
    { class: 'gauges', 'aria-label': 'Budget' },
    gauge('Steps', spent.steps ?? 0, budget.steps, count),
    gauge('Requests', spent.requests ?? 0, budget.requests, count),
    gauge('Sent', spent.bytes_out ?? 0, budget.bytes_out, bytes),
    gauge('Escalations', spent.escalations ?? 0, budget.escalations, count),
    budget.sums?.map(({ name, max }) => gauge(name, spent.sums?.[name] ?? 0, max, count)),
  )
}

/** @param {Run} run */
function about(run) {
  return [
    h('span', '', 'Policy ', h('a', { href: linkTo('policies', run.policy) }, run.policy), run.policy_version > 0 && ` v${run.policy_version}`),
    h('span', '', `Started ${dateAndTime(run.created_at)}`),
    run.labels.length > 0 && h('span', '', `Labelled ${run.labels.join(', ')}`),
    tags(run.metadata),
  ]
}

/** @type {Page} */
export async function runPage({ id, signal, query }) {
  /** @returns {Promise<Run>} */
  const load = () => get(at`/v1/runs/${id}`, { signal })
  await load()
  const entry = Number(query.get('entry')) || undefined
  const chosen = { step: query.get('step') ?? '', at: query.get('at') ?? (entry ? `#${entry}` : 'now') }

  /** @type {RunView} */
  const view = {
    id,
    signal,
    chosen,
    choose(change) {
      const stepChanged = change.step !== undefined && change.step !== chosen.step
      Object.assign(chosen, change)
      if (signal.aborted) return
      remember({ step: chosen.step, at: chosen.at === 'now' ? '' : chosen.at })
      moment.refresh()
      if (!stepChanged) return
      ledger.restart()
      timeline.refresh()
    },
    changed() {
      budget.refresh()
      timeline.refresh()
    },
  }

  const [state, summary] = [h('span'), h('span', 'contents')]
  const revoking = revocation(view)
  const budget = panel(signal, load, drawRun, 2000)
  const checked = verification(view)
  const ledger = ledgerCard(view, entry)
  const screenshots = screenshotsCard(view)
  const moment = momentCard(view, (time) => timeline.point(time))
  const timeline = timelineCard(view, onTimeline)
  timeline.ready.then(checked.check)
  let entries = 0

  /** @param {Run} run */
  function drawRun(run) {
    fill(state, badge(run.state))
    fill(summary, about(run))
    revoking.follow(run)
    return gauges(run)
  }

  /** @param {Timeline} t @param {StepBar} [step] the chosen one */
  function onTimeline(t, step) {
    moment.span(t)
    ledger.describe(step)
    if (t.entries === entries) return
    if (entries) ledger.refresh()
    if (entries && chosen.at === 'now') moment.follow()
    entries = t.entries
    checked.follow(t)
    screenshots.follow(t)
  }

  // Revoking must not wait for a long ledger to be read.
  await Promise.all([budget.ready, Promise.race([timeline.ready, sleep(300)])])
  const exported = button('Export ledger', () => download(`${id}.jsonl`, at`/v1/runs/${id}/ledger`))
  return [
    heading(named('Run', id), [state, summary], checked.chip, exported, revoking.button),
    revoking.report,
    checked.report,
    budget.node,
    timeline.node,
    screenshots.node,
    h('div', 'columns', ledger.node, moment.node),
  ]
}
