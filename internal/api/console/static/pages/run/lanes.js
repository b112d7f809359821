// Draws a timeline. A lane has the same few elements however much happened in it.
import { h, said, svg } from '../../lib/dom.js'
import { count, counted, duration } from '../../lib/format.js'
import { idLink } from '../../ui/layout.js'
import { extent, percent, spanOf, ticks } from './scale.js'

const mostSandboxes = 6

/** @param {Props} props @param {Child} label @param {Child} track @param {Child} totals */
const lane = (props, label, track, totals) => h('div', props, h('div', 'label', label), h('div', 'track', track), h('div', 'totals', totals))

/** @param {Activity} activity */
function totals({ uses, denials }) {
  return [uses > 0 && h('span', '', counted(uses, 'use')), denials > 0 && h('span', 'denials', `${count(denials)} denied`)]
}

/**
 * Draws slices as one path for uses and one for denials.
 * @param {Activity} activity @param {(n: number, share: number, isDenial: boolean) => string} stroke
 */
function marks({ uses_by_slice = [], denials_by_slice = [] }, stroke) {
  /** @param {number[]} counts @param {boolean} isDenial */
  const path = (counts, isDenial) =>
    counts.length > 0 &&
    svg('path', {
      class: isDenial ? 'denial' : 'use',
      d: counts.map((n, i) => (n ? stroke(n, ((i + 0.5) / counts.length) * 100, isDenial) : '')).join(''),
    })
  return svg(
    'svg',
    { class: 'marks', viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': true },
    path(uses_by_slice, false),
    path(denials_by_slice, true),
  )
}

/**
 * A slice's middle can lie outside a short bar, so ticks are kept between two shares of the track.
 * @param {Activity} activity
 */
function tickMarks(activity, least = 0, most = 100) {
  return marks(activity, (_, x, isDenial) => `M${Math.min(Math.max(x, least), most).toFixed(2)} ${isDenial ? '12V88' : '36V64'}`)
}

/** @param {Timeline} t */
function overview(t) {
  const highest = Math.max(...(t.whole.uses_by_slice ?? []), ...(t.whole.denials_by_slice ?? []))
  const columns = marks(t.whole, (n, x) => `M${x.toFixed(2)} 100V${(85 - 75 * Math.sqrt(n / highest)).toFixed(0)}`)
  const whole = spanOf(t.started_at, t.latest_at)
  const frame = (t.from !== t.started_at || t.to !== t.latest_at) && h('div', { class: 'window', style: extent(whole, t.from, t.to) })
  return lane('lane overview', ['Whole run ', h('span', 'muted', duration(whole.to - whole.from))], [columns, frame], totals(t.whole))
}

/** @param {Span} span */
function axis(span) {
  const isClear = (/** @type {number} */ time) => Math.abs(Number.parseFloat(percent(span, time)) - 50) < 46
  const labels = ticks(span).map(({ time, label }) => isClear(time) && h('span', { style: { left: percent(span, time) } }, label))
  return lane({ class: 'lane axis', 'aria-hidden': true }, '', labels, '')
}

/** @param {Residence[]} executions @param {Span} span */
function sandboxLanes(executions, span) {
  const sandboxes = [...Map.groupBy(executions, ({ sandbox }) => sandbox)]
  /** @param {Residence} r */
  function stay(r) {
    const text = r.origin === 'started' ? `on ${r.worker}` : `${r.origin} ${r.origin === 'moved' ? 'to' : 'on'} ${r.worker}`
    const title = `Execution ${r.generation}, ${text}${r.ending ? `; then ${r.ending}` : ''}`
    return h('div', { class: `stay ${r.origin} ${r.ending === 'lost' ? 'lost' : ''}`, title, style: extent(span, r.started_at, r.ended_at) }, text)
  }
  const shown = sandboxes.slice(-mostSandboxes).map(([id, stays]) => {
    const moves = stays.filter(({ origin }) => origin === 'moved').length
    return lane('lane sandbox', ['Sandbox ', idLink('sandboxes', id)], stays.map(stay), [
      moves > 0 && h('span', '', counted(moves, 'move')),
      stays.at(-1)?.ending,
    ])
  })
  return [
    sandboxes.length > mostSandboxes && lane('lane', h('span', 'muted', `${sandboxes.length - mostSandboxes} earlier sandboxes`), '', ''),
    shown,
  ]
}

/** @param {RunView} view @param {string} step @param {string | undefined} at @param {Child} label */
function chooser({ chosen, choose }, step, at, label) {
  const isChosen = chosen.step === step
  const onclick = () => choose(isChosen ? { step: '', at: 'now' } : { step, at: at ?? chosen.at })
  return h('button', { type: 'button', 'data-key': step, 'aria-pressed': isChosen, onclick }, label)
}

/** @param {StepBar} bar @param {Span} span @param {RunView} view */
function stepLane(bar, span, view) {
  const waitEnd = bar.granted_at ?? bar.ended_at
  const decision = bar.decided_by && `${bar.granted_at ? 'approved' : 'denied'} by ${bar.decided_by}`
  const lasted = bar.granted_at && bar.ended_at && duration(Date.parse(bar.ended_at) - Date.parse(bar.granted_at))
  const [least, most] = [Date.parse(bar.asked_at), bar.ended_at ? Date.parse(bar.ended_at) : span.to].map((time) =>
    Number.parseFloat(percent(span, time)),
  )
  const state = { closed: '', pending: 'waits for a person', denied: '' }[bar.state] ?? bar.state
  const note = [decision, state].filter(Boolean).join(', ')
  const track = [
    bar.escalated && h('div', { class: 'bar waited', style: extent(span, bar.asked_at, waitEnd) }),
    bar.granted_at && h('div', { class: `bar ${bar.state}`, title: lasted, style: extent(span, bar.granted_at, bar.ended_at) }),
    !bar.granted_at && bar.ended_at && h('div', { class: 'stop', style: extent(span, bar.ended_at, bar.ended_at) }),
    tickMarks(bar, least + 0.1, most - 0.1),
    note &&
      h(
        'span',
        { class: 'note', style: { [most < 100 - least ? 'left' : 'right']: `${Math.min(most, 100 - least)}%` }, 'data-over': most - least > 70 },
        note,
      ),
  ]
  const label = [h('span', `dot ${bar.state}`), h('span', { class: 'name', title: bar.name }, said(bar.name)), h('span', 'unseen', ` ${bar.state}`)]
  return lane('lane step', chooser(view, bar.id, bar.number ? `step:${bar.number}` : `#${bar.seq}`, label), track, totals(bar))
}

/** @param {Timeline} t @param {RunView} view */
export function lanes(t, view) {
  const span = spanOf(t.from, t.to)
  const outside = chooser(view, 'standing', undefined, [h('span', 'dot'), h('em', '', 'Outside any step')])
  return [
    overview(t),
    axis(span),
    sandboxLanes(t.executions, span),
    t.standing.uses + t.standing.denials > 0 && lane('lane step', outside, tickMarks(t.standing), totals(t.standing)),
    t.steps.map((bar) => stepLane(bar, span, view)),
  ]
}

export function legend() {
  const keys = { closed: 'Granted', waited: 'Waiting for a decision', use: 'Use', denial: 'Denial', refusal: 'Refused' }
  const items = Object.entries(keys).map(([name, text]) => h('span', '', h('i', name), text))
  return h('div', 'legend', items, h('span', 'hint', 'Click for a moment; drag to zoom'))
}
