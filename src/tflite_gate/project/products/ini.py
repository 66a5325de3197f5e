"""PlatformIO's kind of INI file, with its inheritance and its variables. `configparser` is too slow to import."""

from __future__ import annotations

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path, is_glob
from tflite_gate.project.products.facts import STEP, Fact, at_most
from tflite_gate.project.products.firmware import beside

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Sources

_DEEPEST = 20


class Ini:
    """A platformio.ini with its `extra_configs`. Each line of a value is a fact."""

    def __init__(self, path: str, sources: Sources) -> None:
        self.sections: dict[str, dict[str, list[Fact]]] = {}
        self._expanded: dict[tuple[str, str], list[Fact]] = {}
        self._path, self._sources = path, sources
        self._parse(path)
        for extra in at_most(self.values("platformio", "extra_configs"), "extra configs", path):
            found = sources.glob(beside(path), extra.value) if is_glob(extra.value) else [beside(path, extra.value)]
            for other in found:
                self._parse(other)
        self._expanded.clear()

    def value(self, section: str, option: str) -> Fact | None:
        return next(iter(self.values(section, option)), None)

    def values(self, section: str, option: str) -> list[Fact]:
        """Returns a list, which is written one item to a line, or on one line with commas and spaces."""
        lines = self._lines(section, option, 0)
        if len(lines) == 1:
            self._sources.spend(STEP * lines[0].value.count(", "), self._path)
            lines = [lines[0].replace(value=item, words=item) for item in map(str.strip, lines[0].value.split(", "))]
        return [line for line in lines if line.value]

    def _lines(self, section: str, option: str, depth: int) -> list[Fact]:
        if (section, option) not in self._expanded:
            owner = next((it for it in self._lineage(section) if option in self.sections[it]), None)
            lines = self.sections[owner][option] if owner else []
            self._expanded[section, option] = [part for line in lines for part in self._expand(line, section, depth)]
        found = self._expanded[section, option]
        self._sources.spend(sum(STEP + len(it.value) for it in found), self._path)
        return found

    def _lineage(self, section: str) -> Iterator[str]:
        """Yields a section, then those that it extends from the last to the first, and for an environment [env]."""
        waiting, seen = ["env", section] if section.startswith("env:") else [section], set()
        while waiting:
            self._sources.spend(STEP + len(waiting[-1]), self._path)
            if (name := waiting.pop()) in self.sections and name not in seen:
                seen.add(name)
                yield name
                bases = self.sections[name].get("extends", [])
                waiting += (base.strip() for line in bases for base in line.value.split(","))

    def _expand(self, line: Fact, section: str, depth: int) -> list[Fact]:
        """Replaces each ${SECTION.OPTION}. One that only the build can know, such as ${sysenv.X}, stays."""
        if depth > _DEEPEST:
            raise GateError(f"{line.origin}: {line.value} refers to itself")
        text, *pieces = line.value.split("${")
        for piece in pieces:
            self._sources.spend(STEP + len(section) + len(text), line.path)
            reference, _, rest = piece.partition("}")
            owner, _, option = reference.partition(".")
            owner = section if owner == "this" else owner
            if option == "__env__":
                text += section.removeprefix("env:") + rest
            elif owner not in self.sections:
                text += "${" + piece
            elif line.value == f"${{{reference}}}":
                return self._lines(owner, option.lower(), depth + 1)  # these keep their own places
            else:
                text += "\n".join(it.value for it in self._lines(owner, option.lower(), depth + 1)) + rest
        return [line.replace(value=it, words=it) for it in map(str.strip, text.split("\n"))] if pieces else [line]

    def _parse(self, path: str) -> None:
        options: dict[str, list[Fact]] | None = None
        value: list[Fact] | None = None
        option_indent = 0
        for number, whole in enumerate(self._sources.script(path).replace("\t", " ").split("\n"), 1):
            if not (line := f" {whole}".partition(" ;")[0].partition(" #")[0].strip()):
                continue
            indent = len(whole) - len(whole.lstrip())
            if value is None or indent <= option_indent:
                if line[0] == "[" and "]" in line:
                    options, value = self.sections.setdefault(line[1 : line.rindex("]")], {}), None
                    continue
                name = line.partition("=")[0].partition(":")[0]
                if options is None or name == line:
                    raise GateError(f"{display_path(path)}:{number}: expected a [section] or `option = value`")
                value = options[name.strip().lower()] = []
                line, option_indent = line[len(name) + 1 :].strip(), indent
            if line:
                value.append(Fact(line, line, path, number))
