"""Imports and runs the functions that a config names.

A model with such functions runs alone, but its devices are served in threads, so a lock guards the user's code.
"""

from __future__ import annotations

import importlib
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from io import StringIO
from threading import RLock, local
from types import ModuleType
from typing import Any

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.paths import display_path, is_within, path_in_copy
from tflite_gate.data.cache import holding
from tflite_gate.project.config import find_root
from tflite_gate.project.dependencies import is_installed
from tflite_gate.project.settings.common import UserFunction

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_lock = RLock()


@dataclass
class _Imports:
    """What one folder's code has imported, and what it has put before and after the rest of `sys.path`.

    Two projects may each have a module of one name, so these are in place only while that folder's code runs.
    """

    modules: dict[str, ModuleType] = field(default_factory=dict)
    first: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)


_imports_by_folder: defaultdict[str, _Imports] = defaultdict(_Imports)


class _FolderFirst(local):
    """Finds modules in the user's folder before installed ones, but only for the thread that runs the user's code.

    At the front of `sys.path`, the user's `statistics.py` would replace the standard one in the other threads too.
    """

    folder: str | None = None

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [self.folder]) if self.folder and path is None else None
        return spec if spec and spec.origin else None  # as in Python, a plain folder does not hide a package


_finder = _FolderFirst()


@cache
def load_function(named: UserFunction) -> Callable[..., Any]:
    """The module is a dotted name, found from the project's root or else installed, or the path of a .py file."""
    name = named.place[1]
    with running(named, "while it was imported"):
        importlib.invalidate_caches()
        module = importlib.import_module(name)
        function = getattr(module, named.function, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        hint = f"; {suggestion(named.function, known)}" if known else ""
        raise GateError(f"{getattr(module, '__file__', name)} has no function '{named.function}'{hint}")
    return function  # type: ignore[no-any-return]


@contextmanager
def running(named: UserFunction, when: str) -> Iterator[None]:
    """In this block the user's code finds its neighbours, cannot print into the report, and fails with its own line."""
    folder = named.place[0]
    try:
        with holding(_lock), _working_in_copy(folder), _importing_from(folder), redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [it for it in frames if _is_users(it.filename, folder)]
        where = f" at {display_path(own[0].filename)}:{own[0].lineno}" if own else ""
        raise GateError(f"{named} failed{where} {when}: {type(error).__name__}: {error}") from None


@contextmanager
def muted() -> Iterator[None]:
    """Drops what a library prints. It shares the lock of the user's code, since all threads have one stdout."""
    with holding(_lock), redirect_stdout(StringIO()):
        yield


@contextmanager
def _working_in_copy(folder: str) -> Iterator[None]:
    """Under `--revision`, a relative path in the user's code must lead into the commit."""
    here = os.getcwd()
    if (there := path_in_copy(here, folder)) == here:
        yield
        return
    os.makedirs(there, exist_ok=True)
    os.chdir(there)
    try:
        yield
    finally:
        os.chdir(here)


@contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _finder)
    own, modules, path, outer = _imports_by_folder[folder], sys.modules.copy(), sys.path, _finder.folder
    sys.modules.update(own.modules)
    size, _finder.folder = len(sys.modules), folder
    # The user's threads and child processes need the folder here. Another thread may be searching the old list.
    shared = [*(it if is_installed(it) else path_in_copy(it, folder) for it in path), folder]
    sys.path = [*own.first, *shared, *own.last]
    try:
        yield
    finally:
        start = next((at for at, it in enumerate(sys.path) if it == shared[0]), 0)
        own.first, own.last = sys.path[:start], [it for it in sys.path[start:] if it not in shared]
        sys.path, _finder.folder = path, outer
        if len(sys.modules) != size:
            homes = [find_root(folder), *(os.path.abspath(it) for it in (*own.first, *own.last))]
            new = {name: it for name, it in sys.modules.copy().items() if name not in modules}
            own.modules.update((name, it) for name, it in new.items() if any(_is_in(it, home) for home in homes))
        for name in own.modules:
            if name in modules:
                sys.modules[name] = modules[name]
            else:
                sys.modules.pop(name, None)


def _is_in(module: object, folder: str) -> bool:
    """Tells whether a module is the user's. A compiled one never counts, because it cannot be loaded twice."""
    spec = getattr(module, "__spec__", None)
    if not isinstance(spec, ModuleSpec):
        return False
    if spec.origin:
        return spec.origin.endswith(".py") and _is_users(spec.origin, folder)
    return any(_is_users(place, folder) for place in spec.submodule_search_locations or ())


def _is_users(path: str, folder: str) -> bool:
    path = os.path.normpath(path)
    return is_within(path, folder) and not is_within(path, _PACKAGE) and not is_installed(path)
