"""Paths as people see them."""

from __future__ import annotations

import os


def relative_path(path: str, start: str = os.curdir) -> str:
    """`path` from `start`; absolute where there is no way, as between two drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)
