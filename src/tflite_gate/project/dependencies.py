"""The files that a model's verdict rests on. Every way of choosing or copying models asks `Job.files()` for them."""

from __future__ import annotations

import os
import sys

from tflite_gate.core.paths import escape_glob, in_any_case, is_within, work_tree_path
from tflite_gate.core.text import source_text
from tflite_gate.model.files import MODEL_SUFFIXES, is_c_source
from tflite_gate.project.config import find_root
from tflite_gate.project.layout import MANIFEST, model_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from tflite_gate.project.config import Project
    from tflite_gate.project.settings import Settings
    from tflite_gate.project.settings.common import UserFunction
    from tflite_gate.project.tree import Tree

    Fetch = Callable[[Iterable[str]], None]

_DYNAMIC_IMPORTS = ("import_module", "__import__")


def files_of(path: str, project: Project, settings: Settings, tree: Tree, is_static: bool) -> set[str]:
    path = os.path.abspath(path)
    goldens = model_folder(project, path)
    files = {path, *settings.named_files(is_static)}
    files |= with_includes(filter(is_c_source, files), tree.fetch)
    files |= {os.path.realpath(file) for file in files}  # both a link and what it leads to can change
    files.add(os.path.join(escape_glob(goldens), "*", MANIFEST) if is_static else goldens)
    if is_c_source(path):  # an array is compared with the file that it may have been made from
        files.update(os.path.join(escape_glob(os.path.dirname(path)), f"*{in_any_case(it)}") for it in MODEL_SUFFIXES)
    for function in () if is_static else settings.user_functions():
        files |= UserModules(function, tree).files
    return files


def with_includes(sources: Iterable[str], fetch: Fetch) -> set[str]:
    """Returns C sources and all that they include in quotes, directly or not."""
    return _reachable(sources, _includes, fetch)


class UserModules:
    """The Python modules that a function of the user's imports, directly or not, less those that are installed.

    `folders` are those that hold them, which Python must search. The sources are parsed, and never run.
    """

    def __init__(self, function: UserFunction, tree: Tree) -> None:
        self._tree = tree
        self._own_folder, module = function.place
        self._root = find_root(self._own_folder)
        self._homes: dict[tuple[str, bool], list[str]] = {}
        self._python_files: list[str] | None = None
        self._edits_path = False
        self._lost: set[str] = set()
        self.folders: list[str] = []
        self.files = _reachable(self._module_files(module), self._imports, tree.fetch)
        # A module that is nowhere may have been removed or renamed, which is a change too.
        anywhere = os.path.join(escape_glob(self._root), "**")
        self.files.update(os.path.join(anywhere, *end) for top in self._lost for end in ([f"{top}.py"], [top, "*.py"]))

    def _imports(self, path: str) -> Iterator[str]:
        import ast

        with open(path, "rb") as file:
            source = file.read()
        self._edits_path |= b"sys.path" in source or b"addsitedir" in source
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from self._module_files(alias.name)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    name = ".".join(filter(None, (node.module, alias.name)))
                    yield from self._named_files(path, "." * node.level + name)
            elif isinstance(node, ast.Call) and node.args and ast.unparse(node.func).endswith(_DYNAMIC_IMPORTS):
                # A name that is worked out at run time may be that of any neighbour.
                given = node.args[0].value if isinstance(node.args[0], ast.Constant) else None
                yield from self._named_files(path, given if isinstance(given, str) else ".*")

    def _named_files(self, importer: str, name: str) -> Iterator[str]:
        """The name may be relative to the importer, and may end in a star for all of a package's modules."""
        module = name.lstrip(".")
        package = os.path.normpath(os.path.join(importer, *[os.pardir] * (len(name) - len(module))))
        for path in self._module_files(module) if module == name else _candidates(package, module):
            folder, file = os.path.split(path)
            if file == "*.py":
                yield from self._tree.glob(folder, file)
            elif os.path.basename(folder) != "*":
                yield path

    def _module_files(self, module: str) -> Iterator[str]:
        top = module.partition(".")[0]
        if (key := (top, self._edits_path)) not in self._homes:
            self._homes[key] = [] if top in (*sys.stdlib_module_names, "tflite_gate") else self._find_homes(top)
        for folder in (self._own_folder, *self._homes[key]):
            yield from _candidates(folder, module)

    def _find_homes(self, top: str) -> list[str]:
        """Returns the folders of the user's, other than the function's own, that a top-level module may be in."""
        if any(map(self._tree.is_file, _candidates(self._own_folder, top))):
            return []
        found = _import_folders(top)
        homes = [self._tree.locate(folder) for folder in found if not is_installed(folder)]
        self.folders += (folder for folder in homes if folder not in self.folders)
        if found and not self._edits_path:
            return homes
        # The code may add to `sys.path` as it runs, so any module of this name in the repository counts.
        if self._python_files is None:
            self._python_files = [it for it in self._tree.files_with_submodules(self._root) if it.endswith(".py")]
        marks = (f"{os.sep}{top}.py", f"{os.sep}{top}{os.sep}")
        homes += sorted({it.rpartition(mark)[0] for it in self._python_files for mark in marks if mark in it})
        if not found and not homes:
            self._lost.add(top)
        return homes


def is_installed(folder: str) -> bool:
    """Tells whether a folder of modules belongs to a Python installation, which may itself lie in the repository."""
    standard_library = os.path.dirname(os.path.dirname(os.__file__))
    return is_within(folder, standard_library) or "site-packages" in folder or "dist-packages" in folder


def _import_folders(top: str) -> list[str]:
    """Asks Python where it would import a top-level module from, which covers PYTHONPATH and editable installs."""
    from importlib.util import find_spec

    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [os.path.dirname(work_tree_path(os.path.abspath(place))) for place in places if place]


def _candidates(folder: str, module: str) -> Iterator[str]:
    """Yields each file that importing a dotted name from a folder would run, if it existed."""
    for part in filter(None, module.split(".")):
        folder = os.path.join(folder, part)
        yield from (f"{folder}.py", os.path.join(folder, "__init__.py"))


def _includes(path: str) -> list[str]:
    from tflite_gate.model.c.includes import include_lines

    with open(path, "rb") as file:
        spellings = [spelling for spelling, _ in include_lines(source_text(file.read()))]
    return [os.path.join(os.path.dirname(path), it[1:-1]) for it in spellings if it.startswith('"')]


def _reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]], fetch: Fetch) -> set[str]:
    found: set[str] = set()
    while new := set(map(os.path.normpath, starts)) - found:
        fetch(new)
        found |= new
        starts = []
        for path in new:
            try:
                starts += neighbours(path)
            except (OSError, SyntaxError, ValueError, RecursionError):  # the run will say what is wrong with it
                continue
    return found
