# Proposes a new baseline as a merge request when the committed one has gone stale on the default branch.
# Add this to .gitlab-ci.yml, and add a pipeline schedule. Store an access token with write_repository as the masked
# variable BASELINE_TOKEN, with the environment scope `baseline`, so that only the second job gets it.
measure-baseline:
  image: python:3.12 # The same setup as the gate's job.
  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.
  needs: [] # to start at once
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - pip install -r requirements.txt
  script:
    # `accept` refuses a run whose tests failed.
    - >-
      pytest --compile-timing-baseline=compiletime.json --compile-timing-fail-on=stale
      || compiletime accept --reason "refreshed from the main branch"
    - git diff -- compiletime.json > refresh.patch
  artifacts:
    paths: [refresh.patch]

propose-baseline:
  image: python:3.12
  stage: .post
  needs: [measure-baseline]
  environment:
    name: baseline
    action: access
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - test -s refresh.patch || exit 0
    - git apply --include=compiletime.json refresh.patch
    - git config user.name "compile-time gate"
    - git config user.email "compile-time@example.invalid"
    - git commit -m "Refresh the compile-time baseline" compiletime.json
    - >-
      git push --force -o merge_request.create -o "merge_request.target=$CI_DEFAULT_BRANCH"
      "https://oauth2:$BASELINE_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
      HEAD:refs/heads/refresh-compile-time-baseline
