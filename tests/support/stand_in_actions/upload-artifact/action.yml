name: upload-artifact
description: Keeps a folder under STAND_IN_ARTIFACTS
inputs:
  name: {description: of the copy}
  path: {description: the folder}
  if-no-files-found: {description: unused}
  overwrite: {description: "without it, uploads of one name add up, as in v3"}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        copy="$STAND_IN_ARTIFACTS/${{ inputs.name }}"
        if [ -n "${{ inputs.overwrite }}" ]; then rm -rf "$copy"; fi
        if [ -d "${{ inputs.path }}" ]; then mkdir -p "$copy"; cp -r "${{ inputs.path }}/." "$copy"; fi
