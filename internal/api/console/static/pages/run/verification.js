// Whether the ledger's chain and signature hold.
import { at, get } from '../../lib/api.js'
import { fill, h } from '../../lib/dom.js'
import { clock, count, counted, sentence } from '../../lib/format.js'
import { button } from '../../ui/controls.js'
import { icon } from '../../ui/icons.js'
import { explain, notice } from '../../ui/states.js'

// A check reads the whole ledger, so a longer one is checked again only when that is asked for.
const cheapEntries = 2000

/** @param {RunView} view */
export function verification({ id, signal }) {
  const chip = button('Verifying the ledger…', check, { class: 'verified' })
  const [flaw, gaps] = [h('div'), h('div')]
  /** @type {Verification | undefined} */
  let result
  let entries = 0

  function draw() {
    if (!result) return
    const { intact, entries: checked = 0, problem = '', checked_at } = result
    chip.className = `verified ${intact ? 'good' : 'bad'}`
    chip.title = `The server checked the chain and its signature at ${clock(checked_at)}. Press to check again.`
    const text = checked < entries ? `Ledger verified to entry ${count(checked)}` : `Ledger verified: ${counted(checked, 'entry', 'entries')}`
    fill(chip, icon(intact ? 'shield' : 'alert'), intact ? text : 'Ledger does not verify')
    fill(flaw, !intact && notice('bad', h('strong', '', 'Do not trust this page: the ledger does not verify. '), sentence(problem)))
  }

  async function check() {
    try {
      result = await get(at`/v1/runs/${id}/verification`, { signal })
      draw()
    } catch (error) {
      result = undefined
      chip.className = 'verified'
      chip.title = explain(error)
      fill(chip, icon('alert'), 'Ledger not checked: try again')
    }
  }

  return {
    chip,
    check,
    report: [flaw, gaps],
    /** @param {Timeline} t */
    follow(t) {
      entries = t.entries
      if (result?.intact && entries > (result.entries ?? 0) && entries <= cheapEntries) check()
      else draw()
      fill(
        gaps,
        t.gaps > 0 && notice('warn', `Some uses or denials went unrecorded, as ${counted(t.gaps, 'entry says', 'entries say')} under Decisions.`),
      )
    },
  }
}
