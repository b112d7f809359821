-- Times are microseconds since 1970. Documents are JSON.

-- +goose Up
CREATE TABLE private_keys (
    id        TEXT PRIMARY KEY,
    purpose   TEXT NOT NULL,
    sealed    BLOB NOT NULL,
    -- Zero for the key in use. Any other is still published until then.
    retire_at BIGINT NOT NULL
);

CREATE TABLE key_set (version BIGINT NOT NULL);
INSERT INTO key_set VALUES (0);

CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    hash       BLOB NOT NULL UNIQUE,
    tenant     TEXT NOT NULL,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    policies   TEXT NOT NULL,
    -- A run's key has its run, and the key that started it.
    run        TEXT NOT NULL,
    parent     TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_parent ON api_keys (parent, tenant);

CREATE TABLE policies (
    tenant       TEXT NOT NULL,
    name         TEXT NOT NULL,
    version      BIGINT NOT NULL,
    hash         TEXT NOT NULL,
    document     TEXT NOT NULL,
    certificates TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE secrets (
    tenant     TEXT NOT NULL,
    name       TEXT NOT NULL,
    sealed     BLOB NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE runs (
    id             TEXT PRIMARY KEY,
    tenant         TEXT NOT NULL,
    started_by     TEXT NOT NULL,
    policy         TEXT NOT NULL,
    policy_version BIGINT NOT NULL,
    policy_hash    TEXT NOT NULL,
    metadata       TEXT NOT NULL,
    revoked_by     TEXT NOT NULL,
    labels         TEXT NOT NULL,
    label_count    BIGINT NOT NULL,
    spent          TEXT NOT NULL,
    raised         TEXT NOT NULL,
    created_at     BIGINT NOT NULL
);
CREATE INDEX runs_by_tenant ON runs (tenant, id);
CREATE INDEX runs_by_key ON runs (started_by);

-- Apart from runs, whose rows are rewritten at every step.
CREATE TABLE run_terms (
    run          TEXT PRIMARY KEY REFERENCES runs,
    terms        TEXT NOT NULL,
    certificates TEXT NOT NULL
);

CREATE TABLE ledger (
    run            TEXT NOT NULL REFERENCES runs,
    seq            BIGINT NOT NULL,
    hash           TEXT NOT NULL,
    denied_command TEXT,
    line           TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);
CREATE INDEX ledger_denials ON ledger (run, denied_command, seq) WHERE denied_command IS NOT NULL;

CREATE TABLE sandboxes (
    id             TEXT PRIMARY KEY,
    run            TEXT NOT NULL REFERENCES runs,
    tenant         TEXT NOT NULL,
    started_by     TEXT NOT NULL,
    state          TEXT NOT NULL,
    reason         TEXT NOT NULL,
    template       TEXT NOT NULL,
    generation     BIGINT NOT NULL,
    worker         TEXT NOT NULL,
    substrate      TEXT NOT NULL,
    attempt        BIGINT NOT NULL,
    limits         TEXT NOT NULL,
    journal_offset BIGINT NOT NULL,
    standing       TEXT NOT NULL,
    labels_applied BIGINT NOT NULL,
    created_at     BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    lifetime_left BIGINT NOT NULL,
    memory_mb BIGINT NOT NULL,
    session BIGINT NOT NULL,
    turn BIGINT NOT NULL,
    beat BIGINT NOT NULL,
    operation TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    saving TEXT NOT NULL,
    timeline BIGINT NOT NULL,
    recoveries BIGINT NOT NULL,
    idle_seconds BIGINT NOT NULL,
    resume_on_demand BOOLEAN NOT NULL,
    public_ports TEXT NOT NULL
);
CREATE INDEX sandboxes_by_snapshot ON sandboxes (snapshot);
CREATE INDEX sandboxes_by_saving ON sandboxes (saving);
CREATE INDEX sandboxes_by_tenant ON sandboxes (tenant, id);
CREATE INDEX sandboxes_by_run ON sandboxes (run, state);
CREATE INDEX sandboxes_by_state ON sandboxes (state, expires_at);

CREATE TABLE steps (
    id             TEXT PRIMARY KEY,
    sandbox        TEXT NOT NULL REFERENCES sandboxes,
    run            TEXT NOT NULL,
    state          TEXT NOT NULL,
    -- A key's ID.
    asked_by       TEXT NOT NULL,
    request        TEXT NOT NULL,
    granted        TEXT NOT NULL,
    escalation     TEXT NOT NULL,
    borrower       TEXT NOT NULL,
    revoked_by     TEXT NOT NULL,
    revision       BIGINT NOT NULL,
    labels_applied BIGINT NOT NULL,
    created_at     BIGINT NOT NULL,
    expires_at     BIGINT NOT NULL
);
CREATE INDEX steps_by_sandbox ON steps (sandbox, id);
CREATE INDEX steps_live ON steps (run, sandbox) WHERE state IN ('open', 'pending');

CREATE TABLE snapshots (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    started_by TEXT NOT NULL,
    run TEXT NOT NULL REFERENCES runs,
    sandbox TEXT NOT NULL,
    generation BIGINT NOT NULL,
    worker TEXT NOT NULL,
    template TEXT NOT NULL,
    limits TEXT NOT NULL,
    standing TEXT NOT NULL,
    labels TEXT NOT NULL,
    -- A protobuf message, which is NULL until the snapshot is whole.
    manifest BLOB,
    size BIGINT NOT NULL,
    kept BOOLEAN NOT NULL,
    held_until BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX snapshots_by_tenant ON snapshots (tenant, id);
CREATE INDEX snapshots_by_run ON snapshots (run);

CREATE TABLE workers (
    name TEXT PRIMARY KEY,
    public_key BLOB NOT NULL,
    state TEXT NOT NULL,
    draining BOOLEAN NOT NULL,
    description TEXT NOT NULL,
    session BIGINT NOT NULL,
    renewal BIGINT NOT NULL,
    beat BIGINT NOT NULL,
    lease BIGINT NOT NULL,
    keys_version BIGINT NOT NULL
);

CREATE TABLE join_tokens (
    hash BLOB PRIMARY KEY,
    -- The public key of the worker that it admitted.
    used_by BLOB,
    expires_at BIGINT NOT NULL
);

-- It has a row once the replicas' blob store has been marked as theirs.
CREATE TABLE blob_mark (mark TEXT NOT NULL);
