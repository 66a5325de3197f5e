"""The files of a firmware's own that its sources include. The hook asks this on every commit, so it imports no `re`."""

from __future__ import annotations

import os

from tflite_gate.core.text import line_of
from tflite_gate.model.c.includes import include_lines, is_in_comment
from tflite_gate.project.products.facts import Fact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tflite_gate.project.products.facts import Sources

# The compiler's search path is not known. These are where PlatformIO, ESP-IDF, Zephyr and STM32Cube keep headers.
_USUAL_FOLDERS = (".", "include", "inc", "..", "../include", "../inc", "../Inc")
_ALL_OPERATORS = "tensorflow/lite/micro/all_ops_resolver.h"
_RUNTIME_FOLDERS = ("tensorflow/", "third_party/", "flatbuffers/", "edge-impulse-sdk/")


def _with_tabs(path: str, sources: Sources) -> list[str]:
    """Arduino joins a sketch's tabs into one source, and puts first the one that is named like the folder."""
    folder = os.path.dirname(path)
    tabs = sources.glob(folder, "*.ino") if path.endswith(".ino") else []
    main = os.path.join(folder, f"{os.path.basename(folder)}.ino")
    return [main, *tabs, path] if main in tabs else [path]


class FirmwareFiles:
    """Some sources of a firmware, in `paths`. Headers are looked for around them, and around `neighbours`.

    `macros` are those of the build, as a Product has them.
    """

    def __init__(
        self, paths: Sequence[str], neighbours: Sequence[str], sources: Sources, macros: Sequence[Fact] = ()
    ) -> None:
        self.paths = list(dict.fromkeys(tab for path in paths for tab in _with_tabs(path, sources)))
        self.sources = sources
        self.macros = macros
        homes = map(os.path.dirname, (*paths, *neighbours))
        folders = (os.path.normpath(os.path.join(home, it)) for home in homes for it in _USUAL_FOLDERS)
        self._folders = list(dict.fromkeys(folders))
        self._includes: dict[str, list[Fact]] = {}

    def find_header(self, spelling: str, includer: str) -> str | None:
        name = spelling[1:-1]
        if "." not in name or name.startswith(_RUNTIME_FOLDERS):
            return None
        paths = (os.path.normpath(os.path.join(it, name)) for it in (os.path.dirname(includer), *self._folders))
        return next((path for path in paths if self.sources.text(path) is not None), None)

    def includes(self) -> list[Fact]:
        """Returns the name of every header that the sources include, directly or not, whatever the `#if` around it."""
        found = [include for includes in self._walk().values() for include in includes]
        texts = {path: self.sources.text(path) or "" for path in self._includes}
        # A library's own header may bring AllOpsResolver, which dates it, unless the firmware has written its own.
        if not any(f"{word} AllOpsResolver" in text for text in texts.values() for word in ("class", "using")):
            for path, text in texts.items():
                if (position := text.find("tflite::AllOpsResolver ")) >= 0 and not is_in_comment(text, position):
                    found.append(Fact(_ALL_OPERATORS, "AllOpsResolver", path, line_of(text, position)))
        return found

    def all_paths(self) -> list[str]:
        """Returns the sources, and those of their headers that are the firmware's own."""
        return list(self._walk())

    def _walk(self) -> dict[str, list[Fact]]:
        pending = [] if self._includes else list(self.paths)
        for path in (path for path in pending if path not in self._includes):
            text, self._includes[path] = self.sources.text(path) or "", []
            for spelling, position in include_lines(text):
                self.sources.spend_on_search(position, path)
                self._includes[path].append(Fact(spelling[1:-1], f"#include {spelling}", path, line_of(text, position)))
                pending += filter(None, [self.find_header(spelling, path)])
        return self._includes
