# The gate's image, on the project in the current folder:
#   GATE_USER="$(id -u):$(id -g)" docker compose --file PATH/TO/ci/compose.yaml run --rm gate simulate
# With a rootless engine, or on Windows, leave GATE_USER out: there root's files are the caller's.
name: tflite-gate

services:
  gate:
    build:
      context: ..
      dockerfile: ci/Dockerfile
      args:
        BASE_IMAGE: ${TFLITE_GATE_BASE_IMAGE:-python:3.11-slim-bookworm}
    platform: linux/amd64
    user: ${GATE_USER:-0:0}
    security_opt: [label=disable]
    volumes:
      - type: bind
        source: ${GATE_PROJECT:-${PWD:?name the project's folder in GATE_PROJECT}}
        target: /project
    environment:  # the mount may seem to be another user's
      GIT_CONFIG_COUNT: "1"
      GIT_CONFIG_KEY_0: safe.directory
      GIT_CONFIG_VALUE_0: /project
    working_dir: /project
    entrypoint: [tflite-gate]
    command: [simulate]
