// Modal dialogs.
import { fill, h } from '../lib/dom.js'
import { copyButton } from './controls.js'
import { explain, notice } from './states.js'

/** @param {string} title @param {(close: () => void) => Child} content */
function open(title, content) {
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': title, onclose: () => dialog.remove() })
  fill(
    dialog,
    h('h2', '', title),
    content(() => dialog.close()),
  )
  document.body.append(dialog)
  dialog.showModal()
  return dialog
}

/** @param {string} title @param {Child[]} content */
export function show(title, ...content) {
  return open(title, (close) => [content, h('div', 'actions', h('button', { type: 'button', autofocus: true, onclick: close }, 'Close'))])
}

/**
 * Asks before an act, and stays open with the reason if that fails. With no field, the focus begins on Cancel.
 * @param {{title: string, verb: string, busy?: string, danger?: boolean}} words @param {Child} content @param {() => Promise<unknown>} act
 */
export function ask({ title, verb, busy = verb, danger }, content, act) {
  const outcome = h('div')
  const submit = h('button', { type: 'submit', class: danger ? 'danger solid' : 'primary' }, verb)
  open(title, (close) => {
    /** @param {Event} event */
    async function onsubmit(event) {
      event.preventDefault()
      if (submit.ariaDisabled) return
      submit.ariaDisabled = 'true'
      fill(submit, busy)
      fill(outcome)
      await act().then(close, (error) => fill(outcome, notice('bad', explain(error))))
      submit.ariaDisabled = null
      fill(submit, verb)
    }
    return h('form', { onsubmit }, content, outcome, h('div', 'actions', h('button', { type: 'button', onclick: close }, 'Cancel'), submit))
  })
}

/** @param {string} title @param {Child} about @param {string} secret */
export function reveal(title, about, secret) {
  show(title, h('p', '', about), h('div', 'reveal', h('code', '', secret), copyButton(secret, 'to the clipboard')))
}
