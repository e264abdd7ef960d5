# Posts the gate's report on the pull request, and updates that comment after each push. It works for forks too.
# Copy this to .github/workflows/, beside any gating recipe. It takes effect once it is on the default branch.
# Beside the GitHub Action, give that `comment: false`, or a pull request gets two comments.
#
# This job has a write token, and the pull request's code wrote the report. So it checks nothing out, runs nothing from
# the artifact, and asks GitHub which pull request was tested. Add no step that runs the pull request's code.
name: Compile-time comment

on:
  workflow_run:
    workflows: [Compile time] # the `name` of the gating workflow
    types: [completed]

permissions:
  contents: read

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    # Runs for one commit take turns, or each would find no comment and post its own.
    concurrency: comment-${{ github.event.workflow_run.workflow_id }}-${{ github.event.workflow_run.head_sha }}
    permissions:
      actions: read
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        continue-on-error: true # a run that failed early has no artifact
        with:
          pattern: compile-time* # a matrix has one for each job
          path: ${{ runner.temp }}/compile-time
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Post or update the comment
        shell: bash # so that a failure inside a pipe stops the step
        env:
          GH_TOKEN: ${{ github.token }}
          HEAD_OWNER: ${{ github.event.workflow_run.head_repository.owner.login }}
          HEAD_REPOSITORY: ${{ github.event.workflow_run.head_repository.full_name }}
          HEAD_BRANCH: ${{ github.event.workflow_run.head_branch }}
          HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
          REPORTS: ${{ runner.temp }}/compile-time
          ORIGIN: >-
            From [the run](${{ github.event.workflow_run.html_url }}) of ${{ github.event.workflow_run.head_sha }},
            whose own code wrote this report.
          MARKER: <!-- pytest-compiletime ${{ github.event.workflow_run.workflow_id }} -->
        run: |
          # The event lists no pull request for a fork. Find the one whose head is still the commit that was tested.
          gh api --method GET "repos/$GITHUB_REPOSITORY/pulls" \
            --raw-field state=open --raw-field "head=$HEAD_OWNER:$HEAD_BRANCH" > pulls.json
          NUMBER=$(jq 'map(select(.head.sha == env.HEAD_SHA and .head.repo.full_name == env.HEAD_REPOSITORY))
            | select(length == 1) | .[0].number' pulls.json)
          if test -z "$NUMBER"; then
            echo "No comment: the commit is not the head of exactly one open pull request."
            exit 0
          fi

          # The rest is a copy of action/comment.sh, which the GitHub Action runs.
          # Posts each report.md in the folder $REPORTS as one comment on pull request $NUMBER, below the line $ORIGIN.
          # If an earlier run has posted a comment that begins with $MARKER, that comment is edited.
          cd "$(mktemp -d "$RUNNER_TEMP/comment.XXXXXX")"

          # Anyone can copy the marker, so the author must match too. Only a person's token can ask who it belongs to.
          AUTHOR=$(gh api user 2> /dev/null | jq --raw-output .login) || AUTHOR=""
          export AUTHOR
          gh api --paginate "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" > comments.json
          comment=$(jq --slurp 'add | map(select(if env.AUTHOR == "" then .user.type == "Bot" else .user.login == env.AUTHOR end))
            | map(select(.body | startswith(env.MARKER))) | .[0].id // empty' comments.json)

          # A link is not followed, since it could point at any file of this runner.
          mkdir -p "$REPORTS"
          find "$REPORTS" -maxdepth 2 -name report.md -type f -print0 | sort -z | while IFS= read -r -d '' report; do
            printf '\n\n'
            cat "$report"
          done > reports.md

          printf '%s\n%s' "$MARKER" "$ORIGIN" > body.md
          if test -s reports.md; then
            head -c 64000 reports.md >> body.md # a comment holds 65,536 characters
          elif test -n "$comment"; then
            printf '\n\nThat run left no report.\n' >> body.md # or the verdict of an older commit would stay
          else
            exit 0
          fi

          jq --raw-input --slurp '{body: .}' body.md > body.json
          if test -n "$comment"; then
            gh api --silent --method PATCH "repos/$GITHUB_REPOSITORY/issues/comments/$comment" --input body.json
          else
            gh api --silent --method POST "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" --input body.json
          fi
