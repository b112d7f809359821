-- +goose Up
-- A person who has signed in has a key without a secret. Its subject is their provider's name for them.
ALTER TABLE api_keys ADD COLUMN subject TEXT NOT NULL DEFAULT '';
-- The tokens that stand for a key are good only until this changes.
ALTER TABLE api_keys ADD COLUMN salt TEXT NOT NULL DEFAULT '';
CREATE INDEX api_keys_by_subject ON api_keys (subject) WHERE subject != '';
CREATE INDEX api_keys_by_run ON api_keys (run) WHERE run != '';

-- Further secrets of a key, which expire.
CREATE TABLE sessions (
    hash       BLOB PRIMARY KEY,
    api_key    TEXT NOT NULL REFERENCES api_keys ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_key ON sessions (api_key, expires_at);

-- Each tenant's chain of administrative acts, in the form of a run's.
CREATE TABLE admin_ledger (
    run            TEXT NOT NULL,
    seq            BIGINT NOT NULL,
    hash           TEXT NOT NULL,
    denied_command TEXT,
    line           TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);

CREATE TABLE quotas (tenant TEXT PRIMARY KEY, document TEXT NOT NULL);
CREATE INDEX sandboxes_of_tenant ON sandboxes (tenant, state);

-- Nothing is removed from the blob store until then, since a backup is reading it.
CREATE TABLE collection_hold (held_until BIGINT NOT NULL);
INSERT INTO collection_hold VALUES (0);

-- It has a row from when a backup has been loaded until what was live in it has been ended.
CREATE TABLE unfinished_restore (taken_at BIGINT NOT NULL);
