// A text area over a copy of its lines, which has their numbers, their colours and the marks of mistakes.
import { fill, h, prose } from '../../lib/dom.js'
import { button } from '../../ui/controls.js'

// Beyond this many lines, colouring each would slow typing down.
const mostColoured = 1500
const token = /((?:^|\s)#.*$|"(?:[^"\\]|\\.)*"|'[^']*'|[\w.*/-]+(?=:(?:\s|$)))/

/**
 * The pieces stay as they are, since they must wrap exactly as the text area does.
 * @param {string} line
 */
function coloured(line) {
  return line.split(token).map((piece, i) => {
    const text = document.createTextNode(piece)
    return i % 2 ? h('span', /^\s*#/.test(piece) ? 'comment' : /^["']/.test(piece) ? 'string' : 'key', text) : text
  })
}

/** @param {string} initial @param {boolean} isEditable @param {() => void} edited */
export function createEditor(initial, isEditable, edited) {
  const area = h('textarea', {
    'aria-label': 'Policy',
    'aria-describedby': 'remarks',
    spellcheck: 'false',
    autocapitalize: 'off',
    readonly: !isEditable,
    oninput,
    onkeydown,
  })
  const copy = h('div', { class: 'copy', 'aria-hidden': true })
  const remarks = h('ul', { id: 'remarks', class: 'remarks' })
  /** @type {Map<number, {tone: string, message: string}>} */
  let marks = new Map()

  function paint() {
    const lines = area.value.split('\n')
    /** @param {string} line @param {number} i */
    function row(line, i) {
      const mark = marks.get(i + 1)
      const text = lines.length > mostColoured ? document.createTextNode(line) : coloured(line)
      return h('div', { class: mark?.tone }, text, mark && h('span', 'aside', mark.message))
    }
    copy.replaceChildren()
    for (const [i, line] of lines.entries()) copy.append(row(line, i))
  }

  function oninput() {
    paint()
    edited()
  }

  /**
   * A new line keeps its indent. Tab is left to move the focus.
   * @param {KeyboardEvent} event
   */
  function onkeydown(event) {
    if (event.key !== 'Enter' || event.isComposing || !isEditable) return
    const line = area.value.slice(0, area.selectionStart).split('\n').at(-1) ?? ''
    // Unlike setRangeText, this can be undone.
    if (document.execCommand('insertText', false, `\n${/^ */.exec(line)}`)) event.preventDefault()
  }

  /** @param {number} line */
  function goTo(line) {
    const lines = area.value.split('\n')
    const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0)
    area.focus({ preventScroll: true })
    area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0))
    copy.children[line - 1]?.scrollIntoView({ block: 'center' })
  }

  /** @param {Remark | undefined} mistake @param {Remark[]} warnings */
  function mark(mistake, warnings) {
    const [tone, all] = mistake ? ['bad', [mistake]] : ['warn', warnings]
    marks = new Map(all.map(({ line = 1, message }) => [line, { tone, message }]))
    area.ariaInvalid = String(Boolean(mistake))
    /** @param {Remark} remark */
    const item = ({ line = 1, field, message }) =>
      h(
        'li',
        tone,
        button(`Line ${line}`, () => goTo(line), { class: 'link' }),
        h('span', '', field && [h('code', '', field), ' '], prose(message)),
      )
    fill(remarks, all.slice(0, 100).map(item))
    paint()
  }

  area.value = initial
  paint()
  return { node: [h('div', 'editor', copy, area), remarks], text: () => area.value, goTo, mark }
}
