# Proposes a new baseline as a pull request when the committed one has gone stale on the main branch.
# Copy this to .github/workflows/, beside committed-baseline.yml, and let Actions create pull requests in the settings.
name: Refresh the compile-time baseline

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  measure:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          ref: main
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12" # The same setup as the gate's job.
      - run: pip install -r requirements.txt
      - name: Accept the run if the baseline is stale # `accept` refuses a run whose tests failed.
        run: >-
          pytest --compile-timing-baseline=compiletime.json --compile-timing-fail-on=stale
          || compiletime accept --reason "refreshed from the main branch"
      - name: Keep the change
        run: git diff -- compiletime.json > refresh.patch
      - uses: actions/upload-artifact@v6
        with:
          name: refresh
          path: refresh.patch
          overwrite: true # when a job is run again

  propose: # A job of its own, so that no test or dependency runs where there is write access.
    needs: measure
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          ref: main
      - uses: actions/download-artifact@v7
        with:
          name: refresh
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          test -s refresh.patch || exit 0
          git apply --include=compiletime.json refresh.patch
          git config user.name "compile-time gate"
          git config user.email "compile-time@example.invalid"
          git switch -C refresh-compile-time-baseline
          git commit -m "Refresh the compile-time baseline" compiletime.json
          git push --force origin refresh-compile-time-baseline
          if test -z "$(gh pr list --head refresh-compile-time-baseline --json number --jq '.[].number')"; then
            gh pr create --base main --head refresh-compile-time-baseline \
              --title "Refresh the compile-time baseline" --body "The diff says what has changed, and by how much."
          fi
