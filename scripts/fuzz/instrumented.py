"""Importing this module imports the gate with atheris's counters in it, which takes long enough to do it once."""

import pkgutil
from contextlib import redirect_stderr
from importlib import import_module
from io import StringIO

import atheris

# These import most of their code on first use, which is too late to instrument it.
_LAZY = ("model", "checks.static", "targets", "project.products", "project.firmware", "data.formats", "rewrite")

with redirect_stderr(StringIO()), atheris.instrument_imports(include=["tflite_gate"]):  # it names each module
    for package in (import_module(f"tflite_gate.{name}") for name in _LAZY):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    import_module("fuzz.parsers")
