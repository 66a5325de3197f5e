"""Reads a React Native app's runtimes from package.json and its lock file, without the cost of importing `json`."""

from __future__ import annotations

import os

from tflite_gate.core.text import line_of
from tflite_gate.project.products.apps import Dependency
from tflite_gate.project.products.locks import locked
from tflite_gate.project.products.plugins import Plugins
from tflite_gate.targets.libraries import REACT_NATIVE_PLUGINS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Product, Sources

# A later one overrides an earlier one. React Native links the plug-ins of devDependencies too.
_SECTIONS = ("devDependencies", "optionalDependencies", "dependencies")
_LOCKS = ("package-lock.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock")


def read(path: str, sources: Sources) -> list[Product]:
    folder, text = os.path.dirname(path), sources.script(path)
    declared = {name: (version, at) for section in _SECTIONS for name, version, at in _plugins(text, section)}
    for section in ("overrides", "resolutions"):
        declared |= {name: (version, at) for name, version, at in _plugins(text, section) if name in declared}
    plugins = Plugins(folder, sources)
    for name, (version, position) in declared.items():
        plugin = Dependency(name, version, path, line_of(text, position))
        if ":" in version or "/" in version:
            plugins.add_copy(plugin, version[5:] if version.startswith(("file:", "link:")) else None)
        else:
            plugins.add_published(locked(plugin, sources, folder, *_LOCKS))
    return plugins.products(assumed=("android", "ios"))  # Expo makes both projects when it builds


def _plugins(text: str, section: str) -> Iterator[tuple[str, str, int]]:
    """Yields the plug-ins in a top-level object of strings, each with its value and its position."""
    before, *occurrences = text.split(key := f'"{section}"')
    start, depth = 0, 0
    for after in occurrences:
        start, depth = start + len(before) + len(key), depth + before.count("{") - before.count("}")
        head, _, body = (before := after).partition("{")
        if head.strip() == ":" and depth == 1:
            strings = body.partition("}")[0].split('"')[1::2]
            members = dict(zip(strings[::2], strings[1::2], strict=False))
            yield from (
                (it, members[it], start + after.find(f'"{it}"')) for it in members if it in REACT_NATIVE_PLUGINS
            )
