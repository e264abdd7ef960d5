-- Format 2: what it adds to schema_1.sql. Once it is released, a change is a new schema_N.sql.

ALTER TABLE runs ADD COLUMN deselected TEXT;  -- JSON: the tests that were left out; null where that is not known
ALTER TABLE tests ADD COLUMN draws INTEGER NOT NULL DEFAULT 0;  -- it draws its inputs at random
ALTER TABLE spans ADD COLUMN target TEXT NOT NULL DEFAULT '';  -- the CPU or GPU that it generated code for
ALTER TABLE costs ADD COLUMN native_allocations INTEGER;  -- null where they are not counted

DROP VIEW phase_times;

-- A build shows here only where the user has marked a phase in it.
CREATE VIEW phase_times AS
SELECT s.run_id, s.test, s.compiler, s.kernel, s.signature, c.phase, c.seconds, c.allocations,
    c.cpu_seconds, nullif(c.input_size, 0) AS input_size, c.calls, s.kernel_id, s.id AS compilation_id, s.cache,
    c.native_allocations, nullif(s.target, '') AS target
FROM spans s JOIN costs c ON c.run_id = s.run_id AND c.span_id = s.id
WHERE s.compiler IS NOT NULL OR (c.phase NOT IN ('gc', 'startup') AND (c.phase != 'other' OR c.calls > 1));
