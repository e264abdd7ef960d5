-- The views are the public interface. They hold no data, so each upgrade of a database makes them anew.
-- A change here needs a new format all the same, or existing databases would not get it.

DROP VIEW IF EXISTS test_times;
CREATE VIEW test_times AS
SELECT run_id, test, build_seconds, compilations, cache_hits, gc_seconds, peak_memory, worker, outcome, seconds
FROM tests;

DROP VIEW IF EXISTS pass_times;
CREATE VIEW pass_times AS
SELECT s.run_id, s.test, s.compiler, s.kernel, s.signature,
    json_extract(l.names, '$[' || p.key || '][0]') AS phase,
    json_extract(l.names, '$[' || p.key || '][1]') AS pass,
    json_extract(p.value, '$[1]') / 1e6 AS seconds,
    json_extract(p.value, '$[3]') AS allocations,
    json_extract(p.value, '$[2]') / 1e6 AS cpu_seconds,
    nullif(json_extract(p.value, '$[4]'), 0) AS input_size,
    json_extract(p.value, '$[0]') AS calls,
    s.kernel_id, s.id AS compilation_id
FROM spans s JOIN pass_lists l ON l.id = s.pass_list, json_each(s.pass_figures) p;

-- A build shows here only where the user has marked a phase in it.
DROP VIEW IF EXISTS phase_times;
CREATE VIEW phase_times AS
SELECT s.run_id, s.test, s.compiler, s.kernel, s.signature, c.phase, c.seconds, c.allocations,
    c.cpu_seconds, nullif(c.input_size, 0) AS input_size, c.calls, s.kernel_id, s.id AS compilation_id, s.cache,
    c.native_allocations, nullif(s.target, '') AS target, s.internal,
    -- Null for all that the reports leave out. A kernel that was built leaves out the time of writing it to a cache.
    CASE WHEN s.compiler IS NOT NULL AND NOT s.duplicate AND c.phase NOT IN ('startup', 'gc')
            AND (c.phase != 'cache' OR s.cache IN ('memory', 'disk'))
        THEN c.busy_seconds + c.blocked_seconds END AS steady_seconds
FROM spans s JOIN costs c ON c.run_id = s.run_id AND c.span_id = s.id
WHERE s.compiler IS NOT NULL OR (c.phase NOT IN ('gc', 'startup') AND (c.phase != 'other' OR c.calls > 1));

-- The figures that every report shows.
DROP VIEW IF EXISTS kernel_times;
CREATE VIEW kernel_times AS
SELECT run_id, kernel_id, kernel, signature, compiler, internal, phase,
    total(steady_seconds) AS steady_seconds, total(seconds) AS seconds,
    sum(allocations) AS allocations, sum(native_allocations) AS native_allocations,
    sum(input_size) AS input_size, count(*) AS compilations, min(cache IN ('memory', 'disk')) AS loaded
FROM phase_times WHERE phase_times.steady_seconds IS NOT NULL
GROUP BY run_id, kernel_id, phase;

-- `sound` is what a trend may rest on, but for selection: a clean tree, and every test run and passed.
DROP VIEW IF EXISTS run_info;
CREATE VIEW run_info AS
SELECT id AS run_id, uuid, started, commit_hash, json_extract(info, '$.branch') AS branch, verdict,
    coalesce(json_extract(info, '$.status'), 'complete') AS status,
    json_extract(info, '$.dirty') AS dirty,
    json_extract(info, '$.dirty') IS NOT 1 AND coalesce(json_extract(info, '$.status'), 'complete') = 'complete'
        AND NOT coalesce(json_extract(info, '$.tests_failed'), 0) AS sound,
    coalesce(json_extract(info, '$.paths'), '[]') AS paths,
    coalesce(json_extract(info, '$.selection'), '') AS selection,
    uuid IN (SELECT part.value FROM runs whole, json_each(whole.info, '$.shards') part WHERE part.value != whole.uuid)
        AS is_shard,
    coalesce((SELECT max(position) + 1 FROM tests WHERE tests.run_id = runs.id), 0) AS tests,
    json_extract(info, '$.environment.python') AS python,
    json_extract(info, '$.environment.cpu') AS cpu,
    coalesce(json_extract(info, '$.environment.versions'), '{}') AS versions,
    json_extract(info, '$.backfill') IS NOT NULL AS backfilled,
    coalesce(json_extract(info, '$.environment.cache'), 'cold') AS cache_mode,
    setup AS environment,
    -- One test that logs does not set the whole run apart, so a tool counts only if no compilation was free of tools.
    CASE WHEN NOT EXISTS (SELECT 1 FROM spans WHERE run_id = runs.id AND compiler IS NOT NULL AND conditions = '')
        THEN (SELECT min(conditions) FROM spans WHERE run_id = runs.id AND compiler IS NOT NULL) END AS tools,
    (SELECT count(*) FROM spans WHERE run_id = runs.id AND compiler IS NOT NULL AND counted AND NOT internal)
        AS compilations,
    (SELECT count(*) FROM spans WHERE run_id = runs.id AND compiler IS NOT NULL AND counted AND NOT internal
        AND cache IN ('memory', 'disk')) AS cache_hits
FROM runs;

-- The one choice of the run that stands for each commit of a branch, for the dashboard and for the Datasette queries.
-- Each step gives `left_out` to more runs. Those that keep null are the branch's trend.
DROP VIEW IF EXISTS trend_runs;
CREATE VIEW trend_runs AS
WITH facts AS (
    SELECT run_id, i.started, i.commit_hash, branch, tests, cache_mode, versions, paths, selection,
        coalesce(i.commit_hash, i.uuid) AS point,
        environment || coalesce(', ' || tools, '') AS setup,
        tools IS NOT NULL AS has_tools,
        coalesce(json_extract(info, '$.deselected'), 0) > 0 AS deselects,
        coalesce(json_array_length(info, '$.shards'), 0) AS shards,
        coalesce(json_extract(info, '$.all_shards'), 0) AS all_shards,
        CASE
            WHEN is_shard THEN 'shard'
            WHEN dirty THEN 'uncommitted edits'
            WHEN status != 'complete' THEN 'cut short'
            WHEN NOT sound THEN 'failed tests'
            WHEN instr(selection, 'a selection that varies') AND json_extract(info, '$.shards') IS NULL
                THEN 'selected tests'
        END AS unusable
    FROM run_info i JOIN runs ON runs.id = run_id
), with_fullest AS (
    -- A project may always select, as with -m "not gpu". So the whole suite is whatever the fullest run ran.
    SELECT *, first_value(paths) OVER fullest AS all_paths, first_value(selection) OVER fullest AS usual_selection,
        first_value(deselects) OVER fullest AS usually_deselects, first_value(shards) OVER fullest AS usual_shards
    FROM facts
    WINDOW fullest AS (PARTITION BY branch, unusable ORDER BY tests DESC, selection != '', started DESC, run_id DESC)
), whole AS (
    SELECT *,
        CASE
            WHEN unusable IS NOT NULL THEN unusable
            WHEN all_shards THEN NULL
            WHEN deselects AND NOT usually_deselects THEN 'selected tests'
            WHEN selection != '' AND (selection != usual_selection OR shards < usual_shards) THEN 'selected tests'
            WHEN '.' IN (SELECT value FROM json_each(paths)) THEN NULL
            WHEN EXISTS (SELECT value FROM json_each(all_paths) EXCEPT SELECT value FROM json_each(paths))
                THEN 'selected tests'
        END AS unfit
    FROM with_fullest
), numbered AS (
    -- A window cannot count distinct commits, so one run of each is marked to be counted.
    SELECT *, row_number() OVER (PARTITION BY branch, unfit, setup, point) = 1 AS first_of_commit FROM whole
), counted AS (
    SELECT *, sum(first_of_commit) OVER (PARTITION BY branch, unfit, setup) AS commits_with_setup,
        count(*) OVER (PARTITION BY branch, unfit, versions) AS runs_with_versions
    FROM numbered
), ranked AS (
    -- A CI matrix stores several runs for each commit. The setup's text breaks a tie the same way at every commit.
    SELECT *, row_number() OVER (
        PARTITION BY branch, unfit, point
        ORDER BY has_tools, commits_with_setup DESC, setup DESC, cache_mode != 'cold', runs_with_versions DESC,
            started DESC, run_id DESC) AS place
    FROM counted
)
SELECT run_id, branch,
    branch IS (
        SELECT branch FROM run_info GROUP BY branch
        ORDER BY branch IS NULL, branch != 'main', branch != 'master', count(DISTINCT commit_hash) DESC,
            max(run_id) DESC
        LIMIT 1) AS default_branch,
    started, commit_hash, tests, setup, cache_mode,
    coalesce(unfit, iif(place > 1, 'same commit', NULL)) AS left_out
FROM ranked;
