# `make copies` generates this file from src/tflite_gate/ci/Dockerfile. Edit that one.
# tflite-gate with pinned runtimes. From the top of its repository:
#   docker build --platform linux/amd64 --file ci/Dockerfile --tag tflite-gate .
# The base must be Debian or Ubuntu with Python 3.11, the last that tflite-runtime has wheels for.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE} AS runtimes

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git git-lfs qemu-system-arm \
    && rm -rf /var/lib/apt/lists/*

# Whatever can move an output is pinned: the runtimes, and the libraries that make their inputs.
ARG LITERT_VERSION=2.4.1
ARG TFLITE_MICRO_VERSION=0.dev20261023182759
RUN python3 -m venv /opt/tflite-gate \
    && /opt/tflite-gate/bin/pip install --no-cache-dir --only-binary :all: \
        "ai-edge-litert==${LITERT_VERSION}" "tflite-micro==${TFLITE_MICRO_VERSION}" \
        numpy==2.4.6 Pillow==13.0.0 flatbuffers==26.12.11 matplotlib==3.11.2 soundfile==0.14.0 \
        'PyYAML<7' charset-normalizer filelock platformdirs pycocotools pyelftools pymicro-features requests tqdm

# tflite-runtime needs numpy 1, so it has an environment of its own.
ARG TFLITE_RUNTIME_VERSION=2.14.0
RUN python3 -m venv --without-pip /opt/tflite-runtime \
    && /opt/tflite-gate/bin/pip --python /opt/tflite-runtime install --no-cache-dir --only-binary :all: \
        "tflite-runtime==${TFLITE_RUNTIME_VERSION}" numpy==1.26.4

ENV TFLITE_GATE_CACHE=/opt/tflite-gate/cache

# The software GPU is conda-forge's, because Debian 12's Mesa is too old for LiteRT and Debian 13's is far slower.
FROM runtimes AS gpu
ARG CONDA_CHANNEL=conda-forge
ARG LAVAPIPE_VERSION=26.2.3
RUN /opt/tflite-gate/bin/pip install --no-cache-dir --only-binary :all: py-rattler==0.30.0
# The installer trusts whom pip trusts, as it must behind a company's proxy.
RUN certificates=$(/opt/tflite-gate/bin/pip config list | grep -m 1 '\.cert=' | cut -d "'" -f 2) \
    && env ${certificates:+SSL_CERT_FILE="$certificates"} \
        /opt/tflite-gate/bin/python -c 'import asyncio, sys, rattler; \
packages = asyncio.run(rattler.solve(sys.argv[1:2], sys.argv[2:], virtual_packages=rattler.VirtualPackage.detect())); \
asyncio.run(rattler.install(packages, "/opt/lavapipe", show_progress=False))' \
        "${CONDA_CHANNEL}" "mesa-lavapipe==${LAVAPIPE_VERSION}" libvulkan-loader=1.4 \
    && rm -r /opt/lavapipe/bin /opt/lavapipe/include \
    && chmod -R a+rX /opt/lavapipe

# The emulator's firmware and the runner of `--device local` are built here, so that the image needs neither the
# compiler nor a network.
FROM runtimes AS built
ARG ZIGLANG_VERSION=0.17.1
RUN /opt/tflite-gate/bin/pip install --no-cache-dir --only-binary :all: "ziglang==${ZIGLANG_VERSION}"
COPY src/tflite_gate /opt/tflite-gate/lib/python3.11/site-packages/tflite_gate
RUN /opt/tflite-gate/bin/python -c 'from tflite_gate.runners.micro.image import build_firmware; build_firmware()' \
    && /opt/tflite-gate/bin/python -c 'from tflite_gate.runners.native.binaries import build_runner, default_library; \
build_runner("linux", "x86_64"); default_library("linux", "x86_64")' \
    && chmod -R a+rX "${TFLITE_GATE_CACHE}"

FROM runtimes
COPY --from=gpu /opt/lavapipe /opt/lavapipe
ENV VK_DRIVER_FILES=/opt/lavapipe/share/vulkan/icd.d/lvp_icd.x86_64.json
COPY --from=built /opt/tflite-gate/cache /opt/tflite-gate/cache
COPY src/tflite_gate /opt/tflite-gate/lib/python3.11/site-packages/tflite_gate
RUN printf '#!/opt/tflite-gate/bin/python\nfrom tflite_gate.cli import main\nraise SystemExit(main())\n' \
        > /usr/local/bin/tflite-gate \
    && chmod -R a+rX /opt/tflite-gate/lib/python3.11/site-packages/tflite_gate \
    && chmod a+rx /usr/local/bin/tflite-gate \
    && /opt/tflite-gate/bin/python -m compileall -q /opt/tflite-gate/lib/python3.11/site-packages/tflite_gate \
    && tflite-gate --version

# Any user may run it, even one with no name and no home.
RUN install --directory --mode 1777 /opt/tflite-gate/home /opt/tflite-gate/cache
ENV HOME=/opt/tflite-gate/home TFLITE_GATE_IMAGE_LEGACY_PYTHON=/opt/tflite-runtime/bin/python
CMD ["tflite-gate", "--help"]
