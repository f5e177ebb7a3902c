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

ALTER TABLE ai_events ADD COLUMN revision TEXT;
ALTER TABLE ai_events ADD COLUMN change TEXT;
ALTER TABLE ai_events ADD COLUMN evidence TEXT;

-- The prompt versions that were added at run time. A row never changes or goes.
CREATE TABLE ai_prompt_versions (
    position BIGINT PRIMARY KEY,  -- counted from 0, without gaps
    prompt_name TEXT NOT NULL,
    version TEXT NOT NULL,
    definition TEXT NOT NULL  -- JSON: its text, its author and their reason
);

-- The running tests that were started at run time.
CREATE TABLE ai_stored_tests (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL  -- JSON: its alias, its keys as in a config, its author and their reason
);

-- Feedback may name a request by the id in its answer's body.
CREATE INDEX ai_assignments_by_response ON ai_experiment_assignments (response_id) WHERE response_id IS NOT NULL;

ALTER TABLE ai_online_scores ADD COLUMN error TEXT;
ALTER TABLE ai_online_scores ADD COLUMN judge_calls INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ai_online_scores ADD COLUMN judge_cost DOUBLE PRECISION;
ALTER TABLE ai_online_scores ADD COLUMN counted_thumb DOUBLE PRECISION;  -- the rating that it is paired with

ALTER TABLE ai_captures ADD COLUMN tools TEXT NOT NULL DEFAULT '[]';  -- JSON: the caller's tools
ALTER TABLE ai_captures ADD COLUMN tool_calls TEXT NOT NULL DEFAULT '[]';  -- JSON: those of the answer
ALTER TABLE ai_captures ADD COLUMN ending TEXT;
