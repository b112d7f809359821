import { svg } from '../lib/dom.js'

const paths = {
  approvals: 'M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5',
  runs: 'M3 6h9M8 12h10M14 18h7',
  sandboxes: 'M12 3l8 4.500v9L12 21l-8-4.500v-9zM4 7.500l8 4.500 8-4.500M12 12v9',
  policies: 'M6 3h9l4 4v14H6zM10 12h5M10 16h5',
  workers: 'M4 5h16v6H4zM4 13h16v6H4zM8 8h.01M8 16h.01',
  keys: 'M8 12a4 4 0 1 0 .01 0M11 13l9-9M16 8l3 3',
  secrets: 'M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3',
  audit: 'M12 3a9 9 0 1 0 .01 0M12 7v5l3 2',
  check: 'M5 12.500l4.500 4.500L19 7.500',
  cross: 'M6 6l12 12M18 6L6 18',
  alert: 'M12 4l9.500 16h-19zM12 10v4M12 17h.01',
  shield: 'M12 3l7 3v6c0 4-3 7.500-7 9-4-1.500-7-5-7-9V6zM9 12l2 2 4-4',
  copy: 'M9 9h11v11H9zM5 15H4V4h11v1',
  folder: 'M3 6h6l2 2h10v11H3z',
  file: 'M6 3h8l5 5v13H6zM14 3v5h5',
  first: 'M17 6l-6 6 6 6M7 6v12',
  previous: 'M15 6l-6 6 6 6',
  next: 'M9 6l6 6-6 6',
  last: 'M7 6l6 6-6 6M17 6v12',
  plus: 'M12 5v14M5 12h14',
  minus: 'M5 12h14',
}

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export const icon = (name) => svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': true }, svg('path', { d: paths[name] }))
