// Buttons and fields.
import { h } from '../lib/dom.js'
import { count } from '../lib/format.js'
import { debounced } from '../lib/timing.js'
import { icon } from './icons.js'
import { explain, toast } from './states.js'

/**
 * A button that is busy until its act is done, and that says so if that fails. It keeps the focus, which a disabled one would lose.
 * @param {Child} label @param {() => unknown} act @param {Attributes} props
 */
export function button(label, act, props = {}) {
  const node = h('button', { type: 'button', ...props, onclick }, label)
  async function onclick() {
    if (node.ariaDisabled === 'true') return
    node.ariaDisabled = 'true'
    try {
      await act()
    } catch (error) {
      toast(explain(error), 'bad')
    }
    node.ariaDisabled = null
  }
  return node
}

/** @param {import('./icons.js').IconName} name @param {string} label @param {() => unknown} act */
export function iconButton(name, label, act, disabled = false) {
  return button(icon(name), act, { class: 'quiet square', 'aria-label': label, title: label, 'aria-disabled': disabled })
}

/** @param {string} text @param {string} what */
export function copyButton(text, what) {
  return iconButton('copy', `Copy ${what}`, async () => {
    if (!navigator.clipboard) throw new Error('the browser allows copying only over HTTPS; select the text instead')
    await navigator.clipboard.writeText(text)
    toast('Copied.')
  })
}

/** @param {Attributes} props */
export const input = (props) => h('input', { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...props })

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export const field = (label, control, hint) => h('div', 'field', h('label', '', h('span', '', label), control), hint && h('small', '', hint))

/** @param {Attributes} props @param {[value: string, label: string][]} choices */
export function select(props, choices, chosen = '') {
  return h(
    'select',
    props,
    choices.map(([value, label]) => h('option', { value, selected: value === chosen }, label)),
  )
}

/** @param {string} label @param {() => unknown} search */
export const searchBox = (label, search, value = '') =>
  input({ type: 'search', 'aria-label': label, placeholder: label, maxlength: 200, value, oninput: debounced(search) })

/** @param {string} label @param {[value: string, label: string][]} choices @param {(value: string) => unknown} choose */
export function segments(label, choices, choose) {
  const buttons = choices.map(([value, text], i) => h('button', { type: 'button', 'aria-pressed': i === 0, onclick: () => press(i, value) }, text))
  /** @param {number} pressed @param {string} value */
  function press(pressed, value) {
    for (const [i, one] of buttons.entries()) one.ariaPressed = String(i === pressed)
    choose(value)
  }
  return h('div', { class: 'segments', role: 'group', 'aria-label': label }, buttons)
}

/**
 * The last page has the offset -1, so that it keeps up with what is added.
 * @param {string} nouns @param {Position} position @param {number} size @param {(offset: number) => unknown} turn
 */
export function pager(nouns, { offset, matched }, size, turn) {
  const [isFirst, isLast] = [offset === 0, offset + size >= matched]
  return (
    matched > size &&
    h(
      'div',
      'pager',
      h('span', '', `${count(offset + 1)}–${count(Math.min(offset + size, matched))} of ${count(matched)} ${nouns}`),
      iconButton('first', `First ${nouns}`, () => turn(0), isFirst),
      iconButton('previous', `Previous ${nouns}`, () => turn(Math.max(offset - size, 0)), isFirst),
      iconButton('next', `Next ${nouns}`, () => turn(offset + 2 * size >= matched ? -1 : offset + size), isLast),
      iconButton('last', `Last ${nouns}`, () => turn(-1), isLast),
    )
  )
}
