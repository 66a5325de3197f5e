"""Reads an iOS app's runtime from its Podfile and Podfile.lock."""

from __future__ import annotations

import os

from tflite_gate.project.products.apps import Dependency, products
from tflite_gate.project.products.facts import STEP, at_most
from tflite_gate.project.products.locks import indirect, locked
from tflite_gate.targets.libraries import find_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Product, Sources

_BLOCK_STARTS = ("def", "if", "unless", "case", "begin", "while")


def read(path: str, sources: Sources) -> list[Product]:
    return ios_products(path, sources, [])


def ios_products(path: str, sources: Sources, brought: list[Dependency]) -> list[Product]:
    """`brought` are the pods of plug-ins."""
    folder, own = os.path.dirname(path), pods(path, sources)
    # CocoaPods finds one version that suits all, so a plug-in that takes any leaves the choice to the Podfile.
    if any(it.version and it.library.role == "interpreter" for it in own):
        brought = [it for it in brought if it.version or it.library.role != "interpreter"]
    listed = [locked(it, sources, folder, "Podfile.lock") for it in own + brought]
    return products("ios", listed or indirect(["TensorFlowLiteC"], sources, os.path.join(folder, "Podfile.lock")))


def pods(path: str, sources: Sources) -> list[Dependency]:
    """Returns the runtime libraries that a Podfile or a podspec asks for, apart from those of test targets."""
    found: list[Dependency] = []
    variables: dict[str, str] = {}
    blocks: list[bool] = []  # whether each open block is a test target
    longest = 0  # of the variables' values
    for number, line in _statements(sources.script(path)):
        sources.spend(STEP * len(blocks) + (line.count("#{") + line.count(",") + 1) * longest, path)
        word = line.replace("(", " ").split()[0]
        name, is_set, value = (it.strip() for it in line.partition("="))
        if (word == "pod" or word.endswith(".dependency")) and not any(blocks):
            if pod := _pod(line.removeprefix(word).strip(" ()"), variables, path, number):
                found.append(pod)
        elif word in _BLOCK_STARTS or "do" in line.split():
            blocks.append(word == "target" and "Test" in line)
        elif word == "end":
            del blocks[-1:]
        elif is_set and (content := _string(value.removesuffix(".freeze"), variables)):
            variables[name], longest = content, max(longest, len(content))
    return at_most(found, "runtime libraries", path)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Yields the lines of Ruby without comments, each joined to those that continue it."""
    parts: list[str] = []
    start, is_comment = 0, False
    for number, line in enumerate(text.split("\n"), 1):
        is_comment = line.startswith("=begin") or (is_comment and not line.startswith("=end"))
        code = line.replace("#{", "\0").partition("#")[0].replace("\0", "#{").strip()
        if code and not is_comment:
            start = start if parts else number
            parts.append(code)
            if not code.endswith(","):
                yield from ((start, it.strip()) for it in "".join(parts).split(";") if it.strip(" ("))
                parts = []


def _pod(arguments: str, variables: dict[str, str], path: str, line: int) -> Dependency | None:
    first, *rest = (it.strip() for it in arguments.split(","))
    name = _string(first, variables) or ""
    if not (name := next((it for it in (name, name.partition("/")[0]) if find_library(it)), "")):
        return None
    pod, requirements = Dependency(name, "", path, line), []
    for argument in rest:
        if argument.lstrip(":").startswith(("git", "path", "podspec")):
            return pod.replace(unknown="is built from a source of its own")
        if ":" in argument:
            break
        if (requirement := _string(argument, variables)) is None:
            return pod.replace(unknown=f"takes its version from `{argument}`, whose value is not in the file")
        requirements.append(requirement)
    return pod.replace(version=", ".join(requirements))


def _string(expression: str, variables: dict[str, str]) -> str | None:
    if not expression.startswith(("'", '"')):
        return variables.get(expression)
    text, *interpolations = expression[1:].partition(expression[0])[0].split("#{")
    for name, _, rest in (it.partition("}") for it in interpolations):
        if name not in variables:
            return None
        text += variables[name] + rest
    return text
