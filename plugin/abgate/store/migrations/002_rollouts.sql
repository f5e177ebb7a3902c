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
-- The key starts with the unit, so that an outcome finds it in every revision.
ALTER TABLE ai_units RENAME TO ai_units_before;  -- the next migration moves its rows
CREATE TABLE ai_units (
    revision TEXT NOT NULL,
    unit TEXT NOT NULL,
    readings TEXT NOT NULL,  -- JSON: running sums, by variant and measure
    first_seen DOUBLE PRECISION,
    last_seen DOUBLE PRECISION,
    variant TEXT,
    segments TEXT,  -- JSON
    latest TEXT,  -- JSON: its part in the guardrails' window
    PRIMARY KEY (unit, revision)
);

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

-- Feedback that finds no request is limited by its size in bytes.
ALTER TABLE ai_feedback ADD COLUMN size INTEGER;
CREATE INDEX ai_feedback_unmatched ON ai_feedback (id, size, created_at)
    WHERE stage = 'waiting' AND size IS NOT NULL;

-- What the application reported about a unit. It happened between `at` and `slack` seconds later.
CREATE TABLE ai_outcomes (
    id {id},
    key BIGINT,  -- a hash of its id, or of a file's row
    unit TEXT NOT NULL,
    metric TEXT NOT NULL,
    value DOUBLE PRECISION NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    slack DOUBLE PRECISION NOT NULL,
    dated INTEGER NOT NULL,  -- 0 if `at` is only the time of its arrival
    waiting_since DOUBLE PRECISION  -- null once a test has its unit
);
CREATE UNIQUE INDEX ai_outcomes_by_key ON ai_outcomes (key);
CREATE INDEX ai_outcomes_by_unit ON ai_outcomes (unit);
CREATE INDEX ai_outcomes_by_metric ON ai_outcomes (metric, unit) WHERE value <> 0;
CREATE INDEX ai_outcomes_waiting ON ai_outcomes (waiting_since) WHERE waiting_since IS NOT NULL;

-- 1 if an outcome metric was declared at the request's time. Only then does it pay for this index.
ALTER TABLE ai_experiment_assignments ADD COLUMN by_unit INTEGER;
CREATE INDEX ai_assignments_by_unit ON ai_experiment_assignments (unit, id) WHERE by_unit IS NOT NULL;

-- The measure under which each metric's outcomes are counted.
CREATE TABLE ai_outcome_rules (
    metric TEXT PRIMARY KEY,
    measure TEXT NOT NULL,
    recount_after TEXT  -- while a changed rule is being applied: the last unit that is done
);

-- For each term that requests are filtered by, the blocks of 64 assignment ids that hold it.
CREATE TABLE ai_request_blocks (
    term TEXT NOT NULL,
    block BIGINT NOT NULL,
    PRIMARY KEY (term, block)
);
CREATE INDEX ai_request_blocks_by_age ON ai_request_blocks (block);
INSERT INTO ai_request_blocks
    SELECT 'request', id / 64 FROM ai_experiment_assignments
    UNION SELECT 'not_by_unit', id / 64 FROM ai_experiment_assignments
    UNION SELECT 'experiment:' || experiment, id / 64 FROM ai_experiment_assignments
    UNION SELECT 'revision:' || revision, id / 64 FROM ai_experiment_assignments
    UNION SELECT 'variant:' || variant, id / 64 FROM ai_experiment_assignments
    UNION SELECT 'outcome:' || outcome, id / 64 FROM ai_experiment_assignments;
INSERT INTO ai_request_blocks
    WITH scored AS (SELECT DISTINCT request_id, score, passed FROM ai_online_scores)
    SELECT term, block FROM (
        SELECT request_id, 'label:' || label AS term FROM ai_feedback
        UNION SELECT request_id, 'captured' FROM ai_captures
        UNION SELECT request_id, 'score:' || score FROM scored
        UNION SELECT request_id, 'passed:' || passed FROM scored WHERE passed IS NOT NULL
        UNION SELECT request_id, 'result:' || passed || ':' || score FROM scored WHERE passed IS NOT NULL
    ) AS terms
    JOIN (SELECT DISTINCT request_id, id / 64 AS block FROM ai_experiment_assignments) AS a USING (request_id)
    GROUP BY term, block;

-- What an eval's answer held besides text, and what its judges cost.
ALTER TABLE ai_eval_results ADD COLUMN tool_calls TEXT NOT NULL DEFAULT '[]';  -- JSON
ALTER TABLE ai_eval_results ADD COLUMN cut_off TEXT;  -- why the answer did not reach its end
ALTER TABLE ai_eval_results ADD COLUMN judge_calls INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ai_eval_results ADD COLUMN judge_cost DOUBLE PRECISION;
ALTER TABLE ai_eval_runs ADD COLUMN is_trial INTEGER NOT NULL DEFAULT 0;  -- no promotion rests on it

-- The application's own id of the unit, where the test has `keep_unit_ids`.
ALTER TABLE ai_experiment_assignments ADD COLUMN unit_id TEXT;
CREATE INDEX ai_assignments_with_unit_id ON ai_experiment_assignments (unit) WHERE unit_id IS NOT NULL;

ALTER TABLE ai_experiment_assignments ADD COLUMN segments TEXT;  -- JSON: its unit's value of each

CREATE TABLE ai_receivers (
    receiver TEXT PRIMARY KEY,  -- a hash of a webhook's address
    process TEXT NOT NULL,  -- the one that sends to it
    since DOUBLE PRECISION NOT NULL,
    queued_through BIGINT NOT NULL  -- the last event that was considered for it
);

-- The events that a receiver is still owed.
CREATE TABLE ai_deliveries (
    receiver TEXT NOT NULL,
    event_id BIGINT NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    due_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    PRIMARY KEY (receiver, event_id)
);

-- The winners, sample-ratio faults and ended runs that have an event.
CREATE TABLE ai_findings (finding TEXT PRIMARY KEY);

-- With the id, so that the latest records of a request id are found without reading all of them.
DROP INDEX ai_feedback_by_request;
CREATE INDEX ai_feedback_by_request ON ai_feedback (request_id, id);
DROP INDEX ai_online_scores_by_request;
CREATE INDEX ai_online_scores_by_request ON ai_online_scores (request_id, id);
DROP INDEX ai_captures_by_request;
CREATE INDEX ai_captures_by_request ON ai_captures (request_id, id);
