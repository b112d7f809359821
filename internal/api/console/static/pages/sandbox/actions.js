// Pausing, resuming, moving, forking and deleting.
import { at, call, get, post } from '../../lib/api.js'
import { h } from '../../lib/dom.js'
import { linkTo } from '../../lib/links.js'
import { button, field, select } from '../../ui/controls.js'
import { ask } from '../../ui/dialog.js'
import { toast } from '../../ui/states.js'

/** @param {Sandbox} sandbox @param {Identity} me @param {() => Promise<unknown>} changed */
export function actionsOn({ id, state, execution }, me, changed) {
  /** @param {string} verb @param {string} done */
  async function change(verb, done, json = {}) {
    await post(at`/v1/sandboxes/${id}/${verb}`, { json }).finally(changed)
    toast(done)
  }

  async function move() {
    /** @type {Machine[]} */
    const workers = me.operator ? (await get('/v1/workers')).items : []
    /** @type {[string, string][]} */
    const others = workers.filter((w) => w.state === 'ready' && w.name !== execution.worker).map(({ name }) => [name, name])
    const to = select({}, [['', 'Wherever there is room'], ...others])
    const content = field('To', to, 'Its processes, steps and terminals go with it.')
    ask({ title: 'Move this sandbox', verb: 'Move', busy: 'Moving…' }, content, () => change('move', 'Moved.', { worker: to.value || undefined }))
  }

  async function fork() {
    location.hash = linkTo('sandboxes', (await post(at`/v1/sandboxes/${id}/fork`)).id)
    toast('Forked. This is the copy.')
  }

  function remove() {
    const about = h('p', '', "Its processes are killed and its files are dropped. Its run's ledger is kept.")
    ask({ title: 'Delete this sandbox?', verb: 'Delete', busy: 'Deleting…', danger: true }, about, async () => {
      await call('DELETE', at`/v1/sandboxes/${id}`)
      location.hash = '#/sandboxes'
      toast('Deleted.')
    })
  }

  const isRunning = state === 'running'
  return [
    isRunning && [button('Pause', () => change('pause', 'Paused.'), { 'data-key': 'pause' }), button('Move', move)],
    state === 'paused' && button('Resume', () => change('resume', 'Resumed.'), { class: 'primary', 'data-key': 'pause' }),
    (isRunning || state === 'paused') && button('Fork', fork),
    button('Delete', remove, { class: 'danger' }),
  ]
}
