# Compiles a GPU suite for several architectures, on runners with no GPU. A job fails if a kernel compiles more slowly,
# starts to spill, or is too large for its GPU. One baseline file holds them all. Make it with, for each architecture:
#   pytest --compile-timing-dry-run --compile-timing-arch=sm_90 --compile-timing-save=compiletime.json
# Copy this to .github/workflows/. requirements.txt must list pytest-compiletime with the extra `report`.
# Pin your compilers there, to the versions that the baseline was saved with.
name: Compile time

on:
  pull_request:
  push:
    branches:
      - main

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        arch: [sm_86, sm_90, sm_120]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12" # Save the baseline under each minor version that you gate.
      - run: pip install -r requirements.txt
      - name: Gate
        env:
          GPU_ARCH: ${{ matrix.arch }}
        run: >-
          pytest
          --compile-timing-dry-run
          --compile-timing-arch="$GPU_ARCH"
          --compile-timing-fail-on=regressed,inconclusive,spill
          --compile-timing-baseline=compiletime.json
          --compile-timing-net-threshold=3%
          --compile-timing-report=.compiletime/report.html
          --compile-timing-report=.compiletime/report.md
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: compile-time-${{ matrix.arch }}
          path: .compiletime/
          include-hidden-files: true # or the folder is skipped
          overwrite: true # when a job is run again
