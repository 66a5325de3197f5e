"""Git refuses a repository that belongs to another user, as a checkout does when it is seen from a container."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tflite_gate.ci.context import environment


@contextmanager
def trusted_workspace() -> Iterator[None]:
    """Has Git accept the repositories in the job's workspace, and no other, for a while.

    The trust that a checkout step declares ends with that step. Before 2.38 Git reads `safe.directory` only from the
    system's and the user's config, so a temporary file stands in for the user's, and includes it.
    """
    workspace = os.environ.get("GITHUB_WORKSPACE" if os.environ.get("GITHUB_ACTIONS") else "CI_PROJECT_DIR")
    repositories = [it.parent for it in Path(workspace).resolve().glob("**/.git")] if workspace else []
    lines = ["[include]", *(f"path = {_quoted(it)}" for it in _user_configs())]
    lines += ["[safe]", *(f"directory = {_quoted(it)}" for it in repositories), ""]
    with tempfile.TemporaryDirectory(prefix="tflite-gate-") as folder:
        (config := Path(folder, "gitconfig")).write_bytes(os.fsencode("\n".join(lines)))
        with environment({"GIT_CONFIG_GLOBAL": str(config)}):
            yield


def _user_configs() -> list[Path]:
    home = Path(os.environ.get("HOME") or os.path.expanduser("~"))
    usual = [Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git", "config"), home / ".gitconfig"]
    chosen = os.environ.get("GIT_CONFIG_GLOBAL")
    # Git passes over a config that it may not read, but not over such an include.
    return [it.absolute() for it in (usual if chosen is None else [Path(chosen)]) if _is_readable(it)]


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _quoted(path: Path) -> str:
    return json.dumps(path.as_posix(), ensure_ascii=False)
