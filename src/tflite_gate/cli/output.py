"""The options that all gate commands share, and the delivery of their report."""

from __future__ import annotations

import os
import sys

from tflite_gate.core.errors import GateError, lack_of_space
from tflite_gate.core.report import Report
from tflite_gate.model.files import C_SUFFIXES
from tflite_gate.project.config import CONFIG_NAMES
from tflite_gate.reports import FORMATS, render
from tflite_gate.reports.terminal import wants_colour

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser
    from collections.abc import Callable, Sequence


def add_config_option(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="default: the nearest .tflite-gate.yaml")


def add_target_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="T",
        help="litert (default), litert@VERSION, tflm, a board, or a target of the config; repeatable",
    )


def add_common_options(parser: ArgumentParser) -> None:
    add_config_option(parser)
    add_report_options(parser)


def add_report_options(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="text", help="of standard output")
    parser.add_argument(
        "--report",
        action="append",
        default=[],
        type=_report_file,
        metavar="F=PATH",
        help="also write the report to PATH in format F; repeatable",
    )
    parser.add_argument("--strict", action="store_true", help="warnings fail too")


def _report_file(text: str) -> tuple[str, str]:
    from argparse import ArgumentTypeError

    format_name, _, path = text.partition("=")
    if format_name not in FORMATS or not path:
        raise ArgumentTypeError(f"'{text}' is not FORMAT=PATH with one of {', '.join(FORMATS)}")
    if path.lower().endswith((".tflite", *C_SUFFIXES, *CONFIG_NAMES)):
        raise ArgumentTypeError(f"{path} is a name for a model or a config, which the report would overwrite")
    return format_name, path


def deliver(
    gate: Callable[[], Report],
    format_name: str = "text",
    files: Sequence[tuple[str, str]] = (),
    *,
    is_hook: bool = False,
) -> int:
    """Run a gate and publish its report, even when it could not run: no stale report may be left to read.

    The hook meets every C file of a commit, so it says nothing where there was no model.
    """
    try:
        report = gate()
    except (Exception, KeyboardInterrupt) as error:
        # The caller prints the error itself, which is all that the text would say.
        _publish(Report(error=_reason(error)), None if format_name == "text" else format_name, files)
        raise
    is_idle = is_hook and not report.models and not report.findings
    _publish(report, None if is_idle else format_name, files)
    return report.exit_code


def _reason(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, GateError):
        return str(error)
    return lack_of_space(error) or f"a bug in tflite-gate ({type(error).__name__})"


def _publish(report: Report, format_name: str | None, files: Sequence[tuple[str, str]]) -> None:
    """Neither a closed pipe nor a file that cannot be written costs the other reports."""
    problems = []
    for file_format, path in files:
        document = render(report, file_format)
        try:
            os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
            with open(path, "w", encoding="utf-8") as file:
                file.write(document)
        except OSError as error:
            problems.append(f"cannot write the report {path}: {error.strerror}")
    if format_name:
        if format_name != "text" and hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        sys.stdout.write(render(report, format_name, wants_colour(sys.stdout)))
        sys.stdout.flush()
    if problems:
        raise GateError("; ".join(filter(None, (report.error, *problems))))
