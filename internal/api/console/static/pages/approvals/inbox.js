// The inbox, and the page that a webhook's message links to.
import { at, get } from '../../lib/api.js'
import { fill, h } from '../../lib/dom.js'
import { count } from '../../lib/format.js'
import { heading } from '../../ui/layout.js'
import { empty, explain, notice } from '../../ui/states.js'
import { approvalCard } from './card.js'
import { checkPending, onPending } from './pending.js'

const mostCards = 20

/**
 * Cards are added at the end and none is removed, so that another request never slides under a finger.
 * @type {Page}
 */
export async function inboxPage({ me, signal }) {
  const [list, footer] = [h('div', 'inbox'), h('div')]
  /** @type {Set<string>} */
  const shown = new Set()
  let [queue, footnote] = [Promise.resolve(), '']

  onPending(signal, (steps, error) => {
    const unshown = steps.filter(({ id }) => !shown.has(id))
    const added = unshown.slice(0, Math.max(mostCards - (steps.length - unshown.length), 0))
    for (const step of added) {
      shown.add(step.id)
      const card = get(at`/v1/steps/${step.id}`, { signal }).then((whole) => approvalCard(whole, me, signal))
      // The next poll tries again.
      const settled = card.catch(() => void shown.delete(step.id))
      queue = queue.then(async () => list.append((await settled) ?? ''))
    }
    const more = unshown.length - added.length
    const state = JSON.stringify([error ? explain(error) : '', more, shown.size > 0])
    if (state === footnote) return
    footnote = state
    if (error) fill(footer, notice('warn', explain(error), ' New requests will not show until that is over.'))
    else if (shown.size) fill(footer, more > 0 && h('p', 'muted', `${count(more)} more will follow as you decide these.`))
    else
      fill(
        footer,
        h(
          'div',
          'card',
          empty(
            'approvals',
            'Nothing is waiting',
            'When an agent asks for more than its scope and a rule says to ask a person, the request appears here by itself.',
          ),
        ),
      )
  })
  await checkPending()
  await queue
  return h('div', 'narrow', heading('Approvals', "Requests that go beyond a run's scope or budget, oldest first."), list, footer)
}

/** @type {Page} */
export async function approvalPage({ id, me, signal }) {
  const card = await approvalCard(await get(at`/v1/steps/${id}`, { signal }), me, signal)
  return h('div', 'narrow', heading('Approval', '', h('a', { class: 'button', href: '#/approvals' }, 'All approvals')), card)
}
