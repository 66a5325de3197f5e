# `make copies` generates this file from templates/tflite-gate.yml. Edit that one.
# tflite-gate for GitLab CI, as a component or a remote include. See docs/ci.md.
spec:
  inputs:
    package:
      description: A git+https URL, a folder or a wheel; or `installed`, if the job's image has tflite-gate[ci]
      default: git+$CI_SERVER_URL/$CI_PROJECT_ROOT_NAMESPACE/tflite-gate.git
    config:
      description: The config, if it is not .tflite-gate.yaml at the top of the repository
      default: ""
    strict:
      description: Warnings fail too
      type: boolean
      default: false
    changed-only:
      description: On a merge request, take only the models that it changes
      type: boolean
      default: true
    shards:
      description: How many jobs share the simulation
      type: number
      default: 1
    container:
      description: Simulate in the gate's image, with Docker in Docker, and not in the job's own image
      type: boolean
      default: true
    image:
      description: An image to pull; by default one is built from the package, and cached
      default: ""
    prepare:
      description: Commands to run before the gate, such as those that pull the models from DVC
      default: ""
    job-image:
      description: The image of the jobs themselves, with Python and Git
      default: python:3.11-trixie
    device:
      description: Add the jobs that run on phones and boards
      type: boolean
      default: false
    rack:
      description: The tag of the runner that has the phones or boards
      default: tflite-gate-rack
    devices:
      description: Phones' serials and boards as serial:PORT, separated by spaces; by default the config's, else every phone
      default: ""
    delegates:
      description: Delegates, separated by spaces; by default the config's
      default: ""
    name:
      description: The start of each job's name; tells apart several gates in one pipeline
      default: tflite-gate
    stage:
      description: The stage of the jobs
      default: test
---
.$[[ inputs.name ]]:job:
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.job-image ]]
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GATE_PACKAGE: "$[[ inputs.package ]]"
    GATE_EXTRAS: ci
    GATE_NAME: "$[[ inputs.name ]]"
    GATE_CONFIG: "$[[ inputs.config ]]"
    GATE_DEVICES: "$[[ inputs.devices ]]"
    GATE_DELEGATES: "$[[ inputs.delegates ]]"
    GATE_PREPARE: "$[[ inputs.prepare ]]"
  before_script: &install  # an anchor, since GitLab fills in no input inside a tag
    - |
      if ! command -v git-lfs > /dev/null && git grep -q filter=lfs -- '*.gitattributes'; then
        apt-get update -qq
        apt-get install -y -qq git-lfs
      fi
    - |
      if [ "$GATE_PACKAGE" != installed ]; then
        # Linking the emulator's firmware takes a large download, of no use to a job without QEMU.
        if [ "$GATE_EXTRAS" = ci,micro ] && command -v qemu-system-arm > /dev/null; then GATE_EXTRAS=ci,device,micro; fi
        case $GATE_PACKAGE in
          *://*) requirement="tflite-gate[$GATE_EXTRAS] @ $GATE_PACKAGE" ;;
          *) requirement="${GATE_PACKAGE}[$GATE_EXTRAS]" ;;
        esac
        python3 -m venv --clear .tflite-gate-ci/venv
        export PATH="$PWD/.tflite-gate-ci/venv/bin:$PATH"
        # The job's token opens a private copy of the package on this server.
        GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0="credential.$CI_SERVER_URL.helper" GIT_CONFIG_VALUE_0='' \
          GIT_CONFIG_KEY_1="credential.$CI_SERVER_URL.helper" \
          GIT_CONFIG_VALUE_1='!f() { echo username=gitlab-ci-token; echo "password=$CI_JOB_TOKEN"; }; f' \
          pip install --quiet --disable-pip-version-check "$requirement"
      fi
  script:
    - if [ "$GATE_JOB" != report ]; then eval "${GATE_PREPARE:-}"; fi
    - >-
      tflite-gate ci "$GATE_JOB" --name="$GATE_NAME" --config="$GATE_CONFIG" --expect="${GATE_EXPECT:-}"
      --devices="$GATE_DEVICES" --delegates="$GATE_DELEGATES"
      --strict=$[[ inputs.strict ]]
      --changed-only=$[[ inputs.changed-only ]]
      --container=$[[ inputs.container ]]
  artifacts:
    when: always
    paths: [tflite-gate-artifacts/]

.$[[ inputs.name ]]:container-false:
  extends: .$[[ inputs.name ]]:job
  variables:
    GATE_EXTRAS: ci,micro

.$[[ inputs.name ]]:container-true:
  extends: .$[[ inputs.name ]]:job
  services:
    - name: docker:28-dind
      alias: docker
  variables:
    DOCKER_HOST: tcp://docker:2375
    DOCKER_TLS_CERTDIR: ""
    TFLITE_GATE_IMAGE: "$[[ inputs.image ]]"
    TFLITE_GATE_IMAGE_CACHE: .tflite-gate-ci/image
  cache:
    key: $[[ inputs.name ]]-image
    paths: [.tflite-gate-ci/image/]
    when: always
  before_script:
    - *install
    - |
      if ! command -v docker > /dev/null && ! command -v podman > /dev/null; then
        apt-get update -qq
        # Before Debian 13, and on Ubuntu, the client comes in one package with the daemon.
        packages=docker.io
        if apt-cache show docker-cli 2> /dev/null | grep '^Package:' > /dev/null; then packages='docker-cli docker-buildx'; fi
        apt-get install -y -qq --no-install-recommends $packages
      fi
      if [ -n "${CI_REGISTRY:-}" ] && [ "${TFLITE_GATE_IMAGE%%/*}" = "$CI_REGISTRY" ]; then
        echo "$CI_REGISTRY_PASSWORD" | docker login --username "$CI_REGISTRY_USER" --password-stdin "$CI_REGISTRY"
      fi

.$[[ inputs.name ]]:rack:
  extends: .$[[ inputs.name ]]:job
  tags: ["$[[ inputs.rack ]]"]
  resource_group: $[[ inputs.rack ]]
  variables:
    GATE_EXTRAS: ci,device,micro
  rules:
    - if: '"$[[ inputs.device ]]" != "true"'
      when: never
    - if: $CI_MERGE_REQUEST_SOURCE_PROJECT_ID != $CI_MERGE_REQUEST_PROJECT_ID
      when: never
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

.$[[ inputs.name ]]:expect-device-false:
  variables:
    GATE_EXPECT: check simulate

.$[[ inputs.name ]]:expect-device-true:
  variables:
    GATE_EXPECT: check simulate device

$[[ inputs.name ]]:check:
  extends: .$[[ inputs.name ]]:job
  variables:
    GATE_JOB: check

$[[ inputs.name ]]:simulate:
  extends: .$[[ inputs.name ]]:container-$[[ inputs.container ]]
  parallel: $[[ inputs.shards ]]
  variables:
    GATE_JOB: simulate

$[[ inputs.name ]]:device:
  extends: .$[[ inputs.name ]]:rack
  needs:
    - job: $[[ inputs.name ]]:check
      artifacts: false
    - job: $[[ inputs.name ]]:simulate
      artifacts: false
  variables:
    GATE_JOB: device

$[[ inputs.name ]]:report:
  extends:
    - .$[[ inputs.name ]]:job
    - .$[[ inputs.name ]]:expect-device-$[[ inputs.device ]]
  needs:
    - job: $[[ inputs.name ]]:check
    - job: $[[ inputs.name ]]:simulate
    - job: $[[ inputs.name ]]:device
      optional: true
  when: always
  variables:
    GATE_JOB: report
  artifacts:
    expose_as: tflite-gate report
    reports:
      junit: tflite-gate-artifacts/junit.xml
      codequality: tflite-gate-artifacts/codequality.json

$[[ inputs.name ]]:golden:
  extends: .$[[ inputs.name ]]:container-$[[ inputs.container ]]
  when: manual
  allow_failure: true
  variables:
    GATE_JOB: golden

$[[ inputs.name ]]:device-golden:
  extends: .$[[ inputs.name ]]:rack
  when: manual
  allow_failure: true
  variables:
    GATE_JOB: device-golden
