-- Format 2: what it adds to schema_1.sql. A change is a new schema_N.sql.

ALTER TABLE runs ADD COLUMN deselected TEXT;  -- JSON: the tests that were left out; null where that is not known
ALTER TABLE tests ADD COLUMN draws INTEGER NOT NULL DEFAULT 0;  -- it draws its inputs at random
ALTER TABLE tests ADD COLUMN stopped_early TEXT NOT NULL DEFAULT '';  -- what ended a compiled-only test
ALTER TABLE spans ADD COLUMN target TEXT NOT NULL DEFAULT '';  -- the CPU or GPU that it generated code for
ALTER TABLE spans ADD COLUMN outline TEXT NOT NULL DEFAULT '';  -- its lines' marks, and the globals that it reads
ALTER TABLE spans ADD COLUMN events TEXT;  -- JSON: graph breaks and the like, as [kind, reason, file, line, source, cure]
ALTER TABLE spans ADD COLUMN duplicate INTEGER NOT NULL DEFAULT 0;  -- as gate/duplicates.py decides
ALTER TABLE costs ADD COLUMN native_allocations INTEGER;  -- null where they are not counted
