name: pytest-compiletime
description: Run pytest, and fail the job when JIT or GPU kernels take longer to compile than in the baseline.

inputs:
  baseline:
    description: The baseline to compare with, as for --compile-timing-baseline.
    default: compiletime.json
  args:
    description: More arguments for pytest. Quotes work as in a shell, but nothing is expanded.
    default: ""
  pytest:
    description: The command that runs pytest, such as `uv run pytest`. Its last word must be pytest.
    default: pytest
  working-directory:
    description: The folder that pytest runs in.
    default: .
  comment:
    description: Whether to post the report on the pull request, true or false.
    default: "true"
  token:
    description: The token that posts the comment.
    default: ${{ github.token }}
  name:
    description: A name for this gate. Give one if a job uses this action more than once.
    default: ""

# Every input reaches the scripts as an environment variable, so no shell reads it as code.
runs:
  using: composite
  steps:
    - name: Gate compile time
      id: gate
      shell: bash
      env:
        GATE_BASELINE: ${{ inputs.baseline }}
        GATE_ARGS: ${{ inputs.args }}
        GATE_PYTEST: ${{ inputs.pytest }}
        GATE_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        GATE_COMMENT: ${{ inputs.comment }}
        GATE_NAME: ${{ inputs.name }}
        GATE_MATRIX: ${{ toJSON(matrix) }}
      run: python3 "$GITHUB_ACTION_PATH/action/gate.py"

    - name: Keep the reports
      if: ${{ !cancelled() && steps.gate.outputs.reports }}
      continue-on-error: true # only the gate decides whether the job fails
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.gate.outputs.artifact }}
        path: ${{ steps.gate.outputs.reports }}
        overwrite: true # when a job is run again

    - name: Comment on the pull request
      if: ${{ !cancelled() && steps.gate.outputs.reports && inputs.comment == 'true' && github.event.pull_request.number }}
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        MARKER: <!-- pytest-compiletime ${{ steps.gate.outputs.artifact }} -->
        ORIGIN: >-
          From [${{ steps.gate.outputs.title }}](${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }})
          at ${{ github.event.pull_request.head.sha }}.
        REPORTS: ${{ steps.gate.outputs.reports }}
      run: |
        if ! bash -eo pipefail "$GITHUB_ACTION_PATH/action/comment.sh"; then
          echo "::warning title=No compile-time comment::The comment could not be posted. The report is in the job's" \
            "summary. The job needs the permission 'pull-requests: write', which a pull request from a fork never" \
            "gets. To comment on those too, use pytest-compiletime's recipes/github/comment.yml."
        fi
