"""The inputs of the GitHub action and of the GitLab component, as their own files describe them."""

import json
from pathlib import Path
from typing import Any

import yaml

from manual.tables import table

_REPOSITORY = Path(__file__).parents[2]


def input_tables() -> str:
    action, component = (
        next(yaml.safe_load_all((_REPOSITORY / name).read_bytes()))
        for name in ("action.yml", "templates/tflite-gate.yml")
    )
    return "\n".join(
        ["### The action\n", _inputs(action["inputs"]), "### The component\n", _inputs(component["spec"]["inputs"])]
    )


def _inputs(inputs: dict[str, dict[str, Any]]) -> str:
    rows = [(f"`{name}`", _default(it["default"]), it["description"]) for name, it in inputs.items()]
    return table(("Input", "Default", "Meaning"), rows)


def _default(value: object) -> str:
    written = value if isinstance(value, str) else json.dumps(value)
    return written and f"`{written}`"
