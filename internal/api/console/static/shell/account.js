// Who is signed in, and what they can do about that.
import { call } from '../lib/api.js'
import { h, said } from '../lib/dom.js'
import { dateAndTime } from '../lib/format.js'
import { dropSession, sessionKey } from '../lib/session.js'
import { button } from '../ui/controls.js'
import { reveal } from '../ui/dialog.js'
import { explain } from '../ui/states.js'
import { switchTheme } from './theme.js'

/** @param {Identity} me */
function useFromTerminal(me) {
  const until = me.expires_at ? `until ${dateAndTime(me.expires_at)}, or until` : 'until'
  const about = ['With these, writ acts as ', said(me.name), ` ${until} you sign out.`]
  reveal('Use from a terminal', about, `export WRIT_URL=${location.origin} WRIT_KEY=${sessionKey()}`)
}

async function signOut() {
  /** @param {unknown} error */
  const unconfirmed = (error) => `This browser has forgotten the session, but a copy of it works until it expires. ${explain(error)}`
  dropSession(await call('DELETE', '/v1/sessions/current').catch(unconfirmed))
}

/** @param {Identity} me @param {() => void} showShortcuts */
export function account(me, showShortcuts) {
  /** @type {HTMLElement} */
  const menu = h(
    'div',
    { id: 'account-menu', class: 'menu', popover: 'auto', onclick: () => menu.hidePopover() },
    button('Switch theme', switchTheme),
    button('Use from a terminal', () => useFromTerminal(me)),
    button('Keyboard shortcuts', showShortcuts),
    button('Sign out', signOut),
  )
  const avatar = h('span', { class: 'avatar', 'aria-hidden': true }, [...me.name][0])
  const who = h('span', 'who', h('strong', '', said(me.name)), ' ', h('small', '', `${me.role} in ${me.tenant}`))
  return [h('button', { type: 'button', class: 'account quiet', popovertarget: menu.id }, avatar, who), menu]
}
