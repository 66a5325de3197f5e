"""Report formats. Each is a module with a `render(report, colour)` that returns the whole document."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.core.report import Report

FORMATS = ("text", "json", "markdown", "html", "junit", "sarif", "codequality", "github")


def render(report: Report, format_name: str, colour: bool = False) -> str:
    if format_name != "text":  # which alone is read where the command ran
        from tflite_gate.reports.places import with_repository_paths

        report = with_repository_paths(report)
    document: str = __import__(f"{__name__}.{format_name}", fromlist=["render"]).render(report, colour)
    return document
