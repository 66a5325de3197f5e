"""Reads an Android module's runtime from its Gradle script, and from the modules that it depends on."""

from __future__ import annotations

import os

from tflite_gate.project.products.apps import Dependency, products
from tflite_gate.project.products.facts import STEP, at_most
from tflite_gate.project.products.gradle_script import UNRESOLVED, arguments, is_string, named
from tflite_gate.project.products.gradle_variables import Build, coordinate
from tflite_gate.project.products.locks import locked
from tflite_gate.targets.libraries import MAVEN_GROUPS, find_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Product, Sources
    from tflite_gate.project.products.gradle_script import Statement, Value

    _Declared = list[tuple[str, Dependency]]

_SHIPPING = ("implementation", "api", "runtimeonly", "compile")
_EVERY_VARIANT = ""
_SHARING_BLOCKS = (["allprojects"], ["subprojects"])
_FORCING = ("force", "setForcedModules", "forcedModules")
_RUNTIME_WORDS = {"org.tensorflow", "tensorflow-lite", "com.google.ai.edge.litert", "litert"}


def read(path: str, sources: Sources) -> list[Product]:
    return android_products(path, sources, [])


def artifacts(path: str, sources: Sources) -> list[Dependency]:
    return [dependency for _, dependency in _declared(Build(path, sources), path, {})]


def android_products(path: str, sources: Sources, brought: list[Dependency]) -> list[Product]:
    """Returns a product for each flavour that has libraries of its own. `brought` are those of plug-ins."""
    build, path = Build(path, sources), os.path.abspath(path)
    declared = [*_declared(build, path, {}), *((_EVERY_VARIANT, it) for it in brought)]
    if not declared:
        return []
    declared += at_most(((_EVERY_VARIANT, it) for it in _forced(build, path)), "forced versions", path)
    flavours = dict.fromkeys(flavour for flavour, _ in declared if flavour != "debug")
    binds_models = build.mentions(path, "mlModelBinding true", "mlModelBinding = true")
    found: list[Product] = []
    for flavour in [it for it in flavours if it] or [_EVERY_VARIANT if flavours else "debug"]:
        linked = [it for variant, it in declared if variant in (_EVERY_VARIANT, flavour)]
        sources.spend(STEP * STEP * len(linked), path)
        linked = [locked(it, sources, os.path.dirname(path), "gradle.lockfile") for it in linked]
        own = products("android", linked, binds_models)
        found += (it for it in own if it not in found)
    return found


def _declared(build: Build, script: str, known: dict[str, _Declared]) -> _Declared:
    """Returns the runtime libraries of a module, each with its flavour. Many paths may lead to one module."""
    if script not in known:
        known[script] = []  # for a cycle, which Gradle refuses
        found: dict[tuple[str, Dependency], None] = {}
        for it in _declarations(build, script, known):
            build.sources.spend(STEP, script)
            found[it] = None
        known[script] = at_most(found, "runtime libraries", script)
    return known[script]


def _declarations(build: Build, script: str, known: dict[str, _Declared]) -> Iterator[tuple[str, Dependency]]:
    for path, statement in _statements(build, script, "mplementation"):
        configuration, *rest = statement.tokens
        if configuration.rpartition(".")[2] == "add" and rest[3:]:  # add("implementation", ...)
            configuration, rest = rest[1], [rest[0], *rest[3:]]
        if (flavour := _flavour(configuration.lstrip('"'), statement)) is None:
            continue
        items = arguments([configuration, *rest])
        if "name" in (entries := named(items)):
            items = [coordinate(entries)]
        for item in items:
            if not (module := _module(build, item)):
                yield from ((flavour, it) for it in _libraries(build, item, script, path, statement))
            else:
                yield from ((flavour or own, it) for own, it in _declared(build, module, known))


def _statements(build: Build, script: str, topic: str) -> Iterator[tuple[str, Statement]]:
    """Yields a module's own statements, and what parents that mention the topic apply to all their projects."""
    for path in build.with_applied(script):
        yield from ((path, it) for it in build.statements(path) if it.tokens)
    for parent in filter(None, map(build.script_in, build.folders(script)[1:])):
        for path in build.with_applied(parent):
            for it in build.statements(path) if build.mentions(path, topic) else ():
                if it.tokens and it.blocks and it.blocks[0].tokens[:1] in _SHARING_BLOCKS:
                    yield path, it


def _flavour(configuration: str, statement: Statement) -> str | None:
    """Returns `free` for `freeImplementation`, and None for what is no configuration, or does not ship."""
    if not configuration.lower().endswith(_SHIPPING):
        return None
    context = [*statement.context, *configuration.split(".")]
    if "dependencies" not in context or any(name.startswith("test") or "Test" in name for name in context):
        return None
    suffix = next(it for it in _SHIPPING if configuration.lower().endswith(it))
    return context[-1][: -len(suffix)].removesuffix("Release").removeprefix("release")


def _module(build: Build, item: list[str]) -> str | None:
    """Returns the script of `project(":ml")` or `projects.ml`."""
    if item[0] == "project" and (items := arguments(item)):
        return build.module(named(items).get("path", items[0])[0].lstrip('"'))
    if item[0].startswith("projects."):
        name = item[0].removeprefix("projects.").replace(".", ":")
        spellings = ("".join(gap + it.lower() if it.isupper() else it for it in name) for gap in "-_")
        return build.module(name) or next(filter(None, map(build.module, spellings)), None)
    return None


def _libraries(build: Build, item: list[str], script: str, path: str, statement: Statement) -> Iterator[Dependency]:
    if item[0] in ("files", "fileTree"):
        yield from _archives(build, item, script, path, statement.line)
        return
    if item[0] in ("platform", "enforcedPlatform", "kotlin") or _is_foreign(item[0]):
        return
    for value in build.values(item, script, path, statement.line):
        build.sources.spend(STEP + len(value.text), path)
        if value.text.startswith(":"):  # name: "tensorflow-lite", ext: "aar"
            yield from _archive(value.text.strip(":"), path, statement.line)
        elif dependency := _dependency(value):
            yield from _configured(build, dependency, script, path, statement)


def _is_foreign(token: str) -> bool:
    """Tells that a coordinate is of another group, which saves looking for its version."""
    group, colon, _ = token[1:].partition(":")
    return is_string(token) and bool(colon) and "$" not in group and group not in ("", *MAVEN_GROUPS)


def _dependency(value: Value) -> Dependency | None:
    group, artifact, version, *_ = *value.text.partition("@")[0].split(":"), "", ""
    if not find_library(name := f"{group}:{artifact}"):
        return None
    return _with_version(Dependency(name, "", value.path, value.line), version)


def _with_version(dependency: Dependency, text: str) -> Dependency:
    version, is_strict, preferred = text.partition("!!")
    _, is_unresolved, variable = text.partition(UNRESOLVED)
    if is_unresolved:
        return dependency.replace(unknown=f"takes its version from `{variable}`, which no build file sets")
    unknown = "" if version else "has no version of its own"
    return dependency.replace(version=preferred or version, is_forced=bool(is_strict), unknown=unknown)


def _configured(build: Build, found: Dependency, script: str, path: str, statement: Statement) -> Iterator[Dependency]:
    """Applies the block after a dependency: `version { strictly ... }`, `force = true` and `exclude`."""
    for inner in [*statement.body, *(it for outer in statement.body for it in outer.body)]:
        build.sources.spend(STEP * (1 + len(inner.tokens)), path)
        word, items = "".join(inner.tokens[:1]), arguments(inner.tokens)
        if word in ("strictly", "require", "prefer") and items:
            for value in build.values(items[0], script, path, inner.line):
                is_forced = found.is_forced or word == "strictly"
                found = _with_version(found, value.text).replace(path=value.path, line=value.line, is_forced=is_forced)
        elif word in ("force", "isForce") and "true" in inner.tokens:
            found = found.replace(is_forced=True)
        elif found.library.role == "support" and _cuts_off_runtime(word, inner):
            return
    build.sources.spend(STEP * len(context := statement.context), path)
    yield found.replace(is_constraint="constraints" in context)


def _cuts_off_runtime(word: str, statement: Statement) -> bool:
    if word in ("transitive", "isTransitive"):
        return "false" in statement.tokens
    excluded = [token[1:] for token in statement.tokens if is_string(token)]
    return word == "exclude" and set(excluded) <= _RUNTIME_WORDS


def _archives(build: Build, item: list[str], script: str, path: str, line: int) -> Iterator[Dependency]:
    names = [token[1:] for token in item if is_string(token)]
    if item[0] == "fileTree" and "*.aar" in names:
        folder = next((it for it in names if it not in ("dir", "include") and "*" not in it), "")
        names = build.sources.glob(os.path.join(os.path.dirname(script), folder), "*.aar")
    for name in names:
        yield from _archive(os.path.basename(name).removesuffix(".aar"), path, line)


def _archive(name: str, path: str, line: int) -> Iterator[Dependency]:
    """Yields the library that a local archive is a build of, going by its name."""
    artifact = name.rstrip("0123456789.").rstrip("-")
    for library in (f"{group}:{artifact}" for group in MAVEN_GROUPS):
        if find_library(library):
            version = name[len(artifact) + 1 :]
            yield Dependency(library, version, path, line, "" if version else "is a local archive with no version")


def _forced(build: Build, script: str) -> Iterator[Dependency]:
    """Yields the versions that a resolution strategy imposes."""
    for path, statement in _statements(build, script, "resolutionStrategy"):
        tokens, word = statement.tokens, statement.tokens[0].rpartition(".")[2]
        if word in _FORCING:
            items = arguments([token for token in tokens if token != "="])
        elif word == "substitute":
            items = [[token] for token in tokens if is_string(token) and _names_library(token)][1:2]
        elif word in ("useVersion", "useTarget") and _is_about_runtime(statement.context):
            items = arguments(tokens)
            items = [['"org.tensorflow:tensorflow-lite:', "+", *it] for it in items] if word == "useVersion" else items
        else:
            continue
        for value in (value for item in items for value in build.values(item, script, path, statement.line)):
            if found := _dependency(value):
                yield found.replace(is_forced=True, is_constraint=word not in ("substitute", "useTarget"))


def _names_library(token: str) -> bool:
    return find_library(":".join(token[1:].split(":")[:2])) is not None


def _is_about_runtime(context: list[str]) -> bool:
    """Tells whether the condition around a rule picks TFLite's group or the runtime, and no other of its artifacts."""
    artifacts = [name for name in context if name.startswith("tensorflow-lite")]
    return "tensorflow-lite" in artifacts or ("tensorflow" in context and not artifacts)
