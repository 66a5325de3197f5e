"""From the libraries that an app depends on to the product that it ships, whatever its build system."""

from __future__ import annotations

import os

from tflite_gate.core.records import Record
from tflite_gate.project.products.constraints import Range, parse_range, parse_version
from tflite_gate.project.products.facts import Fact, Product
from tflite_gate.targets.libraries import CUSTOM_OPERATORS, Library, find_library
from tflite_gate.targets.releases import nearest_release, release_numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.project.products.facts import Sources

_TASK_ROLES = ("task-library", "mediapipe")


class Dependency(Record):
    """A library that a build file asks for. `version` is as written, and may be a range.

    `unknown` says why the version could not be read. `through` names the plug-in that brings the library. One that
    `is_forced` beats higher versions, and one that `is_constraint` counts only if something else brings the library.
    """

    name: str
    version: str
    path: str
    line: int
    unknown: str = ""
    through: str = ""
    is_forced: bool = False
    is_constraint: bool = False

    @property
    def library(self) -> Library:
        return find_library(self.name) or Library("interpreter")

    @property
    def custom_operators(self) -> list[str]:
        owners = (self.library.role, *self.through.split())
        return [name for owner in owners for name in CUSTOM_OPERATORS.get(owner, ())]

    @property
    def label(self) -> str:
        return f"{self.name.rpartition(':')[2]} {self.version}".rstrip()

    @property
    def range(self) -> Range | None:
        try:
            return parse_range(self.version)
        except ValueError:
            return None

    @property
    def is_exact(self) -> bool:
        return (allowed := self.range) is not None and allowed.is_exact

    def allows(self, version: str) -> bool:
        try:
            return version[:1].isdigit() and parse_version(version) in (self.range or Range())
        except ValueError:
            return False

    def fact(self, value: object, remark: str = "") -> Fact:
        words = self.label
        if self.through:
            words = self.through if self.unknown else f"{self.through} with {words}"
        return Fact(value, words + remark, self.path, self.line)


def first_file(sources: Sources, folder: str, *names: str) -> str | None:
    paths = (os.path.normpath(os.path.join(folder, name)) for name in names)
    return next((path for path in paths if sources.text(path) is not None), None)


def look_up(table: dict[str, str], dependency: Dependency) -> str:
    """Returns the row for a dependency's version, or for the newest in its range. A row holds from its version on."""
    if (allowed := dependency.range) is None:
        return ""
    rows = {parse_version(version): row for version, row in table.items()}
    version = allowed.newest(it for it in rows if rows[it])
    return next((rows[it] for it in reversed(rows) if it <= version), "")


def products(platform: str, dependencies: list[Dependency], binds_models: bool = False) -> list[Product]:
    """Returns the product that these libraries make on a platform, or none if they hold no runtime.

    An app that `binds_models` runs them through the classes of Android Studio, which call the Support Library.
    """

    def having(*roles: str) -> list[Dependency]:
        return [it for it in dependencies if it.library.role in roles and not it.is_constraint]

    if not (linked := [it for it in dependencies if not it.is_constraint]):
        return []
    tasks, gpu = having(*_TASK_ROLES), having("gpu")
    # The Support Library brings an interpreter along, which an app of the Task Library does not call.
    runs_tasks = bool(tasks) and not having("interpreter") and not (binds_models and having("support"))
    runners = tasks if runs_tasks else having("interpreter", "support") or having("ml-kit")
    product = Product(gpu[0].fact(f"{platform}-gpu") if gpu else (runners or linked)[0].fact(platform))

    if runners and not runs_tasks:
        # The Support Library's name starts with that of the interpreter which it brings.
        constraints = [it for it in dependencies if it.is_constraint and it.library.role == "interpreter"]
        runners += [it for it in constraints if any(runner.name.startswith(it.name) for runner in runners)]
    release = _winner(runners) if runners else linked[0].fact(None, " is linked, but no runtime beside it")
    if release.value:
        product.traits["release"] = release
    else:
        product.unknowns.append(release.replace(value="release"))
        if gpu:  # each GPU artifact holds the delegate, which the newest release, taken for the app's, does not have
            product.traits["has_gpu_delegate"] = gpu[0].fact(True)
    if flex := having("flex"):
        product.traits["has_flex"] = flex[0].fact(True)
    if providers := [it for it in linked if it.custom_operators]:
        operators = frozenset(name for it in providers for name in it.custom_operators)
        product.traits["custom_operators"] = providers[0].fact(operators)
    if runs_tasks:
        product.traits["task_api"] = tasks[0].fact(tasks[0].library.role)
    elif tasks:
        remark = (
            " is linked beside an interpreter, which is taken to run the model; `loader` can name the source that does"
        )
        product.unknowns.append(tasks[0].fact("task_api", remark))
    return [product]


def _winner(candidates: list[Dependency]) -> Fact:
    """Returns the release that the build settles on. Its value is None if that cannot be told."""
    candidates = [it for it in candidates if it.is_forced] or candidates
    facts = [(it, _release(it)) for it in candidates]
    known = [fact for _, fact in facts if fact.value]
    # A nightly's number is 0.0.0, so any release beats it.
    unknown = [(it, fact) for it, fact in facts if not fact.value and not (known and it.version.startswith("0.0."))]
    if deciding := [fact for it, fact in unknown if not known or it.library.role != "support"]:
        return deciding[0]
    best = max(known, key=lambda fact: fact.value.order)
    doubts = (f", unless {it.label} brings a newer one" for it, _ in unknown)
    return best.replace(words=best.words + "".join(doubts))


def _release(dependency: Dependency) -> Fact:
    library, text = dependency.library, dependency.version
    if why := dependency.unknown or library.unknown:
        return dependency.fact(None, f" {why}")
    if "nightly" in text or "SNAPSHOT" in text or text.startswith("0.0."):
        return dependency.fact(None, " is a nightly build, which has no release")
    if (allowed := dependency.range) is None:
        return dependency.fact(None, " is not a version that tflite-gate can read")
    remark = "" if allowed.is_exact else ", whose newest match"
    if library.line:
        published = [parse_version(it) for it in release_numbers(library.line)]
        version = allowed.newest(it for it in published if not library.last or it <= parse_version(library.last))
        release = nearest_release(library.line, ".".join(map(str, version)))
        return dependency.fact(release, remark and f"{remark} is {release.label}")
    if not (inside := look_up(library.holds, dependency)):
        return dependency.fact(None, " holds a runtime whose release tflite-gate does not know")
    release = nearest_release(*inside.split("@"))
    return dependency.fact(release, f"{remark or ', which'} holds {release.label}")
