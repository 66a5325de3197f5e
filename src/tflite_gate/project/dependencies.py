"""The files that a model's verdict rests on. Every way of choosing or copying models asks `Job.files()` for them."""

from __future__ import annotations

import os
import sys

from tflite_gate.core.paths import escape_glob, is_within, work_tree_path
from tflite_gate.core.text import source_text
from tflite_gate.model.files import is_c_source
from tflite_gate.project.config import find_root
from tflite_gate.project.layout import MANIFEST, model_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from tflite_gate.project.config import Project
    from tflite_gate.project.settings import Settings, UserFunction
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
        files.add(os.path.join(escape_glob(os.path.dirname(path)), "*.[tT][fF][lL][iI][tT][eE]"))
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
        self._homes: dict[str, list[str]] = {}
        self.folders: list[str] = []
        self.files = _reachable(self._module_files(module), self._imports, tree.fetch)

    def _imports(self, path: str) -> Iterator[str]:
        import ast

        with open(path, "rb") as file:
            nodes = ast.walk(ast.parse(file.read()))
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from self._module_files(alias.name)
            elif isinstance(node, ast.ImportFrom):
                package = os.path.join(path, *[os.pardir] * node.level)
                for alias in node.names:
                    name = ".".join(filter(None, (node.module, alias.name.strip("*"))))
                    yield from _candidates(package, name) if node.level else self._module_files(name)
            elif isinstance(node, ast.Call) and node.args and isinstance(argument := node.args[0], ast.Constant):
                is_import = ast.unparse(node.func).endswith(_DYNAMIC_IMPORTS)
                yield from self._module_files(argument.value) if is_import and isinstance(argument.value, str) else ()

    def _module_files(self, module: str) -> Iterator[str]:
        top = module.partition(".")[0]
        if top not in self._homes:
            self._homes[top] = [] if top in (*sys.stdlib_module_names, "tflite_gate") else self._find_homes(top)
        for folder in (self._own_folder, *self._homes[top]):
            yield from _candidates(folder, module)

    def _find_homes(self, top: str) -> list[str]:
        """Returns the folders of the user's, other than the function's own, that a top-level module may be in."""
        if any(map(self._tree.is_file, _candidates(self._own_folder, top))):
            return []
        if found := _import_folders(top):
            homes = [self._tree.locate(folder) for folder in found if not is_installed(folder)]
            self.folders += (folder for folder in homes if folder not in self.folders)
            return homes
        # The code may add to `sys.path` as it runs, so any module of this name in the repository counts.
        files = self._tree.listing(find_root(self._own_folder)).files
        marks = (f"{os.sep}{top}.py", f"{os.sep}{top}{os.sep}")
        return sorted({it.rpartition(mark)[0] for it in files if it.endswith(".py") for mark in marks if mark in it})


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
    import re

    with open(path, "rb") as file:
        names = re.findall(r'#\s*include\s*"([^"\n]+)"', source_text(file.read()))
    return [os.path.join(os.path.dirname(path), name) for name in names]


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
