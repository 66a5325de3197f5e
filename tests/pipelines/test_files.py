"""The pipeline files that ship, and those that `init` writes."""

import re
import subprocess
import sys
from pathlib import Path

import yaml

from support.needs import REPOSITORY, need_module, need_tool

PACKAGE = REPOSITORY / "src/tflite_gate"
WORKFLOWS = [*PACKAGE.glob("ci/github-*"), *REPOSITORY.glob(".github/workflows/*")]


def test_the_generated_files_are_current():
    done = subprocess.run(
        [need_tool("make"), "--silent", "--always-make", "copies", f"OUT={Path.cwd()}/"], cwd=REPOSITORY
    )
    made = {path.relative_to(Path.cwd()): path.read_text() for path in Path.cwd().rglob("*") if path.is_file()}
    assert (done.returncode, len(made)) == (0, 2)
    assert made == {name: (REPOSITORY / name).read_text() for name in made}, "run `make copies`"


def test_the_image_has_the_runtimes_that_the_tests_hold_the_gate_to():
    pinned = dict(re.findall(r"ARG (\w+)_VERSION=(.+)", (REPOSITORY / "ci/Dockerfile").read_text()))
    project = (REPOSITORY / "pyproject.toml").read_text()
    assert f'"ai-edge-litert=={pinned["LITERT"]}"' in project
    assert f'"tflite-micro=={pinned["TFLITE_MICRO"]};' in project
    script = (REPOSITORY / ".ci/run").read_text()
    assert f"tflite-runtime=={pinned['TFLITE_RUNTIME']} " in script
    assert f"mesa-lavapipe=={pinned['LAVAPIPE']} " in script


def validate(schema, *files):
    need_module("check_jsonschema")
    subprocess.run([sys.executable, "-m", "check_jsonschema", f"--builtin-schema=vendor.{schema}", *files], check=True)


def test_the_schemas_accept_githubs_files_and_the_compose_file():
    validate("github-actions", REPOSITORY / "action.yml")
    validate("github-workflows", *WORKFLOWS)
    validate("compose-spec", REPOSITORY / "ci/compose.yaml")


def test_the_schema_accepts_the_component_once_its_inputs_are_filled_in():
    header, body = (REPOSITORY / "gitlab-ci-template.yml").read_text().split("\n---\n")
    inputs = yaml.safe_load(header)["spec"]["inputs"]
    assert set(re.findall(r"\$\[\[ inputs\.(\S+) ]]", body)) == set(inputs)
    for name, spec in inputs.items():
        value = spec["default"]
        body = body.replace(f"$[[ inputs.{name} ]]", str(value).lower() if isinstance(value, bool) else str(value))
    Path("header.yml").write_text(header)
    Path("body.yml").write_text(body)
    validate("gitlab-ci", "--data-transform=gitlab-ci", "header.yml", "body.yml", PACKAGE / "ci/gitlab.yml")


def test_the_component_has_no_input_where_gitlab_would_leave_it():
    """GitLab parses first, and fills in plain strings only. gitlab-ci-local fills in the text, and so accepts more."""
    events = yaml.parse((REPOSITORY / "gitlab-ci-template.yml").read_text())
    assert [event.tag for event in events if getattr(event, "tag", None)] == []


def test_zizmor_finds_nothing():
    zizmor = Path(sys.executable).with_name("zizmor")
    subprocess.run([zizmor, "--offline", "--strict-collection", REPOSITORY / "action.yml", *WORKFLOWS], check=True)
