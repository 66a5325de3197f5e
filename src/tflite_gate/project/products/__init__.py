"""Reads what a project ships from its own build files. Nothing is executed."""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path, name_matches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.project.products.facts import Product, Sources

RESOLVER_HEADER = "micro_mutable_op_resolver.h"  # it stands for a vendored copy of TFLite Micro

# Each reader, with the names of the files that it takes. A star stands for any text.
READERS = {
    "gradle": ("build.gradle", "build.gradle.kts"),
    "flutter": ("pubspec.yaml",),
    "cocoapods": ("Podfile",),
    "npm": ("package.json",),
    "pip": (
        "requirements*.txt",
        "setup.py",
        "setup.cfg",
        "pyproject.toml",
        "Pipfile",
        "environment*.yml",
        "environment.yaml",
        "*env.yml",
    ),
    "platformio": ("platformio.ini",),
    "esp_idf": ("CMakeLists.txt",),
    "pico": ("CMakeLists.txt",),
    "zephyr": ("prj.conf",),
    "stm32cube": ("*.ioc", ".cproject", "STM32*.ld"),
    "arduino": ("*.ino",),
}


def readers_of(path: str) -> list[str]:
    folder, name = os.path.split(path)
    if os.path.basename(folder) == "requirements":
        name = f"requirements-{name}"
    return [reader for reader, patterns in READERS.items() if any(name_matches(it, name) for it in patterns)]


def read_products(path: str, sources: Sources) -> list[Product]:
    """Returns the apps and firmware images that a build file makes. Only the readers that it needs are imported."""
    modules = (__import__(f"{__name__}.{reader}", fromlist=["read"]) for reader in readers_of(path))
    sources.renew_allowance()
    try:
        return [product for module in modules for product in module.read(path, sources)]
    except RecursionError:
        raise GateError(f"the files that {display_path(path)} takes in are nested too deeply") from None
