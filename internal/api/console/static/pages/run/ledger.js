// A page of the ledger, of the whole run or of the chosen step.
import { at, get } from '../../lib/api.js'
import { fill, h, said } from '../../lib/dom.js'
import { clock, count, dateAndTime } from '../../lib/format.js'
import { linkTo } from '../../lib/links.js'
import { amountsInWords, capabilityList } from '../../ui/capability.js'
import { button, iconButton, pager, segments } from '../../ui/controls.js'
import { badge, card } from '../../ui/layout.js'
import { panel } from '../../ui/panel.js'
import { empty } from '../../ui/states.js'
import { revokeStepButton } from './revoke.js'
import { showScreenshot } from './screenshots.js'
import { reasonOf, sentenceOf, toneOf } from './sentences.js'

const pageSize = 25
const mostCapabilities = 4

/** @param {RunView} view @param {ExcerptItem} item @param {boolean} isSought */
function row(view, item, isSought) {
  const { entry } = item
  const reason = reasonOf(item)
  const title = `Entry ${count(entry.seq)}, ${dateAndTime(entry.time)}. Press for what it could do then.`
  return h(
    'li',
    { 'aria-current': isSought || undefined },
    button(clock(entry.time, true), () => view.choose({ at: `#${entry.seq}` }), { class: 'when', title, 'data-key': entry.seq }),
    h('span', `dot ${toneOf(entry)}`),
    h(
      'div',
      '',
      sentenceOf(item),
      item.action !== undefined && !view.chosen.step && item.step_name && h('span', 'muted', ' in ', h('q', '', said(item.step_name))),
      reason && h('div', 'muted clipped', reason),
      entry.raise && h('div', 'muted', `Budget raise: ${amountsInWords(entry.raise).join(', ')}`),
      entry.beyond
        ? capabilityList(entry.beyond, 'asks', mostCapabilities)
        : entry.kind === 'step.granted' && capabilityList(entry.capabilities ?? [], 'may', mostCapabilities),
      item.shortened && h('div', 'muted', 'Its capabilities are too many for this page. The export has them.'),
      item.screenshot && button('Screenshot', () => showScreenshot(view.id, item), { class: 'small', 'data-key': `shot ${entry.seq}` }),
    ),
  )
}

/** @param {RunView} view @param {number} [sought] the entry that a link named */
export function ledgerCard(view, sought) {
  /** @type {Query} */
  const wanted = { limit: pageSize, around: sought }
  const chosen = h('div', 'chosen')
  /** @type {StepBar | undefined} */
  let known

  /** @param {Query} change */
  function want(change) {
    Object.assign(wanted, { offset: undefined, around: undefined }, change)
    return list.refresh()
  }

  /** @param {Excerpt} page */
  function draw(page) {
    if (page.matched === 0)
      return empty('audit', `No ${wanted.only || 'entries'}`, view.chosen.step ? 'The chosen step has none.' : 'The run has none so far.')
    const rows = page.items.map((item) => row(view, item, item.entry.seq === sought))
    return [h('ol', 'entries', rows), pager('entries', page, pageSize, (offset) => want({ offset }))]
  }

  /** @param {StepBar} [bar] the chosen step, if the timeline's page has it */
  function describe(bar) {
    const { step } = view.chosen
    known = bar ?? (known?.id === step ? known : undefined)
    const name = known
      ? [h('strong', '', said(known.name)), badge(known.state)]
      : h('strong', '', step === 'standing' ? 'Outside any step' : 'One step')
    const act =
      known?.state === 'open'
        ? revokeStepButton(step, view.changed)
        : known?.state === 'pending' && h('a', { class: 'button', href: linkTo('approvals', step) }, 'Decide')
    fill(
      chosen,
      step && [
        name,
        h(
          'div',
          'actions',
          act,
          iconButton('cross', 'Show every step', () => view.choose({ step: '' })),
        ),
      ],
    )
  }

  const load = () => get(at`/v1/runs/${view.id}/entries`, { signal: view.signal, query: { ...wanted, step: view.chosen.step } })
  /** @type {Panel} */
  const list = panel(view.signal, load, draw, 0)
  const filter = segments(
    'Entries to show',
    [
      ['', 'All'],
      ['denials', 'Denials'],
      ['decisions', 'Decisions'],
    ],
    (only) => want({ only }),
  )
  return {
    node: card('Ledger', filter, chosen, list.node),
    refresh: list.refresh,
    restart: () => want({ offset: view.chosen.step ? 0 : undefined }),
    describe,
  }
}
