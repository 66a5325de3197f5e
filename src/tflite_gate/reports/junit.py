"""JUnit XML: a suite for each model, and a test for each target, environment and device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tflite_gate.core.findings import Finding
from tflite_gate.core.records import Record
from tflite_gate.core.report import ModelReport, Report
from tflite_gate.reports.terminal import printable
from tflite_gate.reports.text import NO_MODELS, describe_measurements, group_findings, with_places

_TOOL = "tflite-gate"
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


class _Test(Record):
    name: str
    findings: list[Finding] = []
    error: str | None = None
    skipped: str | None = None


def render(report: Report, colour: bool) -> str:
    root = Element("testsuites", name=_TOOL, time=f"{sum(tier.seconds for tier in report.tiers):.3f}")
    if report.error or report.findings or not report.models:
        idle = None if report.models else NO_MODELS
        root.append(_suite(_TOOL, None, [_Test("project", report.findings, report.error, idle)], report.strict))
    for model in report.models:
        suite = _suite(model.name, model.file, _tests(model), report.strict)
        SubElement(suite, "system-out").text = "\n".join(describe_measurements(model))
        root.append(suite)
    for element in (root, *root):
        element.attrib |= {total: str(len(element.findall(f".//{tag}"))) for total, tag in _COUNTS.items()}
    indent(root)
    # In ASCII, the document is right whatever the encoding of standard output.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root).decode("ascii")}\n'


def _tests(model: ModelReport) -> Iterator[_Test]:
    placed = _placed_tests(model)
    for tier in dict.fromkeys([*model.tiers, *(finding.tier for finding in model.findings)]):
        own = placed.get(tier, []) if tier in model.tiers else []
        yield from own
        claimed = {id(finding) for test in own for finding in test.findings}
        rest = [finding for finding in model.findings if finding.tier == tier and id(finding) not in claimed]
        if rest or not (own or model.error):
            yield _Test(tier, rest)
    if model.error:
        yield _Test("run", error=model.error)
    yield from (_Test(skipped.check, skipped=skipped.reason) for skipped in model.skipped)


def _placed_tests(model: ModelReport) -> dict[str, list[_Test]]:
    def found(tier: str, **place: str | None) -> list[Finding]:
        """Returns the tier's findings at a place. One that names no place holds for all."""
        in_tier = (finding for finding in model.findings if finding.tier == tier)
        return [it for it in in_tier if all(getattr(it, key) in (name, None) for key, name in place.items())]

    def unfinished(tier: str) -> str | None:
        return model.error if model.tiers[-1:] == [tier] else None

    return {
        "static": [
            _Test(f"static {it.name}", found("static", target=it.name), unfinished("static")) for it in model.targets
        ],
        "simulation": [
            _Test(
                f"simulation {it.environment}",
                found("simulation", environment=it.environment),
                None if it.compared_outputs else unfinished("simulation"),
            )
            for it in model.runs
        ],
        "device": [
            _Test(
                f"device {it.id} {it.delegate}",
                found("device", device=it.id, environment=it.run.environment if it.run else None),
                it.error,
                "the device cannot run the model" if it.status == "skipped" else None,
            )
            for it in model.devices
        ],
    }


def _suite(name: str, file: str | None, tests: Iterable[_Test], strict: bool) -> Element:
    suite = Element("testsuite", name=printable(name))
    seen: Counter[str] = Counter()
    for test in tests:
        seen[test.name] += 1
        repeat = f" ({seen[test.name]})" if seen[test.name] > 1 else ""  # GitLab shows one test of a name
        case = SubElement(suite, "testcase", classname=printable(name), name=printable(test.name + repeat))
        if file:
            case.set("file", printable(file))
        _add_outcome(case, test, strict)
    return suite


def _add_outcome(case: Element, test: _Test, strict: bool) -> None:
    blocking = [finding for finding in test.findings if finding.blocks(strict)]
    text = "\n".join(map(printable, _lines(test.findings)))
    if test.error:
        SubElement(case, "error", message=printable(test.error)).text = f"{printable(test.error)}\n{text}".strip()
    elif blocking:
        first = blocking[0]
        SubElement(case, "failure", type=printable(first.rule), message=printable(first.message)).text = text
    elif test.skipped:
        SubElement(case, "skipped", message=printable(test.skipped))
    elif text:
        SubElement(case, "system-out").text = text


def _lines(findings: list[Finding]) -> Iterator[str]:
    for finding, places in group_findings(findings):
        yield f"{finding.severity} {finding.rule}: {with_places(finding.message, places)}"
        yield f"  fix: {finding.advice}"
