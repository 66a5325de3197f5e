"""Reads a Python app's runtime from requirements.txt, pyproject.toml, a Pipfile or conda's environment.yml."""

from __future__ import annotations

import os

from tflite_gate.project.products.apps import Dependency, products
from tflite_gate.project.products.facts import at_most
from tflite_gate.project.products.locks import locked
from tflite_gate.targets.libraries import RUNTIME_WHEELS, TENSORFLOW_WHEELS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Product, Sources

_LOCKS = {"pyproject.toml": ("uv.lock", "poetry.lock", "pdm.lock"), "Pipfile": ("Pipfile.lock",)}
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789-_."
_UNSHIPPED_EXTRAS = ("dev", "doc", "lint", "test")
_AS_CONVERTER = ", taken for the runtime because no other is listed, though it may be only the converter"


def read(path: str, sources: Sources) -> list[Product]:
    """Returns a product for each interpreter, since an app that lists several runs on each somewhere."""
    every: Iterator[Dependency]
    if locks := _LOCKS.get(os.path.basename(path)):
        every = (locked(it, sources, os.path.dirname(path), *locks) for it in _from_toml(path, sources))
    else:
        every = _from_setup(path, sources) if path.endswith(".py") else _from_lines(path, sources, {path})
    listed = at_most(every, "runtime libraries", path)
    pins = {it.name: it.replace(is_constraint=False) for it in listed if it.is_constraint}
    listed = [it if it.is_exact else pins.get(it.name, it) for it in listed if not it.is_constraint]
    tasks = [it for it in listed if it.library.role != "interpreter"]
    interpreters = [it for it in listed if it not in tasks]
    runtimes = [it for it in interpreters if it.name in RUNTIME_WHEELS]
    groups = [[it, *tasks] for it in runtimes or interpreters] or [tasks]
    found = [product for group in groups for product in products("litert", group)]
    for product in found:
        product.traits["has_xnnpack"] = product.target.replace(value=True)
        if interpreters and not runtimes and (release := product.traits.get("release")):
            release.words += _AS_CONVERTER
    return found


def _from_lines(path: str, sources: Sources, seen: set[str]) -> Iterator[Dependency]:
    """Reads requirements.txt with the files that it takes in. An environment.yml is the same, with `- ` before each."""
    for number, line in enumerate(sources.script(path).split("\n"), 1):
        line = line.replace("\t", " ").partition(" #")[0].strip().removeprefix("- ").lstrip(" '\"")
        if line.startswith(("-r", "-c", "--requirement", "--constraint")):
            name = (line.replace("=", " ").partition(" ")[2] if line[1] == "-" else line[2:]).strip()
            if (other := os.path.normpath(os.path.join(os.path.dirname(path), name))) not in seen:
                for it in _from_lines(other, sources, seen | {other}):
                    yield it.replace(is_constraint=it.is_constraint or line.lstrip("-")[0] == "c")
        elif not line.startswith("#"):
            yield from _requirement(line, path, number)


def _from_setup(path: str, sources: Sources) -> Iterator[Dependency]:
    """Reads a setup.py whose `install_requires` is a list of strings."""
    before, _, after = sources.script(path).partition("install_requires")
    for number, line in enumerate(after.partition("],")[0].partition("]\n")[0].split("\n"), before.count("\n") + 1):
        for string in line.partition("#")[0].replace("'", '"').split('"')[1::2]:
            yield from _requirement(string, path, number)


def _from_toml(path: str, sources: Sources) -> Iterator[Dependency]:
    from tflite_gate.project.products.toml import strings

    for key, text, line in strings(sources.script(path), path, sources):
        is_extra = len(key) == 3 and key[:2] == ("project", "optional-dependencies")
        if key == ("project", "dependencies") or (is_extra and not key[2].startswith(_UNSHIPPED_EXTRAS)):
            yield from _requirement(text, path, line)
        for table in (("tool", "poetry", "dependencies"), ("packages",)):
            name, *field = key[len(table) :] or ("",)
            if key[: len(table)] == table and field in ([], ["version"]):
                yield from _requirement(f"{name} {text}", path, line)
            elif key[: len(table)] == table and field in (["url"], ["file"], ["path"], ["git"]):
                yield from _requirement(f"{name} @ {text}", path, line)


def _requirement(text: str, path: str, line: int) -> Iterator[Dependency]:
    """Yields the runtime that a requirement asks for, if it asks for one."""
    text = text.lower().partition(";")[0].partition(" --")[0].partition("::")[2 if "::" in text else 0]
    if ".whl" in text:
        name, version, *_ = *text.partition(".whl")[0].replace("@", "/").rpartition("/")[2].strip().split("-"), ""
    else:
        version = text.lstrip(_NAME_CHARACTERS)
        name, version = text.removesuffix(version), version.rpartition("]")[2].strip(" ()\\'\"")
        if version.startswith("="):  # conda writes a build after a second `=`
            version = version.lstrip("= ").partition("=")[0] if "," not in version else version
    name = name.replace("_", "-").replace(".", "-")
    if name in RUNTIME_WHEELS or name in TENSORFLOW_WHEELS:
        is_own = version.startswith("@")
        yield Dependency(name, "" if is_own else version, path, line, "is built from a source of its own" * is_own)
