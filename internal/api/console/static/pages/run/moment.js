// What a run could do at one moment.
import { at, get } from '../../lib/api.js'
import { h, said } from '../../lib/dom.js'
import { bytes, clock, count, dateAndTime, duration, short } from '../../lib/format.js'
import { debounced } from '../../lib/timing.js'
import { capabilityList } from '../../ui/capability.js'
import { button } from '../../ui/controls.js'
import { card, facts } from '../../ui/layout.js'
import { panel } from '../../ui/panel.js'
import { spanOf } from './scale.js'

/** @param {Child} title @param {Child} aside @param {Capability[]} held @param {'may' | 'asks' | 'never'} kind */
function holder(title, aside, held, kind) {
  return h('div', '', h('h3', '', title, ' ', h('span', 'muted', aside)), held.length ? capabilityList(held, kind) : h('p', 'muted', 'Nothing.'))
}

/** @param {Amounts} left */
function budgetLeft({ steps, requests, bytes_out, escalations, sums = {} }) {
  const counts = [...Object.entries({ Steps: steps, Requests: requests, Escalations: escalations }), ...Object.entries(sums)]
  /** @type {[string, Child][]} */
  const pairs = counts.map(([name, n]) => [name, n !== undefined && count(n)])
  return facts([...pairs, ['To send', bytes_out !== undefined && bytes(bytes_out)]])
}

/** @param {Moment} m @param {boolean} isNow */
function holdings(m, isNow) {
  const left = budgetLeft(m.left)
  /** @param {string} deadline */
  const remaining = (deadline) => `${duration(Date.parse(deadline) - Date.parse(m.time))} left`
  return h(
    'div',
    'body',
    h('p', { class: 'instant', title: dateAndTime(m.time) }, isNow ? `As of ${clock(m.time)}` : `At ${clock(m.time, true)}`),
    m.sandboxes.length === 0 && h('p', '', m.revoked ? 'Nothing: the run had been revoked.' : 'Nothing: no sandbox was live.'),
    m.steps.map((step) => holder(['In ', h('q', '', said(step.name))], remaining(step.expires_at), step.capabilities, 'may')),
    m.sandboxes
      .slice(0, 20)
      .map((one) => holder('Outside any step', `in ${short(one.id)}${one.paused ? ', once it runs again' : ''}`, one.standing, 'may')),
    m.sandboxes.length > 20 && h('p', 'muted', `And likewise in ${m.sandboxes.length - 20} more sandboxes.`),
    m.pending.map((one) => holder(['Not yet: ', h('q', '', said(one.name))], 'waits for a person', one.beyond ?? [], 'asks')),
    m.within && holder('Only within', "the run's own scope, unless approved", m.within, 'may'),
    m.forbid.length > 0 && holder('Never', '', m.forbid, 'never'),
    h('div', '', h('h3', '', 'Budget left'), left.firstChild ? left : h('p', '', 'No limit')),
    m.labels.length > 0 && h('div', '', h('h3', '', 'Labels'), h('p', '', m.labels.join(', '))),
    m.notes?.map((note) => h('small', '', `Note: ${note}.`)),
  )
}

/** @param {RunView} view @param {(time: number) => void} point marks the moment on the timeline */
export function momentCard(view, point) {
  const notches = 200
  let [span, time, isBusy, isBehind] = [{ from: 0, to: 1 }, Number.NaN, false, false]
  const settle = debounced(() => view.choose({ at: new Date(time).toISOString() }), 150)
  const slider = h('input', { type: 'range', max: notches, value: notches, 'aria-label': 'Moment', oninput: slide })

  function slide() {
    time = Math.max(span.from + (slider.valueAsNumber / notches) * (span.to - span.from), span.from + 1)
    slider.ariaValueText = clock(time, true)
    point(time)
    settle()
  }

  function place() {
    if (document.activeElement !== slider)
      slider.valueAsNumber = Number.isNaN(time) ? notches : ((time - span.from) / (span.to - span.from)) * notches
  }

  /** @param {{moment: Moment, isNow: boolean}} data */
  function draw({ moment, isNow }) {
    time = isNow ? Number.NaN : Date.parse(moment.time)
    point(time)
    place()
    return holdings(moment, isNow)
  }

  async function load() {
    const { at: wanted } = view.chosen
    return { moment: await get(at`/v1/runs/${view.id}/moment`, { signal: view.signal, query: { at: wanted } }), isNow: wanted === 'now' }
  }
  const answer = panel(view.signal, load, draw, 0)
  return {
    node: card(
      'What could it do at this moment?',
      button('Now', () => view.choose({ at: 'now' })),
      h('div', 'slider', slider),
      answer.node,
    ),
    refresh: answer.refresh,
    /** Keeps up with a growing ledger, one question at a time. */
    async follow() {
      isBehind = true
      while (isBehind && !isBusy) {
        ;[isBehind, isBusy] = [false, true]
        await answer.refresh()
        isBusy = false
      }
    },
    /** @param {Timeline} t */
    span(t) {
      span = spanOf(t.from, t.to)
      place()
    },
  }
}
