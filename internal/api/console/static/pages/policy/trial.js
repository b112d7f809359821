// Trying a request against the policy as it stands in the editor.
import { fill, h } from '../../lib/dom.js'
import { duration, either, sentence } from '../../lib/format.js'
import { capabilityList, inWords } from '../../ui/capability.js'
import { button, field, input } from '../../ui/controls.js'
import { card } from '../../ui/layout.js'
import { notice } from '../../ui/states.js'

/** @param {Explanation} x @param {(place: Place) => Child} cite */
function verdict({ verdict, code, reason = '', ttl_seconds = 0, escalation }, cite) {
  const { rule, place = {}, decision, approvers, why = '' } = escalation ?? {}
  const act = decision === 'ask' ? `asks ${approvers ? either(approvers) : 'any approver'}` : decision === 'allow' ? 'allows it' : 'denies it'
  const ruling = escalation && (rule ? [`The rule ${rule} (`, cite(place), `) ${act}.`] : sentence(why))
  if (verdict === 'granted') return notice('good', h('strong', '', `Granted for ${duration(ttl_seconds * 1000)}. `), ruling)
  if (verdict === 'pending') return notice('warn', h('strong', '', 'Waits for a person. '), ruling)
  if (code === 'escalation_required' && decision === 'deny') return notice('bad', h('strong', '', 'Refused, even if it escalates. '), ruling)
  if (code === 'escalation_required') return notice('warn', h('strong', '', 'Refused, unless it escalates. '), ruling || sentence(reason))
  return notice('bad', h('strong', '', 'Refused. '), code === 'escalation_denied' && ruling ? ruling : sentence(reason))
}

/** @param {Coverage} found @param {(place: Place) => Child} cite */
function coverage({ capability, covered_by, beyond, forbidden, carved_by, failed_when, held_by }, cite) {
  /** @param {Place[] | undefined} places @param {string} text */
  const because = (places, text) => places?.map((place) => h('span', 'condition', cite(place), ` ${text}`))
  return h(
    'li',
    '',
    inWords(capability),
    because(covered_by, beyond ? 'covers a part' : 'covers it'),
    beyond &&
      (covered_by
        ? [h('span', 'condition', 'This part is beyond the scope:'), capabilityList(beyond, 'asks')]
        : h('span', 'condition', 'It is beyond the scope')),
    because(failed_when, 'would cover it, but its condition fails'),
    because(held_by, 'holds it without asking, but a step can ask only for what is in scope'),
    because(carved_by, forbidden ? 'forbids it' : 'forbids a part'),
  )
}

/** @param {() => void} changed @param {(line: number) => void} goTo */
export function trialCard(changed, goTo) {
  const request = h('textarea', {
    rows: 2,
    class: 'id',
    spellcheck: 'false',
    autocapitalize: 'off',
    placeholder: 'GET api.example.com/orders/42',
    oninput: changed,
  })
  const labels = input({ placeholder: 'None', oninput: changed })
  const result = h('div', { 'aria-live': 'polite' })
  /** @param {Place} place */
  const cite = ({ field = '', line }) => (line ? button(`line ${line}`, () => goTo(line), { class: 'link', title: field }) : field)

  function question() {
    const text = request.value.trim()
    const asked = /^(\{|\w+:\s)/.test(text) ? { request: text } : { allow: text.split('\n').filter((line) => line.trim()) }
    return { ...asked, labels: labels.value.split(/[\s,]+/).filter(Boolean) }
  }

  /** @param {PolicyCheck} check */
  function answer({ mistake, request_mistake, explanation: x }) {
    fill(
      result,
      mistake && request.value.trim() && h('p', 'muted', 'Mend the policy first.'),
      request_mistake &&
        notice('bad', `Line ${request_mistake.line ?? 1}: `, request_mistake.field && `${request_mistake.field} `, request_mistake.message),
      x && [
        verdict(x, cite),
        h(
          'ul',
          'capabilities',
          x.capabilities.map((found) => coverage(found, cite)),
        ),
        x.every_step && [h('h3', '', 'Every step also gets'), capabilityList(x.every_step, 'may')],
        x.adds_labels && h('p', '', `A grant labels the run ${x.adds_labels.join(', ')}.`),
      ],
    )
  }

  const hint = ['One capability a line, as ', h('code', '', '--allow'), ' takes it, or a whole request in JSON or YAML.']
  return {
    node: card('Try a request', '', h('div', 'body', field('Request', request, hint), field("The run's labels", labels), result)),
    question,
    answer,
  }
}
