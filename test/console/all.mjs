// Runs files of tests in one process, so that they share a server and a browser.
import { after } from 'node:test'
import { stopAll } from './harness.mjs'

const named = process.argv.slice(2)
const all = ['pages', 'guards', 'approvals', 'run', 'scale', 'sandboxes', 'policies', 'admin', 'sign-in']
const describes = await Promise.all((named.length ? named : all).map((name) => import(`./${name}.mjs`)))
after(stopAll)
for (const { default: describe } of describes) describe()
