// Shows the sign-in page or the console, whichever the session calls for.
import { get, Problem } from './lib/api.js'
import { fill, h } from './lib/dom.js'
import { onSessionChange, sessionKey } from './lib/session.js'
import { finishProviderSignIn, signInPage } from './pages/sign-in.js'
import { shell } from './shell/shell.js'
import { applyTheme } from './shell/theme.js'
import { keepClocksTicking } from './ui/clock.js'
import { failure } from './ui/states.js'

let life = new AbortController()

/** @param {string} [notice] why the person has to sign in */
async function start(notice) {
  life.abort()
  life = new AbortController()
  const { signal } = life
  let view
  try {
    view = sessionKey() ? shell(await get('/v1/me', { signal }), signal) : await signInPage(notice)
  } catch (error) {
    if (error instanceof Problem && error.status === 401) return
    view = h(
      'main',
      'alone',
      failure(error, () => start(), 'h1'),
    )
  }
  if (signal.aborted) return
  fill(document.body, view)
  const first = document.querySelector('.sign-in :is(button, input)')
  if (first instanceof HTMLElement) first.focus()
}

applyTheme()
keepClocksTicking()
const refusal = await finishProviderSignIn()
onSessionChange(start)
await start(refusal)
