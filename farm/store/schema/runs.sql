CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL,
    version TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    trigger TEXT NOT NULL,
    folder TEXT NOT NULL,
    started REAL NOT NULL,
    finished REAL,
    verdict TEXT,
    cancel_requested INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS runs_by_project ON runs (project, id);
CREATE INDEX IF NOT EXISTS runs_unfinished ON runs (id) WHERE verdict IS NULL;

CREATE TABLE IF NOT EXISTS jobs (
    run INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    position INTEGER NOT NULL,
    stage TEXT NOT NULL,
    title TEXT NOT NULL,
    target TEXT,
    targets TEXT NOT NULL,  -- a JSON list
    after TEXT NOT NULL,  -- a JSON list
    state TEXT NOT NULL DEFAULT 'waiting',
    reason TEXT NOT NULL DEFAULT '',
    node TEXT,
    attempts INTEGER NOT NULL DEFAULT 0,
    started REAL,
    finished REAL,
    cached INTEGER NOT NULL DEFAULT 0,
    outcome BLOB,  -- JSON
    PRIMARY KEY (run, id)
);
