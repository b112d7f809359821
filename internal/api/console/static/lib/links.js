// The console's own addresses.
import { at, queryString } from './api.js'

/** @param {string} section @param {string} id @param {Query} query */
export const linkTo = (section, id, query = {}) => at`#/${section}/${id}` + queryString(query)

/**
 * Puts a page's state in its address, so that it can be shared, and does not navigate.
 * @param {Query} query
 */
export function remember(query) {
  history.replaceState(null, '', location.hash.split('?')[0] + queryString(query))
}
