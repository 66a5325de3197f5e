"""The `tflite_golden` fixture. pytest imports this module in every run, so it loads the gate only for a test."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

import pytest

from tflite_gate.core.report import Report

_RECORD = "--update-tflite-goldens"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(_RECORD, action="store_true", help="record the goldens that tflite_golden would compare with")


@pytest.fixture
def tflite_golden(request: pytest.FixtureRequest) -> Callable[..., Report]:
    """Holds a model, as a path or as bytes, to its golden. It takes the keywords of `tflite_gate.simulate`."""
    unnamed_calls = 0

    def hold(model: Any, *, name: Any = None, config: Any = None, strict: bool = False, **given: Any) -> Report:
        from tflite_gate import arguments, as_text, checks, gate
        from tflite_gate.project.job import Options

        __tracebackhide__ = True
        nonlocal unnamed_calls
        if isinstance(model, (str, os.PathLike)):
            model = _in_project(Path(model), request.config.rootpath)
        if name is None and isinstance(model, arguments.BYTES):
            unnamed_calls += 1
            name = _name_after_test(request, unnamed_calls)
        options = Options(strict, update_command=f"pytest {_RECORD}")
        asked = arguments.model_request(model, name, config, options).replace(folder=str(request.path.parent))
        step = checks.HOST_GOLDENS if request.config.getoption(_RECORD) else checks.SIMULATION
        report = arguments.simulate(asked, gate.Plan((step,), ()), **given)
        if report.status != "pass" or not report.models:
            pytest.fail(as_text(report), pytrace=False)
        return report

    return hold


def _in_project(path: Path, root: Path) -> Path | bytes:
    """A file outside the project, as in `tmp_path`, has no lasting place, so it counts as its bytes."""
    from tflite_gate.project.config import find_root

    root = Path(find_root(str(root)))
    path = path if path.exists() else root / path
    is_outside = not path.resolve().is_relative_to(root.resolve())
    return path.read_bytes() if is_outside and path.is_file() else Path(os.path.relpath(path))


def _name_after_test(request: pytest.FixtureRequest, call: int) -> Path:
    """Returns a path at which no file is. A hash keeps apart the names that no path can spell."""
    test = request.node.nodeid.partition("::")[2] + (f"-{call}" if call > 1 else "")
    plain = re.sub(r"[^a-z0-9_-]+", "-", test.lower())[:80].strip("-")
    suffix = "" if plain == test else f"-{crc32(test.encode()):08x}"
    return request.path.with_suffix("") / f"{plain}{suffix}.tflite"
