"""Variables that hold no value when they are read, and state that outlives an invocation."""

from __future__ import annotations

from tflite_gate.core.findings import Location, Result, Rule, Skipped
from tflite_gate.core.units import count, some
from tflite_gate.model.graph import describe
from tflite_gate.targets.kernels.judge import running_subgraphs
from tflite_gate.targets.kernels.state import LSTM, loses_state, lost_since, may_lose_state
from tflite_gate.targets.runtimes import MICRO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding, Severity
    from tflite_gate.model.graph import Model, Operator, Subgraph

    Variable = tuple[str, str]  # its container and its name
    Use = tuple[Subgraph, Operator, Variable | None]

VARIABLE_UNASSIGNED = Rule(
    "variable-unassigned",
    "error",
    "The model reads a variable that nothing has assigned",
    """A Keras 3 model that was saved with `tf.saved_model.save` converts without its weights: they stay variables, and
    the file holds no values for them. LiteRT's built-in kernels then stop at READ_VARIABLE, and XNNPACK and TFLite
    Micro compute with whatever is in memory. LiteRT also stops where the read comes before the first assignment.""",
)
RECURRENT_STATE = Rule(
    "recurrent-state",
    "warning",
    "A recurrent layer keeps its state from one invocation to the next",
    """Keras starts each sequence from zero, unless the layer is `stateful`. The fused LSTM and RNN operators go on from
    where the last invocation ended, so the same input gives another output each time until the app resets them. A
    layer that takes one step at a time is probably meant to stream, and gets a note. If the app resets the state, or
    means to keep it, ignore this rule.""",
)
RECURRENT_STATE_LOST = Rule(
    "recurrent-state-lost",
    "error",
    "CMSIS-NN's LSTM forgets its state between invocations",
    """With CMSIS-NN, TFLite Micro has started an int8 LSTM from zero in every invocation since February 2024, and a
    16x8 one since April 2024. The reference kernel and LiteRT go on from the last invocation, so a streaming model
    that is right on a computer is wrong on the board. It is an error where `sequences` says that the model streams.
    Otherwise a layer that takes one step at a time gets a warning, and one that takes a whole sequence a note. To keep
    the state, build the reference `kernels/unidirectional_sequence_lstm.cc` in place of CMSIS-NN's, and list the
    operator under the target's `extra_operators`.""",
)

_RECURRENT_LAYERS = frozenset((
    "BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN", "LSTM", "RNN", "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "UNIDIRECTIONAL_SEQUENCE_RNN",
))  # fmt: skip
_MOST_CALLS = 300  # which bounds the recursion too
_EXPORT = (
    "Convert with `tf.lite.TFLiteConverter.from_keras_model`, or save with Keras's `model.export()` in place of "
    "`tf.saved_model.save`."
)


def check(subject: Subject) -> Iterator[Result]:
    names = {code.name for code in subject.model.operator_codes}
    if "READ_VARIABLE" in names:
        yield from _check_assignments(subject)
    if not names.isdisjoint(_RECURRENT_LAYERS):
        yield from _check_state(subject)


def _check_assignments(subject: Subject) -> Iterator[Result]:
    model = subject.model
    entries = sorted(model.entry_graphs())
    walk = _Walk(model)
    uses = [use for entry in entries for use in walk.uses(model.subgraphs[entry], {})]
    assigned = {variable for _, operator, variable in uses if operator.name != "READ_VARIABLE"}
    if None in assigned or walk.has_given_up:
        yield Skipped(VARIABLE_UNASSIGNED.id, "not every assignment can be traced to its variable")
    elif lost := [use for use in uses if use[2] and use[2] not in assigned]:
        yield _unassigned(lost, "which nothing assigns, so the model has lost those weights", _EXPORT)
    # TFLite Micro fills a variable with zeros as it prepares the assignment. Of several signatures, any may run first.
    elif subject.target.runtime is not MICRO and len(entries) == 1 and (early := list(_early_reads(uses))):
        fix = "Convert from a SavedModel that holds the variables' first values, so that CALL_ONCE assigns them."
        yield _unassigned(early, "before anything assigns that", fix)


def _early_reads(uses: list[Use]) -> Iterator[Use]:
    """Yields only those of the main graph, since a branch or a loop may not run the first time."""
    assigned = set()
    for graph, operator, variable in uses:
        if operator.name != "READ_VARIABLE":
            assigned.add(variable)
        elif variable and variable not in assigned and not graph.index:
            yield graph, operator, variable


def _unassigned(reads: list[Use], problem: str, fix: str) -> Finding:
    graph, operator, _ = reads[0]
    names = list(dict.fromkeys(variable[1] for _, _, variable in reads if variable))
    readers = f"{describe(graph, operator)} " + (f"and {len(reads) - 1:,} more read" if reads[1:] else "reads")
    return VARIABLE_UNASSIGNED.finding(
        f"{readers} {count(len(names), 'variable')} ({some(map(repr, names), 3)}), {problem}",
        fix,
        Location(graph.index, operator.index),
        details={"variables": names},
    )


class _Walk:
    """Follows the handles of variables through the subgraphs, in the order of execution."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._seen: set[object] = set()

    @property
    def has_given_up(self) -> bool:
        return len(self._seen) > _MOST_CALLS

    def uses(self, graph: Subgraph, handles: dict[int, Variable]) -> Iterator[Use]:
        """Yields each operator that reads a variable or may write one. `handles` are those among the graph's inputs."""
        if (call := (graph.index, *handles.items())) in self._seen or self.has_given_up:
            return
        self._seen.add(call)
        for operator in graph.operators:
            if operator.name == "VAR_HANDLE":
                variable = operator.options.get("container", ""), operator.options.get("shared_name", "")
                handles.update(dict.fromkeys(operator.outputs, variable))
            elif operator.name in ("READ_VARIABLE", "ASSIGN_VARIABLE") and operator.inputs:
                yield graph, operator, handles.get(operator.inputs[0])
            elif operator.subgraphs:
                operands = operator.inputs[1:] if operator.name == "IF" else operator.inputs
                for called in (self._model.subgraphs[index] for index in operator.subgraphs):
                    passed = zip(called.inputs, operands, strict=False)
                    yield from self.uses(called, {inner: handles[outer] for inner, outer in passed if outer in handles})
            elif operator.code.is_custom:
                yield from ((graph, operator, handles[index]) for index in operator.inputs if index in handles)


def _check_state(subject: Subject) -> Iterator[Finding]:
    layers = [
        (graph, operator)
        for graph in running_subgraphs(subject.model)
        for operator in graph.operators
        if operator.name in _RECURRENT_LAYERS and any(graph.tensors[n].is_variable for n in operator.inputs if n >= 0)
    ]
    if lost := [layer for layer in layers if may_lose_state(subject.target, *layer)]:
        yield _lost_state(subject, lost)
    if kept := [layer for layer in layers if not loses_state(subject.target, *layer)]:
        yield _kept_state(subject, kept)


def _lost_state(subject: Subject, layers: list[tuple[Subgraph, Operator]]) -> Finding:
    target = subject.target
    graph, operator = min(layers, key=lambda layer: (not loses_state(target, *layer), _steps(*layer)))
    severity: Severity | None
    if subject.settings.sequences:
        severity = None if loses_state(target, graph, operator) else "warning"
        effect = "and `sequences` says that the model streams"
    elif _steps(graph, operator) == 1:
        severity, effect = "warning", "so a model that takes one step at a time remembers nothing"
    else:
        severity, effect = "note", "which is harmless if each input is a whole sequence"
    start = f"and {len(layers) - 1:,} more start" if layers[1:] else "starts"
    return RECURRENT_STATE_LOST.finding(
        f"{describe(graph, operator)} {start} from zero in every invocation on TFLite Micro with CMSIS-NN from "
        f"{lost_since(target, graph, operator)} on, {effect}",
        "To keep the state, build kernels/unidirectional_sequence_lstm.cc in place of the file of that name in "
        f"kernels/cmsis_nn, and list {LSTM} under the target's `extra_operators`. Or make the state an input and an "
        "output of the model.",
        Location(graph.index, operator.index),
        severity=severity,
    )


def _kept_state(subject: Subject, layers: list[tuple[Subgraph, Operator]]) -> Finding:
    graph, operator = max(layers, key=lambda layer: _steps(*layer))
    if subject.target.runtime is MICRO:
        reset = "`interpreter.Reset()` (`ResetVariableTensors()` in old releases)"
    else:
        reset = "`resetVariableTensors()` (`reset_all_variables()` in Python)"
    keep = f"and {len(layers) - 1:,} more keep their" if layers[1:] else "keeps its"
    return RECURRENT_STATE.finding(
        f"{describe(graph, operator)} {keep} state between invocations, so an output depends on the earlier inputs "
        "until the app resets it",
        f"Call {reset} before each new sequence, or build the layer with `unroll=True`.",
        Location(graph.index, operator.index),
        severity=None if _steps(graph, operator) > 1 else "note",
    )


def _steps(graph: Subgraph, operator: Operator) -> int:
    source = graph.input(operator, 0)
    if source is None or len(source.shape) != 3 or "SEQUENCE" not in operator.name:
        return 1
    return source.shape[0 if operator.options.get("time_major") else 1]
