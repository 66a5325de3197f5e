"""Where a model's goldens and artifacts lie. A golden is in <goldens>/<model's path>/<environment>/."""

from __future__ import annotations

import os

from tflite_gate.core.paths import git_name, work_tree_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.project.config import Project
    from tflite_gate.project.job import Job

MANIFEST = "manifest.json"

# A model outside the project still gets a folder inside it.
_ESCAPES = (("%", "%25"), (":", "%3A"), ("../", "%2E%2E/"))

DEFAULT_FOLDER = "tflite-gate-artifacts"


def model_folder(project: Project, model_path: str) -> str:
    name = project.relative(model_path)
    for character, escape in _ESCAPES:
        name = name.replace(character, escape)
    return project.absolute(f"{project.goldens}/{name}")


def golden_folder(project: Project, model_path: str, member: str | None, environment: str) -> str:
    return os.path.join(model_folder(project, model_path), f"{member}.{environment}" if member else environment)


def golden_folders(project: Project, model_path: str, member: str | None) -> list[str]:
    """A model's goldens in all environments."""
    folder = model_folder(project, model_path)
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [
        os.path.join(folder, name)
        for name in names
        if member_of(name) == member and os.path.isfile(os.path.join(folder, name, MANIFEST))
    ]


def member_of(folder: str) -> str | None:
    """Returns the C array that a golden's folder is named for. Unlike an environment, its name has no hyphen."""
    member, dot, _ = os.path.basename(folder).partition(".")
    return member if dot and "-" not in member else None


def model_of(project: Project, folder: str) -> str:
    name = os.path.relpath(os.path.dirname(folder), project.absolute(project.goldens)).replace(os.sep, "/")
    for character, escape in reversed(_ESCAPES):
        name = name.replace(escape, character)
    return project.absolute(name)


def artifact_path(job: Job, ending: str) -> str:
    """Mirrors the model's place below the outermost config, so that two models never share a file."""
    name = git_name(job.path, job.top)
    if name.startswith("../") or os.path.isabs(name):
        name = f"{_short_hash(os.path.dirname(name))}/{os.path.basename(name)}"
    if job.config:  # another config lists the model too
        name = f"{_short_hash(git_name(job.project.root, job.top))}/{name}"
    parts = filter(None, (name, job.member, ending))
    # A temporary copy of a commit is gone before anyone could look into it.
    return os.path.join(work_tree_path(job.settings.artifacts or DEFAULT_FOLDER), *".".join(parts).split("/"))


def _short_hash(path: str) -> str:
    from hashlib import sha256

    return sha256(os.fsencode(path)).hexdigest()[:8]
