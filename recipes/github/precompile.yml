# Compiles a GPU suite's kernels on a runner with no GPU, so that the GPU's runner only loads them.
# Copy this to .github/workflows/, and give the second job your GPU runner's label. Both jobs need the same packages.
# requirements.txt must list pytest-compiletime. To gate in the first job too, end its command with:
#   -- --compile-timing-baseline=compiletime.json
name: GPU tests

on:
  pull_request:
  push:
    branches:
      - main

permissions:
  contents: read

jobs:
  precompile:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - run: compiletime precompile .precompiled --arch sm_90
      - uses: actions/upload-artifact@v6 # An artifact stays within one run, so a fork's code never reaches main's.
        if: ${{ !cancelled() }}
        with:
          name: precompiled
          path: .precompiled/
          include-hidden-files: true # or the folder is skipped
          overwrite: true # when a job is run again
          retention-days: 1

  test:
    needs: precompile
    runs-on: self-hosted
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
          name: precompiled
          path: .precompiled/
      - run: pytest --no-compile-timing-dry-run --compile-timing-precompiled=.precompiled
