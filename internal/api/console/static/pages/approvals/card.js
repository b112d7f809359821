// One request: what Writ knows of it, kept apart from what its agent says.
import { at, get } from '../../lib/api.js'
import { fill, h, prose, said } from '../../lib/dom.js'
import { counted, exactDuration, sentence } from '../../lib/format.js'
import { linkTo } from '../../lib/links.js'
import { amountsInWords, capabilityList, inWords } from '../../ui/capability.js'
import { ago, countdown } from '../../ui/clock.js'
import { badge, facts, idLink } from '../../ui/layout.js'
import { explain, notice } from '../../ui/states.js'
import { decisionForm, outcomeOf } from './decision.js'
import { checkPending, onPending } from './pending.js'

/** @param {Step} step @param {Escalation} escalation @param {StepContext} [context] */
function asked(step, { beyond, raise, held, ttl_seconds }, context) {
  const raised = amountsInWords(raise ?? {})
  const beyondTexts = beyond.map((c) => JSON.stringify(c))
  const rest = step.capabilities.filter((c) => !beyondTexts.includes(JSON.stringify(c)))
  /** @param {Reading} [reading] */
  const meaning = (reading) => reading?.meaning?.map((line) => h('span', 'condition caution', sentence(line)))
  return h(
    'div',
    'asked',
    h('h3', '', 'Beyond its scope, it asks to'),
    h(
      'ul',
      'capabilities asks',
      beyond.map((c, i) => h('li', { title: context?.beyond[i]?.text }, inWords(c), meaning(context?.beyond[i]))),
      raised.length > 0 && h('li', '', `Raise the budget by ${raised.join(', ')}`, h('span', 'condition', 'for the rest of the run')),
      beyond.length + raised.length === 0 && h('li', '', 'Keep a step open for longer than its budget allows'),
    ),
    h(
      'p',
      '',
      'For ',
      h('strong', '', exactDuration(ttl_seconds)),
      ' from approval',
      held && ', lent to the whole command that made the request',
      '.',
    ),
    rest.length > 0 && h('details', '', h('summary', '', 'What else the step gets'), capabilityList(rest, 'may')),
  )
}

/** @param {Step} step @param {Escalation} escalation */
function testimony(step, { held, reason }) {
  const caption = held ? 'The gateway holds a request that the agent made' : "In the agent's own words, which nobody has checked"
  const words = h('blockquote', { tabindex: 0 }, h('strong', '', said(step.step)), h('p', { dir: 'auto' }, prose(reason)))
  return h('figure', 'testimony', h('figcaption', '', caption), words)
}

/** @param {Step} step @param {StepContext} context */
function stepsBefore(step, { before, before_unknown }) {
  if (before_unknown) return notice('warn', 'The steps before it could not be read in time. Its run has them.')
  /** @param {StepBar} bar */
  const item = (bar) =>
    h(
      'li',
      '',
      h('a', { href: linkTo('runs', step.run, { step: bar.id }) }, said(bar.name)),
      h('span', 'muted', counted(bar.uses, 'use')),
      bar.denials > 0 && h('span', 'denials', `${bar.denials} denied`),
      badge(bar.state),
    )
  return h(
    'div',
    '',
    h('h3', '', 'The steps before it'),
    before.length ? h('ol', 'before', before.map(item)) : h('p', 'muted', "None: it is the run's first."),
  )
}

/** @param {Step} first @param {Identity} me @param {AbortSignal} signal */
export async function approvalCard(first, me, signal) {
  const { id, escalation } = first
  if (!escalation)
    return h(
      'div',
      '',
      notice('good', 'This step needed no approval. ', h('a', { href: linkTo('runs', first.run, { step: id }) }, 'See it in its run.')),
    )
  let unknown
  /** @type {StepContext | undefined} */
  const context = await get(at`/v1/steps/${id}/context`, { signal }).catch((error) => {
    unknown = notice('warn', 'What it comes to could not be read, so it cannot be approved until you reload. ', explain(error))
  })
  const [status, footer] = [h('div', 'actions'), h('footer', { tabindex: -1, 'aria-live': 'polite' })]
  let state = ''

  /** @param {Step} step */
  function show(step) {
    if (step.state === state || (state && step.state === 'pending')) return
    // The cards below stay where they are.
    if (state) footer.style.minHeight = `${footer.getBoundingClientRect().height}px`
    const hadFocus = footer.contains(document.activeElement)
    state = step.state
    fill(status, state === 'pending' ? h('span', 'badge warn', countdown(step.expires_at)) : badge(state))
    fill(footer, state === 'pending' ? decisionForm(step, me, decided, Boolean(context)) : outcomeOf(step, show))
    if (hadFocus) footer.focus({ preventScroll: true })
  }

  /** @param {Step} step */
  function decided(step) {
    show(step)
    checkPending()
  }

  show(first)
  onPending(signal, (steps, error) => {
    const mayHaveChanged = state === 'open' || (state === 'pending' && !steps.some((step) => step.id === id))
    if (mayHaveChanged && !error) get(at`/v1/steps/${id}`, { signal }).then(show, () => {})
  })
  return h(
    'article',
    { class: 'card approval', 'data-step': id },
    h('header', '', h('h2', '', escalation.rule ? [h('span', 'muted', 'Rule '), escalation.rule] : 'No rule matched'), status),
    h(
      'div',
      'body',
      asked(first, escalation, context),
      testimony(first, escalation),
      facts([
        ['Asked by', [said(escalation.requested_by.replace(`/${first.run}`, '')), ', ', ago(first.created_at)]],
        ['Run', idLink('runs', first.run, { step: id })],
        ['Policy', context?.run.policy],
        ['Labels', context?.run.labels.join(', ')],
      ]),
      context ? stepsBefore(first, context) : unknown,
    ),
    footer,
  )
}
