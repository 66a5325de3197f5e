"""Functions that the config names."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from typing import Any

from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.paths import display_path
from tflite_gate.project.settings import UserFunction

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_imported_from: dict[str, str] = {}


@cache
def load_function(named: UserFunction) -> Callable[..., Any]:
    """The module is a dotted name, found from the project's root or else installed, or the path of a .py file."""
    folder, name = named.place
    top = name.partition(".")[0]
    # Two projects in one run may each have a module of this name.
    if _imported_from.setdefault(top, folder) != folder:
        _imported_from[top] = folder
        for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == top]:
            del sys.modules[loaded]
    importlib.invalidate_caches()
    with running(named, "while it was imported"):
        module = importlib.import_module(name)
    if not callable(function := getattr(module, named.function, None)):
        known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        hint = f"; {suggestion(named.function, known)}" if known else ""
        raise GateError(f"{getattr(module, '__file__', name)} has no function '{named.function}'{hint}")
    return function  # type: ignore[no-any-return]


@contextmanager
def running(named: UserFunction, when: str) -> Iterator[None]:
    """The user's code finds its neighbours, cannot print into the report, and fails with its own line."""
    folder = named.place[0]
    sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [it for it in frames if it.filename.startswith(folder) and not it.filename.startswith(_PACKAGE)]
        where = f" at {display_path(own[0].filename)}:{own[0].lineno}" if own else ""
        raise GateError(f"{named} failed{where} {when}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(folder)
