"""Goldens whose model is gone."""

from __future__ import annotations

import os
from contextlib import suppress

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Finding
from tflite_gate.core.paths import relative_path
from tflite_gate.goldens.manifest import DamagedGolden, Manifest, read_manifest
from tflite_gate.goldens.rules import GOLDEN_ORPHAN
from tflite_gate.model.faults import is_lfs_pointer
from tflite_gate.model.files import stored_models
from tflite_gate.project.config import Project
from tflite_gate.project.layout import MANIFEST, member_of, model_of


def find_orphans(project: Project) -> dict[str, Manifest]:
    """By folder. What cannot be read as a golden is never called an orphan, so it is never pruned."""
    orphans = {}
    for folder, _, names in sorted(os.walk(project.absolute(project.goldens))):
        if MANIFEST in names and not _holds(model_of(project, folder), member_of(folder)):
            with suppress(DamagedGolden, GateError):
                if manifest := read_manifest(folder):
                    orphans[folder] = manifest
    return orphans


def _holds(path: str, member: str | None) -> bool:
    if not os.path.isfile(path):
        return False
    # An LFS pointer does not tell which arrays the source holds.
    return member is None or any(
        stored.member == member or is_lfs_pointer(bytes(stored.data[:64])) for stored in stored_models(path)
    )


def orphan_finding(project: Project, folder: str) -> Finding:
    return GOLDEN_ORPHAN.finding(
        f"the golden {relative_path(folder)} has no model at {relative_path(model_of(project, folder))}",
        "Remove it with `tflite-gate golden update --prune`.",
    )
