# Compiles a GPU suite's kernels on a runner with no GPU, so that the GPU's runner only loads them.
# Add this to .gitlab-ci.yml, and give the second job your GPU runner's tag. Both jobs need the same packages.
# requirements.txt must list pytest-compiletime. To gate in the first job too, end its command with:
#   -- --compile-timing-baseline=compiletime.json
precompile:
  image: python:3.12
  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.
  needs: [] # to start at once
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH
  before_script:
    - pip install -r requirements.txt
  script:
    - compiletime precompile .precompiled --arch sm_90
  artifacts: # These stay within one pipeline, so a fork's code never reaches main's.
    when: always
    expire_in: 1 day
    paths:
      - .precompiled/

gpu-tests:
  image: python:3.12
  stage: .post
  tags: [gpu]
  needs: [precompile]
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH
  before_script:
    - pip install -r requirements.txt
  script:
    - pytest --no-compile-timing-dry-run --compile-timing-precompiled=.precompiled
