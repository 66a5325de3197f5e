from __future__ import annotations

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict

from tflite_gate import gate
from tflite_gate.checks import all_rules
from tflite_gate.cli.options import add_config_option, add_device_option, add_format_option
from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.core.units import count
from tflite_gate.model.files import is_foreign, is_tflite, stored_models
from tflite_gate.model.graph import Model
from tflite_gate.project.config import Project, find_root
from tflite_gate.project.projects import Projects
from tflite_gate.project.selection import Request
from tflite_gate.project.settings import Settings
from tflite_gate.project.tree import WORK_TREE
from tflite_gate.reports.delivery import EXIT_ERROR
from tflite_gate.reports.terminal import printable, styled, wants_colour
from tflite_gate.rewrite.checkpoints import without_checkpoint_operators
from tflite_gate.runners.doctor import Examination, examine
from tflite_gate.runners.doctor.diagnosis import Diagnosis, failure, lack, ok

_STYLES = {"ok": "pass", "warning": "warning", "error": "error"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "With no --device, it tries those of the config, and all attached phones."
    add_device_option(parser)
    add_config_option(parser)
    add_format_option(parser)


def run(arguments: Namespace) -> int:
    found = examine(*_read_project(arguments.config), arguments.device, _as_flashed)
    if arguments.format == "json":
        print(json.dumps(_as_json(found), indent=2))
    else:
        print(*_as_text(found, wants_colour(sys.stdout)), sep="\n")
    return EXIT_ERROR if found.count("error") else 0


def _read_project(config: str | None) -> tuple[Project, dict[str, Settings], Diagnosis]:
    """A config that cannot be read is one more thing to report."""
    try:
        project = Projects(all_rules, config).current()
        if project.config is None:
            # Outside a repository this may be the home folder, which is too large to search.
            paths = WORK_TREE.listing(project.root).files if os.path.exists(project.absolute(".git")) else []
            advice = lack("config", "none, so the defaults apply", "run `tflite-gate init`")
            return (
                project,
                {display_path(it): Settings() for it in paths if is_tflite(it) and not is_foreign(it)},
                advice,
            )
        models = {job.path: job.settings for job in gate.select(Request(config=config)).jobs}
    except GateError as error:
        return Project(find_root(os.curdir)), {}, failure("config", error)
    return project, models, ok("config", f"{display_path(project.config)}, with {count(len(models), 'model')}")


def _as_flashed(path: str) -> list[Model]:
    return [without_checkpoint_operators(stored.parse()) for stored in stored_models(path)]


def _as_json(found: Examination) -> dict[str, object]:
    return {
        "schema": 1,
        "status": "error" if found.count("error") else "pass",
        "host": [asdict(check) for check in found.host],
        "phones": _devices_as_json(found.phones),
        "boards": _devices_as_json(found.boards),
    }


def _devices_as_json(devices: dict[str, list[Diagnosis]]) -> list[dict[str, object]]:
    return [{"id": name, "checks": list(map(asdict, checks))} for name, checks in devices.items()]


def _as_text(found: Examination, colour: bool) -> Iterator[str]:
    for title, checks in found.sections.items():
        yield styled(printable(title), "bold", colour)
        for check in checks:
            status = styled(f"{check.status:7}", _STYLES[check.status], colour)
            yield f"  {status}  {check.name:15}  {printable(check.detail)}"
            if check.fix:
                yield f"{'':28}fix: {printable(check.fix)}"
        yield ""
    yield f"{count(found.count('error'), 'error')}, {count(found.count('warning'), 'warning')}"
