"""What a family of rules is given."""

from __future__ import annotations

from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.core.report import Memory
    from tflite_gate.model.graph import Model
    from tflite_gate.project.job import Candidate
    from tflite_gate.project.settings import Settings
    from tflite_gate.targets.target import Target


class Subject(Record):
    """One model on one target."""

    candidate: Candidate
    model: Model
    target: Target
    memory: Memory

    @property
    def settings(self) -> Settings:
        return self.candidate.settings

    def skip(self, check: str, reason: str) -> None:
        self.candidate.report.skip(check, reason)
