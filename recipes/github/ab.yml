# Measures the base and the change in turn on one runner. It needs no stored baseline.
# Copy this to .github/workflows/. requirements.txt must list pytest-compiletime with the extra `report`.
name: Compile time

on:
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 2 # HEAD is the pull request merged into its base, which is the first parent
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - name: Gate
        run: >-
          compiletime ab --base HEAD^1 --db .compiletime/timings.db --net-threshold 3%
          --report .compiletime/report.html --report .compiletime/report.md
          -- tests
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: compile-time
          path: .compiletime/
          include-hidden-files: true # or the folder is skipped
          overwrite: true # when a job is run again
