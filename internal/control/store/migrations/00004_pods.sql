-- +goose Up
CREATE TABLE pods (
    name    TEXT PRIMARY KEY,
    -- Empty until Kubernetes has answered.
    uid     TEXT NOT NULL,
    shape   TEXT NOT NULL,
    state   TEXT NOT NULL,
    sandbox TEXT NOT NULL,
    run     TEXT NOT NULL,
    due_at  BIGINT NOT NULL
);
CREATE INDEX pods_by_shape ON pods (state, shape, name);
CREATE INDEX pods_by_due ON pods (state, due_at);
CREATE INDEX pods_by_run ON pods (state, run, sandbox);

ALTER TABLE sandboxes ADD COLUMN pod TEXT NOT NULL DEFAULT '';
ALTER TABLE workers ADD COLUMN pod TEXT NOT NULL DEFAULT '';

-- The rest keeps the cost of an operation, and of the sweep, from growing with the number of sandboxes.
ALTER TABLE workers ADD COLUMN sandboxes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE workers ADD COLUMN promised_mb BIGINT NOT NULL DEFAULT 0;
ALTER TABLE workers ADD COLUMN crowding BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sandboxes_by_worker ON sandboxes (worker, state, session);
UPDATE workers SET
    sandboxes = (SELECT COUNT(*) FROM sandboxes AS s WHERE s.worker = workers.name
        AND s.state IN ('running', 'stopping', 'starting', 'aborting', 'saving', 'activating', 'retiring')),
    promised_mb = (SELECT COALESCE(SUM(s.memory_mb), 0) FROM sandboxes AS s WHERE s.worker = workers.name
        AND s.state IN ('running', 'stopping', 'starting', 'aborting', 'saving', 'activating', 'retiring'));
CREATE INDEX workers_by_crowding ON workers (pod, crowding, name);
CREATE INDEX workers_by_beat ON workers (state, beat);
CREATE INDEX workers_by_key ON workers (public_key);

CREATE TABLE beats (latest BIGINT NOT NULL);
INSERT INTO beats SELECT COALESCE(MAX(beat), 0) FROM workers;

-- How many labels its run had when they last grew, or zero if they have not since it was made.
ALTER TABLE sandboxes ADD COLUMN run_labels BIGINT NOT NULL DEFAULT 0;
UPDATE sandboxes SET run_labels = (SELECT label_count FROM runs WHERE runs.id = sandboxes.run) WHERE state NOT IN ('deleted', 'expired', 'lost', 'revoked');
CREATE INDEX sandboxes_behind ON sandboxes (state, run) WHERE labels_applied < run_labels;

DROP INDEX sandboxes_by_tenant;
CREATE INDEX sandboxes_by_tenant ON sandboxes (tenant, id) WHERE state != 'deleted';
CREATE INDEX sandboxes_by_image ON sandboxes (image, state) WHERE image != '';
CREATE INDEX snapshots_by_image ON snapshots (image) WHERE image != '';
CREATE INDEX snapshots_held ON snapshots (held_until);
CREATE INDEX steps_by_deadline ON steps (state, expires_at);
CREATE INDEX steps_being_revoked ON steps (state) WHERE revoked_by != '';
