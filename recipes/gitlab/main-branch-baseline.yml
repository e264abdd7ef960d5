# Gates against the last run of the main branch, whose database is carried in the cache.
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime with the extra `report`.
compile-time-record:
  image: python:3.12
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
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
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
    - >-
      pytest --compile-timing-baseline="git:$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      --compile-timing-net-threshold=3%
      --compile-timing-report=.compiletime/report.html
      --compile-timing-report=.compiletime/report.md
  artifacts:
    when: always
    paths: [.compiletime/]
