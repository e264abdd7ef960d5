# Gates against a baseline in the repository. Make it with: pytest --compile-timing-save=compiletime.json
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
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12" # Save the baseline under each minor version that you gate.
      - run: pip install -r requirements.txt
      - name: Gate
        run: >-
          pytest
          --compile-timing-baseline=compiletime.json
          --compile-timing-net-threshold=3%
          --compile-timing-report=.compiletime/report.html
          --compile-timing-report=.compiletime/report.md
      - name: Audit the cache # Runs the suite twice more. Drop it if nothing uses cache=True.
        run: compiletime audit-cache
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: compile-time
          path: .compiletime/
          include-hidden-files: true # or the folder is skipped
          overwrite: true # when a job is run again
