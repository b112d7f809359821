// Keeps the session's key where every tab finds it, so that a link from a chat opens signed in.
const name = 'writ.session'

/** @type {(notice?: string) => void} */
let changed = () => {}

export const sessionKey = () => localStorage.getItem(name)

/** @param {string} key */
export function keepSession(key) {
  localStorage.setItem(name, key)
  changed()
}

/** @param {string} [notice] */
export function dropSession(notice) {
  localStorage.removeItem(name)
  sessionStorage.clear()
  changed(notice)
}

/** @param {(notice?: string) => void} listener also told of what another tab does */
export function onSessionChange(listener) {
  changed = listener
  addEventListener('storage', (event) => {
    if (event.key === name || event.key === null) listener()
  })
}
