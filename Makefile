PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
TOOLS := .venv-tools

.PHONY: demo test test-exhaustive test-pipelines fuzz lint docs copies

demo: $(VENV)/sim.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/dev.installed
	$(BIN)/python -m pytest -n auto --dist worksteal -m 'not exhaustive'

# The long sweeps, of which `make test` runs a sample, and the tests that cross-compile or install for long.
test-exhaustive: $(VENV)/dev.installed
	$(BIN)/python -m pytest -n auto --dist worksteal -m exhaustive

# Linux only, as root, with buildah, mmdebstrap and rsync: see docs/architecture.md.
test-pipelines: $(VENV)/dev.installed $(TOOLS)/installed
	PATH="$(CURDIR)/$(TOOLS)/bin:$$PATH" $(BIN)/python -m pytest tests/pipelines/end_to_end

# Linux or macOS: see docs/limits.md.
fuzz: $(VENV)/dev.installed $(VENV)/fuzz.installed
	PYTHONPATH=scripts:tests $(BIN)/python -m fuzz

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/lint-imports

docs: $(VENV)/sim.installed
	$(BIN)/tflite-gate rules --format markdown > docs/rules.md
	PYTHONPATH=scripts $(BIN)/python -m manual

# Docker and GitLab users fetch these two by their paths, and GitLab follows no links.
copies: $(OUT)ci/Dockerfile $(OUT)gitlab-ci-template.yml

$(OUT)ci/Dockerfile: src/tflite_gate/ci/Dockerfile
$(OUT)gitlab-ci-template.yml: templates/tflite-gate.yml
$(OUT)ci/Dockerfile $(OUT)gitlab-ci-template.yml:
	mkdir -p "$(@D)"
	{ echo '# `make copies` generates this file from $<. Edit that one.'; cat $<; } > "$@"

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip

$(VENV)/%.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(TOOLS)/installed:
	@command -v micromamba > /dev/null || { echo "act and actionlint come from conda-forge: install micromamba" >&2; exit 2; }
	rm -rf $(TOOLS)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(TOOLS)" --override-channels --channel conda-forge \
		act=0.2.87 actionlint=1.7 shellcheck nodejs=22
	PATH="$(CURDIR)/$(TOOLS)/bin:$$PATH" npm install --global --prefix $(TOOLS) gitlab-ci-local@4.75
	touch $@
