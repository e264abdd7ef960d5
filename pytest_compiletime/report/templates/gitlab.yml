%name:
  image: python:%python # Save the baseline under each minor version that you gate.
%placement
  before_script:
%install
  script:
%steps
  artifacts:
    when: always
    paths:
      - %artifact
