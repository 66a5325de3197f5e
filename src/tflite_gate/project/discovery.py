"""Finding the models in a folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding, Rule
from tflite_gate.core.paths import relative_path
from tflite_gate.core.units import some
from tflite_gate.model.files import is_c_source, stored_models
from tflite_gate.project.config import Project, find_config
from tflite_gate.project.git import git, split_paths

MODEL_UNLISTED = Rule(
    "model-unlisted",
    "note",
    "The repository holds a model that the config does not list",
    """The commit hook checks every model that changes, but the other tiers take only those under `models:`. A model
    that is missing there merges without ever being run. To forbid that, make this rule an `error` in `defaults`.""",
    "simulation",
)


def is_tflite(path: str) -> bool:
    return path.lower().endswith(".tflite")


def may_be_model(path: str) -> bool:
    return is_tflite(path) or is_c_source(path)


def find_models(folder: str) -> list[str]:
    """The .tflite files below a folder, less those that Git ignores or that installed packages ship."""
    return sorted(os.path.normpath(path) for path in _files(folder) if is_tflite(path) and os.path.isfile(path))


def find_c_arrays(folder: str) -> list[str]:
    """The C sources below a folder that hold a model. This reads every one of them."""
    return sorted(os.path.normpath(path) for path in _files(folder) if is_c_source(path) and _holds_a_model(path))


def unlisted_findings(project: Project, known: Iterable[str]) -> list[Finding]:
    """`known` are the paths that need no entry. A model below another config is that config's matter."""
    if not project.entries:
        return []
    known = set(map(os.path.abspath, known))
    unlisted = [
        relative_path(path)
        for path in find_models(project.root)
        if path not in known
        and not any(entry.matches(project.relative(path)) for entry in project.entries)
        and os.path.dirname(find_config(os.path.dirname(path)) or "") in ("", project.root)
    ]
    fix = "Add it under `models:`, or set `rules: {model-unlisted: ignore}` under `defaults:`."
    return [MODEL_UNLISTED.finding(f"not in the config, and so not run: {some(unlisted)}", fix)] if unlisted else []


def _holds_a_model(path: str) -> bool:
    with suppress(GateError):
        return any(stored.array for stored in stored_models(path))
    return False


def _files(folder: str) -> Iterator[str]:
    try:
        names = split_paths(git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=folder))
    except GateError:
        names = []
    if names:
        yield from (os.path.join(folder, name) for name in set(names) if "/site-packages/" not in name)
        return
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in ("site-packages", "node_modules")]
        yield from (os.path.join(parent, name) for name in files)
