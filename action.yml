name: tflite-gate
description: Stop TensorFlow Lite and LiteRT models that will not load, do not fit or have drifted, before they merge
branding: {icon: cpu, color: orange}

inputs:
  job:
    description: One or more of check, simulate, device and report; or golden; or device-golden
    default: check simulate report
  config:
    description: The config, if it is not .tflite-gate.yaml at the top of the repository
    default: ""
  strict:
    description: Warnings fail too
    default: "false"
  changed-only:
    description: On a pull request, take only the models that it changes
    default: "true"
  shard:
    description: This job's share of the models, as I/N
    default: ""
  expect:
    description: The jobs whose reports `report` must find; by default those of this step, else check and simulate
    default: ""
  devices:
    description: Phones' serials and boards as serial:PORT, separated by spaces; by default the config's, else every phone
    default: ""
  delegates:
    description: Delegates, separated by spaces; by default the config's
    default: ""
  container:
    description: Simulate in the gate's image, and not on the runner itself
    default: "true"
  image:
    description: An image to pull; by default one is built from the package, and cached
    default: ""
  package:
    description: A folder, a wheel or a git+https URL, or `installed` for the one on the PATH, which needs the [ci] extra to comment; by default this action's source
    default: ""
  python-version:
    description: The Python to set up; leave it empty for the runner's python3
    default: "3.11"
  name:
    description: Tells apart the artifacts and comments of several gates in one workflow
    default: tflite-gate
  token:
    description: Fetches the base branch, and posts the comment
    default: ${{ github.token }}
  push-token:
    description: Pushes new goldens, so that the checks start again; without it they are left as a patch
    default: ""

runs:
  using: composite
  steps:
    - id: python
      if: inputs.python-version != '' && inputs.package != 'installed'
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install tflite-gate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGE: ${{ inputs.package }}
        JOB: ${{ inputs.job }}
        SHARD: ${{ inputs.shard }}
        EXPECT: ${{ inputs.expect }}
        CONTAINER: ${{ inputs.container }}
        TFLITE_GATE_IMAGE: ${{ inputs.image }}
      run: |
        # An earlier step's reports, or on your own runner an earlier run's, are no part of this verdict.
        rm -rf tflite-gate-artifacts/parts
        read -r JOB <<< "${JOB//$'\n'/ }"
        extras=ci simulates='' gate=tflite-gate
        case " $JOB " in *device*) extras+=,device,micro ;; esac
        case " $JOB " in *" simulate "* | *" golden "*) simulates=yes ;; esac
        if [[ $simulates && $CONTAINER == false ]]; then
          extras+=,micro
          # Linking the emulator's firmware takes a large download, of no use to a runner without QEMU.
          if command -v qemu-system-arm > /dev/null; then extras+=,device; fi
        fi
        if [[ $PACKAGE != installed ]]; then
          bin=$RUNNER_TEMP/tflite-gate/bin
          if [[ $RUNNER_OS == Windows ]]; then bin=$RUNNER_TEMP/tflite-gate/Scripts; fi
          requirement="${PACKAGE:-$GITHUB_ACTION_PATH}[$extras]"
          if [[ $PACKAGE == *://* ]]; then requirement="tflite-gate[$extras] @ $PACKAGE"; fi
          # setup-python's builds find their library by themselves only at the path that GitHub's own runners have.
          if [[ $PYTHON && $RUNNER_OS == Linux ]]; then
            export LD_LIBRARY_PATH=${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
            echo "libraries=$LD_LIBRARY_PATH" >> "$GITHUB_OUTPUT"
          fi
          "${PYTHON:-python3}" -m venv "$RUNNER_TEMP/tflite-gate"
          "$bin/python" -m pip install --quiet --disable-pip-version-check "$requirement"
          gate=$bin/tflite-gate
        fi
        artifact="part-$JOB-${SHARD%/*}" parts=$RUNNER_TEMP/tflite-gate-parts joins=''
        if [[ $JOB == report || ($JOB == *report* && $EXPECT) ]]; then joins=true; fi
        case $JOB in *report*) artifact=report ;; *golden) artifact=$JOB ;; esac
        {
          echo "gate=$gate"
          # Enterprise Server has only v3 of the artifact actions, and github.com fails a job that so much as names v3.
          # So there the workflow itself uploads, and downloads the other jobs' reports to $parts.
          if [[ $GITHUB_API_URL != */api/v3 ]]; then
            echo "artifact=${artifact//[^a-z0-9]/-}"
            echo "joins=$joins"
          elif [[ $joins && -d $parts ]]; then
            mkdir -p tflite-gate-artifacts
            cp -R "$parts/." tflite-gate-artifacts
          fi
          if [[ $simulates && $CONTAINER != false && -z $TFLITE_GATE_IMAGE ]]; then
            echo "image=$("$gate" image --name-only)"
          fi
        } >> "$GITHUB_OUTPUT"

    - if: steps.install.outputs.image != ''
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.install.outputs.image }}
        path: ${{ runner.temp }}/tflite-gate-image

    - if: steps.install.outputs.joins == 'true'
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-part-*
        path: tflite-gate-artifacts
        merge-multiple: true

    - name: tflite-gate
      shell: bash
      env:
        GATE: ${{ steps.install.outputs.gate }}
        LIBRARIES: ${{ steps.install.outputs.libraries }}
        JOB: ${{ inputs.job }}
        NAME: ${{ inputs.name }}
        CONFIG: ${{ inputs.config }}
        STRICT: ${{ inputs.strict }}
        CHANGED_ONLY: ${{ inputs.changed-only }}
        SHARD: ${{ inputs.shard }}
        EXPECT: ${{ inputs.expect }}
        DEVICES: ${{ inputs.devices }}
        DELEGATES: ${{ inputs.delegates }}
        CONTAINER: ${{ inputs.container }}
        TFLITE_GATE_IMAGE: ${{ inputs.image }}
        TFLITE_GATE_IMAGE_CACHE: ${{ runner.temp }}/tflite-gate-image
        TFLITE_GATE_TOKEN: ${{ inputs.token }}
        TFLITE_GATE_FETCH_TOKEN: ${{ inputs.token }}
        TFLITE_GATE_PUSH_TOKEN: ${{ inputs.push-token }}
      run: |
        if [[ $LIBRARIES ]]; then export LD_LIBRARY_PATH=$LIBRARIES; fi
        read -r -a jobs <<< "${JOB//$'\n'/ }"
        "$GATE" ci "${jobs[@]}" --name="$NAME" --config="$CONFIG" --strict="$STRICT" --changed-only="$CHANGED_ONLY" \
          --shard="$SHARD" --expect="$EXPECT" --devices="$DEVICES" --delegates="$DELEGATES" --container="$CONTAINER"

    - if: ${{ !cancelled() && steps.install.outputs.artifact != '' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-${{ steps.install.outputs.artifact }}
        path: tflite-gate-artifacts
        if-no-files-found: ignore
        overwrite: true
