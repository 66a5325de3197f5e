"""Which metrics are measured, and on which outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.classes import Classifier, TopK, is_one_hot, is_one_vector
from tflite_gate.checks.accuracy.dataset import Dataset
from tflite_gate.checks.accuracy.detection import AveragePrecision, BoxReader, require_classes
from tflite_gate.checks.accuracy.overlap import BoxIou, MaskIou
from tflite_gate.checks.accuracy.scorer import (
    MeanError,
    Scorer,
    Task,
    UserDatasetMetric,
    UserMetric,
    WordErrorRate,
    label_of,
)
from tflite_gate.checks.accuracy.wake import FalseAccepts, FalseRejects
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.measurements import Prediction
from tflite_gate.core.units import format_shape, some
from tflite_gate.data.class_names import class_names
from tflite_gate.data.detections import Detector, find_detector, required_detector
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Entry, Port
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.metrics import BOX_METRICS, MetricSettings

_AGREEMENT = "agreement"
_KEEP_VALUES = ("DEQUANTIZE", "QUANTIZE", "RESHAPE", "SQUEEZE")
_SCORERS: dict[str, Callable[[Task, Answer], Scorer]] = {
    "mse": MeanError,
    "mae": MeanError,
    "mask-iou": MaskIou,
    "wer": WordErrorRate,
    "false-accepts": FalseAccepts,
    "false-rejects": FalseRejects,
}


def choose_entry(entries: Sequence[Entry], settings: Settings) -> Entry:
    """Returns the signature that has the outputs which the metrics name. Of several, it is the default one."""
    named = [metric.output for metric in settings.metrics.values() if metric.output]
    having = [it for it in entries if all(any(port.is_called(name) for port in it.outputs) for name in named)]
    return next((entry for entry in having if entry.key == "serving_default"), (having or entries)[0])


class MetricChoice:
    """Outputs may have no shape until the model has run, so the choice is made on its first answer."""

    def __init__(self, model: Model, entry: Entry, settings: Settings, dataset: Dataset) -> None:
        self._model, self._entry, self._settings, self._dataset = model, entry, settings, dataset
        self._metrics = {name: options for name, options in settings.metrics.items() if name != _AGREEMENT}
        self._unlabelled: Classifier | None = None
        if not entry.outputs:
            raise GateError("the model has no outputs to score")
        if _AGREEMENT in settings.metrics and not settings.reference:
            raise GateError("the metric `agreement` needs a `reference`")
        unmet = [name for name, options in self._metrics.items() if not options.function]
        if unmet and not dataset.has_labels:
            raise GateError(f"{some(unmet)} needs a `dataset` with labels: say where they are in `labels`")

    def check_box_classes(self) -> None:
        """Refuses labels that name classes which the detector lacks, unless `only` leaves those out."""
        chosen = [options for name, options in self._metrics.items() if name in BOX_METRICS]
        scores_all = not self._metrics or any(not options.only for options in chosen)
        if scores_all and (labelled := self._dataset.box_classes()).names and self.box_reader:
            require_classes(labelled.names, labelled.origin, self.box_reader.names)

    def scorers(self, first: Answer) -> list[Scorer]:
        metrics = self._metrics or {name: MetricSettings() for name in self._default_metrics(first)}
        return [self._scorer(name, options, first) for name, options in metrics.items()]

    def compared(self, first: Answer) -> Task | None:
        """Returns the output on which to measure agreement, if the config asks for that or there are no labels."""
        options = self._settings.metrics.get(_AGREEMENT)
        if options is None and self._dataset.has_labels:
            return None
        if options and options.output:
            return self.task(_AGREEMENT, options, self._position(options.output))
        position = self._first_with_classes(first)
        if position is None and options is None:
            return None
        return self.task(_AGREEMENT, options or MetricSettings(), position or 0)

    def class_output(self, first: Answer) -> Task | None:
        """Returns the output that is sure to hold classes: it comes from a softmax or a sigmoid, or has their names."""
        position = self._first_with_classes(first)
        if position is None:
            return None
        task, size = self.task("top-1", MetricSettings(), position), first.outputs[position].size
        return task if self._is_probability(task.port, size) or task.names(None).names else None

    def _first_with_classes(self, first: Answer) -> int | None:
        # An output in an input's shape is a reconstruction or a state, and its largest element means nothing.
        shapes = [port.shape for port in self._entry.inputs]
        has_classes = [
            output.dtype.kind == "f"
            and (self._is_probability(port, output.size) or (output.size > 1 and output.shape not in shapes))
            for port, output in zip(self._entry.outputs, first.outputs, strict=True)
        ]
        return has_classes.index(True) if any(has_classes) else None

    def _is_probability(self, port: Port, size: int) -> bool:
        graph = self._model.subgraphs[self._entry.subgraph]
        producers, tensor = graph.producers(), port.tensor
        while (last := producers.pop(tensor, None)) and last.name in _KEEP_VALUES and last.inputs:
            tensor = last.inputs[0]
        return last is not None and last.name == ("LOGISTIC" if size == 1 else "SOFTMAX")

    def prediction(self, answer: Answer) -> Prediction | None:
        """Returns a classifier's prediction for a sample that has neither a label nor a reference."""
        output = answer.outputs[0]
        if self._unlabelled is None:
            if len(answer.outputs) > 1 or output.dtype.kind not in "iuf" or not is_one_vector(output):
                return None
            self._unlabelled = Classifier(self.task("top-1", MetricSettings(), 0), output)
        return self._unlabelled.prediction(answer, self._unlabelled.ranked(answer, 1))

    def _default_metrics(self, first: Answer) -> list[str]:
        if not self._dataset.has_labels:
            return []
        if self._dataset.has_boxes:
            return list(BOX_METRICS)
        values, output, port = label_of(first).values, first.outputs[0], self._entry.outputs[0]
        if len(first.outputs) == 1 and output.dtype.kind != "S":
            is_class = values is None or is_one_hot(values) or (values.size == 1 < output.size)
            is_yes_or_no = values is not None and values.size == 1 and values.item() in (0, 1)
            if is_one_vector(output) and (is_class or (is_yes_or_no and self._is_probability(port, output.size))):
                return ["top-1"]
            # One whole number may be a class or a quantity.
            is_quantity = values is not None and (values.size > 1 or (values % 1).any())
            if is_quantity and values is not None and values.size == output.size and not label_of(first).is_picture:
                return ["mse", "mae"]
        outputs = zip(self._entry.outputs, first.outputs, strict=True)
        raise GateError(
            f"the labels and the outputs ({some(f'{port.name} {format_shape(it.shape)}' for port, it in outputs)}) do "
            "not show which metric is meant: set `metrics` to top-1, map, box-iou, "
            f"{', '.join(_SCORERS)} or a function"
        )

    def _scorer(self, name: str, options: MetricSettings, first: Answer) -> Scorer:
        if name in BOX_METRICS:
            reader = self.box_reader or self._reader(required_detector(self._model, self._entry, self._settings, name))
            return AveragePrecision(self.task(name, options, reader.detector.positions[0]), reader)
        task = self.task(name, options, self._output_for(name, options, first))
        if options.function:
            return (UserDatasetMetric if options.over == "dataset" else UserMetric)(task, first)
        if name == "box-iou":
            return BoxIou(task, first, self._position(options.scores) if options.scores else None)
        return _SCORERS.get(name, TopK)(task, first)

    @cached_property
    def box_reader(self) -> BoxReader | None:
        detector = find_detector(self._model, self._entry, self._settings)
        return self._reader(detector) if detector else None

    def _reader(self, detector: Detector) -> BoxReader:
        return BoxReader(detector, self._model, self._entry, self._settings)

    def _output_for(self, name: str, options: MetricSettings, first: Answer) -> int:
        if options.output:
            return self._position(options.output)
        boxes = [n for n, output in enumerate(first.outputs) if output.shape[-1:] == (4,)]
        if name == "box-iou" and len(boxes) == 1:
            return boxes[0]
        if len(first.outputs) > 1 and not options.function:
            raise GateError(f"give {name} an `output`: one of {some(port.name for port in self._entry.outputs)}")
        return 0

    def _position(self, name: str) -> int:
        ports = self._entry.outputs
        for position, port in enumerate(ports):
            if port.is_called(name):
                return position
        hint = suggestion(name, [port.name for port in ports])
        raise GateError(f"the config's 'metrics' names the output '{name}', which the model does not have; {hint}")

    def task(self, name: str, options: MetricSettings, position: int) -> Task:
        names = cache(partial(class_names, self._model, self._entry.outputs[position], self._settings))
        return Task(name, options, self._entry, position, self._settings, names, self._dataset.folders)
