CREATE TABLE IF NOT EXISTS nightlies (
    folder TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    schedule TEXT NOT NULL,  -- empty when nothing is known to start it
    since REAL NOT NULL
);

CREATE TABLE IF NOT EXISTS ticks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder TEXT NOT NULL,
    started REAL NOT NULL,
    finished REAL,
    result TEXT NOT NULL DEFAULT 'running',
    reason TEXT NOT NULL DEFAULT '',
    run INTEGER REFERENCES runs (id) ON DELETE SET NULL,
    fingerprint TEXT NOT NULL DEFAULT ''
);
CREATE INDEX IF NOT EXISTS ticks_by_folder ON ticks (folder, id);
CREATE INDEX IF NOT EXISTS ticks_by_run ON ticks (run);

-- The verdict that each receiver of notices last heard of.
CREATE TABLE IF NOT EXISTS told (
    folder TEXT NOT NULL,
    receiver TEXT NOT NULL,
    verdict TEXT NOT NULL,
    PRIMARY KEY (folder, receiver)
);
