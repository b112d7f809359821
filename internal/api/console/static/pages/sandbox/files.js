// A sandbox's files, as standing or a step sees them. Nothing is read unasked, since a denial goes in the run's ledger.
import { at, call, download, get, request } from '../../lib/api.js'
import { fill, h, prose, said } from '../../lib/dom.js'
import { bytes, count } from '../../lib/format.js'
import { ago } from '../../ui/clock.js'
import { button, input, pager } from '../../ui/controls.js'
import { ask, show } from '../../ui/dialog.js'
import { icon } from '../../ui/icons.js'
import { card, table } from '../../ui/layout.js'
import { empty, explain, notice, toast } from '../../ui/states.js'
import { authorityPicker } from './authority.js'

const pageSize = 100
const mostShown = 64_000
// A download passes through the tab's memory.
const mostDownloaded = 500e6

/** @param {string} path */
const nameOf = (path) => path.slice(path.lastIndexOf('/') + 1)

/** @param {string} directory @param {string} name */
const join = (directory, name) => `${directory.replace(/\/$/, '')}/${name}`

/**
 * Reads no more than is shown, whatever size the sandbox claims.
 * @param {Response} response
 */
async function beginningOf(response) {
  const reader = response.body?.getReader()
  let read = new Blob()
  while (reader && read.size <= mostShown) {
    const { value } = await reader.read()
    if (!value) break
    read = new Blob([read, value])
  }
  reader?.cancel()
  return { text: await read.slice(0, mostShown).text(), isCut: read.size > mostShown }
}

/** @param {string} sandbox @param {AbortSignal} signal */
export function filesCard(sandbox, signal) {
  const base = at`/v1/sandboxes/${sandbox}/files`
  const picker = authorityPicker(sandbox, "The file browser's capabilities", signal)
  const address = input({ value: '/work', required: true, class: 'id', 'aria-label': 'Directory' })
  const content = h(
    'div',
    { tabindex: -1 },
    empty('folder', 'Browse its files', 'You see what the agent sees, outside any step or in the step that you pick.'),
  )
  const chooser = h('input', { type: 'file', hidden: true, 'aria-label': 'File to upload', onchange: upload })
  const uploader = button('Upload', () => chooser.click(), { hidden: true })
  let [directory, asked] = ['', 0]
  /** @param {string} path */
  const of = (path) => ({ signal, query: { path, step: picker.value } })

  /** @param {string} path */
  async function open(path) {
    const turn = ++asked
    address.value = path
    try {
      /** @type {Listing} */
      const listing = await get(`${base}/list`, of(path))
      if (turn !== asked) return
      directory = path
      listing.items.sort((a, b) => Number(b.type === 'directory') - Number(a.type === 'directory') || a.path.localeCompare(b.path))
      draw(listing, 0)
    } catch (error) {
      if (turn !== asked) return
      directory = ''
      fill(content, h('div', 'body', notice('bad', explain(error))))
    }
    uploader.hidden = !directory
    if (document.activeElement === document.body) content.focus({ preventScroll: true })
  }

  /** @param {FileInfo} file */
  async function view(file) {
    const { type } = file.type === 'symlink' ? await get(`${base}/stat`, of(`${file.path}/.`)).catch(() => file) : file
    if (type === 'directory') return open(file.path)
    const { text, isCut } = await beginningOf(await request('GET', base, of(file.path)))
    const shown = text.includes('\0') ? h('p', '', 'This is not text. Download it to look inside.') : h('pre', { tabindex: 0 }, prose(text))
    show('File', h('p', 'id', said(file.path)), shown, isCut && h('small', '', `Only the first ${bytes(mostShown)} are shown.`)).classList.add('wide')
  }

  /** @param {FileInfo} file */
  async function save({ path, size }) {
    if (size > mostDownloaded) throw new Error('that is too large for a browser tab: use writ cp')
    await download(nameOf(path), base, of(path))
  }

  /** @param {FileInfo} file */
  function remove({ path, type }) {
    ask(
      { title: 'Delete this from the sandbox?', verb: 'Delete', danger: true },
      h('p', '', h('code', '', said(path)), type === 'directory' && ', with all that is in it.'),
      async () => {
        await call('DELETE', base, { query: { ...of(path).query, recursive: true } })
        await open(directory)
      },
    )
  }

  function upload() {
    const [file] = chooser.files ?? []
    if (!file) return
    const path = join(directory, file.name)
    ask(
      { title: 'Upload this file?', verb: 'Upload', busy: 'Uploading…' },
      h('p', '', `${bytes(file.size)} will be written to `, h('code', '', path), ', in place of any file there.'),
      async () => {
        await call('PUT', base, { ...of(path), body: file })
        toast('Uploaded.')
        await open(directory)
      },
    )
    chooser.value = ''
  }

  /** @param {Listing} listing @param {number} wanted */
  function draw(listing, wanted) {
    const { items, truncated } = listing
    const offset = wanted < 0 ? items.length - pageSize : wanted
    const parts = directory.split('/').filter(Boolean)
    const crumbs = ['', ...parts].map((name, i) =>
      button(said(name || '/'), () => open(`/${parts.slice(0, i).join('/')}`), { class: 'quiet small id' }),
    )
    const rows = table(items.slice(offset, offset + pageSize), [
      [
        'Name',
        (f) => [
          button([icon(f.type === 'directory' ? 'folder' : 'file'), said(nameOf(f.path))], () => view(f), {
            class: 'link',
            disabled: f.type === 'other',
          }),
          f.link && h('span', 'muted', ' → ', said(f.link)),
        ],
      ],
      ['Size', (f) => f.type === 'file' && bytes(f.size)],
      ['Mode', (f) => h('span', 'id', f.mode.toString(8))],
      ['Modified', (f) => ago(f.modified_at)],
      [
        '',
        (f) => [
          f.type === 'file' && button('Download', () => save(f), { class: 'small quiet' }),
          button('Delete', () => remove(f), { class: 'small quiet danger' }),
        ],
      ],
    ])
    fill(
      content,
      h('div', 'crumbs', crumbs),
      items.length ? rows : empty('folder', 'Nothing here', 'It is empty, or these capabilities show none of it.'),
      truncated && h('div', 'body', notice('warn', `Only ${count(items.length)} entries are listed.`)),
      pager('files', { offset, matched: items.length }, pageSize, (to) => draw(listing, to)),
    )
  }

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault()
    open(address.value)
  }
  picker.addEventListener('change', () => asked && open(address.value))
  return card(
    'Files',
    h('form', { class: 'actions', onsubmit }, picker, address, h('button', { type: 'submit' }, 'Browse'), uploader, chooser),
    content,
  )
}
