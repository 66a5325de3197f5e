"""Turns the kernel faults that `targets.kernels` finds into findings."""

from __future__ import annotations

from tflite_gate.core.findings import Location, Rule
from tflite_gate.core.records import Record
from tflite_gate.model.graph import describe
from tflite_gate.targets.kernels.choice import libraries_of
from tflite_gate.targets.kernels.inference import with_input_shapes
from tflite_gate.targets.kernels.judge import find_faults
from tflite_gate.targets.kernels.micro_builds import is_lifted_by_library, is_only_asserted
from tflite_gate.targets.kernels.supplements import (
    doubt_about_xnnpack,
    how_to_turn_off_xnnpack,
    measured_release,
)
from tflite_gate.targets.kernels.table import kernel_table, releases
from tflite_gate.targets.operators import (
    has_operator,
    lacks_version,
    micro_release_of,
    registered_versions,
    runtime_label,
)
from tflite_gate.targets.runtimes import LITERT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding, Severity
    from tflite_gate.model.graph import Model, Operator, Tensor
    from tflite_gate.targets.kernels.judge import Fault
    from tflite_gate.targets.target import Target

KERNEL_TYPE = Rule(
    "kernel-type",
    "error",
    "The operator exists, but not for these types",
    """A runtime that has an operator has it only for some combinations of types. TFLite Micro has no hybrid
    kernels (float32 activations with int8 weights, which `Optimize.DEFAULT` gives without a representative
    dataset), no float16 weights and next to no uint8 arithmetic. Every runtime has fewer int16 kernels than the
    converter assumes. Many kernels notice only at the first invocation. If your firmware or app brings its own
    kernel, list the operator under the target's `extra_operators`.""",
)
KERNEL_OPERAND = Rule(
    "kernel-operand",
    "error",
    "An operand is missing, surplus, or not constant",
    """Each kernel takes a fixed set of operands. TFLite Micro plans all memory before it runs, so the operands that
    decide a shape (paddings, axes, slice bounds, sizes) must be constants; a batch size of None often leaves them
    computed. It also concatenates at most 10 tensors, and has only the plain form of LSTM.""",
)
KERNEL_SHAPE = Rule(
    "kernel-shape",
    "error",
    "A tensor has a rank or size that the kernel does not take",
    """Kernels are written for a fixed number of dimensions, often 4 to 6, and fewer when they broadcast. Beyond
    that they refuse the model or abort. TFLite Micro also takes every size from the file, so the placeholder of a
    dynamic dimension can leave an operator's input and output at odds. LiteRT works the sizes out from the stored
    shapes of the model's inputs, in which an open dimension is 1, and so does this rule.""",
)
KERNEL_OPTION = Rule(
    "kernel-option",
    "error",
    "The kernel does not take one of the operator's options",
    """The file format can express more than each kernel implements: a fused activation, a negative axis, a slice
    with an ellipsis, an FFT length that is no power of two. Constant operands that act as options count too.""",
)
KERNEL_QUANTIZATION = Rule(
    "kernel-quantization",
    "error",
    "The scales or zero points break a rule of the kernel",
    """Integer kernels assume things about their parameters: SOFTMAX and LOGISTIC have a fixed output scale,
    CONCATENATION and pooling do not rescale, int16 has zero point 0, and a bias has the product of the input's and
    the weights' scales. Some abort the whole process when a fixed-point multiplier is out of range, which happens
    where a layer saw almost no variation during calibration.""",
)
KERNEL_WRONG_VALUES = Rule(
    "kernel-wrong-values",
    "error",
    "The kernel runs, but ignores something that changes the result",
    """Some kernels neither implement nor check a part of the format. MAXIMUM compares raw integers whatever their
    scales. TFLite Micro's convolution ignores the zero point of its weights, its float LSTM reads int8 weights as
    floats, and its TFLite_Detection_PostProcess writes past outputs that have no shape in the file. Each such case
    was shown on the real runtime: a change to the model that must change the output left it the same, or the
    reverse, or its values differed from the reference kernels'. On phones this covers XNNPACK, which the finding then
    names. It is a warning where the ignored scale or zero point moves values by less than a fifth, and where only the
    most extreme inputs make a result wrap around.""",
)
TENSOR_STORAGE = Rule(
    "tensor-storage",
    "error",
    "The runtime cannot load a tensor as it is stored",
    """Loaders differ. Each knows only the tensor types of its day, older ones want a buffer of exactly the tensor's
    size, and TFLite Micro and TFLite before 2.14 do not find weights that are stored after the flatbuffer. Operators
    run in the order of the file, so each must come after those that write its inputs.""",
)
PER_CHANNEL_DENSE = Rule(
    "per-channel-dense",
    "warning",
    "A dense layer has per-channel scales, which the target's kernel library may mishandle",
    """Since 2024 the converter gives FULLY_CONNECTED one scale for each output. TFLite Micro silently computed wrong
    values with that until May 2024, and esp-tflite-micro until 1.3.4; with int16 activations it still does. On a
    release of TFLite Micro that is known to do so, this is an error. It is a warning on old TFLite releases, and on a
    target with ESP-NN whose release is not known. Ignore it only once you have compared the target's outputs with the
    host's.""",
)

_RULES = {
    "types": KERNEL_TYPE,
    "operands": KERNEL_OPERAND,
    "shapes": KERNEL_SHAPE,
    "bounds": KERNEL_SHAPE,
    "options": KERNEL_OPTION,
    "indices": KERNEL_OPTION,
    "scales": KERNEL_QUANTIZATION,
    "ratios": KERNEL_QUANTIZATION,
    "weights": KERNEL_QUANTIZATION,
    "networks": KERNEL_SHAPE,
    "libraries": KERNEL_SHAPE,
    "storage": TENSOR_STORAGE,
}


class _Group(Record):
    """Faults with one cause. It is not `shared` if the target lies between two measured releases and just one fails."""

    faults: list[Fault]
    is_shared: bool


class _Upgrades:
    """Finds a later release in which the same target runs a faulty operator right."""

    def __init__(self, model: Model, target: Target) -> None:
        self._model = model
        self._target = target
        self._found: dict[str, list[Fault]] = {}

    def advise(self, faults: list[Fault]) -> str:
        """Returns the fix for faults of one cause, with an upgrade if one mends them all."""
        first, operators = faults[0], {id(it.operator) for it in faults}
        for release in self._candidates(first):
            left = [it for it in self._faults_in(release) if id(it.operator) in operators]
            if left and (first.spared_by or not all(it.spared_by for it in left)):
                continue
            if self._target.runtime is not LITERT:
                return f"{first.breach.fix} Or move to a newer library: the current TFLite Micro runs this."
            name = "the current LiteRT" if release == "current" else release
            return f"Upgrade the runtime: {name} runs this{' with XNNPACK' if left else ''}. Or: {first.breach.fix}"
        return first.breach.fix

    def _candidates(self, fault: Fault) -> list[str]:
        if not self._target.release:
            return []
        if self._target.runtime is not LITERT or fault.topic != "types" or fault.operator is None:
            return ["current"]
        # A release keeps the types of the one before it, so the first that will do is worth naming.
        code, order = fault.operator.code, self._target.release.order
        later = {name: it for name in releases(LITERT.name) if (it := measured_release(name)).order > order}
        return [name for name, it in later.items() if code.version in registered_versions(it, code)]

    def _faults_in(self, release: str) -> list[Fault]:
        if release not in self._found:
            target = self._target.replace(release=None if release == "current" else measured_release(release))
            self._found[release] = [it for group in _find(self._model, target).values() for it in group.faults]
        return self._found[release]


def check(subject: Subject) -> Iterator[Finding]:
    model, target = subject.model, subject.target
    if target.runtime.has_dynamic_shapes and subject.settings.input_shapes:
        model = with_input_shapes(model, subject.settings.input_shapes)
    found = _find(model, target)
    stoppers = [it for it in found.values() if _stops(it.faults[0]) and not it.faults[0].spared_by]
    is_stopped = bool(found) and (bool(stoppers) or _lacks_an_operator(subject))
    upgrades = _Upgrades(model, target)
    for group in found.values():
        yield _finding(group, target, is_stopped, upgrades.advise(group.faults))
    is_unknown_esp_nn = target.kernels == "esp-nn" and not target.release
    if is_unknown_esp_nn and not any(_rule(it.faults[0]) is PER_CHANNEL_DENSE for it in found.values()):
        yield from _check_per_channel_dense(subject)
    if target.kernels == "cmsis-nn" and not target.release:
        yield from _check_recent_cmsis_nn(model, target, found)
    if target.kernels == "cmsis-nn" and target.simd == "mve":
        yield from _check_helium(model, target)


def _find(model: Model, target: Target) -> dict[object, _Group]:
    replaced = target.extra_operators | target.custom_operators
    found: dict[object, _Group] = {}
    for nearest in libraries_of(target):
        faults = [find_faults(model, own, target.runtime is LITERT, replaced, added) for own, *added in nearest]
        by_release = [_group(it, target) for it in faults]
        for key, group in (_agree if target.runtime is LITERT else _agree_on_operators)(by_release).items():
            if target.runtime is LITERT and not group.is_shared and _is_for_later_version(group.faults[0]):
                continue
            if is_lifted_by_library(group.faults[0], target):
                continue
            # A fault that the runtime's own kernels have too is not the library's.
            if key not in found or (group.is_shared and not found[key].is_shared):
                found[key] = group
    return found


def _is_for_later_version(fault: Fault) -> bool:
    """Returns whether the operator's version is one that came after the release which has the fault."""
    if fault.operator is None:
        return False
    code = fault.operator.code
    return code.version not in registered_versions(measured_release(fault.table.release), code)


def _stops(fault: Fault) -> bool:
    return fault.outcome != "miscomputes"


def _lacks_an_operator(subject: Subject) -> bool:
    target = subject.target
    codes = {id(operator.code): operator.code for _, operator in subject.model.operators()}
    return any(not has_operator(target, code) or lacks_version(target, code) for code in codes.values())


def _agree(by_release: list[dict[object, list[Fault]]]) -> dict[object, _Group]:
    """Merges the faults of the measured releases that are nearest to the target's."""
    groups: dict[object, _Group] = {}
    for key in dict.fromkeys(key for grouped in by_release for key in grouped):
        found = [grouped[key] for grouped in by_release if key in grouped]
        unspared = [faults for faults in found if not faults[0].spared_by]
        groups[key] = _Group((unspared or found)[-1], len(unspared or found) == len(by_release))
    return groups


def _agree_on_operators(by_release: list[dict[object, list[Fault]]]) -> dict[object, _Group]:
    """An operator that every release fails, though for different causes, has the fault of the newest."""
    groups = _agree(by_release)
    grave = (
        {id(it.operator) for alike in grouped.values() for it in alike if _stops(it) or not it.breach.is_slight}
        for grouped in by_release
    )
    doomed = set.intersection(*grave) - {id(None)}
    for key, group in list(groups.items()):
        if not group.is_shared and all(id(it.operator) in doomed for it in group.faults):
            if key in by_release[-1]:
                group.is_shared = True
            else:
                del groups[key]
    return groups


def _group(faults: Iterator[Fault], target: Target) -> dict[object, list[Fault]]:
    """Groups faults by operator and cause, so that fifty hybrid convolutions give one finding."""
    groups: dict[object, list[Fault]] = {}
    for fault in faults:
        if not _stops(fault) and fault.operator and lacks_version(target, fault.operator.code):
            continue  # the version is there to keep this kernel from the operator
        name = fault.operator.name if fault.operator else None
        groups.setdefault((name, fault.cause, fault.breach.is_slight), []).append(fault)
    for key, alike in groups.items():
        groups[key] = [it for it in alike if not it.spared_by] or alike
    return groups


def _rule(fault: Fault) -> Rule:
    if fault.outcome != "miscomputes" or fault.operator is None:
        return _RULES[fault.topic]
    is_dense = fault.operator.name == "FULLY_CONNECTED" and fault.cause == "scales.per_channel"
    return PER_CHANNEL_DENSE if is_dense else KERNEL_WRONG_VALUES


def _index(part: Operator | Tensor | None) -> int | None:
    return None if part is None else part.index


def _outcome(fault: Fault, is_stopped: bool) -> str:
    if _stops(fault):
        return "aborts" if fault.outcome == "aborts" else "refuses the model"
    if fault.topic == "storage":
        return "reads whatever its memory holds"
    return "would compute wrong values if the model ran" if is_stopped else "runs it and computes wrong values"


def _finding(group: _Group, target: Target, is_stopped: bool, fix: str) -> Finding:
    """Words a group of faults. `is_stopped` says that some fault keeps the model from running at all."""
    faults, first = group.faults, group.faults[0]
    breach, part = first.breach, first.operator or first.breach.tensor
    assert part is not None
    library, release = first.table.library, first.table.release
    if not group.is_shared:
        other = release if target.runtime is LITERT else f"the one of {release}"
        doubt = "this release was not measured" if target.release else "the target names no release"
        runtime = f"{doubt}, but {'the current one' if release == 'current' else other}"
    else:
        runtime = "LiteRT" if target.runtime is LITERT and not target.release else runtime_label(target)
    verdict = f"{runtime}{f' with {library}' if library else ''} {_outcome(first, is_stopped)}"
    severity: Severity | None = None if target.runtime is LITERT else "error"
    if not group.is_shared or (breach.is_slight and not _stops(first)):
        severity = "warning"
    if target.runtime is not LITERT and is_only_asserted(first):
        verdict, severity = f"{verdict}, unless it is built with NDEBUG", "warning"
    if first.spared_by:
        verdict = f"only XNNPACK runs this right; without it, {runtime} {_outcome(first, False)}"
        fix = f"Keep XNNPACK on; the C, Swift and Objective-C APIs apply it only if asked. Or: {fix}"
        severity = "note" if _stops(first) else "warning"  # a refusal cannot go unnoticed
    elif library == "XNNPACK":
        fix += how_to_turn_off_xnnpack(target)
        if doubt := doubt_about_xnnpack(target, first.graph):
            verdict, severity = f"{verdict} {doubt}", "warning"
    message = f"{describe(first.graph, part)} {breach.problem}: {verdict}"
    if len(faults) > 1:
        message += f" ({len(faults) - 1:,} more like it)"
    return _rule(first).finding(
        message,
        fix,
        Location(first.graph.index, _index(first.operator), _index(breach.tensor)),
        severity=severity,
        details={
            "outcome": first.outcome,
            "limit": first.limit,
            "operators": [[it.graph.index, it.operator.index] for it in faults if it.operator],
        },
    )


def _check_recent_cmsis_nn(model: Model, target: Target, known: dict[object, _Group]) -> Iterator[Finding]:
    """Warns of faults that were mended so lately that a firmware of unknown release may well have them."""
    *_, recent, newest = releases(target.kernels)
    judged = {id(it.operator) for group in known.values() for it in group.faults}
    replaced = target.extra_operators | target.custom_operators
    faults = find_faults(model, kernel_table(target.kernels, recent), False, replaced)
    for alike in _group((it for it in faults if it.operator and id(it.operator) not in judged), target).values():
        pin = f"If your TFLite Micro is of {newest} or later, it runs this: name that release in the target."
        yield _finding(_Group(alike, is_shared=False), target, False, f"{alike[0].breach.fix} {pin}")


def _check_helium(model: Model, target: Target) -> Iterator[Finding]:
    from tflite_gate.targets.kernels import helium

    release, names = micro_release_of(target), {"CONV_2D", "DEPTHWISE_CONV_2D"} - target.extra_operators
    if release and release.last < helium.SINCE:
        return
    is_mended = release and release.first >= helium.GROUPS_MENDED
    conditions = (helium.misread_row_end,) if is_mended else (helium.misread_row_end, helium.row_of_groups)
    convolutions = ((graph, operator) for graph, operator in model.operators() if operator.name in names)
    for graph, operator in convolutions:
        for find in conditions:
            if not (breach := find(graph, operator)):
                continue
            yield KERNEL_WRONG_VALUES.finding(
                f"{describe(graph, operator)} {breach.problem}: CMSIS-NN for Helium then computes wrong values",
                breach.fix,
                Location(graph.index, operator.index, _index(breach.tensor)),
                severity="warning" if breach.is_slight or (release and release.first < helium.SINCE) else None,
                details={"limit": f"helium.{find.__name__}"},
            )


def _check_per_channel_dense(subject: Subject) -> Iterator[Finding]:
    if "FULLY_CONNECTED" in subject.target.extra_operators:
        return
    layers = [
        (graph, operator, weights, len(weights.quantization.scales))
        for graph, operator in subject.model.operators()
        if operator.name == "FULLY_CONNECTED" and (weights := graph.input(operator, 1))
        if weights.quantization and len(weights.quantization.scales) > 1
    ]
    if layers:
        graph, operator, weights, scales = layers[0]
        yield PER_CHANNEL_DENSE.finding(
            f"{describe(graph, operator)} has {scales} scales on its weights;"
            " ESP-NN computes wrong values with more than one before esp-tflite-micro 1.3.4",
            "Set `converter._experimental_disable_per_channel_quantization_for_dense_layers = True`, or name your "
            "library's release, as in esp32@esp-tflite-micro@1.3.4.",
            Location(graph.index, operator.index, weights.index),
            details={"limit": "scales.per_channel", "operators": [[it[0].index, it[1].index] for it in layers]},
        )
