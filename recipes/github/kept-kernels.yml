# Keeps a CPU suite's compiled kernels from one run to the next, so that each compiles only what has changed.
# Copy this to .github/workflows/. requirements.txt must list pytest-compiletime.
name: Tests

on:
  pull_request:
  push:
    branches:
      - main

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/cache/restore@v5
        with:
          path: .precompiled/
          key: precompiled-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: precompiled-
      - run: pytest --compile-timing-precompiled=.precompiled
      - uses: actions/cache/save@v5 # The folder holds code, so no pull request may write what main reads.
        if: github.event_name == 'push'
        with:
          path: .precompiled/
          key: precompiled-${{ github.run_id }}-${{ github.run_attempt }}
