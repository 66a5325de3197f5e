"""One model on its way through the gate, with all that a check may ask about it."""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError
from tflite_gate.core.records import Record
from tflite_gate.core.report import ModelReport
from tflite_gate.model.files import StoredModel, is_bundle, is_c_source, required_models, stored_models
from tflite_gate.project.config import Project
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import device_settings
from tflite_gate.project.tree import WORK_TREE, Tree
from tflite_gate.targets import find_target
from tflite_gate.targets.runtimes import PACKAGES, Package

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from tflite_gate.model.graph import Model
    from tflite_gate.project.commit import Commit
    from tflite_gate.project.firmware.includes import FirmwareFiles
    from tflite_gate.project.products.facts import Fact, Sources
    from tflite_gate.project.products.shipment import Shipment
    from tflite_gate.targets.target import Target


class Options(Record):
    """What a command asks of the checks, beyond the models' settings. What is empty comes from the config.

    `update_command` is what records the golden, for a run that `tflite-gate golden update` could not repeat.
    `output` is the file that `fix` is to write, and its check leaves each new model in `repaired`, by member.
    """

    strict: bool = False
    devices: tuple[str, ...] = ()
    delegates: tuple[str, ...] = ()
    perfetto: bool = False
    force: bool = False
    sensitivity: bool = False
    skip_unavailable: bool = False
    embed: bool = False
    minimum_score: float | None = None
    chamber: tuple[str, ...] = ()
    profile: bool = False
    update_command: str | None = None
    unsafe: bool = False
    shrink: bool = False
    quantize: str | None = None
    output: str = ""
    repaired: dict[str | None, bytes] = {}


class CannotCompare(GateError):
    """Git never held the file, so nothing says whether the model is new, changed or the same."""


class OldVersion(Record):
    """The version that a model is compared with. `label` names it in messages.

    `read` returns the models that the file held, and none if there was no such file. It may raise GateError.
    `settings` returns those that the model had at `commit`, with paths in the work tree.
    """

    label: str
    read: Callable[[], list[StoredModel]]
    commit: Commit | None = None
    settings: Callable[[], Settings] | None = None

    def counterpart(self, stored: StoredModel) -> StoredModel | None:
        """Returns the array or bundled model of the same name, or else the only one, if both files hold one."""
        others = self.read()
        if len(others) == 1 and stored.member is None:
            return others[0]
        return next((it for it in others if stored.name and it.name == stored.name), None)


class Job(Record):
    """`path` opens the model's file in `tree`, and `name` is what the report calls it.

    `top` is the folder of the run's outermost config. `config` is set if another config lists the model too, and
    `absence` says why a file that Git tracks is not there.

    A C source may hold several models, so the gate gives each check one of `members()`. `so_far` is that model's
    report, which checks read and only the gate adds to. A model that was given as bytes is `loaded` from the start,
    and its `path` only chooses its settings and its golden. The jobs of a run share the `shipments` that were read.
    It `has_chosen_targets` if the command line has put them in the place of the config's. It `precedes_build` in a
    commit hook or if it was given as bytes, since nobody need have built the firmware with it yet.
    """

    path: str
    name: str
    project: Project
    settings: Settings
    top: str
    options: Options = Options()
    tree: Tree = WORK_TREE
    old: OldVersion | None = None
    config: str | None = None
    absence: str | None = None
    loaded: StoredModel | None = None
    so_far: ModelReport = ModelReport("")
    has_chosen_targets: bool = False
    shipments: dict[object, Shipment] = {}
    precedes_build: bool = False

    @classmethod
    def of(cls, path: str, project: Project) -> Job:
        return cls(path, path, project, project.settings(path), project.root)

    def members(self) -> list[Job]:
        """Reads the file, and returns a job for each model in it. Raises GateError."""
        if self.loaded:
            return [self]
        if self.absence:
            raise GateError(self.absence)
        models = stored_models(self.path)
        if not models and any(entry.pattern == self.project.relative(self.path) for entry in self.project.entries):
            raise GateError("the config names this file as a model, but it holds none")
        return [self.replace(loaded=stored) for stored in models]

    def holding(self, model: Model) -> Job:
        """Returns the job for a version of its model that is in no file yet, nor in any firmware."""
        stored = StoredModel(model.data, member=self.member)
        return self.replace(loaded=stored, precedes_build=True)

    @property
    def stored(self) -> StoredModel:
        return self.loaded or required_models(self.path)[0]

    @property
    def member(self) -> str | None:
        return self.loaded.member if self.loaded else None

    @property
    def model(self) -> Model:
        """Raises ModelError, which the gate turns into a finding."""
        return self.stored.parse()

    @property
    def named_targets(self) -> list[Target]:
        """The targets as the config or the command line gives them. Raises GateError."""
        return [find_target(name, self.project.targets) for name in dict.fromkeys(self.settings.targets)]

    @property
    def targets(self) -> list[Target]:
        """The targets with all that the project's own files say of them."""
        targets = shipment.targets if (shipment := self.shipment) else self.named_targets
        if not is_bundle(self.path):
            return targets
        from tflite_gate.targets.libraries import CUSTOM_OPERATORS

        # Only MediaPipe opens a bundle, so its operators are always there.
        return [it.replace(custom_operators=it.custom_operators | {*CUSTOM_OPERATORS["mediapipe"]}) for it in targets]

    @property
    def shipment(self) -> Shipment | None:
        """What the project's files say, if the settings refer to any."""
        settings = self.settings
        if not (settings.build_files or settings.loader or settings.resolver):
            return None
        sources = (settings.loader, settings.resolver, os.path.dirname(self.path))
        key = (self.project.config, settings.names_targets and settings.targets, settings.build_files, sources)
        if key not in self.shipments:
            from tflite_gate.project.products.shipment import read_shipment

            self.shipments[key] = read_shipment(self)
        return self.shipments[key]

    @property
    def named_devices(self) -> tuple[str, ...]:
        """The devices that the command line names, or else the config."""
        return self.options.devices or device_settings(self.settings).devices

    @property
    def simulated_packages(self) -> list[Package]:
        """The packages that the settings name, or else the targets'."""
        return [PACKAGES[name] for name in self.settings.runtime] or [target.package for target in self.targets]

    @property
    def uses_devices(self) -> bool:
        return bool(self.options.devices or self.options.delegates) or self.settings.device is not None

    def firmware_files(self, sources: Sources, macros: Sequence[Fact] = ()) -> FirmwareFiles | None:
        paths = [*filter(is_c_source, self.settings.loader), *filter(None, [self.settings.resolver])]
        if not paths:
            return None
        from tflite_gate.project.firmware.includes import FirmwareFiles

        return FirmwareFiles(paths, [os.path.abspath(self.path), *self.settings.build_files[:1]], sources, macros)

    def files(self, is_static: bool = False) -> set[str]:
        """Returns the files, folders and globs that the verdict rests on, or those that the static tier reads.

        All are absolute. Some do not exist, because a file that was deleted is a change too.
        """
        from tflite_gate.project.dependencies import files_of

        files = files_of(self.path, self.project, self.settings, self.tree, is_static)
        return files | self.shipment.sources.consulted if self.shipment else files
