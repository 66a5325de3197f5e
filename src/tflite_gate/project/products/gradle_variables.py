"""The values that a Gradle script can name: its own, its parents', properties, version catalogs and buildSrc's."""

from __future__ import annotations

import os

from tflite_gate.core.records import Record
from tflite_gate.project.products.apps import first_file
from tflite_gate.project.products.facts import PARSING, STEP
from tflite_gate.project.products.gradle_script import (
    UNRESOLVED,
    Name,
    Value,
    arguments,
    is_string,
    named,
    split_list,
    statements,
    tokenize,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Sources
    from tflite_gate.project.products.gradle_script import Statement

SCRIPTS = ("build.gradle", "build.gradle.kts")
_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_DECLARING = ("def", "val", "var", "String")
# These lead to a value, or convert it, without being part of its name.
_ACCESSORS = frozenset((
    "rootProject", "project", "ext", "extra", "properties", "property", "findProperty", "providers", "gradleProperty",
    "get", "getProperty", "toString", "asProvider", "gradle", "",
))  # fmt: skip
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
_DEEPEST = 16


class Definition(Record):
    tokens: list[str]
    path: str
    line: int


_Definitions = dict[Name, dict[Name, Definition]]  # by the last part of the name, and then by all of it


class Build:
    """One Gradle build, found from any of its scripts. Each file is read only when something needs it."""

    def __init__(self, script: str, sources: Sources) -> None:
        self.sources = sources
        self.root = self._find_root(os.path.dirname(os.path.abspath(script)))
        self._statements: dict[str, list[Statement]] = {}
        self._applied: dict[str, list[str]] = {}
        self._definitions: dict[str, _Definitions] = {}
        self._values: dict[tuple[Name, str, int], list[Value]] = {}
        self._catalogs: dict[str, dict[Name, list[Value]] | None] = {}

    def _find_root(self, start: str) -> str:
        """Returns the nearest folder with a settings script, or else the highest with a build script or a catalog."""
        folder = root = start
        for _ in range(4):
            if first_file(self.sources, folder, *_SETTINGS):
                return folder
            if first_file(self.sources, folder, *SCRIPTS, "gradle.properties", "gradle/libs.versions.toml"):
                root = folder
            if os.path.exists(os.path.join(folder, ".git")):
                break
            folder = os.path.dirname(folder)
        return root

    def script_in(self, folder: str) -> str | None:
        return first_file(self.sources, folder, *SCRIPTS)

    def statements(self, path: str) -> list[Statement]:
        if path not in self._statements:
            self._statements[path] = statements(path, self.sources)
        return self._statements[path]

    def _settings_about(self, word: str) -> list[Statement]:
        path = first_file(self.sources, self.root, *_SETTINGS)
        found = self.statements(path) if path and self.mentions(path, word) else []
        self.sources.spend(len(found), path or self.root)
        return found

    def mentions(self, path: str, *words: str) -> bool:
        """Tells whether a script is worth splitting into statements, which takes far longer."""
        self.sources.spend_on_search(len(text := self.sources.text(path) or ""), path)
        return any(word in text for word in words)

    def folders(self, script: str) -> list[str]:
        """Returns the script's folder, and those above it up to the root."""
        found = [os.path.dirname(os.path.abspath(script))]
        while found[-1].startswith(self.root + os.sep):
            found.append(os.path.dirname(found[-1]))
        return found if self.root in found else [found[0], self.root]

    def with_applied(self, script: str) -> list[str]:
        """Returns a script and those that it takes in with `apply from`."""
        if script in self._applied:
            return self._applied[script]
        found = self._applied[script] = [script]
        for path in found:
            for statement in self.statements(path) if self.mentions(path, "from") else ():
                if statement.tokens[:1] == ["apply"] and (source := named(arguments(statement.tokens)).get("from")):
                    applied = self.file(source, os.path.dirname(script))
                    found += [applied] if applied not in found and self.sources.text(applied) else []
        return found

    def file(self, tokens: list[str], folder: str) -> str:
        """Returns the path that an expression such as `"$rootDir/a.gradle"` or `file("a.gradle")` names."""
        text = next((token[1:] for token in tokens if is_string(token)), "")
        variable, _, rest = text.partition("/") if text.startswith("$") else (" ".join(tokens[:4]), "", text)
        is_from_root = any(name in variable for name in ("rootDir", "rootProject", "settingsDir"))
        return os.path.normpath(os.path.join(self.root if is_from_root else folder, rest.lstrip("/")))

    def module(self, name: str) -> str | None:
        """Returns the script of the project `:libs:ml`."""
        name = name.strip(":")
        for tokens in (statement.tokens for statement in self._settings_about("projectDir")):
            if tokens[:5] == ["project", "(", f'":{name}', ")", ".projectDir"]:
                return self.script_in(self.file(tokens[6:], self.root))
        return self.script_in(os.path.join(self.root, *name.split(":")))

    def values(self, tokens: list[str], script: str, path: str, line: int, depth: int = 0) -> list[Value]:
        """Evaluates an expression that `script` sees. A list or a bundle gives several values."""
        if not tokens or depth > _DEEPEST:
            return []
        self.sources.spend(STEP * (1 + len(tokens)), path)
        if tokens[0] in ("[", "(", "listOf", "arrayOf", "setOf"):
            items = arguments(["", *tokens] if tokens[0] in "[(" else tokens)
            if "name" not in (entries := named(items)):
                items = list(entries.values()) or items
                return [value for item in items for value in self.values(item, script, path, line, depth + 1)]
            tokens = coordinate(entries)
        if "?" in tokens:  # `a ?: b`, and `has(a) ? a : b`
            at = tokens.index("?")
            choices = split_list(["," if it == ":" else it for it in tokens[at + 1 :]])
            for choice in [tokens[:at], *choices] if len(choices) == 1 else choices:
                found = self.values(choice, script, path, line, depth + 1)
                if found and UNRESOLVED not in found[0].text:
                    return found
        joined = Value("", path, line)
        for term in _terms(tokens):
            self.sources.spend(STEP + len(joined.text) + len(term[0]), path)
            if is_string(term[0]):
                joined.text += term[0][1:]
                continue
            if (key := (_name(term), script, depth)) not in self._values:
                self._values[key] = self._look_up(*key)
            found = self._values[key]
            self.sources.spend(sum(STEP + len(it.text) for it in found), path)
            if len(found) > 1:
                return found
            last = found[0] if found else joined.replace(text=UNRESOLVED + ".".join(_name(term)))
            joined = last.replace(text=joined.text + last.text)
        return [joined]

    def _look_up(self, name: Name, script: str, depth: int) -> list[Value]:
        if not name:
            return []
        if len(name) > 1 and (catalog := self._catalog(name[0])) is not None:
            return catalog.get(name[1:], [])
        for definitions in (scope.get(name[-1:], {}) for scope in self._scopes(script)):
            self.sources.spend(STEP * (1 + len(definitions)), script)
            # A name may be imported from its object, or be written with its package.
            matches = (it for key, it in definitions.items() if key[-len(name) :] == name or _is_tail(key, name))
            if it := definitions.get(name) or next(matches, None):
                return self.values(it.tokens, script, it.path, it.line, depth + 1)
        return []

    def _scopes(self, script: str) -> Iterator[_Definitions]:
        for folder in self.folders(script):
            for path in self.with_applied(own) if (own := self.script_in(folder)) else ():
                yield self._defined_in(path)
            yield self._defined_in(os.path.join(folder, "gradle.properties"))
        if settings := first_file(self.sources, self.root, *_SETTINGS):
            yield self._defined_in(settings)
        if self.script_in(folder := os.path.join(self.root, "buildSrc")):
            for suffix in ("kt", "groovy", "java"):
                yield from map(self._defined_in, self.sources.glob(folder, f"src/main/**/*.{suffix}"))

    def _defined_in(self, path: str) -> _Definitions:
        if path not in self._definitions:
            if path.endswith(".properties"):
                found = _properties(self.sources.script(path))
            else:
                found = (it for statement in self.statements(path) for it in _assignments(statement))
            definitions = self._definitions[path] = {}
            for name, tokens, line in found:
                self.sources.spend(STEP + len(name) + PARSING * len(tokens), path)
                definitions.setdefault(name[-1:], {})[name] = Definition(tokens, path, line)
        return self._definitions[path]

    def _catalog(self, name: str) -> dict[Name, list[Value]] | None:
        if name not in self._catalogs:
            path = os.path.join(self.root, "gradle", f"{name}.versions.toml")
            for statement in self._settings_about("versionCatalogs"):
                if statement.tokens[:1] == ["from"] and name in statement.context:
                    path = self.file(statement.tokens, self.root)
            self._catalogs[name] = None
            if self.sources.text(path):
                from tflite_gate.project.products.gradle_catalog import read_catalog

                self._catalogs[name] = read_catalog(path, self.sources)
        return self._catalogs[name]


def coordinate(entries: dict[str, list[str]]) -> list[str]:
    """Turns the map notation into the expression `group + ":" + name + ":" + version`."""
    group, name, version = (entries.get(key) or ['"'] for key in ("group", "name", "version"))
    return [*group, "+", '":', "+", *name, "+", '":', "+", *version]


def _terms(tokens: list[str]) -> Iterator[list[str]]:
    """Yields the texts and the references that an expression joins, those within its strings too."""
    for term in split_list(["," if token == "+" else token for token in tokens]):
        if not is_string(term[0]):
            yield term
            continue
        text, *interpolations = term[0].split("$")
        yield [text]
        for part in interpolations:
            if part.startswith("{"):
                expression, _, text = part[1:].partition("}")
            else:
                expression = part.removesuffix(part.lstrip(_NAME_CHARACTERS)).split(".+")[0].rstrip(".")
                text = part.removeprefix(expression)
            yield from filter(None, (tokenize(expression), [f'"{text}']))


def _name(tokens: list[str]) -> Name:
    """Returns the same name for `rootProject.ext.versions.tflite` and `versions["tflite"] as String`."""
    tokens = tokens[: tokens.index("as")] if "as" in tokens else tokens
    parts = (part.strip('"!?') for token in tokens if token not in "()[]" for part in token.split("."))
    return tuple(part for part in parts if part not in _ACCESSORS)


def _is_tail(key: Name, name: Name) -> bool:
    return len(key) > 1 and name[-len(key) :] == key


def _assignments(statement: Statement) -> Iterator[tuple[Name, list[str], int]]:
    tokens = statement.tokens
    if "by" in tokens[2:5]:  # val version by extra("2.14.0")
        target, value = tokens[1:2], next(iter(arguments(tokens[tokens.index("by") + 1 :])), [])
    elif tokens and tokens[0].rpartition(".")[2] == "set" and len(pair := arguments(tokens)) == 2:
        target, value = pair
    elif "=" in tokens:
        target, value = tokens[: tokens.index("=")], tokens[tokens.index("=") + 1 :]
        target = target[: target.index(":")] if ":" in target else target
        if "(" in target:
            return
        target = target if "[" in target else target[-1:]
    else:
        return
    if value:
        owners = (block.tokens for block in statement.blocks)
        owner = tuple(it[it.index(kind) + 1] for it in owners for kind in ("object", "class") if kind in it[:-1])
        is_declared = any(word in tokens for word in _DECLARING)
        if is_declared or all(set(block.tokens) <= {"buildscript"} for block in statement.blocks) or _in_ext(statement):
            yield from _entries(owner + _name(target), value, statement.line)


def _in_ext(statement: Statement) -> bool:
    return not {"ext", "extra"}.isdisjoint([*statement.context, *statement.tokens[0].split(".")])


def _entries(name: Name, value: list[str], line: int) -> Iterator[tuple[Name, list[str], int]]:
    """Yields a variable, and each entry of a map under a name of its own."""
    yield name, value, line
    if value[:1] in (["["], ["mapOf"]) and len(name) < _DEEPEST:
        for key, entry in named(arguments(["", *value] if value[0] == "[" else value)).items():
            yield from _entries((*name, *key.split(".")), entry, line)


def _properties(text: str) -> Iterator[tuple[Name, list[str], int]]:
    for number, line in enumerate(text.split("\n"), 1):
        name, is_set, value = line.partition("=" if "=" in line else ":")
        if is_set and not line.lstrip().startswith(("#", "!")):
            yield _name([name.strip()]), ['"' + value.strip()], number
