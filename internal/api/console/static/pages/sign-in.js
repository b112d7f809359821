// Signing in, with a key or through the server's OpenID Connect provider.
import { get, Problem, post } from '../lib/api.js'
import { fill, h } from '../lib/dom.js'
import { keepSession } from '../lib/session.js'
import { button, field, input } from '../ui/controls.js'
import { explain, notice } from '../ui/states.js'

const begun = 'writ.sign-in'

async function goToProvider() {
  const { url, state, ticket } = await post('/v1/sign-in', { key: '' })
  sessionStorage.setItem(begun, JSON.stringify({ state, ticket, page: location.hash }))
  location.assign(url)
}

/**
 * Takes the provider's answer out of the address, if it is there.
 * @returns {Promise<string | undefined>} why it did not sign the person in
 */
export async function finishProviderSignIn() {
  const answer = new URLSearchParams(location.search)
  if (!answer.has('code') && !answer.has('error')) return undefined
  const own = JSON.parse(sessionStorage.getItem(begun) ?? 'null')
  sessionStorage.removeItem(begun)
  history.replaceState(null, '', location.pathname + (own?.page ?? ''))
  // Otherwise a link could sign this browser in as somebody else, or put its own words on this page.
  if (!own || own.state !== answer.get('state')) return 'That sign-in was not begun in this tab. Sign in again.'
  if (answer.has('error')) return `The provider did not sign you in: ${answer.get('error_description') ?? answer.get('error')}`
  try {
    keepSession((await post('/v1/sign-in/finish', { key: '', json: { code: answer.get('code'), ticket: own.ticket } })).key)
    return undefined
  } catch (error) {
    return explain(error)
  }
}

/** @param {string} [reason] */
export async function signInPage(reason) {
  const { provider } = await get('/v1/sign-in', { key: '' })
  const outcome = h('div', '', reason && notice('bad', reason))
  const key = input({ type: 'password', required: true, placeholder: 'e2b_…' })
  /** @param {unknown} error */
  const refuse = (error) =>
    fill(outcome, notice('bad', error instanceof Problem && error.status === 401 ? 'That key is not valid here.' : explain(error)))

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault()
    // A header cannot carry all that can be pasted.
    const pasted = encodeURIComponent(key.value.trim())
    await post('/v1/sessions', { key: pasted }).then((session) => keepSession(session.key), refuse)
  }

  document.title = 'Sign in · Writ'
  return h(
    'main',
    'alone',
    h(
      'div',
      'card sign-in',
      h('img', { src: 'icon.svg', alt: '' }),
      h('h1', '', 'Sign in to Writ'),
      location.hash.startsWith('#/approvals/') && h('p', 'muted', 'Then you will see the request that you were sent.'),
      outcome,
      provider && [button(`Continue with ${provider}`, () => goToProvider().catch(refuse), { class: 'primary' }), h('p', 'or', 'or')],
      h(
        'form',
        { onsubmit },
        field('API key', key, [
          'The first is in ',
          h('code', '', 'admin.key'),
          ", in the server's data directory. This browser keeps a session, and not the key.",
        ]),
        h('button', { type: 'submit', class: provider ? undefined : 'primary' }, 'Sign in'),
      ),
    ),
  )
}
