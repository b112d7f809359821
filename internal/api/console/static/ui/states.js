// What stands where there is nothing to show, or where something failed.
import { Problem } from '../lib/api.js'
import { h } from '../lib/dom.js'
import { sentence } from '../lib/format.js'
import { icon } from './icons.js'

/** @param {unknown} error */
export const explain = (error) => sentence(error instanceof Error ? error.message : String(error))

/** @param {import('./icons.js').IconName} name @param {string} title @param {Child[]} help */
export const empty = (name, title, ...help) => h('div', 'empty', icon(name), h('p', 'title', title), h('p', '', help))

export const loading = () => h('p', { class: 'loading', role: 'status' }, 'Loading…')

/** @param {'good' | 'warn' | 'bad'} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return h(
    'div',
    { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'status' },
    icon(tone === 'good' ? 'check' : 'alert'),
    h('div', '', content),
  )
}

/** @type {Record<string, [title: string, help: string]>} */
const known = {
  not_found: ['Not found', 'It may have been deleted, or belong to another tenant or key.'],
  not_permitted: ['Your role does not allow this', 'Ask an administrator, or sign in with another key.'],
}

/** @param {unknown} error @param {() => unknown} retry @param {'h1' | 'p'} titleTag */
export function failure(error, retry, titleTag = 'p') {
  const [title, help] = (error instanceof Problem && known[error.code]) || ['That did not work', '']
  return h(
    'div',
    { class: 'empty', role: 'alert' },
    icon('alert'),
    h(titleTag, { class: 'title', tabindex: -1 }, title),
    h('p', '', explain(error), ' ', help),
    !help && h('button', { type: 'button', onclick: retry }, 'Try again'),
  )
}

/** @param {string} text @param {'good' | 'bad'} tone */
export function toast(text, tone = 'good') {
  const shown = h('div', `toast ${tone}`, icon(tone === 'good' ? 'check' : 'alert'), text)
  document.querySelector('.toasts')?.append(shown)
  setTimeout(() => shown.remove(), tone === 'good' ? 4000 : 10_000)
}
