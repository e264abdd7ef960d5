-- The tables of format 1. Never change them here: a change is a new schema_N.sql.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so run:7 always means one run
    uuid TEXT NOT NULL UNIQUE,
    started TEXT NOT NULL,
    commit_hash TEXT,
    verdict TEXT,
    info TEXT NOT NULL,  -- JSON: selection, machine, versions
    modules TEXT NOT NULL,  -- JSON
    comparison TEXT  -- JSON: the verdict with its policy and findings
);

CREATE INDEX runs_by_commit ON runs (commit_hash);

CREATE TABLE tests (
    run_id INTEGER NOT NULL REFERENCES runs,
    position INTEGER NOT NULL,
    test TEXT NOT NULL,
    outcome TEXT NOT NULL,
    worker TEXT NOT NULL,
    seconds REAL NOT NULL,
    build_seconds REAL NOT NULL,
    compilations INTEGER NOT NULL,
    cache_hits INTEGER NOT NULL,
    gc_seconds REAL,
    peak_memory INTEGER,
    limits TEXT,  -- JSON: its marker
    PRIMARY KEY (run_id, position)
) WITHOUT ROWID;

-- Most compilations run the same passes, so the list of their names is kept once.
CREATE TABLE pass_lists (
    id INTEGER PRIMARY KEY,
    names TEXT NOT NULL  -- JSON: [[phase, pass], ...]
);

-- Not on the text itself, which would take a page for each list.
CREATE INDEX pass_lists_by_length ON pass_lists (length(names));

-- Compilations, and builds, which have no compiler.
CREATE TABLE spans (
    run_id INTEGER NOT NULL REFERENCES runs,
    id INTEGER NOT NULL,
    parent_id INTEGER,
    compiler TEXT,
    kernel_id TEXT NOT NULL,
    kernel TEXT NOT NULL,
    signature TEXT NOT NULL,
    file TEXT,
    line INTEGER,
    internal INTEGER NOT NULL,
    code TEXT NOT NULL,
    cache TEXT NOT NULL,
    failed INTEGER NOT NULL,
    calls TEXT,  -- JSON
    inherited TEXT NOT NULL,
    conditions TEXT NOT NULL,
    origin TEXT,
    start REAL NOT NULL,
    seconds REAL NOT NULL,
    pace REAL NOT NULL,
    readings INTEGER NOT NULL,
    pass_list INTEGER NOT NULL REFERENCES pass_lists,
    pass_figures TEXT NOT NULL,  -- JSON: [[calls, wall microseconds, CPU microseconds, allocations, size if any], ...]
    thread TEXT NOT NULL,
    counted INTEGER NOT NULL,
    process INTEGER NOT NULL,
    worker TEXT NOT NULL,
    test TEXT,
    collector TEXT,
    stepwise INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (run_id, id)
);

CREATE TABLE costs (
    run_id INTEGER NOT NULL,
    span_id INTEGER NOT NULL,
    phase TEXT NOT NULL,
    calls INTEGER NOT NULL,
    seconds REAL NOT NULL,
    cpu_seconds REAL NOT NULL,
    busy_seconds REAL NOT NULL,
    blocked_seconds REAL NOT NULL,
    allocations INTEGER,
    input_size INTEGER,
    PRIMARY KEY (run_id, span_id, phase),
    FOREIGN KEY (run_id, span_id) REFERENCES spans
) WITHOUT ROWID;

CREATE TABLE baselines (
    name TEXT PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES runs,
    amended TEXT  -- the whole baseline, as in a file, once `accept` has changed it
);
