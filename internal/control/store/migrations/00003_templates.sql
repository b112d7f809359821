-- +goose Up
-- Images, layers and uploaded files, whose contents are in the blob store.
CREATE TABLE blobs (
    id      TEXT PRIMARY KEY,
    -- Empty while it is being stored or removed.
    digest  TEXT NOT NULL,
    size    BIGINT NOT NULL,
    used_at BIGINT NOT NULL
);
CREATE INDEX blobs_by_digest ON blobs (digest);

CREATE TABLE cached (
    tenant   TEXT NOT NULL,
    name     TEXT NOT NULL,
    content  TEXT NOT NULL REFERENCES blobs,
    document TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE templates (
    tenant     TEXT NOT NULL,
    name       TEXT NOT NULL,
    tag        TEXT NOT NULL,
    build      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    document   TEXT NOT NULL,
    image      TEXT NOT NULL,
    snapshot   TEXT NOT NULL,
    PRIMARY KEY (tenant, name, tag)
);
CREATE INDEX templates_by_snapshot ON templates (snapshot);

CREATE TABLE builds (
    id       TEXT PRIMARY KEY,
    tenant   TEXT NOT NULL,
    state    TEXT NOT NULL,
    alive_at BIGINT NOT NULL,
    document TEXT NOT NULL
);

CREATE TABLE build_lines (
    build      TEXT NOT NULL REFERENCES builds,
    seq        BIGINT NOT NULL,
    written_at BIGINT NOT NULL,
    line       TEXT NOT NULL,
    PRIMARY KEY (build, seq)
);

ALTER TABLE sandboxes ADD COLUMN image TEXT NOT NULL DEFAULT '';
ALTER TABLE snapshots ADD COLUMN image TEXT NOT NULL DEFAULT '';
