# Splits the suite with pytest-split, which requirements.txt must list, and gates the joined shards against
# compiletime.json. The number of shards appears three times.
# Copy this to .github/workflows/. requirements.txt must list pytest-compiletime with the extra `report`.
name: Compile time

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  shard:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12" # Save the baseline under each minor version that you gate.
      - run: pip install -r requirements.txt
      - name: Record # with the baseline, because only a shard can re-measure its suspects
        env:
          SHARD: ${{ matrix.shard }}
        run: >-
          pytest --splits 2 --group "$SHARD" --compile-timing-baseline=compiletime.json
          --compile-timing-net-threshold=3% --compile-timing-fail-on=never
          --compile-timing-db=".compiletime/shard-$SHARD.db"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: .compiletime/
          include-hidden-files: true # or the folder is skipped
          overwrite: true # when a job is run again

  gate:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: .compiletime/
          merge-multiple: true
      - name: Gate
        run: >-
          compiletime merge .compiletime/shard-*.db --shards 2 --baseline compiletime.json --net-threshold 3%
          --report .compiletime/report.html --report .compiletime/report.md
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: compile-time
          path: .compiletime/
          include-hidden-files: true # or the folder is skipped
          overwrite: true # when a job is run again
