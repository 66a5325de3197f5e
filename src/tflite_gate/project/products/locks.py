"""Finds one package's version in a lock file, without parsing the rest."""

from __future__ import annotations

import os

from tflite_gate.core.text import line_of
from tflite_gate.project.products.apps import Dependency

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from tflite_gate.project.products.facts import Sources

_TOML = (('\nname = "NAME"\n', "version"),)
_JSON = (('"NAME": {', '"version"'), ('"NAME":{', '"version"'))
# The ways in which a package's entry starts, each with the word that then stands before its version.
_ENTRIES = {
    "gradle.lockfile": (("\nNAME:", ""),),
    "pubspec.lock": (("\n  NAME:\n", "\n    version:"),),
    "Podfile.lock": (("\n  - NAME (", ""), ("\n  - NAME/", "(")),
    "package-lock.json": (('"node_modules/NAME":', '"version"'), *_JSON),
    "yarn.lock": (("\nNAME@", "\n  version"), ('\n"NAME@', "\n  version")),
    "pnpm-lock.yaml": (("\n  NAME@", ""), ("\n  /NAME@", "")),
    "bun.lock": (('["NAME@', ""),),
    "poetry.lock": _TOML,
    "uv.lock": _TOML,
    "pdm.lock": _TOML,
    "Pipfile.lock": _JSON,
}
_VERSION_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789.+-"
_WORKSPACE_DEPTH = 2


def locked(dependency: Dependency, sources: Sources, folder: str, *lock_names: str) -> Dependency:
    """Gives a range the version of the first of these lock files that is in the folder, or in a workspace above it."""
    if dependency.is_exact:
        return dependency
    for _ in range(1 + _WORKSPACE_DEPTH):
        for name in lock_names:
            if text := sources.text(path := os.path.join(folder, name)):
                sources.spend_on_search(len(text), path)
                version, position = _find(text, dependency.name, name)
                is_allowed = dependency.allows(version)  # it is not, once the build file's pin is changed
                found = dependency.replace(version=version, path=path, line=line_of(text, position), unknown="")
                return found if is_allowed else dependency
        if os.path.exists(os.path.join(folder, ".git")):
            break
        folder = os.path.dirname(folder)
    return dependency


def indirect(names: Iterable[str], sources: Sources, path: str) -> list[Dependency]:
    """Returns those of these packages that a lock file lists, which it does too if another package brings them."""
    text = sources.text(path) or ""
    found = ((name, *_find(text, name, os.path.basename(path))) for name in names)
    return [Dependency(name, version, path, line_of(text, position)) for name, version, position in found if version]


def _find(text: str, package: str, lock_name: str) -> tuple[str, int]:
    for entry, label in _ENTRIES[lock_name]:
        if (start := text.find(entry := entry.replace("NAME", package))) < 0:
            continue
        if (start := text.find(label, start + len(entry))) >= 0:
            start += len(label)
            rest = text[start : start + 80].lstrip(' :="')
            return rest.removesuffix(rest.lstrip(_VERSION_CHARACTERS)), start
    return "", 0
