"""What a check can say: a finding under a rule, or that something was skipped."""

from __future__ import annotations

from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, Literal

    Severity = Literal["error", "warning", "note"]
    Status = Literal["pass", "fail", "error"]
    Tier = Literal["static", "simulation", "device", "score"]
    # Yields every rule, importing the checks one by one.
    Rules = Callable[[], Iterator["Rule"]]


class Location(Record):
    """A place in a model, in a source file or in a run. What does not apply is None.

    `file` is set where it is not the model's own, and is relative to the repository.
    """

    subgraph: int | None = None
    operator: int | None = None
    tensor: int | None = None
    channel: int | None = None
    line: int | None = None
    case: str | None = None
    output: str | None = None
    file: str | None = None


NOWHERE = Location()


class Result(Record):
    """What a check returns: a finding, a skip or a measurement. `kept_in` is the report's field that holds it."""

    kept_in = ""


class Finding(Result):
    """`target` is None where the target makes no difference. `environment` and `device` are the run's, if any.

    `repair` says that `tflite-gate fix` can do away with it, and whether that takes `--unsafe`.
    """

    kept_in = "findings"

    rule: str
    severity: Severity
    tier: Tier
    message: str
    fix: str
    location: Location = NOWHERE
    target: str | None = None
    details: dict[str, Any] = {}
    environment: str | None = None
    device: str | None = None
    repair: Literal["safe", "unsafe"] | None = None

    @property
    def advice(self) -> str:
        if not self.repair:
            return self.fix
        return f"`tflite-gate fix{' --unsafe' * (self.repair == 'unsafe')}` can repair this. Or: {self.fix}"

    def blocks(self, strict: bool) -> bool:
        return self.severity == "error" or (strict and self.severity == "warning")


class Rule(Record):
    """A kind of finding. `tflite-gate rules` and the rules page both print `explanation`."""

    id: str
    severity: Severity
    summary: str
    explanation: str
    tier: Tier = "static"

    def finding(
        self,
        message: str,
        fix: str,
        location: Location = NOWHERE,
        *,
        severity: Severity | None = None,
        details: dict[str, Any] | None = None,
    ) -> Finding:
        return Finding(self.id, severity or self.severity, self.tier, message, fix, location, None, details or {})


class Skipped(Result):
    """A check that did not run, or that saw only part of the model."""

    kept_in = "skipped"

    check: str
    reason: str


class Completed(Result):
    """A check that an earlier tier skipped in part, and that has now seen the whole model."""

    check: str
