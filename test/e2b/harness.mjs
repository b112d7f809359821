import assert from 'node:assert/strict'
import dns from 'node:dns'
import { createRequire } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'

assert.match(process.env.E2B_API_URL ?? '', /^http:\/\/127\.0\.0\.1:|^https:\/\/api\.writ\.localhost:/, 'use test/e2b/run')

// Not every resolver knows the names below localhost, and no other name may be reached.
const { lookup } = dns
dns.lookup = (name, options, done) =>
  /(^|\.)localhost$/.test(name) ? lookup('127.0.0.1', options, done) : done(new Error(`${name} is not on loopback`))

const require = createRequire(`${process.env.WRIT_TEST_TOOLS}/${process.env.WRIT_TEST_SDK}/`)
export const e2b = require('e2b')
export const interpreter = require('@e2b/code-interpreter')
export const newest = process.env.WRIT_TEST_SDK === 'newest'
export const scheme = new URL(process.env.WRIT_URL).protocol
// The agent's policy is in serve.mjs. The stranger is another tenant's administrator.
export const agent = { apiKey: process.env.WRIT_TEST_AGENT_KEY }
export const stranger = { apiKey: process.env.WRIT_TEST_STRANGER_KEY }

export async function create(t, options = {}, kind = e2b.Sandbox) {
  return keep(t, await kind.create(options))
}

export function keep(t, sandbox) {
  t.after(() => sandbox.kill())
  return sandbox
}

export const output = async (sandbox, command, options) => (await sandbox.commands.run(command, options)).stdout.trim()

export async function until(condition) {
  for (const deadline = Date.now() + 15_000; !(await condition()); await sleep(50)) assert.ok(Date.now() < deadline, `never true: ${condition}`)
}

export async function writ(method, path, body, key = process.env.E2B_API_KEY) {
  const headers = { Authorization: `Bearer ${key}`, 'Content-Type': 'application/json' }
  const response = await fetch(process.env.WRIT_URL + path, { method, headers, body: JSON.stringify(body) })
  const text = await response.text()
  assert.ok(response.ok, text)
  return path.endsWith('/ledger') ? text.trim().split('\n').map((line) => JSON.parse(line)) : JSON.parse(text)
}

export async function ledger(sandbox) {
  return writ('GET', `/v1/runs/${(await writ('GET', `/v1/sandboxes/${sandbox.sandboxId}`)).run}/ledger`)
}

// inside calls a port that the door serves itself, as the SDK would but with any headers.
export function inside(sandbox, port, path, headers = {}, init = {}) {
  const base = process.env.E2B_SANDBOX_URL ?? `https://${sandbox.getHost(port)}`
  return fetch(base + path, { ...init, headers: { 'E2b-Sandbox-Id': sandbox.sandboxId, 'E2b-Sandbox-Port': port, ...headers } })
}

export const getting = (host, more) => ({ step: 'fetch', capabilities: [{ type: 'http', host, methods: ['GET'], paths: ['/**'] }], ...more })
export const as = (step) => ({ envs: { WRIT_STEP: typeof step === 'string' ? step : JSON.stringify(step) } })
