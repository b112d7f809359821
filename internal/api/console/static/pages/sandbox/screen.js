// xterm.js, held to drawing: what a sandbox prints can open no link, and cannot touch the clipboard or the window.
import { fill, h } from '../../lib/dom.js'
import { debounced } from '../../lib/timing.js'
import { FitAddon } from '../../third_party/xterm/addon-fit.mjs'
import { Terminal } from '../../third_party/xterm/xterm.mjs'
import './adopted-styles.js'

const [hyperlink, clipboard] = [8, 52]

/** @param {HTMLElement} place @param {(data: BlobPart) => void} type @param {(size: {rows: number, cols: number}) => unknown} resized */
export function openScreen(place, type, resized) {
  const fontFamily = getComputedStyle(document.documentElement).getPropertyValue('--mono')
  const terminal = new Terminal({
    fontFamily,
    fontSize: 13,
    lineHeight: 1.15,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: { background: '#12141a', foreground: '#dfe2ea' },
  })
  const fit = new FitAddon()
  terminal.loadAddon(fit)
  for (const sequence of [hyperlink, clipboard]) terminal.parser.registerOscHandler(sequence, () => true)
  terminal.attachCustomKeyEventHandler((event) => !(event.key === 'Tab' && event.shiftKey))
  terminal.onData(type)
  terminal.onBinary((data) => type(Uint8Array.from(data, (c) => c.charCodeAt(0))))
  terminal.onResize(({ rows, cols }) => resized({ rows, cols }))

  const inner = h('div')
  fill(place, h('div', 'screen', inner))
  terminal.open(inner)
  fit.fit()
  // A shell redraws at each size, and can wipe lines at one that the window only passes through.
  const sizes = new ResizeObserver(debounced(() => inner.isConnected && fit.fit()))
  sizes.observe(inner)
  return {
    focus: () => terminal.focus(),
    /**
     * It resolves once the data is drawn, so that a flood waits in the sandbox and not in this tab.
     * @param {Uint8Array} data @returns {Promise<void>}
     */
    write: (data) => new Promise((resolve) => terminal.write(data, resolve)),
    dispose() {
      sizes.disconnect()
      terminal.dispose()
    },
  }
}
