"""A model on its way through the gate."""

from __future__ import annotations

from tflite_gate.targets import find_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.core.report import ModelReport
    from tflite_gate.model.files import StoredModel
    from tflite_gate.model.graph import Model
    from tflite_gate.project.config import Project
    from tflite_gate.project.settings import Settings


class Candidate:
    """What a tier is given. It adds what it finds to `report`."""

    def __init__(self, project: Project, settings: Settings, stored: StoredModel, report: ModelReport) -> None:
        self.project = project
        self.settings = settings
        self.stored = stored
        self.report = report
        self.targets = [find_target(name, project.targets) for name in dict.fromkeys(settings.targets)]
        self._model: Model | None = None

    @property
    def model(self) -> Model:
        """Raises ModelError, which the funnel turns into a finding."""
        if self._model is None:
            self._model = self.stored.parse()
        return self._model
