-- +goose Up
-- An arm's gate is the worker of the same name.
CREATE TABLE arms (
    name             TEXT PRIMARY KEY,
    tenant           TEXT NOT NULL,
    root_certificate TEXT NOT NULL,
    turn             BIGINT NOT NULL,
    -- Empty once the gate has confirmed the step's end.
    step             TEXT NOT NULL,
    journal          TEXT NOT NULL,
    journal_offset   BIGINT NOT NULL
);
