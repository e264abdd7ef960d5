# Named queries for Datasette. docs/reference/dashboard.md has the command that serves them.
# Most sum the rows of phase_times that have steady_seconds. That is what kernel_times does, but is quicker in a join.
# A run's number is matched as text, since SQLite would read a commit such as 5de6944 or 5e00000 as a number.
# Of a commit's runs, the last one that is whole and sound is taken.
title: Compile time
description: >-
  What pytest --compile-timing has recorded. steady_seconds is the time that the reports show: that of compiling, without
  waiting for a CPU, and with each kernel in one process only. seconds is wall time. Allocations and input sizes are work.
databases:
  timings:  # the database's file name, without its ending
    tables:  # private: query the views
      runs: {hidden: true}
      tests: {hidden: true}
      spans: {hidden: true}
      costs: {hidden: true}
      pass_lists: {hidden: true}
      baselines: {hidden: true}
      _sqlite_migrations: {hidden: true}
      sqlite_sequence: {hidden: true}
    queries:
      recent_runs:
        title: Recent runs
        description: Every run, newest first, and then the backfilled ones. left_out says why one is in no trend.
        sql: |-
          SELECT run_id, run.started, substr(run.commit_hash, 1, 7) AS "commit", run.branch, verdict, status, dirty,
            selection, is_shard, run.tests, backfilled, left_out
          FROM run_info run JOIN trend_runs USING (run_id)
          ORDER BY backfilled, iif(backfilled, run.started, '') DESC, run_id DESC LIMIT 200
      suite_trend:
        title: The suite over commits
        description: >-
          Without builds, startup, gc and writing to a cache. Compare work only where setup and cache_mode are equal.
          Leave branch empty for the one that the dashboard follows.
        sql: |-
          WITH trend AS (
            SELECT * FROM trend_runs WHERE left_out IS NULL AND iif(:branch = '', default_branch, branch = :branch))
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", tests,
            coalesce(steady_seconds, 0) AS steady_seconds, coalesce(seconds, 0) AS seconds, allocations, native_allocations,
            input_size, setup, cache_mode
          FROM trend LEFT JOIN (
            SELECT run_id, round(sum(steady_seconds), 4) AS steady_seconds, round(sum(seconds), 4) AS seconds,
              sum(allocations) AS allocations, sum(native_allocations) AS native_allocations,
            sum(input_size) AS input_size
            FROM phase_times WHERE run_id IN (SELECT run_id FROM trend) AND phase_times.steady_seconds IS NOT NULL
            GROUP BY run_id) USING (run_id)
          ORDER BY started, run_id
      phase_trend:
        title: Each phase over commits
        description: >-
          A run's steady_seconds add up to the suite's. startup and gc are in no total, and have only the wall time of all
          processes. Leave branch empty for the one that the dashboard follows.
        sql: |-
          WITH trend AS (
            SELECT * FROM trend_runs WHERE left_out IS NULL AND iif(:branch = '', default_branch, branch = :branch))
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", tests, phase,
            round(sum(steady_seconds), 4) AS steady_seconds, round(sum(seconds), 4) AS seconds,
            sum(allocations) AS allocations, sum(native_allocations) AS native_allocations,
            sum(input_size) AS input_size, setup, cache_mode
          FROM trend JOIN phase_times USING (run_id)
          WHERE phase_times.steady_seconds IS NOT NULL OR (compiler IS NOT NULL AND phase IN ('startup', 'gc'))
          GROUP BY run_id, phase ORDER BY phase, started, run_id
      kernel_trend:
        title: A function over commits
        description: >-
          Give any part of its name, and a phase if you want only that. Without startup, gc and writing to a cache.
          Leave branch empty for the one that the dashboard follows.
        sql: |-
          WITH trend AS (
            SELECT * FROM trend_runs WHERE left_out IS NULL AND iif(:branch = '', default_branch, branch = :branch))
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", kernel, signature,
            count(DISTINCT compilation_id) AS compilations,
            round(sum(steady_seconds), 4) AS steady_seconds, round(sum(seconds), 4) AS seconds,
            sum(allocations) AS allocations, sum(native_allocations) AS native_allocations,
            sum(input_size) AS input_size, min(cache IN ('memory', 'disk')) AS loaded, setup
          FROM trend JOIN phase_times USING (run_id)
          WHERE phase_times.steady_seconds IS NOT NULL AND instr(kernel, :kernel) AND :phase IN ('', phase)
          GROUP BY run_id, kernel_id ORDER BY kernel, signature, started, run_id
      cache_hit_rate:
        title: Cache hit rate over commits
        description: >-
          Of your own functions in all processes, without the compilers' helpers.
          Leave branch empty for the one that the dashboard follows.
        sql: |-
          WITH trend AS (
            SELECT * FROM trend_runs WHERE left_out IS NULL AND iif(:branch = '', default_branch, branch = :branch))
          SELECT run_id, trend.started, substr(trend.commit_hash, 1, 7) AS "commit", compilations, cache_hits AS hits,
            round(100.0 * cache_hits / compilations, 1) AS percent, trend.cache_mode
          FROM trend JOIN run_info USING (run_id) ORDER BY trend.started, run_id
      upgrades:
        title: Compiler upgrades
        description: Leave branch empty for the one that the dashboard follows.
        sql: |-
          WITH trend AS (
            SELECT * FROM trend_runs WHERE left_out IS NULL AND iif(:branch = '', default_branch, branch = :branch))
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", package, was, now FROM (
            SELECT run_id, trend.started, trend.commit_hash, version.key AS package, version.value AS now,
              lag(version.value) OVER (PARTITION BY version.key ORDER BY trend.started, run_id) AS was
            FROM trend JOIN run_info USING (run_id), json_each(versions) version)
          WHERE was != now ORDER BY started, run_id
      dearest_kernels:
        title: The slowest functions of a run
        description: >-
          The first 100 signatures, without startup, gc and writing to a cache.
          Give a run's number or commit, or leave run empty for the last one. An unknown run has no rows.
        sql: |-
          WITH chosen AS (
            SELECT run_id FROM run_info
            WHERE :run IN ('', '' || run_id, 'run:' || run_id)
              OR (length(:run) >= 7 AND 1 IN (instr(commit_hash, lower(:run)), instr(uuid, lower(:run))))
            ORDER BY :run != '' AND (is_shard OR NOT sound), backfilled, iif(backfilled, started, '') DESC, run_id DESC
            LIMIT 1)
          SELECT kernel, signature, compiler, count(DISTINCT compilation_id) AS compilations,
            round(sum(steady_seconds), 4) AS steady_seconds, round(sum(seconds), 4) AS seconds,
            sum(allocations) AS allocations, sum(native_allocations) AS native_allocations,
            sum(input_size) AS input_size, min(cache IN ('memory', 'disk')) AS loaded, run_id
          FROM phase_times
          WHERE phase_times.steady_seconds IS NOT NULL AND run_id = (SELECT run_id FROM chosen)
          GROUP BY kernel_id ORDER BY steady_seconds DESC LIMIT 100
      dearest_tests:
        title: The slowest tests of a run
        description: >-
          The first test to need a function pays for it. steady_seconds is the test's part of the suite's, without its
          builds. build_seconds is wall time, and leaves nothing out.
          Give a run's number or commit, or leave run empty for the last one. An unknown run has no rows.
        sql: |-
          WITH chosen AS (
            SELECT run_id FROM run_info
            WHERE :run IN ('', '' || run_id, 'run:' || run_id)
              OR (length(:run) >= 7 AND 1 IN (instr(commit_hash, lower(:run)), instr(uuid, lower(:run))))
            ORDER BY :run != '' AND (is_shard OR NOT sound), backfilled, iif(backfilled, started, '') DESC, run_id DESC
            LIMIT 1
          ), steady AS (
            SELECT test, total(steady_seconds) AS seconds FROM phase_times
            WHERE run_id = (SELECT run_id FROM chosen) GROUP BY test)
          SELECT test, round(coalesce(steady.seconds, 0), 4) AS steady_seconds, round(build_seconds, 4) AS build_seconds,
            compilations, cache_hits, outcome, run_id
          FROM test_times LEFT JOIN steady USING (test)
          WHERE run_id = (SELECT run_id FROM chosen)
          ORDER BY steady_seconds DESC, build_seconds DESC LIMIT 100
      dearest_passes:
        title: The slowest passes of a run
        description: >-
          In wall time over all processes, so these do not add up to the suite's steady_seconds.
          Give a run's number or commit, or leave run empty for the last one. An unknown run has no rows.
        sql: |-
          WITH chosen AS (
            SELECT run_id FROM run_info
            WHERE :run IN ('', '' || run_id, 'run:' || run_id)
              OR (length(:run) >= 7 AND 1 IN (instr(commit_hash, lower(:run)), instr(uuid, lower(:run))))
            ORDER BY :run != '' AND (is_shard OR NOT sound), backfilled, iif(backfilled, started, '') DESC, run_id DESC
            LIMIT 1)
          SELECT compiler, phase, pass, sum(calls) AS calls, round(sum(seconds), 4) AS seconds,
            sum(allocations) AS allocations, run_id
          FROM pass_times
          WHERE run_id = (SELECT run_id FROM chosen)
          GROUP BY compiler, phase, pass ORDER BY seconds DESC LIMIT 100
      compare_runs:
        title: Time and work in two runs
        description: >-
          Give two runs, each by its number or commit. Leave new empty for the last one. An unknown run has no rows.
          was and now are the allocations of one compilation, and a load from a cache has none.
          Native allocations hold for one target. `compiletime compare` gives the verdict.
        sql: |-
          WITH base_run AS (
            SELECT run_id FROM run_info
            WHERE :base IN ('' || run_id, 'run:' || run_id)
              OR (length(:base) >= 7 AND 1 IN (instr(commit_hash, lower(:base)), instr(uuid, lower(:base))))
            ORDER BY is_shard OR NOT sound, backfilled, iif(backfilled, started, '') DESC, run_id DESC
            LIMIT 1
          ), new_run AS (
            SELECT run_id FROM run_info
            WHERE :new IN ('', '' || run_id, 'run:' || run_id)
              OR (length(:new) >= 7 AND 1 IN (instr(commit_hash, lower(:new)), instr(uuid, lower(:new))))
            ORDER BY :new != '' AND (is_shard OR NOT sound), backfilled, iif(backfilled, started, '') DESC, run_id DESC
            LIMIT 1
          ), chosen AS (  -- has no row unless both runs exist
            SELECT base_run.run_id AS base_run, new_run.run_id AS new_run FROM base_run, new_run
          ), base AS (
            SELECT * FROM phase_times WHERE steady_seconds IS NOT NULL AND run_id = (SELECT base_run FROM chosen)
          ), new AS (
            SELECT * FROM phase_times WHERE steady_seconds IS NOT NULL AND run_id = (SELECT new_run FROM chosen)
          ), kernels AS (
            SELECT side, kernel_id, kernel, signature, sum(steady_seconds) AS steady_seconds,
              min(cache IN ('memory', 'disk')) AS loaded,
              iif(min(cache IN ('memory', 'disk')), NULL, sum(allocations) / count(DISTINCT compilation_id)) AS allocations,
              iif(min(cache IN ('memory', 'disk')), NULL, sum(native_allocations) / count(DISTINCT compilation_id)) AS native
            FROM (SELECT 'base' AS side, * FROM base UNION ALL SELECT 'new', * FROM new)
            GROUP BY side, kernel_id
          ), sides AS (
            SELECT kernel, signature,
              round(max(iif(side = 'base', steady_seconds, NULL)), 4) AS was_steady_seconds,
              round(max(iif(side = 'new', steady_seconds, NULL)), 4) AS now_steady_seconds,
              max(iif(side = 'base', allocations, NULL)) AS was,
              max(iif(side = 'new', allocations, NULL)) AS now,
              max(iif(side = 'base', native, NULL)) AS was_native,
              max(iif(side = 'new', native, NULL)) AS now_native,
              CASE
                WHEN count(*) = 1 THEN 'only in ' || min(side)
                WHEN max(loaded) THEN 'loaded from a cache'
                WHEN (
                  SELECT count(DISTINCT environment || coalesce(tools, '')) FROM run_info
                  WHERE run_id IN (SELECT base_run FROM chosen UNION SELECT new_run FROM chosen)) > 1 THEN 'other setup'
              END AS not_compared
            FROM kernels GROUP BY kernel_id)
          SELECT kernel, signature, was_steady_seconds, now_steady_seconds, was, now,
            iif(not_compared IS NULL, round(100.0 * (now - was) / was, 1), NULL) AS percent, not_compared,
            was_native, now_native, base_run, new_run
          FROM sides, chosen
          ORDER BY not_compared IS 'loaded from a cache', abs(coalesce(now, 0) - coalesce(was, 0)) DESC LIMIT 100
