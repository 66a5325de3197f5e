"""Reads a Gradle version catalog."""

from __future__ import annotations

from tflite_gate.project.products.gradle_script import UNRESOLVED, Name, Value
from tflite_gate.project.products.toml import strings
from tflite_gate.targets.libraries import MAVEN_GROUPS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Sources

_Fields = dict[Name, Value]


def read_catalog(path: str, sources: Sources) -> dict[Name, list[Value]]:
    """Returns the versions, the bundles and the runtimes' libraries by their accessors, such as `versions.tflite`."""
    tables: dict[str, dict[str, _Fields]] = {"versions": {}, "libraries": {}}
    bundled = []
    for key, content, line in strings("\n".join(_lines_that_matter(sources.script(path))), path, sources):
        if len(key) > 1 and key[0] in tables:
            tables[key[0]].setdefault(key[1], {})[key[2:]] = Value(content, path, line)
        elif len(key) > 1 and key[0] == "bundles":
            bundled.append((key[1], content))

    found: dict[Name, list[Value]] = {}
    for alias, fields in tables["versions"].items():
        found[_accessor(f"versions.{alias}")] = _version(fields, ())
    for alias, fields in tables["libraries"].items():
        parts = [fields[key] for key in ((), ("module",), ("group",), ("name",)) if key in fields]
        if reference := fields.get(("version", "ref")):
            unresolved = [reference.replace(text=UNRESOLVED + reference.text)]
            parts += found.get(_accessor(f"versions.{reference.text}"), unresolved)
        parts += _version(fields, ("version",))
        sources.spend(sum(len(it.text) for it in parts), path)
        found[_accessor(alias)] = [last.replace(text=":".join(it.text for it in parts)) for last in parts[-1:]]
    for bundle, member in bundled:  # a member is one library, and never a bundle
        found.setdefault(_accessor(f"bundles.{bundle}"), []).extend(found.get(_accessor(member), [])[:1])
    return found


def _lines_that_matter(text: str) -> Iterator[str]:
    """Empties the lines of plug-ins and of other groups' libraries, which are most of a catalog."""
    lists_coordinates = False
    for line in text.split("\n"):
        if line.lstrip().startswith("["):
            lists_coordinates = "[libraries]" in line or "[plugins]" in line
        is_entry = lists_coordinates and ("}" in line or ":" in line) and ".version =" not in line
        yield "" if is_entry and not any(group in line for group in MAVEN_GROUPS) else line


def _accessor(alias: str) -> Name:
    return tuple(alias.replace("-", ".").replace("_", ".").split("."))


def _version(fields: _Fields, key: Name) -> list[Value]:
    """Returns the version under a key, if there is one. A strict one ends in `!!`, as it does in a coordinate."""
    plain, preferred, required, strict = (fields.get(key + it) for it in ((), ("prefer",), ("require",), ("strictly",)))
    if version := plain or preferred or strict or required:
        return [version.replace(text=f"{version.text}!!") if strict else version]
    return []
