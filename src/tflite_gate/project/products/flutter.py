"""Reads a Flutter app's runtimes from pubspec.yaml and pubspec.lock.

Only the lines of the plug-ins are parsed, because composing a whole pubspec takes longer than checking a model.
"""

from __future__ import annotations

import os

from tflite_gate.core.paths import display_path
from tflite_gate.project.document import MappingNode, ScalarNode, compose
from tflite_gate.project.products.apps import Dependency
from tflite_gate.project.products.facts import PARSING_YAML
from tflite_gate.project.products.locks import indirect, locked
from tflite_gate.project.products.plugins import Plugins
from tflite_gate.targets.libraries import FLUTTER_PLUGINS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.document import Node
    from tflite_gate.project.products.facts import Product, Sources

# A later one overrides an earlier one. Flutter links the plug-ins of dev_dependencies too.
_SECTIONS = ("dev_dependencies", "dependencies", "dependency_overrides")


def read(path: str, sources: Sources) -> list[Product]:
    folder = os.path.dirname(path)
    text = "\n".join(_plugin_lines(sources.script(path)))
    sources.spend(PARSING_YAML * len(text), path)
    sections = _entries(compose(text.encode(), display_path(path)))
    entries = (entry for section in _SECTIONS for entry in _entries(sections.get(section)).items())
    declared = {name: node for name, node in entries if name in FLUTTER_PLUGINS}
    plugins = Plugins(folder, sources)
    for name, node in declared.items():
        fields = _entries(node)
        version = fields.get("version", node).value
        plugin = Dependency(name, version if isinstance(version, str) else "", path, node.start_mark.line + 1)
        if "path" in fields or "git" in fields:
            plugins.add_copy(plugin, copy.value if isinstance(copy := fields.get("path"), ScalarNode) else None)
        else:
            plugins.add_published(locked(plugin, sources, folder, "pubspec.lock"))
    if not declared:
        for plugin in indirect(FLUTTER_PLUGINS, sources, os.path.join(folder, "pubspec.lock")):
            plugins.add_published(plugin)
    return plugins.products(assumed=("android",))


def _plugin_lines(text: str) -> Iterator[str]:
    """Yields the heads of the sections and the entries of plug-ins. Other lines are empty, which keeps the numbers."""
    in_section, entry_indent = False, None
    for line in text.replace("\t", " ").split("\n"):
        code = "" if line.lstrip().startswith("#") else line.partition(" #")[0].rstrip()
        key, indent = code.partition(":")[0].strip(" '\""), len(code) - len(code.lstrip())
        if code and not indent:
            in_section, entry_indent = key in _SECTIONS, 0 if "{" in code else None
        elif code and (entry_indent is None or indent <= entry_indent):
            entry_indent = indent if key in FLUTTER_PLUGINS else None
        yield code if (in_section and (not indent or entry_indent is not None)) or code == "}" else ""


def _entries(node: Node | None) -> dict[str, Node]:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, ScalarNode)}
