-- Both databases run this file. {id} is a generated, rising primary key.
-- Times are seconds since 1970. Truth values are 0 and 1. Columns marked JSON are text.

-- One row.
CREATE TABLE abgate_state (
    schema_version INTEGER NOT NULL,
    salt TEXT NOT NULL,
    generation BIGINT NOT NULL,  -- rises with each change of `state`
    state TEXT NOT NULL  -- JSON: overrides, promotions and pauses
);

CREATE TABLE abgate_processes (
    id TEXT PRIMARY KEY,
    seen_at DOUBLE PRECISION NOT NULL,  -- by the database's clock
    generation BIGINT,  -- the one that it serves, or null if it serves no traffic
    batch BIGINT NOT NULL DEFAULT 0  -- its last batch, so that none is written twice
);

CREATE TABLE ai_events (
    id {id},
    created_at DOUBLE PRECISION NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    reason TEXT NOT NULL,
    experiment TEXT,
    variant TEXT,
    prompt_name TEXT,
    version TEXT
);

CREATE TABLE ai_experiment_assignments (
    id {id},
    created_at DOUBLE PRECISION NOT NULL,
    request_id TEXT NOT NULL,
    experiment TEXT NOT NULL,
    variant TEXT NOT NULL,
    model TEXT NOT NULL,
    consumer TEXT,
    provider_model TEXT,
    prompt_version TEXT,
    revision TEXT NOT NULL,
    role TEXT NOT NULL,
    drawn TEXT NOT NULL,  -- the variant that the split chose, before any pause or promotion
    unit TEXT NOT NULL,
    keyed_by TEXT NOT NULL,
    outcome TEXT NOT NULL,
    status INTEGER,
    latency_ms DOUBLE PRECISION NOT NULL,
    first_token_ms DOUBLE PRECISION,
    input_tokens BIGINT,
    cached_tokens BIGINT,
    output_tokens BIGINT,
    cost DOUBLE PRECISION
);
CREATE INDEX ai_assignments_by_request ON ai_experiment_assignments (request_id, id);

CREATE TABLE ai_feedback (
    id {id},
    created_at DOUBLE PRECISION NOT NULL,
    request_id TEXT NOT NULL,
    label TEXT NOT NULL,
    comment TEXT,
    consumer TEXT,
    model TEXT,
    value DOUBLE PRECISION,
    expected TEXT,
    stage TEXT NOT NULL DEFAULT 'new'  -- then 'waiting' for its request's row, then 'joined'
);
CREATE INDEX ai_feedback_by_request ON ai_feedback (request_id);
CREATE INDEX ai_feedback_new ON ai_feedback (id) WHERE stage = 'new';
CREATE INDEX ai_feedback_waiting ON ai_feedback (request_id) WHERE stage = 'waiting';

-- Which variant of which test each feedback record is about. It outlives the assignment rows.
CREATE TABLE ai_feedback_variants (
    experiment TEXT NOT NULL,
    feedback_id BIGINT NOT NULL,
    variant TEXT NOT NULL,
    revision TEXT NOT NULL,
    PRIMARY KEY (experiment, feedback_id)
);

-- The rating that counts now for each request and measure.
CREATE TABLE ai_ratings (
    request_id TEXT NOT NULL,
    revision TEXT NOT NULL,
    unit TEXT NOT NULL,
    measure TEXT NOT NULL,
    value DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (request_id, revision, unit, measure)
);

CREATE TABLE ai_online_scores (
    id {id},
    created_at DOUBLE PRECISION NOT NULL,
    request_id TEXT NOT NULL,
    experiment TEXT NOT NULL,
    variant TEXT NOT NULL,
    revision TEXT NOT NULL,
    role TEXT NOT NULL,
    unit TEXT NOT NULL,
    score TEXT NOT NULL,
    score_revision TEXT NOT NULL,
    passed INTEGER,  -- null on an error
    control_passed INTEGER,  -- for a shadow: how the control's answer to the same request did
    value DOUBLE PRECISION
);
CREATE INDEX ai_online_scores_by_request ON ai_online_scores (request_id);

CREATE TABLE ai_captures (
    id {id},
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    request_id TEXT NOT NULL,
    experiment TEXT NOT NULL,
    variant TEXT NOT NULL,
    role TEXT NOT NULL,
    input TEXT NOT NULL,  -- JSON: the caller's messages
    variables TEXT NOT NULL,  -- JSON: the caller's prompt_variables
    output TEXT NOT NULL,
    reasons TEXT NOT NULL  -- JSON: each online score's reason
);
CREATE INDEX ai_captures_by_request ON ai_captures (request_id);
CREATE INDEX ai_captures_by_expiry ON ai_captures (expires_at);

CREATE TABLE ai_revisions (
    revision TEXT PRIMARY KEY,
    experiment TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    definition TEXT NOT NULL  -- JSON: the test as it was then
);

-- The counts that results are read from, kept in the same transaction as the rows.
CREATE TABLE ai_tallies (
    revision TEXT PRIMARY KEY,
    variants TEXT NOT NULL,  -- JSON
    recent TEXT NOT NULL  -- JSON: the latest request of the most recent units
);

CREATE TABLE ai_units (
    revision TEXT NOT NULL,
    unit TEXT NOT NULL,
    readings TEXT NOT NULL,  -- JSON: running sums, by variant and measure
    PRIMARY KEY (revision, unit)
);

-- A measure's sums as its evidence grew, for the chart over time.
CREATE TABLE ai_checkpoints (
    id {id},
    created_at DOUBLE PRECISION NOT NULL,
    revision TEXT NOT NULL,
    measure TEXT NOT NULL,
    variants TEXT NOT NULL  -- JSON
);
CREATE INDEX ai_checkpoints_by_revision ON ai_checkpoints (revision, measure, id);

CREATE TABLE ai_eval_runs (
    id {id},
    created_at DOUBLE PRECISION NOT NULL,
    finished_at DOUBLE PRECISION,
    eval_name TEXT NOT NULL,
    experiment TEXT,
    revision TEXT NOT NULL,
    status TEXT NOT NULL,
    process TEXT NOT NULL,
    total BIGINT NOT NULL,
    counts TEXT NOT NULL,  -- JSON: each variant's passes, failures and errors so far
    recipe TEXT NOT NULL,  -- JSON: what was asked for, and the targets
    outcomes TEXT,  -- JSON, once it has finished: all that a verdict needs
    promotion TEXT,  -- JSON
    error TEXT,
    rescored_from BIGINT
);
CREATE INDEX ai_eval_runs_by_test ON ai_eval_runs (experiment, eval_name, revision);

CREATE TABLE ai_eval_results (
    id {id},
    created_at DOUBLE PRECISION NOT NULL,
    run_id BIGINT NOT NULL,
    eval_name TEXT NOT NULL,
    model TEXT NOT NULL,
    variant TEXT,
    prompt_version TEXT,
    target INTEGER NOT NULL,  -- the variant's place in the run
    case_index INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    input TEXT NOT NULL,
    expected TEXT,
    actual TEXT,
    passed INTEGER,  -- null on an error
    unsteady INTEGER NOT NULL,
    scorer TEXT NOT NULL,
    error TEXT,
    latency_ms DOUBLE PRECISION,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cost DOUBLE PRECISION,
    scores TEXT NOT NULL,  -- JSON
    cells TEXT NOT NULL,  -- JSON: the dataset's row
    attempts TEXT NOT NULL,  -- JSON: the answer of each repeat
    UNIQUE (run_id, case_index, target)
);
CREATE INDEX ai_eval_results_by_case ON ai_eval_results (run_id, case_id);
