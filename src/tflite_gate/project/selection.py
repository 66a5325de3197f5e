"""From a command's request to its jobs: the files to judge, each with its project and settings."""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Rule
from tflite_gate.core.paths import (
    BACKSLASH_IN_QUOTES,
    covers,
    display_path,
    glob_base,
    glob_may_match_below,
    is_glob,
    is_within,
    path_and_parents,
    work_tree_path,
)
from tflite_gate.core.records import Record
from tflite_gate.core.units import some
from tflite_gate.model.files import (
    StoredModel,
    has_shared_suffix,
    is_c_source,
    is_foreign,
    is_tflite,
    may_be_model,
    models_in,
)
from tflite_gate.project import dvc
from tflite_gate.project.config import CONFIG_NAMES, find_root
from tflite_gate.project.job import Job, Options
from tflite_gate.project.projects import Projects
from tflite_gate.project.tree import WORK_TREE, Listing, Tree
from tflite_gate.project.values import FileOrRevision

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator, Sequence
    from typing import Any

    from tflite_gate.core.findings import Finding, Result
    from tflite_gate.core.measurements import Shard
    from tflite_gate.project.base import Base
    from tflite_gate.project.config import ModelEntry, Project
    from tflite_gate.project.products.shipment import Shipment

MODELS_LEFT_OUT = Rule(
    "models-left-out",
    "note",
    "`exclude`, `diff`, `--changed-since` or `--shard` left models out",
    """The verdict covers only the models that the report lists. A run with no model left passes. A `.lite`, `.tfl` or
    `.task` file that is plainly another tool's is left out too, unless the command or the config names it.""",
)
CANNOT_COMPARE = Rule(
    "cannot-compare",
    "note",
    "The model's old version cannot be had",
    """Git ignores the file, or DVC cannot give its old version, so nothing says whether the model is new, changed or
    the same. This is a warning for a model that has `growth` budgets, because they were not applied.""",
)
NO_MERGE_BASE = Rule(
    "no-merge-base",
    "note",
    "The commit at which this branch began could not be found",
    """The clone is shallow and could not be deepened, or the histories are unrelated. `--changed-since` then takes
    every model, and `--base` compares with the named commit itself, which may hold changes that this branch lacks.""",
)
DVC_OUT_OF_DATE = Rule(
    "dvc-out-of-date",
    "warning",
    "A model is not the version that DVC records",
    """The file's hash is not the one in its `.dvc` file or in `dvc.lock`. So the verdict is about another model than
    the one that a commit holds, and that others will pull.""",
)

GET_THE_OLD_FILE = (
    "Keep the model in Git or Git LFS, or in DVC with `dvc` installed. Or fetch the old file, and run "
    "`tflite-gate diff OLD NEW`."
)
_SPARSE = "Git tracks this file, but the sparse checkout leaves it out; add it with `git sparse-checkout add`"
_SUBMODULE = "the config can list models in this submodule, which is not checked out; run `git submodule update --init`"

# What a report calls bytes that were given no name, and what stands for their file's name in an artifact or a golden.
UNNAMED, _UNNAMED_FILE = "<bytes>", "from-bytes"


class NoMatch(GateError):
    """An item of `models:` matches no file."""


class Request(Record):
    """What a command asks for. With no `paths` it takes the models of the current config and of those below it.

    A path is a model, a folder of models, or a config, which stands for its models. If `are_changes`, the paths are
    the files of a commit, and only the models that they affect count. `overrides` replace the config's settings, and
    empty ones are left to it. `settings` come between the two, and count even if empty. `workers` is how many models
    may run at once; the default is the cores.

    `content` is a model's bytes. They stand in for the file at the one path, or with no path have the defaults of the
    config. `folder` is where the search for that config starts.
    """

    paths: Sequence[str] = ()
    config: str | None = None
    overrides: dict[str, Any] = {}
    options: Options = Options()
    are_changes: bool = False
    staged: bool = False
    revision: str | None = None
    base: str | None = None
    changed_since: str | None = None
    shard: tuple[int, int] | None = None
    workers: int | None = None
    content: bytes | None = None
    folder: str = os.curdir
    settings: dict[str, Any] = {}

    def given_overrides(self) -> dict[str, Any]:
        return self.settings | {key: value for key, value in self.overrides.items() if value}


class Selection(Record):
    """`jobs` are those of `all_jobs` that `--changed-since` and `--shard` leave. `notes` belong to no model.

    `base_label` names what the models are compared with.
    """

    request: Request
    projects: Projects
    all_jobs: list[Job]
    jobs: list[Job]
    tree: Tree = WORK_TREE
    shard: Shard | None = None
    base: Base | None = None
    base_label: str | None = None
    notes: list[Result] = []

    @property
    def is_first(self) -> bool:
        """What belongs to no model is the first shard's, so that a merged report has it once."""
        return self.shard is None or self.shard.index == 1

    def distinct_projects(self) -> list[Project]:
        return list({job.project.root: job.project for job in self.all_jobs}.values())


class Selector:
    """Gathers the jobs of one request in one tree. Each file has one job for each config that judges it."""

    def __init__(self, request: Request, projects: Projects, tree: Tree, is_static: bool) -> None:
        self._request = request
        self._projects = projects
        self._tree = tree
        self._is_static = is_static
        self._jobs: dict[tuple[str, str], Job] = {}
        self._excluded: list[str] = []
        self._foreign: dict[str, bool] = {}
        self._unpulled: list[str] = []
        self._files: dict[str, list[str]] = {}
        self._shipments: dict[object, Shipment] = {}
        self._overrides = request.given_overrides()
        for key in self._overrides.keys() & {"inputs", "dataset"}:
            self._overrides[key] = tuple(map(self._locate, self._overrides[key]))
        if reference := request.overrides.get("reference"):
            self._overrides["reference"] = FileOrRevision.of(self._locate(reference), reference)

    def _locate(self, source: str) -> str:
        return self._tree.locate(os.path.abspath(source))

    def select(self, names: Sequence[str], other_changes: Sequence[str] = ()) -> Selection:
        """`other_changes` are files that hold no model to judge, such as removed ones, but that a model may rest on."""
        if self._request.content is not None:
            return self._select_bytes(self._request.content, *names)
        if not names and not self._request.are_changes:
            self._add_everything()
        paths = {name: os.path.abspath(self._tree.locate(name)) for name in names}
        # A record of DVC's stands for the files that it tracks.
        records = [paths.pop(name) for name in list(paths) if dvc.is_record(name) and os.path.isfile(paths[name])]
        tracked = self._tracked_by(records)
        other_changes = [*map(dvc.namesake, other_changes), *(it.path for it in dvc.Records().among(records))]
        configs = {name for name, path in paths.items() if self._projects.is_config(path)}
        folders = set() if self._request.are_changes else {name for name, it in paths.items() if os.path.isdir(it)}
        files = {name: path for name, path in paths.items() if name not in configs and name not in folders}
        dependents = self._resting_on([*files.values(), *map(self._tree.locate, other_changes)])
        # Files come first, so that a model that was named keeps the user's spelling of its path.
        for name in paths:
            if name in folders:
                self._add_folder(paths[name])
            elif name in files:
                self._add_file(name, paths[name], dependents)
        self._add_found([*tracked, *dependents])
        for name in (name for name in names if name in configs):
            self._add_config(paths[name])
        for removed in filter(self._projects.is_config, map(self._tree.locate, other_changes)):
            self._add_found(self._job(path, project) for path, project in self._judged_below(os.path.dirname(removed)))
        return self._selection()

    def _select_bytes(self, content: bytes, name: str | None = None) -> Selection:
        if name:
            path = os.path.abspath(name)
            jobs = [self._job(path, project, name) for project in self._judges(path, may_exclude=False)]
        else:
            project = self._projects.current()
            path = project.absolute(_UNNAMED_FILE)
            jobs = [self._job(path, project.replace(entries=[])).replace(name=UNNAMED, project=project)]
        self._add(jobs)
        # Bytes with no name may be a bundle too.
        models = models_in(content, name or ".task")
        if not name and not models[0].member:
            models = [StoredModel(memoryview(content))]
        selection = self._selection()
        jobs = [job.replace(loaded=stored) for job in selection.jobs for stored in models]
        return selection.replace(all_jobs=jobs, jobs=jobs)

    def _selection(self) -> Selection:
        judged_by: dict[str, int] = {}
        for path, _ in self._jobs:
            judged_by[path] = judged_by.get(path, 0) + 1
        jobs = [
            job.replace(config=display_path(job.project.config)) if judged_by[path] > 1 and job.project.config else job
            for (path, _), job in self._jobs.items()
        ]
        notes: list[Result] = [*self._left_out(judged_by)]
        if self._tree is WORK_TREE and self._request.content is None:
            notes += _out_of_date(judged_by)
        return Selection(self._request, self._projects, jobs, jobs, self._tree, notes=notes)

    def _left_out(self, taken: Container[str]) -> Iterator[Finding]:
        unpulled = [it for it in self._unpulled if not self._is_excluded(it)]
        for paths, message, fix in (
            (self._excluded, "`exclude` in the config leaves out {}", "To check such a model anyway, name it."),
            (unpulled, "DVC has not pulled {}, so any model there was left out", "Run `dvc pull`, or exclude it."),
            (
                filter(self._foreign.get, self._foreign),
                "left out as the files of other tools, and no models: {}",
                "If one should be a model, list it under `models:`. To have no note, put it under `exclude:`.",
            ),
        ):
            if names := [display_path(path) for path in dict.fromkeys(paths) if path not in taken]:
                yield MODELS_LEFT_OUT.finding(message.format(some(names)), fix)

    def _add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._jobs.setdefault((os.path.abspath(job.path), job.project.root), job)

    def _add_found(self, jobs: Iterable[Job]) -> None:
        """Adds files that the command did not name as models."""
        self._add(job for job in jobs if not self._is_stray(job))

    def _is_stray(self, job: Job) -> bool:
        return has_shared_suffix(job.path) and not job.project.lists(job.path) and self._is_foreign(job.path)

    def _is_foreign(self, path: str) -> bool:
        if (path := os.path.abspath(path)) not in self._foreign and has_shared_suffix(path):
            self._tree.fetch([path])
            self._foreign[path] = is_foreign(path)
        return self._foreign.get(path, False)

    def _job(self, path: str, project: Project, name: str | None = None, absence: str | None = None) -> Job:
        name = name or display_path(path)
        settings = project.settings(path).replace(**self._overrides)
        top = self._projects.around(project.config)[-1].root if project.config else project.root
        job = Job(self._tree.locate(name), name, project, settings, top, self._request.options, self._tree)
        job.has_chosen_targets, job.shipments = "targets" in self._overrides, self._shipments
        job.precedes_build = self._request.are_changes or self._request.content is not None
        job.absence = absence and f"{absence}, or put it under `exclude:`"
        _ = job.named_targets  # an unknown target is a mistake in the command, not a verdict on one model
        return job

    def _add_everything(self) -> None:
        current = self._projects.current()
        listing = self._tree.listing(current.root)
        nested = self._projects.nested(listing.files, current)
        for project in (current, *nested):
            self._add_found(self._jobs_of(project, listing if project is current else None))
        for path in () if self._projects.named else listing.absent_files:
            if os.path.basename(path) in CONFIG_NAMES and not self._projects.excludes(
                path, self._projects.nearest(path)
            ):
                self._add([self._job(path, current, absence=_SPARSE)])
        if not self._jobs:
            raise _nothing_found(current.root, bool(self._excluded), listing.files)

    def _tracked_by(self, records: Sequence[str]) -> list[Job]:
        models = dvc.tracked_models(records, self._tree)
        for folder in _unpulled_folders(records, self._tree):
            self._unpulled.append(folder)
            for project in self._projects.around(folder):
                for entry in project.entries:
                    models |= _unpulled_matches(project, entry, folder)
        if records and not models and not self._request.are_changes:
            raise GateError(f"{some(map(display_path, records))} tracks no model that is here; run `dvc pull`")
        return [
            self._job(path, project, absence=absence)
            for path, absence in models.items()
            for project in self._judges(path, may_exclude=self._request.are_changes)
        ]

    def _add_config(self, config: str) -> None:
        if self._request.are_changes and not self._is_in_use(config):
            return
        project = self._projects.load(config)
        jobs = self._jobs_of(project)
        if all(map(self._is_stray, jobs)) and not self._request.are_changes:
            raise _nothing_found(project.root, bool(self._excluded))
        self._add_found(jobs)
        if self._request.are_changes:  # its `exclude` may have changed
            self._add_found(self.present(self._projects.nested(self._files_below(project.root), project)))

    def _is_in_use(self, config: str) -> bool:
        """Tells whether a run at the top reads this config. It does not load one that is excluded."""
        if self._projects.named:
            return config == os.path.abspath(self._projects.named)
        current = self._projects.current()
        return config == current.config or not any(it.excludes(config) for it in self._outer_projects(config))

    def _outer_projects(self, config: str) -> list[Project]:
        return self._projects.around(os.path.dirname(config))

    def _add_folder(self, folder: str) -> None:
        is_wanted_anyway = self._projects.excludes(folder, self._projects.nearest(folder))
        models = self._models_in(listing := self._tree.listing(folder))
        if all(map(self._is_foreign, models)):
            raise _nothing_found(folder, False, listing.files)
        for path, absence in models.items():
            if judges := self._judges(path, may_exclude=not is_wanted_anyway):
                self._add_found(self._job(path, project, absence=absence) for project in judges)

    def _add_file(self, name: str, path: str, dependents: Sequence[Job]) -> None:
        """Adds a file as a model whatever its suffix, unless it is just part of a commit or of another model."""
        is_bystander = not may_be_model(path) and (
            self._request.are_changes
            or any(path != os.path.abspath(job.path) and path in job.files(True) for job in dependents)
        )
        if not self._request.are_changes and is_c_source(path) and (compiled := _why_compiled(path)):
            raise GateError(compiled)
        if not is_bystander:
            judges = self._judges(path, may_exclude=self._request.are_changes)
            add = self._add_found if self._request.are_changes else self._add
            add(self._job(path, project, name) for project in judges)

    def _judges(self, path: str, may_exclude: bool) -> list[Project]:
        """A file that no config lists has the defaults of the nearest."""
        if may_exclude and self._is_excluded(path):
            return []
        return self._projects.judges(path) or [self._projects.nearest(path)]

    def _is_excluded(self, path: str) -> bool:
        """Asks the current project first, so that a config below an excluded folder is never read."""
        projects = self._projects
        if not projects.current().excludes(path) and (
            projects.judges(path) or not projects.excludes(path, projects.nearest(path))
        ):
            return False
        self._excluded += [path] if is_tflite(path) else []
        return True

    def _jobs_of(self, project: Project, listing: Listing | None = None) -> list[Job]:
        if not project.entries:
            models = self._models_in(listing or self._tree.listing(project.root))
            return [
                self._job(path, judge, absence=absence)
                for path, absence in models.items()
                if not self._is_excluded(path)
                for judge in self._projects.judges(path) or [project]
            ]
        matches = [self._matches(project, entry) for entry in project.entries]
        # Only Git knows what is absent, and a list of files that are all there need not ask it.
        is_whole = all(
            found and not is_glob(entry.pattern) for entry, found in zip(project.entries, matches, strict=True)
        )
        listing = Listing() if is_whole else self._tree.listing(project.root)
        outputs = dvc.Records().among(listing.files)
        models = {}
        for entry, found in zip(project.entries, matches, strict=True):
            absent = _absent_matches(project, entry, listing) | self._lacking_in_dvc(project, entry, outputs)
            if not found and not absent:
                raise NoMatch(f"{entry.origin}: '{entry.pattern}' matches no file{_why(project, entry, listing)}")
            models |= dict.fromkeys(found) | absent
        excluded = {path: None for path in models if self._projects.excludes(path, project)}
        self._excluded += excluded
        return [self._job(path, project, absence=absence) for path, absence in models.items() if path not in excluded]

    def _lacking_in_dvc(
        self, project: Project, entry: ModelEntry, outputs: Iterable[dvc.Output]
    ) -> dict[str, str | None]:
        lacking: dict[str, str | None] = {}
        for output in outputs:
            name = project.relative(output.path)
            if glob_may_match_below(entry.glob, name) if output.is_folder else entry.matches(name):
                files = output.files_in(self._tree)
                lacking |= {path: it for path, it in files.items() if it and entry.matches(project.relative(path))}
                if not files:
                    self._unpulled.append(output.path)
                    lacking |= _unpulled_matches(project, entry, output.path)
        return lacking

    def _matches(self, project: Project, entry: ModelEntry) -> list[str]:
        if self._tree.is_file(literal := project.absolute(entry.pattern)):
            return [literal]
        goldens = project.absolute(project.goldens)
        found = self._tree.glob(project.root, entry.glob) if is_glob(entry.pattern) else []
        return [path for path in found if not is_within(path, goldens)]

    def present(self, projects: Iterable[Project], skips_tflite: bool = False) -> list[Job]:
        """Returns the jobs of those models that are there. An entry that matches nothing is no error here."""
        found: list[tuple[str, Project]] = []
        for project in projects:
            entries = (entry for entry in project.entries if not (skips_tflite and is_tflite(entry.pattern)))
            found += ((path, project) for entry in entries for path in self._matches(project, entry))
            if not project.entries and not skips_tflite:
                found += self._judged_below(project.root)
        return [
            self._job(path, project)
            for path, project in dict.fromkeys(found)
            if not self._projects.excludes(path, project)
        ]

    def all_projects(self) -> list[Project]:
        current = self._projects.current()
        return [current, *self._projects.nested(self._files_below(current.root), current)]

    def _files_below(self, folder: str) -> list[str]:
        """Lists each folder once, since a listing of the work tree is a call of Git."""
        if folder not in self._files:
            self._files[folder] = self._tree.listing(folder).files
        return self._files[folder]

    def _judged_below(self, folder: str) -> list[tuple[str, Project]]:
        models = _models_in(Listing(self._files_below(folder)), self._tree)
        there = (it for it, absence in models.items() if not absence and not self._projects.current().excludes(it))
        return [(path, project) for path in there for project in self._projects.judges(path)]

    def _models_in(self, listing: Listing) -> dict[str, str | None]:
        self._unpulled += _unpulled_folders(listing.files, self._tree)
        return _models_in(listing, self._tree)

    def _resting_on(self, paths: Sequence[str]) -> list[Job]:
        """Returns the models that a run would take, and whose static verdict one of these files can change."""
        if not paths:
            return []
        are_models = all(map(is_tflite, paths))
        if (are_models or self._request.are_changes) and (projects := self._only_projects(paths)):
            # The commit hook's usual call thus needs no Git. Only a C array or a link rests on a model's file.
            jobs = self.present(projects, skips_tflite=are_models)
        else:
            jobs = self.present(self.all_projects())
        if are_models and not self._is_static:
            return [job for job in jobs if job.settings.source in paths]
        self._tree.fetch(job.path for job in jobs if not is_tflite(job.path))
        changes = _Changes(paths)
        return [job for job in jobs if any(map(changes.touch, job.files(is_static=True)))]

    def _only_projects(self, paths: Sequence[str]) -> list[Project]:
        """Returns the projects around these files, if the repository surely has no others and no links."""
        current = self._projects.current()
        around = (self._projects.around(path) for path in paths if not current.excludes(path))
        projects = list({it.root: it for chain in (*around, [current]) for it in chain}.values())
        configs = [project.config for project in projects if project.config]
        return projects if self._tree is WORK_TREE and self._tree.is_plain(find_root(current.root), configs) else []


class _Changes:
    """Changed paths, indexed by folder so that thousands of them can meet thousands of models."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(map(os.path.abspath, paths))
        self._below: dict[str, list[str]] = {}
        for path in self._paths:
            for folder in path_and_parents(os.path.dirname(path)):
                self._below.setdefault(folder, []).append(path)

    def touch(self, source: str) -> bool:
        """A changed submodule or link changes all that lies below it."""
        if not self._paths.isdisjoint(path_and_parents(source)):
            return True
        return any(covers(source, path) for path in self._below.get(glob_base(source), ()))


def _models_in(listing: Listing, tree: Tree) -> dict[str, str | None]:
    """Returns the model files, each with the reason why it is absent, if it is."""
    present = {path: None for path in listing.files if is_tflite(path) and tree.is_file(path)}
    sparse = dict.fromkeys(filter(is_tflite, listing.absent_files), _SPARSE)
    return {**present, **sparse, **dvc.tracked_models(listing.files, tree)}


def _out_of_date(paths: Iterable[str]) -> Iterator[Finding]:
    records = dvc.Records()
    for path in paths:
        if (output := records.holding(path)) and records.matches(path) is False:
            yield DVC_OUT_OF_DATE.finding(
                f"{display_path(path)} is not the version that {display_path(output.record)} records",
                "Run `dvc commit` to record this version, or `dvc pull` to get the recorded one.",
            )


def _unpulled_folders(files: Iterable[str], tree: Tree) -> list[str]:
    """Returns the folders of DVC's whose contents are unknown."""
    return [it.path for it in dvc.Records().among(files) if it.is_folder and not it.files_in(tree)]


def _unpulled_matches(project: Project, entry: ModelEntry, folder: str) -> dict[str, str | None]:
    """An entry that points into such a folder surely lacks its models. A wider glob may just pass over a dataset."""
    path = project.absolute(entry.pattern)
    return {path: dvc.NOT_PULLED} if is_within(glob_base(path), folder) else {}


def _absent_matches(project: Project, entry: ModelEntry, listing: Listing) -> dict[str, str | None]:
    files = (path for path in listing.absent_files if entry.matches(project.relative(path)))
    submodules = (it for it in listing.absent_submodules if glob_may_match_below(entry.glob, project.relative(it)))
    return {**dict.fromkeys(files, _SPARSE), **dict.fromkeys(submodules, _SUBMODULE)}


def _why(project: Project, entry: ModelEntry, listing: Listing) -> str:
    """Returns the end of the message for an entry that matches no file."""
    pattern = entry.pattern
    if os.path.isdir(project.absolute(pattern)):
        return f"; for a folder's models write {pattern}/*.tflite"
    if pattern.startswith(("\u201c", "\u2018")):
        return "; it has curly quotes, so type plain ones"
    if min(pattern, default=" ") < " ":
        return f"; {BACKSLASH_IN_QUOTES}"
    names = (project.relative(path) for path in listing.files if os.path.isfile(path))
    return next((f"; the case differs from '{name}'" for name in names if name.lower() == pattern.lower()), "")


def _why_compiled(path: str) -> str | None:
    from tflite_gate.model.c.compiled import compiler_of, why_unreadable

    compiler = compiler_of(path)
    return compiler and f"{display_path(path)} {why_unreadable(compiler)}"


def _nothing_found(folder: str, has_excluded: bool, files: Iterable[str] = ()) -> GateError:
    if has_excluded:
        return GateError("`exclude` in the config leaves out every model, so nothing would be checked")
    if compiled := next(filter(None, map(_why_compiled, files)), None):
        return GateError(compiled)
    return GateError(
        f"found no .tflite file in {work_tree_path(folder)}; name a model, or list it in the config "
        "(`tflite-gate init` also finds C arrays)"
    )
