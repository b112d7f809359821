// The timeline's card: which steps and which span of time it shows.
import { at, get } from '../../lib/api.js'
import { h } from '../../lib/dom.js'
import { button, iconButton, pager, searchBox, segments } from '../../ui/controls.js'
import { card } from '../../ui/layout.js'
import { panel } from '../../ui/panel.js'
import { empty } from '../../ui/states.js'
import { lanes, legend } from './lanes.js'
import { listenForPointing } from './pointing.js'
import { percent, spanOf } from './scale.js'

const pageSize = 25

/** @param {RunView} view @param {(timeline: Timeline, chosen?: StepBar) => void} drawn */
export function timelineCard(view, drawn) {
  /** @type {Query} */
  const wanted = { limit: pageSize, around: view.chosen.step }
  let [shown, whole, cursor] = [{ from: 0, to: 1 }, { from: 0, to: 1 }, Number.NaN]

  /** @param {Query} change */
  function want(change) {
    Object.assign(wanted, { offset: undefined, around: undefined }, change)
    return list.refresh()
  }

  /** @param {Span} [span] */
  function zoom(span) {
    const isPart = span && (span.from > whole.from || span.to < whole.to)
    reset.hidden = !isPart
    return want({ from: isPart ? new Date(span.from).toISOString() : undefined, to: isPart ? new Date(span.to).toISOString() : undefined })
  }

  /** @param {number} factor */
  function scaleBy(factor) {
    const middle = cursor > shown.from && cursor < shown.to ? cursor : (shown.from + shown.to) / 2
    const half = Math.max(((shown.to - shown.from) * factor) / 2, 5)
    return zoom({ from: middle - half, to: middle + half })
  }

  /** @param {number} time */
  function point(time) {
    cursor = time
    plot.style.setProperty('--cursor', time >= shown.from && time <= shown.to ? percent(shown, time) : '-10%')
  }

  /** @param {{t: Timeline, step: string}} data */
  function draw({ t, step }) {
    shown = spanOf(t.from, t.to)
    whole = spanOf(t.started_at, t.latest_at)
    point(cursor)
    drawn(
      t,
      t.steps.find((bar) => bar.id === step),
    )
    const isFiltered = wanted.q || wanted.only || wanted.from
    const none = isFiltered
      ? empty('runs', 'No step matches', 'Widen the span of time, or clear the filters.')
      : empty('runs', 'No steps yet', 'Each step that the agent asks for gets a bar here.')
    return [
      lanes(t, view),
      t.steps.length === 0 && none,
      h(
        'footer',
        '',
        legend(),
        pager('steps', t, pageSize, (offset) => want({ offset })),
      ),
    ]
  }

  const load = async () => ({ t: await get(at`/v1/runs/${view.id}/timeline`, { signal: view.signal, query: wanted }), step: view.chosen.step })
  /** @type {Panel} */
  const list = panel(view.signal, load, draw, 2000)
  const plot = h('div', 'timeline', list.node)
  const reset = button('Whole run', () => zoom(), { hidden: true })
  const search = searchBox('Find a step', () => want({ q: search.value.trim() }))
  listenForPointing(
    plot,
    (track) => (track.closest('.overview') ? whole : shown),
    zoom,
    (time) => view.choose({ at: new Date(time).toISOString() }),
  )

  const tools = [
    reset,
    iconButton('minus', 'Zoom out', () => scaleBy(3)),
    iconButton('plus', 'Zoom in', () => scaleBy(1 / 3)),
    segments(
      'Steps to show',
      [
        ['', 'All steps'],
        ['trouble', 'Trouble'],
      ],
      (only) => want({ only }),
    ),
    search,
  ]
  return { ...list, node: card('Timeline', tools, plot), point }
}
