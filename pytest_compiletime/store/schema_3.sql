-- Format 3: what it adds to schema_2.sql. Once it is released, a change is a new schema_N.sql.

ALTER TABLE runs ADD COLUMN setup TEXT NOT NULL DEFAULT '';  -- what a trend must hold steady, as gate/setups.py names it
ALTER TABLE spans ADD COLUMN notes TEXT NOT NULL DEFAULT '';  -- JSON: the tagged records of model/notes.py
ALTER TABLE spans ADD COLUMN needs TEXT;  -- as in `Span`
ALTER TABLE costs ADD COLUMN rough_work INTEGER;  -- as in `Cost`
