- id: tflite-gate
  name: tflite-gate
  description: Check that changed models load and fit on their targets.
  entry: tflite-gate check --affected
  language: python
  # Any file can be a header or a table that a model rests on, so the gate itself chooses among them.
  files: ''
  require_serial: true
  verbose: true  # or a passing model's warnings would be hidden
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0

- id: tflite-gate-simulate
  name: tflite-gate simulate
  description: Run the models and compare their outputs with the goldens.
  entry: tflite-gate simulate --skip-unavailable
  language: python
  additional_dependencies: ['.[micro]']
  # A sample, a golden or the config can fail a model that did not change.
  always_run: true
  pass_filenames: false
  verbose: true  # or what it skips would be hidden
  stages: [pre-push, manual]
  minimum_pre_commit_version: 3.2.0
