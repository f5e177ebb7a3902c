-- The tables, columns and indexes that 0.2.0 adds. The conventions are those of 001_initial.sql.

-- Dashboard sessions that were signed out before their cookie expired.
CREATE TABLE ai_sign_outs (
    session TEXT PRIMARY KEY,
    expires_at DOUBLE PRECISION NOT NULL
);
