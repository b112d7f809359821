// On a track, a click picks a moment and a drag picks a span.

const leastDrag = 6

/**
 * It listens on the plot, since its tracks may be drawn anew in the middle of a drag.
 * @param {HTMLElement} plot @param {(track: Element) => Span} spanOf @param {(span: Span) => unknown} dragged @param {(time: number) => unknown} clicked
 */
export function listenForPointing(plot, spanOf, dragged, clicked) {
  /** @type {{x: number, box: DOMRect, span: Span} | undefined} */
  let start

  /** @param {NonNullable<typeof start>} from @param {number} x */
  const sharesOf = ({ x: first, box }, x) =>
    [Math.min(first, x), Math.max(first, x)].map((end) => Math.min(Math.max((end - box.left) / box.width, 0), 1))

  plot.addEventListener('pointerdown', (event) => {
    const track = event.target instanceof Element && event.target.closest('.track')
    if (!track || event.button !== 0) return
    start = { x: event.clientX, box: track.getBoundingClientRect(), span: spanOf(track) }
    plot.setPointerCapture(event.pointerId)
  })
  plot.addEventListener('pointermove', (event) => {
    if (!start) return
    const [left, right] = sharesOf(start, event.clientX)
    plot.style.setProperty('--drag-left', `${left * 100}%`)
    plot.style.setProperty('--drag-width', `${(right - left) * 100}%`)
  })
  plot.addEventListener('pointerup', (event) => {
    if (!start) return
    const { span } = start
    const [from, to] = sharesOf(start, event.clientX).map((share) => span.from + share * (span.to - span.from))
    if (Math.abs(event.clientX - start.x) < leastDrag) clicked(Math.max(from, span.from + 1))
    else dragged({ from, to })
  })
  plot.addEventListener('lostpointercapture', () => {
    start = undefined
    plot.style.removeProperty('--drag-width')
  })
}
