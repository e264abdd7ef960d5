# Measures the base and the change in turn on one runner. It needs no stored baseline.
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime with the extra `report`.
compile-time:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0" # to find the merge base
  before_script:
    - pip install -r requirements.txt
  script:
    - >-
      compiletime ab --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --db .compiletime/timings.db --net-threshold 3%
      --report .compiletime/report.html --report .compiletime/report.md
      -- tests
  artifacts:
    when: always
    paths: [.compiletime/]
