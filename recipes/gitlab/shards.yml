# Splits the suite with pytest-split, which requirements.txt must list, and gates the joined shards against
# compiletime.json. The number of shards appears twice.
# Add this to .gitlab-ci.yml. requirements.txt must list pytest-compiletime with the extra `report`.
compile-time-shard:
  image: python:3.12 # Save the baseline under each minor version that you gate.
  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.
  needs: [] # to start at once
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH
  parallel: 2
  before_script:
    - pip install -r requirements.txt
  script:
    # With the baseline, because only a shard can re-measure its suspects.
    - >-
      pytest --splits "$CI_NODE_TOTAL" --group "$CI_NODE_INDEX" --compile-timing-baseline=compiletime.json
      --compile-timing-net-threshold=3% --compile-timing-fail-on=never
      --compile-timing-db=".compiletime/shard-$CI_NODE_INDEX.db"
  artifacts:
    when: always
    paths: [.compiletime/]

compile-time:
  image: python:3.12
  stage: .post
  needs: [compile-time-shard]
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH
      when: always
  before_script:
    - pip install -r requirements.txt
  script:
    - >-
      compiletime merge .compiletime/shard-*.db --shards 2 --baseline compiletime.json --net-threshold 3%
      --report .compiletime/report.html --report .compiletime/report.md
  artifacts:
    when: always
    paths: [.compiletime/]
