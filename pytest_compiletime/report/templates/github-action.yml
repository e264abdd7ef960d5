name: %name

on:
  pull_request:
  push:
    branches:
      - %branch

permissions:
  contents: read
  pull-requests: write # for the comment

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
