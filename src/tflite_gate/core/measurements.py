"""The records of what the checks measure when they run or compare models."""

from __future__ import annotations

from tflite_gate.core.findings import Result
from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal


class Excerpt(Record):
    """The elements of a flattened output around its largest error, with their `indices`. None is not finite."""

    case: str
    indices: list[int]
    values: list[float | None]
    golden: list[float | None]


class OutputReport(Record):
    """One output against its golden. The counts are of cases, and `failed` ones are beyond the tolerance."""

    label: str
    compared: int
    moved: int
    failed: int
    largest_error: float | None
    worst: Excerpt | None = None


class Fallback(Record):
    """An operator that a delegate left on the CPU."""

    op: str
    subgraph: int
    operator: int


class ExplainedFallback(Fallback):
    reason: str


class GpuRun(Record):
    """A run on this machine's GPU. The counts are LiteRT's, over all subgraphs, and None if it took no model."""

    backend: str
    adapter: str
    is_software: bool
    precision: str
    operators: int | None = None
    on_gpu: int | None = None
    partitions: int | None = None
    fallbacks: list[ExplainedFallback] = []


class RunReport(Result):
    """One pass over a model's cases in one environment. The arena is measured and predicted for the 64-bit host."""

    kept_in = "runs"

    environment: str
    runtime_version: str
    golden: str
    cases: int = 0
    real_cases: int = 0
    rejected_cases: int = 0
    compared_outputs: int = 0
    peak_memory_bytes: int | None = None
    arena_measured_bytes: int | None = None
    arena_predicted_bytes: int | None = None
    arena_given_bytes: int | None = None
    golden_state: Literal["created", "updated", "unchanged", "refused"] | None = None
    changes: list[str] = []
    outputs: list[OutputReport] = []
    gpu: GpuRun | None = None


class LayerReport(Result):
    """One operator's error. Plain figures are accumulated from the input on; local ones are the operator's own.

    `rank` 1 is the layer most to blame. `range_use` is log2(peak float output / representable range).
    """

    kept_in = "layers"

    operator: int
    op: str
    subgraph: int = 0
    tensor: int | None = None
    reference_operator: int | None = None
    sqnr_db: float | None = None
    local_sqnr_db: float | None = None
    max_error_steps: float | None = None
    local_max_error_steps: float | None = None
    cosine: float | None = None
    local_cosine: float | None = None
    saturated_share: float | None = None
    range_use: float | None = None
    rank: int | None = None
    is_outlier: bool = False


class LayerAnalysis(Result):
    """How the layers were measured. With no `reference`, a float twin stood in: activation error only.

    `heat_map` is the picture's file, and `heat_map_png` its bytes in Base64, for a report that leaves the machine.
    """

    kept_in = "layer_analysis"

    environment: str
    reference: str | None
    compute_layers: int
    matched_layers: int
    cases: int
    real_cases: int
    heat_map: str | None = None
    heat_map_png: str | None = None


class Percentiles(Record):
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class Timing(Record):
    """How latency was measured. `cycles` is the median run's, and `conditions` are the phone's heat and battery.

    `samples_ms` are the runs' times in rising order; of more than 500, that many at even steps of rank.
    """

    case: str
    runs: int
    rounds: int
    cycles: int | None = None
    baseline_ratio: float | None = None
    base_ratio: float | None = None
    base_pairs: int | None = None
    conditions: dict[str, Any] | None = None
    conditions_text: str | None = None
    trace_slices: int | None = None
    trace_p50_ms: float | None = None
    samples_ms: list[float] = []
    budget_ms: float | None = None


class OperatorCost(Record):
    """What one operator of the graph that was timed took, with the subgraphs that it ran.

    If a delegate runs operators as one node, `opaque` lists them, `operator` is the first and `op` is the delegate.
    """

    operator: int
    op: str
    instructions: int | None = None
    cycles: int | None = None
    ms: float | None = None
    opaque: list[int] = []


class DeviceReport(Result):
    """One delegate on one device. `partitions` are the stretches of the graph that it took. Times are measured.

    The fields from `instructions` on are a microcontroller's: an emulator counts instructions, and a board cycles.
    Of the `host_cases` that also ran on the host, the `identical_cases` gave its outputs bit for bit. A device is
    `skipped` if it cannot run the model, for a reason that is no fault of the model's. Other devices have `operators`
    on request. `compiled_model` says what LiteRT's CompiledModel ran on, and is None for an interpreter.
    """

    kept_in = "devices"

    id: str
    delegate: str
    status: Literal["pass", "fail", "error", "skipped"] = "pass"
    error: str | None = None
    fingerprint: dict[str, str | None] = {}
    run: RunReport | None = None
    partitions: int | None = None
    fallback_ops: list[str] = []
    fallbacks: list[Fallback] = []
    load_ms: float | None = None
    prepare_ms: float | None = None
    first_run_ms: float | None = None
    latency_ms: Percentiles = Percentiles()
    timing: Timing | None = None
    artifacts: list[str] = []
    instructions: int | None = None
    cycles: int | None = None
    clock_hz: int | None = None
    arena_used_bytes: int | None = None
    arena_predicted_bytes: int | None = None
    stack_bytes: int | None = None
    operators: list[OperatorCost] = []
    baseline_instructions: int | None = None
    base_instructions: int | None = None
    host_cases: int | None = None
    identical_cases: int | None = None
    compiled_model: str | None = None


class ClassScore(Record):
    """One class's share of a metric: its recall, AP or IoU. `samples` counts its samples, boxes or masks."""

    name: str
    samples: int
    value: float | None


class Confusion(Record):
    """How often samples of the `expected` class were given the `predicted` one. A matrix lists its cells above 0."""

    expected: str
    predicted: str
    samples: int


class MetricReport(Record):
    """One metric, on clean inputs or at `snr_db`. `reference` is the reference model's value.

    `class_metric` says what the values of `classes` are, such as recall. `samples` are those that count towards the
    value, and `seconds` is how long they last, if the value is a rate an hour.
    """

    metric: str
    output: str | None
    samples: int
    value: float | None
    reference: float | None = None
    snr_db: float | None = None
    correct: int | None = None
    is_share: bool = True
    class_metric: str | None = None
    classes: list[ClassScore] = []
    confusion: list[Confusion] = []
    seconds: float | None = None

    def format(self, value: float | None) -> str:
        return _format_value(value, self.is_share)


def _format_value(value: float | None, is_share: bool) -> str:
    return "not a number" if value is None else f"{value:.2%}" if is_share else f"{value:.4g}"


def at_noise(snr_db: float | None) -> str:
    """Returns what follows a metric's name, as in `top-1 at 10 dB`. Clean samples add nothing."""
    return "" if snr_db is None else f" at {snr_db:g} dB"


def format_drop(drop: float, is_share: bool) -> str:
    return f"{drop * 100:.2f} points" if is_share else f"{drop:.4g}"


class Prediction(Record):
    """What the model made of one clean sample, by class name where there are names.

    `score` is the output's value for the predicted class, or the sample's own value of the metric.
    """

    sample: str
    predicted: str | None = None
    expected: str | None = None
    score: float | None = None
    is_right: bool | None = None


class AccuracyReport(Result):
    """One environment's pass over the `source`: the dataset, or with none the inputs.

    `predictions` are the first samples', and `mistakes` the first wrong ones or the worst, both by the metric
    `judged_by`. `predictions_file` lists every sample's.
    """

    kept_in = "accuracy"

    environment: str
    source: str
    samples: int
    metrics: list[MetricReport] = []
    judged_by: str | None = None
    predictions: list[Prediction] = []
    mistakes: list[Prediction] = []
    wrong: int | None = None
    predictions_file: str | None = None

    def without_samples(self) -> AccuracyReport:
        return self.replace(predictions=[], mistakes=[])


class ClassChange(Record):
    name: str
    samples: int
    old: float
    new: float


class BoxChange(Record):
    """How many of the `labelled` boxes each version finds, and how many of its boxes match no label."""

    labelled: int
    old_found: int
    new_found: int
    old_false: int
    new_false: int


class MetricChange(Record):
    """One metric of the old and the new model on the same samples, clean or at `snr_db`.

    `broke` counts the samples that only the old model got right, and `fixed` those that only the new one did.
    A detector has `boxes`, and the two count the photos that lost a labelled box and those that gained one.
    `samples_needed` is the size of a dataset that would settle an unsure verdict. A metric with no `max_drop` is
    unsure if it got worse at all. A rate an hour has the `seconds` of sound, and `seconds_needed` if they are too few.
    """

    metric: str
    samples: int
    old: float | None
    new: float | None
    snr_db: float | None = None
    is_share: bool = True
    is_better_lower: bool = False
    max_drop: float | None = None
    verdict: Literal["worse", "no worse", "unsure"] | None = None
    samples_needed: int | None = None
    broke: int | None = None
    fixed: int | None = None
    class_metric: str | None = None
    worst_class: ClassChange | None = None
    seconds: float | None = None
    seconds_needed: float | None = None
    boxes: BoxChange | None = None

    def format(self, value: float | None) -> str:
        return _format_value(value, self.is_share)


class Box(Record):
    """The sides are shares of the picture's width and height."""

    name: str
    score: float | None
    left: float
    top: float
    right: float
    bottom: float


class SampleAnswer(Record):
    """What one version made of a sample. `mask_png` is a Base64 picture with transparency, to lay over the sample's.

    `found` counts the labelled boxes that a detector finds.
    """

    text: str
    score: float | None = None
    is_right: bool | None = None
    boxes: list[Box] = []
    mask_png: str | None = None
    found: int | None = None


class ChangedSample(Record):
    """`picture_jpeg` is the model's input in Base64: a photo, or a spectrogram with time running to the right."""

    sample: str
    old: SampleAnswer
    new: SampleAnswer
    expected: str | None = None
    picture: Literal["photo", "spectrogram"] | None = None
    picture_jpeg: str | None = None
    labelled_boxes: list[Box] = []


class AccuracyChange(Result):
    """The model against its version at `base`, on the `source`: the dataset, or with none the inputs.

    The verdict is the worst of the metrics', and is unknown with no labels. `changed_answers` counts the clean samples
    that broke, were fixed, or have another class, other boxes, another mask or other values. `broke` and `fixed` name
    the first such samples. Of a model with several signatures, `signature` is the one that was compared.
    """

    kept_in = "accuracy_changes"

    environment: str
    base: str
    source: str
    samples: int
    verdict: Literal["worse", "no worse", "unsure", "unknown"]
    changed_answers: int = 0
    metrics: list[MetricChange] = []
    broke: list[str] = []
    fixed: list[str] = []
    most_changed: list[ChangedSample] = []
    signature: str | None = None


class ScorePart(Record):
    """`value` is 0 to 100, or None if not measured. `detail` says what was measured, or why nothing was."""

    name: str
    weight: float
    value: float | None
    detail: str


class Series(Record):
    """Runs in a row on one device with one delegate, or those of one climate chamber file.

    `faults` counts the results that were not good, by cause. `celsius` is the lowest and the highest temperature.
    """

    source: str
    runs: int
    good: int
    faults: dict[str, int] = {}
    celsius: tuple[float, float] | None = None
    p95_ms: float | None = None
    held_to: str | None = None
    is_imported: bool = False


class Score(Result):
    """A part that was not measured earns nothing, so `value` is then a lower bound. None if no part was."""

    kept_in = "score"

    value: float | None
    parts: list[ScorePart] = []
    minimum: float | None = None
    is_embedded: bool = False
    series: list[Series] = []
    weights_sha256: str | None = None

    @property
    def unmeasured(self) -> list[ScorePart]:
        """The parts that have a weight but were not measured."""
        return [part for part in self.parts if part.value is None and part.weight]


class Figures(Record):
    """One version of a model, on its first target. What is unknown is None.

    Without `has_fixed_arena`, as on a phone, `flash_bytes` is the file's size and `arena_bytes` the activations'.
    `is_micro_only` says that all its targets run TFLite Micro, to which `minimum_runtime` does not apply.
    """

    mode: str | None = None
    flash_bytes: int | None = None
    arena_bytes: int | None = None
    macs: int | None = None
    operators: int | None = None
    minimum_runtime: str | None = None
    has_fixed_arena: bool = True
    is_micro_only: bool = False


class Difference(Record):
    kind: Literal["contract", "operators", "quantization", "weights", "metadata"]
    message: str


class ModelChange(Result):
    """`old` is None for a model that is new, or that could not be read at the base or that Git never held."""

    kept_in = "change"

    state: Literal["added", "changed", "unchanged", "unknown"]
    old: Figures | None
    new: Figures
    differences: list[Difference] = []


class Relaxation(Result):
    """A way in which a change makes the gate easier to pass. `model` is None where it holds for all."""

    kept_in = "relaxations"

    kind: Literal["tolerance", "limit", "rule", "golden", "coverage"]
    model: str | None
    message: str


class Shard(Record):
    """Part `index` of `count`, from 1. Shards of one pipeline share `selection`, a hash of all their models' paths."""

    index: int
    count: int
    selection: str


class Agreement(Result):
    """How far a repaired model is from the original. `old_environment` and `new_environment` say what ran each.

    `largest_error` is in real units, and None if nothing was compared or the error is not finite. `output` and
    `case` say where it is. `relative_error` is its share of that output's range over all cases, and `error_steps` its
    size in quantization steps, if the output has any. `changed_choices` is the share of the elements that differ in
    outputs such as an arg-max or a detector's list, if the model has such outputs.
    """

    kept_in = "agreements"

    old_environment: str
    new_environment: str
    real_cases: int = 0
    generated_cases: int = 0
    is_identical: bool = True
    largest_error: float | None = None
    output: str | None = None
    case: str | None = None
    relative_error: float | None = None
    error_steps: float | None = None
    changed_choices: float | None = None
