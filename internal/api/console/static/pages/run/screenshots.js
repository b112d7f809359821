// What a browser or a desktop showed when it denied something.
import { at, get, request } from '../../lib/api.js'
import { fill, h, said } from '../../lib/dom.js'
import { clock } from '../../lib/format.js'
import { button, pager } from '../../ui/controls.js'
import { show } from '../../ui/dialog.js'
import { card } from '../../ui/layout.js'
import { panel } from '../../ui/panel.js'
import { reasonOf, sentenceOf } from './sentences.js'

const pageSize = 5

/** @param {string} run @param {ExcerptItem} item */
function picture(run, { entry }) {
  /** @type {HTMLImageElement} */
  const image = h('img', { class: 'screenshot', alt: `The screen at ${clock(entry.time)}`, onload: () => URL.revokeObjectURL(image.src) })
  request('GET', at`/v1/runs/${run}/entries/${entry.seq}/screenshot`)
    .then(async (response) => image.setAttribute('src', URL.createObjectURL(new Blob([await response.blob()], { type: 'image/jpeg' }))))
    .catch(() => image.setAttribute('alt', 'The screenshot could not be read'))
  return image
}

/** @param {string} run @param {ExcerptItem} item */
export function showScreenshot(run, item) {
  const caution = h('small', '', "What the picture says comes from the sandbox's page or app, and not from Writ.")
  show('On the screen', h('p', '', sentenceOf(item), h('div', 'muted', reasonOf(item))), picture(run, item), caution).classList.add('wide')
}

/** @param {RunView} view */
export function screenshotsCard({ id, signal }) {
  const node = h('div')
  /** @type {Panel | undefined} */
  let list
  let [offset, known] = [-1, 0]

  /** @param {number} to */
  function turn(to) {
    offset = to
    return list?.refresh()
  }

  /** @param {Excerpt} page */
  function draw(page) {
    /** @param {ExcerptItem} item */
    const thumbnail = (item) =>
      button([picture(id, item), h('span', '', said(item.action ?? ''))], () => showScreenshot(id, item), { 'data-key': item.entry.seq })
    return [h('div', 'gallery', page.items.map(thumbnail)), pager('screenshots', page, pageSize, turn)]
  }

  return {
    node,
    /** @param {Timeline} t */
    follow({ screenshots }) {
      if (screenshots === known) return
      known = screenshots
      if (list) return void list.refresh()
      list = panel(signal, () => get(at`/v1/runs/${id}/entries`, { signal, query: { only: 'screenshots', limit: pageSize, offset } }), draw, 0)
      fill(node, card('Screenshots of denials', '', list.node))
    },
  }
}
