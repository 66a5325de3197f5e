"""The first config and pre-commit entry of a repository."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import yaml

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path, escape_glob, glob_matches
from tflite_gate.core.records import Record
from tflite_gate.core.units import format_shape, some
from tflite_gate.core.version import __version__
from tflite_gate.model.arithmetic import quantization_mode
from tflite_gate.model.faults import ModelError
from tflite_gate.model.files import is_c_source
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import entries
from tflite_gate.project.config import CONFIG_NAMES, Project, find_config, find_root
from tflite_gate.project.discovery import Discovery, discover
from tflite_gate.project.discovery.account import describe
from tflite_gate.project.discovery.repository import References
from tflite_gate.project.dvc import may_hold
from tflite_gate.project.job import Job
from tflite_gate.project.origin import package_origin
from tflite_gate.project.settings import Settings
from tflite_gate.project.tree import WORK_TREE
from tflite_gate.targets import DEFAULT_TARGET, find_target
from tflite_gate.targets.runtimes import LEGACY_PACKAGE, MICRO
from tflite_gate.targets.target import Target

PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"

_REMOTE_HOOKS = """\
- repo: {url}
  rev: {revision}
  hooks:
    - id: tflite-gate
    - id: tflite-gate-simulate
"""
# With no repository to point to, the hooks run the tflite-gate that is installed.
_LOCAL_HOOKS = """\
- repo: local
  hooks:
    - id: tflite-gate
      name: tflite-gate
      entry: tflite-gate check --affected
      language: system
      require_serial: true
      verbose: true
      stages: [pre-commit, pre-merge-commit]
    - id: tflite-gate-simulate
      name: tflite-gate simulate
      entry: tflite-gate simulate --skip-unavailable
      language: system
      always_run: true
      pass_filenames: false
      verbose: true
      stages: [pre-push]
"""

_CONFIG = """\
# tflite-gate: what each model must meet. Paths are relative to this file.

defaults:                       # for every model; a model's own keys win
  {targets}
  # `tflite-gate targets` lists the runtimes and boards; litert@2.14 pins a release.
{runtime}\
  # tolerance: {{atol: 1e-4, rtol: 1e-3, mismatch_ratio: 2%}}
  # rules: {{no-real-inputs: error}}    # ignore, note, warning or error; see `tflite-gate rules`

{exclude}models:
{models}"""
_TARGETS_FROM_PROJECT = "# targets: [litert]           # left out, so that `build_files` and `loader` give them"
_RUNTIME = """\
runtime: [{runtimes}]
# `check` judges by the pinned release. To run it too, install tflite-runtime and numpy<2
# in an environment of their own, and put this in place of `runtime`:
# runtime_python: .venv-tflite/bin/python
"""
_INPUTS = "inputs: samples/          # 50 to 100 real samples; their outputs become the golden"
_DATASET = "dataset: validation/      # labelled samples, which show whether a change is for the worse"
_IMAGE = "image: {resize: crop, range: [0, 1]}    # how the app prepares a photo"
_ARENA = "arena: 80KiB              # the tensor arena that the firmware gives it"
_RESOLVER = "resolver: src/main.cc     # the file with the resolver's Add calls"
_EMULATOR = "device: {devices: [qemu-cortex-m55]}    # also run it on an emulated Cortex-M, and count instructions"
_SOURCE = "source: model.tflite      # the file that the array must equal"


class Step(Record):
    """What became of one file. `to_add` is text that the user must put into it, and `details` say what it holds."""

    path: str
    outcome: str
    to_add: str = ""
    details: list[str] = []


def start_project(models: Sequence[str], targets: Sequence[str], config: str | None) -> list[Step]:
    """Writes the config and the hooks. A file that exists is kept, or at most added to."""
    root = find_root(os.curdir)
    config = config or find_config(os.curdir) or os.path.join(root, CONFIG_NAMES[0])
    try:
        return [_write_config(Path(config), models, targets), _add_hooks(Path(root, PRE_COMMIT_CONFIG))]
    except OSError as error:
        raise GateError(f"cannot write {error.filename}: {error.strerror}") from None


def _write_config(config: Path, given: Sequence[str], targets: Sequence[str]) -> Step:
    if config.exists():
        unused = f"; add {some([*given, *targets])} to it yourself" if given or targets else ""
        return Step(display_path(str(config)), f"exists, and was left as it is{unused}")
    project = Project(str(config.absolute().parent))
    chosen = [find_target(name, {}) for name in targets]
    found = discover(project.root, given, any(target.runtime is MICRO for target in chosen))
    if not found.models:
        hint = f" outside {some(map(display_path, found.vendored))}" if found.vendored else ""
        raise GateError(
            some(f"{display_path(path)} {reason}" for path, reason in found.left_out.items())
            or f"found no .tflite file or C array in {project.root}{hint}; name the models: tflite-gate init MODEL..."
        )
    jobs = [_job(project, path, references, chosen) for path, references in found.models.items()]
    text = first_config(project, jobs, chosen, found)
    with config.open("x", encoding="utf-8") as file:
        file.write(text)
    outcome = f"written, with {some(map(project.relative, found.models))}"
    if any(lacks_old_runtime(job.targets) for job in jobs):
        outcome += "; it simulates on LiteRT, because tflite-runtime is not installed"
    return Step(display_path(str(config)), outcome, details=list(describe(jobs, found)))


def _job(project: Project, path: str, references: References, chosen: Sequence[Target]) -> Job:
    """Returns the job that the new config will give."""
    settings = Settings(build_files=tuple(references.build_files), loader=tuple(references.loader))
    settings = settings.replace(resolver=references.resolver, source=references.source)
    if targets := tuple(target.name for target in chosen) or tuple(references.targets):
        settings = settings.replace(targets=targets)
    return Job.of(path, project).replace(settings=settings)


def _add_hooks(path: Path) -> Step:
    name, entry = display_path(str(path)), _hook_entry()
    if not path.exists() or not path.read_bytes().strip():
        with path.open("a", encoding="utf-8") as file:
            file.write(
                f"default_install_hook_types: [pre-commit, pre-merge-commit, pre-push]\n"
                f"repos:\n{_indented(entry, '  ')}"
            )
        return Step(name, "written")
    before = path.read_bytes()
    if re.search(rb"^[^#\n]*id: *['\"]?tflite-gate\b", before, re.MULTILINE):
        step = Step(name, "already has the hook")
        if re.search(rb"^[^#\n]*entry: *tflite-gate check(?! --affected)", before, re.MULTILINE):
            step.details.append("to do: its local entry misses changes to build files; delete it and run this again")
        return step
    first_item = re.search(rb"^( *)- +(repo|rev|hooks):", before, re.MULTILINE)
    addition = ("" if before.endswith(b"\n") else "\n") + _indented(entry, first_item[1].decode() if first_item else "")
    appended = addition.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()
    if not _adds_only(before, appended, entry):
        return Step(name, "was left as it is; add this under `repos:`", entry)
    with path.open("ab") as binary:
        binary.write(appended)
    return Step(name, "now has the hooks at its end")


def _adds_only(before: bytes, appended: bytes, entry: str) -> bool:
    """Appending keeps the user's comments, but is right only if `repos:` is a block list and comes last."""
    try:
        old = yaml.safe_load(before)
        return bool(yaml.safe_load(before + appended) == {**old, "repos": (old["repos"] or []) + yaml.safe_load(entry)})
    except (yaml.YAMLError, KeyError, TypeError):
        return False


def _hook_entry() -> str:
    """Points to the Git repository that this package came from, if pre-commit can fetch this revision from it."""
    origin = package_origin()
    url = origin.remote.url if origin.remote and origin.is_pushed else origin.local_url
    if not url:
        return _LOCAL_HOOKS
    return _REMOTE_HOOKS.format(url=json.dumps(url), revision=f"{json.dumps(origin.revision)}  # {__version__}")


def _indented(text: str, indent: str) -> str:
    return "".join(indent + line for line in text.splitlines(keepends=True))


def first_config(project: Project, jobs: Sequence[Job], targets: Sequence[Target], found: Discovery) -> str:
    """Each commented key appears once, under the first model that it suits."""
    lines: list[str] = []
    folders = _app_folders(project, jobs)
    for pattern, first in folders.items():
        lines += ["  # these, and any that the app gets later", f"  - path: {_quoted(pattern)}"]
        lines += _shared_keys(first, targets, lines)
    for job in jobs:
        try:
            summary, hints = _summary(job.model), [f"    # {hint}" for hint in _hints(job)]
        except ModelError as error:
            summary, hints = f"not a model yet: {error.finding.details['cause']}", []
        except GateError:
            if not may_hold(job.path):
                raise
            summary, hints = "DVC has not pulled it", []
        lines += [f"  # {summary}", f"  - path: {_quoted(project.relative(job.path))}"]
        if not any(glob_matches(pattern, project.relative(job.path)) for pattern in folders):
            lines += _shared_keys(job, targets, lines)
        lines += _own_keys(job)
        lines += [hint for hint in hints if hint not in lines]
    lines += (f"  # {_quoted(project.relative(path))} {reason}" for path, reason in found.left_out.items())
    names = ", ".join(target.name for target in targets) or DEFAULT_TARGET
    is_from_project = not targets and any(job.shipment for job in jobs)
    excluded = "".join(f"  - {_quoted(project.relative(folder))}\n" for folder in found.vendored)
    return _CONFIG.format(
        targets=_TARGETS_FROM_PROJECT if is_from_project else f"targets: [{names}]",
        runtime=_indented(_runtime(targets), "  "),
        exclude=excluded and f"exclude:                        # a library's own models\n{excluded}\n",
        models="".join(f"{line}\n" for line in lines),
    )


def _app_folders(project: Project, jobs: Sequence[Job]) -> dict[str, Job]:
    """Returns a glob for each folder whose models all go into one app, with one of those models."""
    folders = {}
    for job in jobs:
        if job.settings.build_files and all(target.runtime is not MICRO for target in job.targets):
            name = project.relative(job.path)
            assets = re.match(r"(?:.*/)?assets/", name)
            folder = f"{escape_glob(assets[0])}**/" if assets else escape_glob(name[: name.rfind("/") + 1])
            pattern = f"{folder}*{os.path.splitext(name)[1].lower()}"
            inside = {it.path: it.settings.build_files for it in jobs}
            if {inside.get(path) for path in WORK_TREE.glob(project.root, pattern)} == {job.settings.build_files}:
                folders[pattern] = job
    return folders


def _shared_keys(job: Job, chosen: Sequence[Target], written: Sequence[str]) -> list[str]:
    """Returns the keys that say where a model runs."""
    lines = [f"    targets: [{', '.join(job.settings.targets)}]"] if job.settings.names_targets and not chosen else []
    lines += _file_key(job, "build_files", job.settings.build_files)
    runtime = "" if lacks_old_runtime(chosen) else _indented(_runtime(job.targets), "    ")
    return lines + [line for line in runtime.splitlines() if "#" not in line or line not in written]


def _own_keys(job: Job) -> Iterator[str]:
    yield from _file_key(job, "loader", job.settings.loader)
    for key, path in (("resolver", job.settings.resolver), ("source", job.settings.source)):
        yield from [f"    {key}: {_quoted(job.project.relative(path))}"] if path else []


def _file_key(job: Job, key: str, paths: Sequence[str]) -> list[str]:
    return [f"    {key}: [{', '.join(_quoted(job.project.relative(path)) for path in paths)}]"] if paths else []


def _runtime(targets: Sequence[Target]) -> str:
    runtimes = ", ".join(dict.fromkeys(target.runtime.name for target in targets))
    return _RUNTIME.format(runtimes=runtimes) if lacks_old_runtime(targets) else ""


def lacks_old_runtime(targets: Sequence[Target]) -> bool:
    return any(target.package is LEGACY_PACKAGE for target in targets) and not find_spec(LEGACY_PACKAGE.module)


def _summary(model: Model) -> str:
    entry = entries(model)[0]
    sides = (
        some((f"{port.type} {format_shape(port.shape)}" for port in ports), 3)
        for ports in (entry.inputs, entry.outputs)
    )
    return f"{quantization_mode(model) or 'model'}: {' -> '.join(sides)}"


def _hints(job: Job) -> Iterator[str]:
    yield from (_INPUTS, _DATASET)
    beside = (it for it in sorted(Path(job.path).parent.glob("*.txt")) if re.search("label|class", it.stem.lower()))
    for labels in islice(beside, 1):
        yield f"class_names: {_quoted(job.project.relative(str(labels)))}    # the names that the app shows"
    if any(len(port.shape) == 4 and port.shape[-1] == 3 for port in entries(job.model)[0].inputs):
        yield _IMAGE
    if any(target.runtime is MICRO for target in job.targets):
        yield from () if job.settings.loader else (_ARENA, _RESOLVER)
        yield _EMULATOR
    if is_c_source(job.path) and not job.settings.source:
        yield _SOURCE


def _quoted(path: str) -> str:
    return path if re.fullmatch(r"\w[\w./-]*", path) else json.dumps(path, ensure_ascii=False)
