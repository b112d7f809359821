// The theme is the system's until the person picks one.
const name = 'writ.theme'

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(name) ?? ''
}

export function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light'
  const wanted = (localStorage.getItem(name) ?? system) === 'dark' ? 'light' : 'dark'
  if (wanted === system) localStorage.removeItem(name)
  else localStorage.setItem(name, wanted)
  applyTheme()
}
