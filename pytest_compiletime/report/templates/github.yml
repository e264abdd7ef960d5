name: %name

on:
  pull_request:
  push:
    branches:
      - %branch

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
%defaults
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "%python" # Save the baseline under each minor version that you gate.
%install
%steps
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: compile-time
          path: %artifact
          include-hidden-files: true # or the folder is skipped
          overwrite: true # when a job is run again
