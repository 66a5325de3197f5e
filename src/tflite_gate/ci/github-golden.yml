# .github/workflows/tflite-gate-golden.yml. Run it by hand, on the branch that changed the model.
# It pushes with the secret TFLITE_GATE_PUSH_TOKEN, or without that leaves a patch among its artifacts.
name: tflite-gate update golden

on:
  workflow_dispatch:
    inputs:
      where:
        description: Record the goldens of
        type: choice
        options: [host, device]
        default: host

permissions:
  contents: read

jobs:
  host:
    if: inputs.where == 'host'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {lfs: true, persist-credentials: false}
      - uses: YOUR_ORG/tflite-gate@0000000000000000000000000000000000000000
        with:
          job: golden
          push-token: ${{ secrets.TFLITE_GATE_PUSH_TOKEN }}

  device:
    if: inputs.where == 'device'
    runs-on: [self-hosted, "${{ vars.TFLITE_GATE_RACK }}"]
    concurrency:
      group: tflite-gate-rack-${{ vars.TFLITE_GATE_RACK }}
      # queue: max  # lets more than one job wait; actionlint 1.7 does not know the key
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {lfs: true, persist-credentials: false}
      - uses: YOUR_ORG/tflite-gate@0000000000000000000000000000000000000000
        with:
          job: device-golden
          python-version: ""
          push-token: ${{ secrets.TFLITE_GATE_PUSH_TOKEN }}
