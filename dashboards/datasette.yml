# Named queries for Datasette. docs/dashboard.md has the command that serves them.
title: Compile time
description: What pytest --compile-timing has recorded. Seconds are wall time; allocations and input sizes are work.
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
        description: Every run, newest first.
        sql: |-
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", branch, verdict, status, dirty, selection, is_shard, tests
          FROM run_info ORDER BY run_id DESC LIMIT 200
      suite_trend:
        title: The suite over commits
        description: Without startup, gc and cache. Leave branch empty for main or master.
        sql: |-
          WITH ranked AS (
            SELECT *, row_number() OVER (
              PARTITION BY coalesce(commit_hash, uuid) ORDER BY tests DESC, run_id DESC) AS rank
            FROM run_info
            WHERE sound AND NOT is_shard AND (branch = :branch OR (:branch = '' AND coalesce(branch, 'main') IN ('main', 'master')))
          ), trend AS (SELECT * FROM ranked WHERE rank = 1)
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", tests,
            round(sum(seconds), 4) AS seconds, sum(allocations) AS allocations, sum(input_size) AS input_size
          FROM trend JOIN phase_times USING (run_id)
          WHERE compiler IS NOT NULL AND phase NOT IN ('startup', 'gc', 'cache')
          GROUP BY run_id ORDER BY started, run_id
      phase_trend:
        title: Each phase over commits
        description: Leave branch empty for main or master.
        sql: |-
          WITH ranked AS (
            SELECT *, row_number() OVER (
              PARTITION BY coalesce(commit_hash, uuid) ORDER BY tests DESC, run_id DESC) AS rank
            FROM run_info
            WHERE sound AND NOT is_shard AND (branch = :branch OR (:branch = '' AND coalesce(branch, 'main') IN ('main', 'master')))
          ), trend AS (SELECT * FROM ranked WHERE rank = 1)
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", tests, phase,
            round(sum(seconds), 4) AS seconds, sum(allocations) AS allocations, sum(input_size) AS input_size
          FROM trend JOIN phase_times USING (run_id)
          WHERE compiler IS NOT NULL
          GROUP BY run_id, phase ORDER BY phase, started, run_id
      kernel_trend:
        title: A kernel over commits
        description: Give any part of its name. Leave branch empty for main or master.
        sql: |-
          WITH ranked AS (
            SELECT *, row_number() OVER (
              PARTITION BY coalesce(commit_hash, uuid) ORDER BY tests DESC, run_id DESC) AS rank
            FROM run_info
            WHERE sound AND NOT is_shard AND (branch = :branch OR (:branch = '' AND coalesce(branch, 'main') IN ('main', 'master')))
          ), trend AS (SELECT * FROM ranked WHERE rank = 1)
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", kernel, signature,
            count(DISTINCT compilation_id) AS compilations,
            round(sum(seconds), 4) AS seconds, sum(allocations) AS allocations, sum(input_size) AS input_size
          FROM trend JOIN phase_times USING (run_id)
          WHERE compiler IS NOT NULL AND phase NOT IN ('startup', 'gc', 'cache') AND instr(kernel, :kernel)
          GROUP BY run_id, kernel_id ORDER BY kernel, signature, started, run_id
      cache_hit_rate:
        title: Cache hit rate over commits
        description: The compilers' own helpers count too. Leave branch empty for main or master.
        sql: |-
          WITH ranked AS (
            SELECT *, row_number() OVER (
              PARTITION BY coalesce(commit_hash, uuid) ORDER BY tests DESC, run_id DESC) AS rank
            FROM run_info
            WHERE sound AND NOT is_shard AND (branch = :branch OR (:branch = '' AND coalesce(branch, 'main') IN ('main', 'master')))
          ), trend AS (SELECT * FROM ranked WHERE rank = 1)
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", count(*) AS compilations, sum(hit) AS hits,
            round(100 * avg(hit), 1) AS percent
          FROM trend JOIN (
            SELECT DISTINCT run_id, compilation_id, cache IN ('memory', 'disk') AS hit
            FROM phase_times WHERE compiler IS NOT NULL) USING (run_id)
          GROUP BY run_id ORDER BY started, run_id
      upgrades:
        title: Compiler upgrades
        description: Leave branch empty for main or master.
        sql: |-
          WITH ranked AS (
            SELECT *, row_number() OVER (
              PARTITION BY coalesce(commit_hash, uuid) ORDER BY tests DESC, run_id DESC) AS rank
            FROM run_info
            WHERE sound AND NOT is_shard AND (branch = :branch OR (:branch = '' AND coalesce(branch, 'main') IN ('main', 'master')))
          ), trend AS (SELECT * FROM ranked WHERE rank = 1)
          SELECT run_id, started, substr(commit_hash, 1, 7) AS "commit", package, was, now FROM (
            SELECT run_id, started, commit_hash, version.key AS package, version.value AS now,
              lag(version.value) OVER (PARTITION BY version.key ORDER BY started, run_id) AS was
            FROM trend, json_each(versions) version)
          WHERE was != now ORDER BY started, run_id
      dearest_kernels:
        title: The slowest kernels of a run
        description: Leave run empty for the last one.
        sql: |-
          SELECT kernel, signature, compiler, count(DISTINCT compilation_id) AS compilations,
            round(sum(seconds), 4) AS seconds, sum(allocations) AS allocations, sum(input_size) AS input_size
          FROM phase_times
          WHERE run_id = coalesce(nullif(:run, ''), (SELECT max(run_id) FROM run_info))
            AND compiler IS NOT NULL AND phase NOT IN ('startup', 'gc', 'cache')
          GROUP BY kernel_id ORDER BY seconds DESC LIMIT 100
      dearest_tests:
        title: The slowest tests of a run
        description: The first test to need a kernel pays for it. Leave run empty for the last one.
        sql: |-
          SELECT test, round(build_seconds, 4) AS build_seconds, compilations, cache_hits, outcome
          FROM test_times
          WHERE run_id = coalesce(nullif(:run, ''), (SELECT max(run_id) FROM run_info))
          ORDER BY build_seconds DESC LIMIT 100
      dearest_passes:
        title: The slowest passes of a run
        description: Leave run empty for the last one.
        sql: |-
          SELECT compiler, phase, pass, sum(calls) AS calls, round(sum(seconds), 4) AS seconds, sum(allocations) AS allocations
          FROM pass_times
          WHERE run_id = coalesce(nullif(:run, ''), (SELECT max(run_id) FROM run_info))
          GROUP BY compiler, phase, pass ORDER BY seconds DESC LIMIT 100
      compare_runs:
        title: Work in two runs
        description: Give two run numbers. Allocations are per compilation; `compiletime compare` gives the verdict.
        sql: |-
          WITH work AS (
            SELECT run_id, kernel_id, kernel, signature, sum(allocations) / count(DISTINCT compilation_id) AS allocations
            FROM phase_times
            WHERE run_id IN (:base, :new) AND compiler IS NOT NULL AND phase NOT IN ('startup', 'gc', 'cache')
            GROUP BY run_id, kernel_id
          ), sides AS (
            SELECT kernel, signature,
              max(iif(run_id = CAST(:base AS INTEGER), allocations, NULL)) AS was,
              max(iif(run_id = CAST(:new AS INTEGER), allocations, NULL)) AS now
            FROM work GROUP BY kernel_id)
          SELECT *, round(100.0 * (now - was) / was, 1) AS percent
          FROM sides ORDER BY abs(coalesce(now, 0) - coalesce(was, 0)) DESC LIMIT 100
