"""Places findings by file and line for a forge, with paths from the repository's root."""

from __future__ import annotations

import os
from collections.abc import Iterator
from hashlib import sha256

from tflite_gate.core.findings import Finding, Rule
from tflite_gate.core.paths import relative_path
from tflite_gate.core.records import Record
from tflite_gate.core.report import ModelReport, Report
from tflite_gate.project.config import CONFIG_NAMES, find_config, find_root
from tflite_gate.reports.text import by_severity, group_findings, with_places

# No config can re-rank this one, so it is not in the catalog.
COULD_NOT_RUN = Rule(
    "could-not-run",
    "error",
    "The gate could not run",
    "A bad argument or config, a missing tool or a lost device stopped the gate, so there is no verdict.",
)
_WORKSPACES = ("GITHUB_WORKSPACE", "CI_PROJECT_DIR")


class Annotation(Record):
    """A finding at its line. The same `fingerprint` marks it in the next run, though its figures change."""

    file: str
    line: int
    finding: Finding
    is_blocking: bool
    message: str
    fingerprint: str


def with_repository_paths(report: Report) -> Report:
    """Returns a copy of the report that names each file from the repository's root."""
    root = _repository_root()

    def place(finding: Finding) -> Finding:
        if finding.location.file or not isinstance(file := finding.details.get("file"), str):
            return finding
        return finding.replace(
            location=finding.location.replace(file=_from(root, file), line=finding.details.get("line"))
        )

    models = [
        model.replace(file=model.file or _from(root, model.path), findings=list(map(place, model.findings)))
        for model in report.models
    ]
    return report.replace(models=models, findings=list(map(place, report.findings)))


def annotate(report: Report) -> list[Annotation]:
    """Returns the annotations, most severe first, of a report that has been through `with_repository_paths`.

    A finding that belongs to no file is put at the config.
    """
    config = find_config(os.curdir)
    project_file = _from(_repository_root(), config) if config else CONFIG_NAMES[0]
    # The project's notes are about the run, such as which models it left out, and mark no line.
    project = report.replace(findings=[finding for finding in report.findings if finding.severity != "note"])
    owners: list[Report | ModelReport] = [project, *report.models]
    found = [it for owner in owners for it in _annotations(owner, project_file, report.strict)]
    return sorted(found, key=lambda it: by_severity(it.finding))


def _annotations(owner: Report | ModelReport, project_file: str, strict: bool) -> Iterator[Annotation]:
    own_file, member = (owner.file, owner.member) if isinstance(owner, ModelReport) else (None, None)
    stop = [COULD_NOT_RUN.finding(f"the gate could not run: {owner.error}", "")] if owner.error else []
    seen: dict[str, int] = {}
    for finding, places in group_findings([*stop, *owner.findings]):
        where = finding.location
        file = where.file or own_file or project_file
        subject = ":".join(filter(None, (own_file if file != own_file else None, member)))
        identity = repr((own_file, member, finding.rule, where.subgraph, where.operator, where.tensor, where.output))
        seen[identity] = seen.get(identity, 0) + 1
        yield Annotation(
            file,
            where.line or 1,
            finding,
            finding.blocks(strict),
            f"{subject}: " * bool(subject) + with_places(finding.message, places),
            sha256(f"{identity} {seen[identity]}".encode()).hexdigest()[:32],
        )


def _repository_root() -> str:
    """Finds the root by Git, or by the CI's variables in a checkout that was made without Git."""
    root = find_root(os.curdir)
    if os.path.exists(os.path.join(root, ".git")):
        return root
    workspaces = filter(None, map(os.environ.get, _WORKSPACES))
    return next((it for it in workspaces if _inside(it, root) is not None), root)


def _from(root: str, path: str) -> str:
    """Returns the path relative to the root, or absolute if the file is outside the repository."""
    return (_inside(root, path) or os.path.abspath(path)).replace(os.sep, "/")


def _inside(root: str, path: str) -> str | None:
    # Links are followed only if need be: Git knows a linked file by the link's name.
    for resolve in (os.path.abspath, os.path.realpath):
        relative = relative_path(resolve(path), resolve(root))
        if not os.path.isabs(relative) and relative.split(os.sep)[0] != os.pardir:
            return relative
    return None
