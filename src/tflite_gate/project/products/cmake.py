"""The commands of a CMakeLists.txt, as far as they can be read without running it."""

from __future__ import annotations

from tflite_gate.project.products.facts import STEP, Fact, at_most

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.project.products.facts import Sources


class CMake:
    def __init__(self, path: str, sources: Sources) -> None:
        self._path, self._sources = path, sources
        code, *commented = sources.script(path).split("#[[")
        for rest in commented:
            comment, _, after = rest.partition("]]")
            code += "\n" * comment.count("\n") + after
        self._code = "\n".join(line.partition("#")[0] for line in code.split("\n"))

    def __contains__(self, text: str) -> bool:
        return text in self._code

    def calls(self, command: str) -> list[Fact]:
        """Returns each call of a command, with the list of its arguments as the value."""
        found, line = [], 1
        for call in self._code.split(")"):
            before, _, arguments = call.partition("(")
            if before.strip().lower() == command:
                words = arguments.replace('"', " ").replace(";", " ").split()
                found.append(Fact(words, command, self._path, line + before.count("\n")))
            line += call.count("\n")
        return found

    def values(self, variable: str) -> list[Fact]:
        """Returns all that a variable is set to, in any branch. What only the build can know keeps its `$`."""
        found: dict[str, Fact] = {}
        known: dict[str, list[str]] = {}
        for setting in self.calls("set"):
            name, *words = setting.value or [""]
            words = words[: words.index("CACHE")] if "CACHE" in words else words
            self._sources.spend(STEP * sum(len(known.get(word, ())) for word in words), self._path)
            reference = f"${{{name}}}"
            words = [it for word in words for it in known.get(word, [word]) if it != reference]
            known.setdefault(reference, []).extend(words)
            if name in (variable, f"ENV{{{variable}}}"):
                for word in dict.fromkeys(words):
                    self._sources.spend(STEP + len(word), self._path)
                    word = word.removeprefix("${CMAKE_CURRENT_LIST_DIR}/").removeprefix("${CMAKE_SOURCE_DIR}/")
                    found.setdefault(word, setting.replace(value=word, words=f"{variable} {word}"))
        return at_most(found.values(), f"values for {variable}", self._path)
