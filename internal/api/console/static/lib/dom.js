// Builds elements. A string only ever becomes text, and nothing here parses markup.

const unseen = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Co}\p{Cn}\p{Default_Ignorable_Code_Point}]|(?! )\p{Zs}/gu

/**
 * Spells out the characters that would hide or reorder text.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(unseen, (c) => `‹U+${(c.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0')}›`)
}

/** @param {Child} child @returns {(Node | string)[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf)
  if (child instanceof Node) return [child]
  return typeof child === 'number' || (typeof child === 'string' && child) ? [visible(String(child))] : []
}

/** @template {HTMLElement | SVGElement} E @param {E} element @param {Props} props @param {Child} children */
function build(element, props, children) {
  for (const [name, value] of Object.entries(typeof props === 'string' ? { class: props || undefined } : props)) {
    if (value === undefined || (value === false && !name.startsWith('aria-'))) continue
    if (typeof value === 'function') element.addEventListener(name.slice('on'.length), value)
    else if (typeof value === 'object') for (const [key, setting] of Object.entries(value)) element.style.setProperty(key, setting)
    else element.setAttribute(name, visible(String(value)))
  }
  element.append(...nodesOf(children))
  return element
}

/**
 * Props are a class, or else attributes, with `on…` for listeners and an object for `style`.
 * @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Props} props @param {Child[]} children
 */
export function h(tag, props = '', ...children) {
  return build(document.createElement(tag), props, children)
}

/** @param {keyof SVGElementTagNameMap} tag @param {Props} props @param {Child[]} children */
export function svg(tag, props, ...children) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), props, children)
}

/**
 * Somebody else's words, whose direction cannot reach the text around them.
 * @param {string} text
 */
export function said(text) {
  return h('bdi', '', text)
}

/**
 * Text that keeps its line breaks and tabs, for an element that shows white space.
 * @param {string} text
 */
export function prose(text) {
  return document.createTextNode(text.replaceAll('\r\n', '\n').replace(/[^\n\t]+/g, visible))
}

/** @param {Element} element */
const identityOf = (element) => element.getAttribute('data-key') ?? element.getAttribute('aria-label') ?? element.textContent

/**
 * Replaces an element's content. The focus moves to the new control that takes the old one's place.
 * @param {Element} element @param {Child[]} children
 */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement
  element.replaceChildren(...nodesOf(children))
  if (!focused || document.activeElement === focused) return
  const successor = [...element.querySelectorAll(focused.localName)].find((other) => identityOf(other) === identityOf(focused))
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true })
}
