"""The CONFIG_ files of ESP-IDF and Zephyr. An sdkconfig has thousands of lines, so a key is searched for."""

from __future__ import annotations

from tflite_gate.core.text import line_of
from tflite_gate.project.products.facts import Fact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from tflite_gate.project.products.facts import Sources


class Kconfig:
    """Several files, of which the first that mentions a key decides it. Keys are given without CONFIG_."""

    def __init__(self, paths: Iterable[str], sources: Sources) -> None:
        self._sources = sources
        self._texts = {path: f"\n{text}\n" for path in paths if (text := sources.text(path)) is not None}

    def __bool__(self) -> bool:
        return bool(self._texts)

    def get(self, key: str) -> Fact | None:
        for path, text in self._texts.items():
            self._sources.spend_on_search(len(text), path)
            start = text.rfind(f"\nCONFIG_{key}=")
            if text.find(f"\n# CONFIG_{key} is not set", max(start, 0)) >= 0:
                return None
            if start >= 0:
                line = text[start + 1 : text.index("\n", start + 1)]
                value = line.partition("=")[2].partition(" #")[0].strip()
                return Fact(value.strip('"'), f"CONFIG_{key}={value}", path, line_of(text, start))
        return None

    def enabled(self, *keys: str) -> Fact | None:
        """Returns the first of these keys that is on, as the fact's value."""
        for key in keys:
            if (fact := self.get(key)) and fact.value.startswith("y"):
                return fact.replace(value=key)
        return None
