# Compiles a GPU suite for several architectures, on runners with no GPU. A job fails if a kernel compiles more slowly,
# starts to spill, or is too large for its GPU. One baseline file holds them all. Make it with, for each architecture:
#   pytest --compile-timing-dry-run --compile-timing-arch=sm_90 --compile-timing-save=compiletime.json
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime with the extra `report`.
# Pin your compilers there, to the versions that the baseline was saved with.
compile-time:
  image: python:3.12 # Save the baseline under each minor version that you gate.
  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.
  needs: [] # to start at once
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH
  parallel:
    matrix:
      - GPU_ARCH: [sm_86, sm_90, sm_120]
  before_script:
    - pip install -r requirements.txt
  script:
    - >-
      pytest
      --compile-timing-dry-run
      --compile-timing-arch="$GPU_ARCH"
      --compile-timing-fail-on=regressed,inconclusive,spill
      --compile-timing-baseline=compiletime.json
      --compile-timing-net-threshold=3%
      --compile-timing-report=.compiletime/report.html
      --compile-timing-report=.compiletime/report.md
  artifacts:
    when: always
    paths:
      - .compiletime/
