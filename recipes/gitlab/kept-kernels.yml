# Keeps a CPU suite's compiled kernels from one run to the next, so that each compiles only what has changed.
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime.
# The folder holds code. Leave "Use separate caches for protected branches" on, so that no merge request can write
# what the default branch reads.
tests:
  image: python:3.12
  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.
  needs: [] # to start at once
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH
  cache:
    key: precompiled
    policy: pull-push
    paths:
      - .precompiled/
  before_script:
    - pip install -r requirements.txt
  script:
    - pytest --compile-timing-precompiled=.precompiled
