CREATE TABLE IF NOT EXISTS publications (
    run INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    tag TEXT NOT NULL,
    destination TEXT NOT NULL,
    url TEXT NOT NULL,
    prerelease INTEGER NOT NULL,
    options BLOB NOT NULL,  -- JSON: what was asked for, so that it can be asked for again
    started REAL NOT NULL,
    finished REAL,
    PRIMARY KEY (run, tag, destination)
);
