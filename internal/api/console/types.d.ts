// Types for checking the console's JavaScript. The API's are those of the Go client, as far as the console reads them.

type Child = Node | string | number | boolean | null | undefined | Child[]
// biome-ignore lint/suspicious/noExplicitAny: each listener names its own kind of event
type Attributes = Record<string, string | number | boolean | undefined | Record<string, string> | ((event: any) => unknown)>
type Props = string | Attributes
type Query = Record<string, string | number | boolean | undefined>
/** An empty key makes a call without one. */
type CallOptions = { query?: Query; json?: object; body?: BodyInit; signal?: AbortSignal; key?: string }
type Page = (at: { id: string; me: Identity; query: URLSearchParams; signal: AbortSignal }) => Promise<Child>
type Panel = { node: HTMLElement; refresh(): Promise<number>; ready: Promise<unknown> }
type Span = { from: number; to: number }

/** What the parts of a run's page share. */
interface RunView {
  id: string
  signal: AbortSignal
  chosen: { step: string; at: string }
  choose(change: { step?: string; at?: string }): void
  changed(): void
}

type List<T> = { items: T[]; next?: string }
type Position = { offset: number; matched: number }
type Identity = { id: string; name: string; tenant: string; role: string; operator: boolean; expires_at?: string }
type Key = { id: string; name: string; tenant: string; role: string; person?: boolean; policies?: string[]; created_at: string; key?: string }
type Quota = Record<'quota' | 'used', { sandboxes?: number; memory_mb?: number; storage_mb?: number }>
type Machine = Record<'name' | 'state' | 'substrate' | 'address', string> &
  Record<'sandboxes' | 'slots' | 'promised_mb' | 'memory_mb', number> & { unenforced_limits?: string[] }

type Matcher = 'any' | { in?: unknown[]; min?: number; max?: number }
type Capability = { type: string; ports?: (number | string)[] } & Partial<
  Record<'host' | 'mount' | 'mode' | 'arm', string> & Record<'methods' | 'paths' | 'tools' | 'actions' | 'urls' | 'apps', string[]>
>
type Counters = Partial<Record<'steps' | 'requests' | 'bytes_out' | 'escalations', number>>
type Amounts = Counters & { sums?: Record<string, number> }

interface Run {
  id: string
  state: string
  policy: string
  policy_version: number
  budget: Counters & { sums?: { name: string; max: number }[] }
  spent: Amounts
  labels: string[]
  metadata?: Record<string, string>
  created_at: string
}

type Execution = { generation: number; worker: string; substrate: string }
type Residence = Execution & Record<'sandbox' | 'started_at' | 'origin', string> & Partial<Record<'by' | 'ended_at' | 'ending' | 'reason', string>>
interface Sandbox extends Record<'id' | 'run' | 'state' | 'template' | 'created_at' | 'expires_at', string> {
  reason?: string
  execution: Execution
  limits: { cpus?: number; memory_mb?: number; disk_mb?: number }
  unenforced_limits?: string[]
  public_ports?: number[]
}
type FileInfo = { path: string; type: string; size: number; mode: number; modified_at: string; link?: string }
type Listing = { items: FileInfo[]; truncated?: boolean }

interface Step extends Record<'id' | 'step' | 'sandbox' | 'run' | 'state' | 'created_at' | 'expires_at', string> {
  capabilities: Capability[]
  escalation?: Escalation
}
interface Escalation extends Partial<Record<'rule' | 'decided_by' | 'note', string>> {
  reason: string
  requested_by: string
  beyond: Capability[]
  raise?: Amounts
  ttl_seconds: number
  approvers?: string[]
  held?: boolean
}
type Reading = { text: string; meaning?: string[] }
type StepContext = { run: Run; beyond: Reading[]; before: StepBar[]; before_unknown?: boolean }

type Activity = { uses: number; denials: number; uses_by_slice?: number[]; denials_by_slice?: number[] }
interface StepBar
  extends Activity,
    Record<'id' | 'name' | 'state' | 'asked_at', string>,
    Partial<Record<'granted_at' | 'ended_at' | 'decided_by', string>> {
  seq: number
  number?: number
  escalated?: boolean
}
interface Timeline extends Position, Record<'started_at' | 'latest_at' | 'from' | 'to', string>, Record<'entries' | 'gaps' | 'screenshots', number> {
  whole: Activity
  standing: Activity
  executions: Residence[]
  steps: StepBar[]
}
type EntryText = 'by' | 'name' | 'sandbox' | 'policy_name' | 'expires_at' | 'rule' | 'decision' | 'code' | 'reason' | 'command' | 'arm'
interface Entry
  extends Partial<Record<EntryText, string> & Record<'port' | 'adopt' | 'count', number> & Record<'capabilities' | 'beyond', Capability[]>> {
  seq: number
  kind: string
  time: string
  labels?: string[]
  metadata?: Record<string, string>
  execution?: Execution
  raise?: Amounts
  sums?: Record<string, number>
  credential?: boolean
  motion?: { seconds: number; metres?: number }
}
type ExcerptItem = { entry: Entry; step_name?: string; action?: string; screenshot?: boolean; shortened?: boolean }
type Excerpt = Position & { items: ExcerptItem[] }
type Verification = { intact: boolean; entries?: number; problem?: string; checked_at: string }
interface Moment {
  time: string
  revoked: boolean
  labels: string[]
  sandboxes: { id: string; standing: Capability[]; paused?: boolean }[]
  steps: { name: string; capabilities: Capability[]; expires_at: string }[]
  pending: { name: string; beyond?: Capability[] }[]
  within?: Capability[]
  forbid: Capability[]
  left: Amounts
  notes?: string[]
}

type Policy = { name: string; version: number; hash: string }
type Place = { field?: string; line?: number }
type Remark = Place & { message: string }
type PolicyCheck = { mistake?: Remark; warnings?: Remark[]; request_mistake?: Remark; explanation?: Explanation }
interface Explanation {
  verdict: string
  code?: string
  reason?: string
  ttl_seconds?: number
  capabilities: Coverage[]
  every_step?: Capability[]
  adds_labels?: string[]
  escalation?: { rule?: string; place?: Place; decision: string; approvers?: string[]; why?: string }
}
interface Coverage extends Partial<Record<'covered_by' | 'carved_by' | 'failed_when' | 'held_by', Place[]>> {
  capability: Capability
  beyond?: Capability[]
  forbidden?: boolean
}
type Finding = { seq: number; count: number; subject: string; was: string; now: string; why?: string }
type Findings = { total: number; items: Finding[] }
type Replay = { differences: Findings; unknowns: Findings; notes?: string[] }
