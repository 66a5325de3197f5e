"""The config file's top-level keys, those of a custom target, and how the file becomes a Project."""

from __future__ import annotations

import os

from tflite_gate.core.records import Record
from tflite_gate.core.units import format_size, parse_clock
from tflite_gate.model.schema import OPERATORS
from tflite_gate.project.config import GOLDENS_FOLDER, ModelEntry, Project
from tflite_gate.project.document import Node, compose, origin, problem
from tflite_gate.project.keys import (
    ANY_CHANGE,
    BY_ITS_KEYS,
    FEWER_ITEMS,
    HIGHER,
    LOWER,
    MORE_ITEMS,
    NEVER,
    REQUIRED,
    UNSET,
    Fields,
    Given,
    ListOf,
    MapOf,
    Section,
    build,
    key,
    parse_or_unset,
)
from tflite_gate.project.settings import Settings
from tflite_gate.project.values import (
    BOOLEAN,
    PATH,
    PATTERN,
    TARGET_NAME,
    TEXT,
    Choice,
    Number,
    chosen,
    converted,
    is_mapping,
    pairs,
    size,
    text,
)
from tflite_gate.targets import find_target, pin_release
from tflite_gate.targets.runtimes import MICRO
from tflite_gate.targets.target import CORES, ETHOS_U_CONFIGURATIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tflite_gate.core.findings import Rules
    from tflite_gate.targets.target import Target

_OPERATORS = ListOf(Choice("operator", OPERATORS))
_CLOCK = Number(convert=parse_clock, unit="[kKmMgG]?[Hh][Zz]")
_OTHER_TARGET = ANY_CHANGE.replace(listed_as="limit")


class Scope(Record):
    """What a value may refer to: the project as far as it has been read, and the rules."""

    project: Project
    rules: Rules


class Reserve(Section):
    ram: int = key(0, size(), LOWER, "The RAM that the model cannot have.")
    flash: int = key(0, size(), LOWER, "The flash that the model cannot have.")


class TargetSettings(Section):
    """A custom target. What it does not set comes from the target that it extends."""

    extends: str = key(REQUIRED, TARGET_NAME, _OTHER_TARGET, "A built-in target, or one defined above.")
    description: str | None = key(None, TEXT, NEVER, "The words that `tflite-gate targets` shows.")
    runtime_version: Any = key(None, TEXT, HIGHER, "A release of LiteRT, or of [TFLite Micro](targets.md#releases).")
    ram: int | None = key(None, size(), HIGHER, "The RAM, such as 192KiB.")
    flash: int | None = key(None, size(), HIGHER, "The flash, such as 1MiB.")
    reserve: dict[str, int] = key(
        {}, Fields(Reserve, "ram", as_dict=True), BY_ITS_KEYS, "What the rest of the firmware takes. One size is RAM."
    )
    operators: frozenset[str] | None = key(None, _OPERATORS, MORE_ITEMS, "Builtins, in place of the runtime's list.")
    extra_operators: frozenset[str] | None = key(None, _OPERATORS, MORE_ITEMS, "Builtins that your build adds.")
    custom_operators: frozenset[str] | None = key(None, ListOf(TEXT), MORE_ITEMS, "Custom operators that you register.")
    flex: bool | None = key(None, BOOLEAN, HIGHER, "Whether the app links the Flex delegate.")
    xnnpack: bool | None = key(None, BOOLEAN, LOWER, "Whether the app runs XNNPACK, as phones do by default.")
    task_api: str | None = key(
        None,
        Choice("task_api", ("none", "task-library", "mediapipe")),
        _OTHER_TARGET,
        "The library through which the app runs the model.",
    )
    npu: str | None = key(None, Choice("npu", ETHOS_U_CONFIGURATIONS), _OTHER_TARGET, "The Ethos-U, as Vela names it.")
    core: str | None = key(
        None, Choice("core", CORES), _OTHER_TARGET, "The processor, which also sets `fpu` and `simd`."
    )
    clock: int | None = key(None, _CLOCK, HIGHER, "The core's clock, such as 168MHz.")
    fpu: bool | None = key(None, BOOLEAN, HIGHER, "Whether the core has a floating-point unit.")
    kernels: str | None = key(
        None, Choice("kernels", ("reference", "cmsis-nn", "esp-nn")), _OTHER_TARGET, "TFLite Micro's kernel library."
    )
    simd: str | None = key(
        None, Choice("simd", ("none", "dsp", "mve", "esp32-s3", "esp32-p4")), _OTHER_TARGET, "The vector instructions."
    )
    accelerator: str | None = key(
        None,
        Choice("accelerator", ("none", "gpu", "ethos-u", "edgetpu")),
        _OTHER_TARGET,
        "What takes operators off the CPU.",
    )

    @classmethod
    def of(cls, target: Target) -> TargetSettings:
        """Spells out any target in these keys, so that what it inherits is compared too."""
        same = {name: value for name, value in target.as_dict().items() if name in cls.declared}
        return cls(
            target.phone if target.phone and target.is_cpu_only else target.runtime.name,
            runtime_version=target.release,
            reserve={"ram": target.ram_reserve, "flash": target.flash_reserve},
            flex=target.has_flex,
            fpu=target.has_fpu,
            xnnpack=target.has_xnnpack,
            **same,
        )


class _Targets(MapOf):
    def parse(self, node: Node, scope: Scope) -> dict[str, Target]:
        """Adds each target to the project at once, because a later one may extend it."""
        if node.value and not is_mapping(node):
            raise problem(node, "here 'targets' defines new ones; choose targets under 'defaults:' or a model")
        for name, definition in pairs(node):
            if (layer := parse_or_unset(self.item, definition, scope)) is not UNSET:
                scope.project.targets[text(name)] = _custom_target(text(name), layer, scope.project)
        return scope.project.targets


def _custom_target(name: str, layer: Given, project: Project) -> Target:
    node = layer.node
    if "extends" not in layer:
        raise problem(node, f"target '{name}' needs 'extends', such as 'extends: tflm'")
    if "@" in name:
        raise problem(node, f"a target's name cannot hold '@'; set 'runtime_version' in '{name}' instead")
    values = build(layer)
    base = find_target(values.pop("extends"), project.targets)
    if values.pop("runtime_version", None) is not None:
        version = next(value for it, value in pairs(node) if text(it) == "runtime_version")
        base = converted(version, lambda release: pin_release(base, release))
    for added in ("extra_operators", "custom_operators"):
        values[added] = getattr(base, added).union(values.get(added, ()))
    if "operators" in values:
        values["operators"] = frozenset(values["operators"])
    values |= {f"{memory}_reserve": amount for memory, amount in values.pop("reserve", {}).items()}
    values |= {f"has_{part}": values.pop(part) for part in ("fpu", "flex", "xnnpack") if part in values}
    values |= {part: None for part in ("simd", "accelerator", "task_api") if values.get(part) == "none"}
    if values.get("core", base.core) != base.core:
        values = CORES[values["core"]] | values
    if "ram" in values or "flash" in values:
        values["memory_note"] = ""
    values.setdefault("description", f"Extends {base.name}")
    target = base.replace(name=name, base=base.base or base.name, source=origin(node), **values)
    if conflict := _conflict(target):
        raise problem(node, f"target '{name}' {conflict}")
    return target


def _conflict(target: Target) -> str | None:
    budgets = {"ram": (target.ram, target.ram_reserve), "flash": (target.flash, target.flash_reserve)}
    for memory, (total, reserve) in budgets.items():
        if total is None and reserve:
            return f"reserves {format_size(reserve)} of {memory}, but has no '{memory}' to take it from"
        if total is not None and reserve >= total:
            return f"leaves the model no {memory}: it has {format_size(total)} and reserves {format_size(reserve)}"
    if not target.runtime.has_delegates and (target.has_flex or target.accelerator == "gpu"):
        return f"runs {target.runtime.label}, which has no {'Flex' if target.has_flex else 'GPU'} delegate"
    if target.runtime is not MICRO and (target.kernels != "reference" or target.accelerator == "ethos-u"):
        needy = target.kernels if target.kernels != "reference" else target.accelerator
        return f"runs LiteRT, but {needy} is for TFLite Micro; extend 'tflm' or a board"
    if target.runtime is not MICRO and (target.core or target.clock):
        return "runs LiteRT, but 'core' and 'clock' are for TFLite Micro; extend 'tflm' or a board"
    return None


_SETTINGS = Fields(Settings)


class _EntrySettings(Settings):
    path: str = key(REQUIRED, PATTERN, ANY_CHANGE, "A model, a bundle, a C array or a glob.")


class _Entry(Fields):
    def parse(self, node: Node, scope: Scope) -> ModelEntry:
        given = super().parse(node, scope)
        if (pattern := given.pop("path", UNSET)) is UNSET:
            raise problem(node, "this model has no 'path'")
        return ModelEntry(pattern, origin(node), Given(_SETTINGS, node, given))


class ConfigFile(Section):
    """The top-level keys, in the order in which they are read."""

    goldens: str = key(GOLDENS_FOLDER, PATH, ANY_CHANGE, "The folder of the goldens.")
    exclude: tuple[str, ...] = key(
        (), ListOf(PATTERN), MORE_ITEMS.replace(listed_as="coverage"), "Files, folders and globs that a run leaves out."
    )
    targets: dict[str, Target] = key(
        {}, _Targets(Fields(TargetSettings, as_dict=True)), BY_ITS_KEYS, "Targets of your own, by name."
    )
    defaults: dict[str, Any] = key({}, _SETTINGS, BY_ITS_KEYS, "The keys for every model, listed or not.")
    models: tuple[ModelEntry, ...] = key(
        (), ListOf(_Entry(_EntrySettings, "path")), FEWER_ITEMS, "Paths or globs, each with keys of its own."
    )


def parse_project(content: bytes, path: str, name: str, rules: Rules) -> Project:
    """Reads a config as if it lay at `path`. Messages call it `name`. Raises GateError."""
    document = compose(content, name)
    nodes = {_top_level_name(it): node for it, node in pairs(document)} if document else {}
    path = os.path.abspath(path)
    scope = Scope(Project(os.path.dirname(path), path), rules)
    keys = ConfigFile.declared
    read = {it: parse_or_unset(keys[it].kind, nodes[it], scope) for it in keys if it in nodes}
    given = {it: value for it, value in read.items() if value is not UNSET}
    return scope.project.replace(entries=list(given.pop("models", ())), **given)


def _top_level_name(node: Node) -> str:
    if (name := text(node)) not in ConfigFile.declared and name in Settings.declared:
        raise problem(node, f"'{name}' belongs under 'defaults:' or in an item of 'models:'")
    return chosen(node, "key", ConfigFile.declared)
