// A policy: editing it, trying it, and saving it.
import { at, call, get, Problem, post } from '../../lib/api.js'
import { fill, h } from '../../lib/dom.js'
import { counted } from '../../lib/format.js'
import { linkTo } from '../../lib/links.js'
import { debounced } from '../../lib/timing.js'
import { button, field, input } from '../../ui/controls.js'
import { ask } from '../../ui/dialog.js'
import { card, heading } from '../../ui/layout.js'
import { explain, notice, toast } from '../../ui/states.js'
import { createEditor } from './editor.js'
import { replayCard } from './replay.js'
import { trialCard } from './trial.js'

/** What stands for a new policy in an address. No policy can have this name. */
export const unnamed = '-'

const starter = `version: 1
scope: # a step gets any part of this by asking
  - {type: http, host: api.example.com, methods: [GET], paths: ["/**"]}
every_step:
  - {type: fs, mount: /work, mode: write}
budget: {steps: 200, requests: 1000, escalations: 3, max_ttl: 5m}
escalation: # the first match decides; no match denies
  - name: writes-need-a-person
    within: [{type: http, host: api.example.com, methods: [POST], paths: ["/**"]}]
    decision: ask
`

/** @param {string} name @returns {Promise<Policy | undefined>} */
function latest(name) {
  return get(at`/v1/policies/${name}`).catch((error) => {
    if (!(error instanceof Problem && error.status === 404)) throw error
  })
}

/** @param {string} name @param {() => void} deleted */
function askToDelete(name, deleted) {
  ask(
    { title: `Delete ${name}?`, verb: 'Delete', danger: true },
    h('p', '', 'No new run can start under it. Runs that have begun keep it.'),
    async () => {
      await call('DELETE', at`/v1/policies/${name}`)
      deleted()
      location.hash = '#/policies'
    },
  )
}

/** @param {() => boolean} isDirty @param {AbortSignal} signal */
function guardUnsaved(isDirty, signal) {
  addEventListener('beforeunload', (event) => isDirty() && event.preventDefault(), { signal })
  addEventListener('leave', (event) => isDirty() && !confirm('Leave without saving your changes?') && event.preventDefault(), { signal })
}

/** @type {Page} */
export async function policyPage({ id, me, signal }) {
  const isNew = id === unnamed
  /** @type {Policy & {text: string}} */
  let saved = isNew ? { name: '', version: 0, hash: '', text: starter } : await get(at`/v1/policies/${id}/text`, { signal })
  const mayTry = me.role !== 'agent'
  const [about, verdict] = [h('span'), h('span', { role: 'status' })]
  const checkSoon = debounced(check, 300)
  const editor = createEditor(saved.text, mayTry, edited)
  const trial = trialCard(checkSoon, editor.goTo)
  const replay = replayCard(saved.name, editor.text, signal)
  const isDirty = () => editor.text() !== saved.text
  let asked = 0

  function describe() {
    fill(about, isNew ? 'Not saved yet' : saved.version ? `Version ${saved.version}` : 'Built in', isDirty() && !isNew && ', with unsaved changes')
  }

  function edited() {
    describe()
    replay.outdate()
    checkSoon()
  }

  /** @returns {Promise<PolicyCheck | undefined>} */
  async function check() {
    const turn = ++asked
    try {
      /** @type {PolicyCheck} */
      const result = await post('/v1/policy-checks', { signal, json: { policy: editor.text(), ...trial.question() } })
      if (turn !== asked) return result
      const { mistake, warnings = [] } = result
      editor.mark(mistake, warnings)
      trial.answer(result)
      fill(
        verdict,
        h(
          'span',
          `badge ${mistake ? 'bad' : warnings.length ? 'warn' : 'good'}`,
          mistake ? 'Invalid' : warnings.length ? counted(warnings.length, 'warning') : 'Valid',
        ),
      )
      return result
    } catch (error) {
      if (turn === asked) fill(verdict, h('span', 'denials', `Not checked. ${explain(error)}`))
      return undefined
    }
  }

  async function save() {
    const text = editor.text()
    const { mistake } = (await check()) ?? {}
    if (mistake) {
      editor.goTo(mistake.line ?? 1)
      throw new Error('the policy has a mistake, so it was not saved')
    }
    const name = input({ required: true, maxlength: 64 })
    const content = [
      isNew && field('Name', name),
      h('p', '', 'Runs that start from now on get it. Comments and layout are not kept.'),
      replay.summary(),
    ]
    const current = isNew ? undefined : await latest(id)
    if (!isNew && current?.hash !== saved.hash)
      content.push(notice('warn', 'Somebody has changed this policy since you opened it. Saving undoes their change.'))
    ask({ title: isNew ? 'Save the policy' : `Save ${id}?`, verb: 'Save', busy: 'Saving…' }, content, async () => {
      if (isNew && (await latest(name.value))) throw new Error('there is a policy of that name already')
      saved = { ...(await call('PUT', at`/v1/policies/${isNew ? name.value : id}`, { body: text })), text }
      toast(`Saved as version ${saved.version}.`)
      if (isNew) location.hash = linkTo('policies', saved.name)
      describe()
    })
  }

  describe()
  guardUnsaved(isDirty, signal)
  if (mayTry) await check()
  const forget = () => Object.assign(saved, { text: editor.text() })
  const actions = me.role === 'admin' && [
    saved.version > 0 && button('Delete', () => askToDelete(id, forget), { class: 'danger' }),
    button('Save', save, { class: 'primary' }),
  ]
  return [
    heading(
      isNew ? 'New policy' : [h('span', 'muted', 'Policy '), id],
      [about, me.role === 'approver' && h('span', '', 'You can try changes here; an administrator saves them.')],
      actions,
    ),
    h('div', mayTry ? 'columns editing' : '', card('Document', verdict, editor.node), mayTry && h('div', '', trial.node, replay.node)),
  ]
}
