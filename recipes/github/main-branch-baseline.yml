# Gates against the last run of the main branch, whose database is carried in the cache.
# Copy this to .github/workflows/. requirements.txt must list pytest-compiletime with the extra `report`.
name: Compile time

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# Runs on main take turns, so that each starts from the database of the one before. GitHub cancels one that waits
# when another arrives. The gate then measures that commit itself, if it is a pull request's base.
concurrency: compiletime-${{ github.ref }}

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # to find the merge base
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/cache/restore@v5
        with:
          path: .compiletime/timings.db
          key: compiletime-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: compiletime-
      - name: Record the base if the cache is empty # as before the first run on main, or after a week without one
        if: github.event_name == 'pull_request'
        run: test -f .compiletime/timings.db || compiletime backfill "$(git merge-base HEAD origin/main)^!"
      - name: Gate
        if: github.event_name == 'pull_request'
        run: >-
          pytest --compile-timing-baseline=git:main
          --compile-timing-net-threshold=3%
          --compile-timing-fail-on=regressed,inconclusive,no-baseline
          --compile-timing-report=.compiletime/report.html
          --compile-timing-report=.compiletime/report.md
      - name: Record
        if: github.event_name == 'push'
        run: |
          pytest --compile-timing
          compiletime prune --keep 200
      - uses: actions/cache/save@v5
        if: github.event_name == 'push'
        with:
          path: .compiletime/timings.db
          key: compiletime-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: compile-time
          path: .compiletime/
          include-hidden-files: true # or the folder is skipped
          overwrite: true # when a job is run again
