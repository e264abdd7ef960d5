# Gates against the last run of the main branch, whose database is carried in the cache.
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime with the extra `report`.
compile-time-record:
  image: python:3.12
  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.
  needs: [] # to start at once
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: compiletime # so that each run starts from the database of the one before
  cache:
    key: compiletime
    paths: [.compiletime/timings.db]
    unprotect: true # or protected and other branches get separate caches
    policy: pull-push
  before_script:
    - pip install -r requirements.txt
  script:
    - pytest --compile-timing
    - compiletime prune --keep 200
  artifacts:
    when: always
    paths: [.compiletime/]

compile-time:
  image: python:3.12
  stage: .post
  needs: [] # to start at once
  rules:
    - if: $CI_MERGE_REQUEST_IID
    - if: $CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0" # to find the merge base
  cache:
    key: compiletime
    paths: [.compiletime/timings.db]
    unprotect: true # or protected and other branches get separate caches
    policy: pull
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
    # The cache is empty before the first run on the default branch, and once it has been evicted.
    - test -f .compiletime/timings.db || compiletime backfill "$BASE^!"
    - >-
      pytest --compile-timing-baseline="git:$BASE"
      --compile-timing-net-threshold=3%
      --compile-timing-fail-on=regressed,inconclusive,no-baseline
      --compile-timing-report=.compiletime/report.html
      --compile-timing-report=.compiletime/report.md
  artifacts:
    when: always
    paths: [.compiletime/]
