// The console's sections. Hiding one from a role is a courtesy: it is the server that refuses.
import { approvalPage, inboxPage } from '../pages/approvals/inbox.js'
import { auditPage } from '../pages/audit.js'
import { keysPage } from '../pages/keys.js'
import { policiesPage } from '../pages/policies.js'
import { policyPage } from '../pages/policy/page.js'
import { runPage } from '../pages/run/page.js'
import { runsPage } from '../pages/runs.js'
import { sandboxPage } from '../pages/sandbox/page.js'
import { sandboxesPage } from '../pages/sandboxes.js'
import { secretsPage } from '../pages/secrets.js'
import { workersPage } from '../pages/workers.js'

/**
 * @typedef {object} Section
 * @property {import('../ui/icons.js').IconName} name
 * @property {string} title
 * @property {string} key follows g, as a shortcut
 * @property {Page} all
 * @property {Page} [one]
 * @property {(me: Identity) => boolean} [isFor]
 */

/** @type {Section[]} */
export const sections = [
  { name: 'approvals', title: 'Approvals', key: 'a', all: inboxPage, one: approvalPage },
  { name: 'runs', title: 'Runs', key: 'r', all: runsPage, one: runPage },
  { name: 'sandboxes', title: 'Sandboxes', key: 's', all: sandboxesPage, one: sandboxPage },
  { name: 'policies', title: 'Policies', key: 'p', all: policiesPage, one: policyPage },
  { name: 'workers', title: 'Workers', key: 'w', all: workersPage, isFor: (me) => me.operator },
  { name: 'keys', title: 'Keys', key: 'k', all: keysPage, isFor: (me) => me.role === 'admin' },
  { name: 'secrets', title: 'Secrets', key: 'e', all: secretsPage, isFor: (me) => me.role === 'admin' },
  { name: 'audit', title: 'Audit log', key: 'l', all: auditPage, isFor: (me) => me.role !== 'agent' },
]
