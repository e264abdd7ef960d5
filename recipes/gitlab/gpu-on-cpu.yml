# Gates a suite that launches GPU kernels, on a runner with no GPU: they compile and do not run.
# Make the baseline with: pytest --compile-timing-dry-run --compile-timing-save=compiletime.json
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime with the extra `report`.
# Pin your compilers there, to the versions that the baseline was saved with.
compile-time:
  image: python:3.12 # Save the baseline under each minor version that you gate.
  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.
  needs: [] # to start at once
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH
  before_script:
    - pip install -r requirements.txt
  script:
    - >-
      pytest
      --compile-timing-dry-run
      --compile-timing-baseline=compiletime.json
      --compile-timing-net-threshold=3%
      --compile-timing-report=.compiletime/report.html
      --compile-timing-report=.compiletime/report.md
  artifacts:
    when: always
    paths:
      - .compiletime/
