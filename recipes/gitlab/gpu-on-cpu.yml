# Compiles GPU kernels on a runner with no GPU. It needs the extra `cuda13` or `cuda12`. Make the baseline with:
# pytest --compile-timing-arch=sm_90 --compile-timing-save=compiletime.json
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime with the extra `report`.
compile-time:
  image: python:3.12 # Save the baseline under each minor version that you gate.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - pip install -r requirements.txt
  script:
    - >-
      pytest --compile-timing-arch=sm_90 --compile-timing-baseline=compiletime.json
      --compile-timing-net-threshold=3%
      --compile-timing-report=.compiletime/report.html
      --compile-timing-report=.compiletime/report.md
  artifacts:
    when: always
    paths: [.compiletime/]
