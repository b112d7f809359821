-- +goose Up
ALTER TABLE sandboxes ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';
ALTER TABLE sandboxes ADD COLUMN timeout_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sandboxes_by_timeout ON sandboxes (state, timeout_at);

ALTER TABLE snapshots ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';
ALTER TABLE snapshots ADD COLUMN name TEXT NOT NULL DEFAULT '';

ALTER TABLE secrets ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE secrets ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
ALTER TABLE secrets ADD COLUMN metadata TEXT NOT NULL DEFAULT 'null';
UPDATE secrets SET created_at = updated_at;

CREATE TABLE volumes (
    id         TEXT PRIMARY KEY,
    tenant     TEXT NOT NULL,
    name       TEXT NOT NULL,
    -- A key's ID.
    created_by TEXT NOT NULL,
    UNIQUE (tenant, name)
);
