name: download-artifact
description: Merges the matching folders under STAND_IN_ARTIFACTS
inputs:
  name: {description: of one}
  pattern: {description: of their names}
  path: {description: the folder}
  merge-multiple: {description: unused}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        shopt -s nullglob
        mkdir -p "${{ inputs.path }}"
        for artifact in "$STAND_IN_ARTIFACTS"/${{ inputs.name || inputs.pattern }}; do cp -r "$artifact/." "${{ inputs.path }}"; done
