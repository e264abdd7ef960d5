# Measures the base and the change in turn on one runner. It needs no stored baseline.
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime with the extra `report`.
compile-time:
  image: python:3.12
  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.
  needs: [] # to start at once
  rules:
    - if: $CI_MERGE_REQUEST_IID
    - if: $CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0" # to find the merge base
  before_script:
    - pip install -r requirements.txt
  script:
    # Merged results are built on the target's tip. A plain merge request pipeline has only the second variable.
    - BASE="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    # A branch pipeline has neither, so its base is where it left the default branch.
    - |
      if test -z "$BASE"; then
        git fetch origin "refs/heads/$CI_DEFAULT_BRANCH"
        BASE="$(git merge-base HEAD FETCH_HEAD)"
      fi
    - >-
      compiletime ab --base "$BASE" --db .compiletime/timings.db --net-threshold 3%
      --report .compiletime/report.html --report .compiletime/report.md
      -- tests
  artifacts:
    when: always
    paths: [.compiletime/]
