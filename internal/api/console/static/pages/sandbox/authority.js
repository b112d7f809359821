// Whose capabilities a terminal or the file browser has.
import { at, get } from '../../lib/api.js'
import { h } from '../../lib/dom.js'
import { repeat } from '../../lib/timing.js'
import { select } from '../../ui/controls.js'

/**
 * A step that ends stays chosen, so that nothing meant for it runs on standing instead.
 * @param {string} sandbox @param {string} label @param {AbortSignal} signal
 */
export function authorityPicker(sandbox, label, signal) {
  const picker = select({ 'aria-label': label }, [['', 'Outside any step']])
  async function update() {
    /** @type {List<Step>} */
    const { items } = await get(at`/v1/sandboxes/${sandbox}/steps`, { signal })
    const open = items.filter(({ state, escalation }) => state === 'open' && !escalation?.held)
    for (const option of [...picker.options]) if (option.value && !option.selected && !open.some(({ id }) => id === option.value)) option.remove()
    for (const { id, step } of open)
      if (![...picker.options].some(({ value }) => value === id)) picker.append(h('option', { value: id }, `In step ${step}`))
  }
  // The page's own panel says when the server is away.
  const tryToUpdate = () => update().catch(() => {})
  tryToUpdate()
  repeat(4000, signal, tryToUpdate)
  return picker
}
