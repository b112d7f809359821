// xterm.js makes style elements and style attributes, which the content security policy refuses.
// This gives it elements that do the same through the CSS object model, which only a script can reach.

class AdoptedStyle extends HTMLElement {
  #sheet = new CSSStyleSheet()

  /** @override */
  get textContent() {
    return ''
  }

  /** @override */
  set textContent(rules) {
    this.#sheet.replaceSync(rules)
  }

  connectedCallback() {
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.#sheet]
  }

  disconnectedCallback() {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== this.#sheet)
  }
}
customElements.define('adopted-style', AdoptedStyle)

/** @this {HTMLElement} @param {string} name @param {string} value */
function setAttribute(name, value) {
  if (name === 'style') this.style.cssText = value
  else Element.prototype.setAttribute.call(this, name, value)
}

/** @param {string} tag */
function createElement(tag) {
  const element = Document.prototype.createElement.call(document, tag === 'style' ? 'adopted-style' : tag)
  return tag === 'span' ? Object.assign(element, { setAttribute }) : element
}

Object.assign(document, { createElement })
