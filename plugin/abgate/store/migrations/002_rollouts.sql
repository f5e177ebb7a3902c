-- The tables, columns and indexes that 0.2.0 adds. The conventions are those of 001_initial.sql.

-- Dashboard sessions that were signed out before their cookie expired.
CREATE TABLE ai_sign_outs (
    session TEXT PRIMARY KEY,
    expires_at DOUBLE PRECISION NOT NULL
);

ALTER TABLE ai_experiment_assignments ADD COLUMN failed_over INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ai_experiment_assignments ADD COLUMN dropped_params TEXT;  -- their names, joined by commas
ALTER TABLE ai_experiment_assignments ADD COLUMN same_as_control INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ai_experiment_assignments ADD COLUMN failure TEXT;
ALTER TABLE ai_experiment_assignments ADD COLUMN response_id TEXT;

-- `first_seen`, `variant` and `segments` are those of the unit's first assigned request.
ALTER TABLE ai_units ADD COLUMN first_seen DOUBLE PRECISION;
ALTER TABLE ai_units ADD COLUMN last_seen DOUBLE PRECISION;
ALTER TABLE ai_units ADD COLUMN variant TEXT;
ALTER TABLE ai_units ADD COLUMN segments TEXT;  -- JSON
ALTER TABLE ai_units ADD COLUMN latest TEXT;  -- JSON: its part in the guardrails' window
