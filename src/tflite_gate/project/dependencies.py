"""The files that a model's verdict rests on."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tflite_gate.core.records import Record
from tflite_gate.model.files import is_c_source
from tflite_gate.project.layout import model_folder
from tflite_gate.project.selection import Job
from tflite_gate.project.settings import NamedPath, Settings, UserFunction
from tflite_gate.project.trees import included_names


def needs(job: Job) -> Iterator[str]:
    """Files, folders and globs. Some do not exist: a file that was deleted is a change too."""
    model = os.path.abspath(job.path)
    yield model_folder(job.project, model)
    if is_c_source(model) and not job.settings.source:
        yield os.path.join(os.path.dirname(model), "*.tflite")  # what the array may have been made from
    yield from _reachable(named_paths(job), _includes)
    for named in _named(job.settings):
        if isinstance(named, UserFunction):
            yield from _user_code(named)


def named_paths(job: Job) -> list[str]:
    """Those that must exist: the model, and what its settings name."""
    named = _named(_without_outputs(job.settings))
    return [os.path.abspath(job.path), *(path for path in named if isinstance(path, str))]


def _without_outputs(settings: Settings) -> Settings:
    """Artifacts are written, not read, and another Python is part of the machine."""
    return settings.replace(artifacts=None, runtime_python={})


def _named(value: object) -> Iterator[str | UserFunction]:
    if isinstance(value, (NamedPath, UserFunction)):
        yield value
    elif isinstance(value, (Record, dict)):
        yield from _named(tuple((value if isinstance(value, dict) else value.as_dict()).values()))
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from _named(item)


def _reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found, pending = set(), list(starts)
    while pending:
        if (path := os.path.normpath(pending.pop())) not in found:
            found.add(path)
            with suppress(OSError, SyntaxError, ValueError):  # the run will say what is wrong with it
                pending += neighbours(path)
    return found


def _includes(path: str) -> list[str]:
    names = included_names(Path(path).read_bytes()) if is_c_source(path) else []
    return [os.path.join(os.path.dirname(path), name) for name in names]


def _user_code(function: UserFunction) -> set[str]:
    """Its module, and those of the project that it imports, directly or not."""
    folder, module = function.place
    return _reachable(_module_files(folder, module), lambda path: _imports(path, folder))


def _imports(path: str, folder: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(Path(path).read_bytes())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(folder, alias.name)
        elif isinstance(node, ast.ImportFrom):
            start = os.path.join(path, *[os.pardir] * node.level) if node.level else folder
            for alias in node.names:
                yield from _module_files(start, ".".join(filter(None, (node.module, alias.name.strip("*")))))


def _module_files(folder: str, module: str) -> Iterator[str]:
    for part in filter(None, module.split(".")):
        folder = os.path.join(folder, part)
        yield from (f"{folder}.py", os.path.join(folder, "__init__.py"))
