"""Why a target lacks an operator or its version, and what to do about it."""

from __future__ import annotations

from tflite_gate.model.schema import OPERATORS
from tflite_gate.targets.operators import (
    MICRO_CUSTOMS,
    first_release,
    micro_release_of,
    registered_versions,
    release_of,
    runtime_has,
    runtime_label,
)
from tflite_gate.targets.releases import current_release
from tflite_gate.targets.runtimes import LITERT
from tflite_gate.targets.versions import traits_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.model.graph import Operator, OperatorCode, Subgraph
    from tflite_gate.targets.releases import Release
    from tflite_gate.targets.target import Target

    Places = list[tuple[Subgraph, Operator]]

_REWRITES = {
    "CONV_3D": "Use 2D convolutions over folded frames",
    "DENSIFY": "Convert without Optimize.EXPERIMENTAL_SPARSITY",
    "GELU": "Write GELU out with tanh, or use ReLU or hard swish",
    "ONE_HOT": "Gather rows from a constant identity matrix",
    "POW": "Write a small power as products, or as square or sqrt",
    "RANGE": "Give the model fixed input shapes, batch included, so that the converter folds it",
    "REDUCE_PROD": "Give the model fixed input shapes, batch included, so that the converter folds it",
    "STABLEHLO_COMPOSITE": "Export without composites, so that their decompositions are inlined",
    "TILE": "Broadcast or concatenate instead; if it builds a recurrent state, fix the batch size",
    "TOPK_V2": "Output the scores, and rank them in the app",
}
_FLEX_REWRITES = {
    "FlexTensorList": "Give the recurrent layer a fixed batch size and length, or unroll=True, and convert",
    "FlexTensorArray": "Export with TensorFlow 2 control flow and fixed lengths, and convert",
    "FlexErf": "Use gelu(approximate=True), and convert",
}
_MEDIAPIPE = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D")
_LIST_IT = "under `{}` of a target in the config."

# How to do without each trait that raises a version, other than a type. Some operators have their own wording.
_REMEDIES = {
    "align_corners": "It has half-pixel centres or aligned corners: resize without them",
    "asymmetric_quantize_inputs": "It quantizes its input asymmetrically at run time: quantize fully, with a "
    "representative dataset",
    "batch_dims": "It has batch dimensions: gather with batch_dims=0",
    "diagonal_recurrent_tensors": "Its recurrent weights are diagonal: use a plain LSTM",
    "ellipsis_mask": "It has an ellipsis or a new axis: spell out each axis, and reshape apart",
    "fused_activation_function": "Its activation is fused: use one that the converter cannot fuse, such as leaky ReLU",
    "grouped": "It is a grouped convolution: split the channels and convolve each group by itself",
    "keep_num_dims": "It keeps its input's rank: flatten the input to two dimensions first",
    "offset": "Its end is an offset from its start: slice with constant bounds",
    "per_channel": "Its weights are quantized per channel: set converter._experimental_disable_per_channel = True",
    "quantized_bias_type": "It is 16x8 with a stated bias type: quantize with OpsSet.TFLITE_BUILTINS_INT8 in place of "
    "that mode",
    "rank>4": "An operand has more than four dimensions: reshape to four around it",
    "rank>5": "An operand has more than five dimensions: reshape to four around it",
    "sparse": "Its weights are sparse: convert without Optimize.EXPERIMENTAL_SPARSITY",
    "two_inputs": "It has no bias operand: give the dense layer a bias",
    "EMBEDDING_LOOKUP per_channel": "Its table is 4-bit or quantized per channel: quantize it per tensor, to 8 bits",
    "FULLY_CONNECTED per_channel": "Its dynamic-range weights are quantized per channel: set "
    "converter._experimental_disable_per_channel_quantization_for_dense_layers = True",
    "RESIZE_BILINEAR half_pixel_centers": "It has half-pixel centres: resize with tf.compat.v1.image.resize_bilinear",
    "TRANSPOSE_CONV 3:any": "It has a bias operand: build the layer with use_bias=False",
    "WHERE float32": "Its condition is not bool: compare with zero first",
}


def explain_builtin(code: OperatorCode, target: Target) -> tuple[str, str]:
    if code.name not in OPERATORS:
        return (
            f"code {code.builtin} is no builtin operator; the known ones are 0 to {len(OPERATORS) - 1}",
            "Convert the model with a released converter; if that wrote this code, upgrade tflite-gate.",
        )
    rewrite = _REWRITES.get(code.name, f"Build the model without {code.name}")
    if runtime_has(target, code):
        return (
            f"{code.name} is not among the operators that the config lists for {target.name}",
            f"Register it in your build and add it to the target's `operators`. Or {_lowered(rewrite)}.",
        )
    if target.runtime.has_releases and (needed := needed_release(code, target)):
        return f"{code.name} needs {needed}; your target is {release_of(target)}", f"{rewrite}. {upgrade(code)}"
    if arrival := _later_arrival(code, target):
        return arrival, f"{rewrite}. Or update the library."
    runtime = runtime_label(target)
    return (
        f"{runtime} has no kernel for {code.name}",
        f"{rewrite}. If your build has a kernel for it, list it {_LIST_IT.format('extra_operators')}",
    )


def explain_flex(code: OperatorCode, target: Target) -> tuple[str, str]:
    operation = code.name.removeprefix("Flex")
    rewrites = (rewrite for prefix, rewrite in _FLEX_REWRITES.items() if code.name.startswith(prefix))
    fix = next(rewrites, f"Replace {operation} or move it into the app, and convert") + " without SELECT_TF_OPS."
    if not target.runtime.has_delegates:
        return f"{operation} is TensorFlow's own (Flex) kernel, which {target.runtime.label} cannot run", fix
    return (
        f"TensorFlow's {operation} needs the Flex delegate, which {target.name} does not link",
        f"{fix} If your app links the delegate, set `flex: true` on a target in the config.",
    )


def explain_custom(code: OperatorCode, target: Target) -> tuple[str, str]:
    if not code.name:
        return "a custom operator without a name cannot be registered", "Convert the model again."
    fix = f"Register its kernel with AddCustom, and list '{code.name}' {_LIST_IT.format('custom_operators')}"
    problem = f"{target.name} does not register the custom operator '{code.name}'"
    if arrival := _later_arrival(code, target):
        return arrival, f"{fix} Or update the library."
    if target.runtime is LITERT:
        if needed := needed_release(code, target):
            return f"{code.name} needs {needed}; your target is {release_of(target)}", f"{fix} {upgrade(code)}"
        if code.name in MICRO_CUSTOMS:
            problem += ", which is TFLite Micro's"
            fix = f"If the model is for a microcontroller, use --target tflm or a board. Otherwise {_lowered(fix)}"
        elif code.name in _MEDIAPIPE:
            fix += " MediaPipe and the XNNPACK and GPU delegates bring one: if your app relies on them, just list it."
    return problem, fix


def _later_arrival(code: OperatorCode, target: Target) -> str | None:
    """Says when TFLite Micro gained an operator that the target's release of it lacks."""
    from tflite_gate.targets.micro_history import ADDED

    release, added = micro_release_of(target), ADDED.get(code.name)
    if not (release and added) or runtime_has(target, code):
        return None
    return f"{code.name} came to TFLite Micro in {added[:7]}; {release.label} lacks it"


def needed_release(code: OperatorCode, target: Target) -> Release | None:
    """Returns the first release with this operator version, preferring the target's own product."""
    return first_release([code], release_of(target).product) or first_release([code], "LiteRT")


def upgrade(code: OperatorCode) -> str:
    firsts = (first_release([code], product) for product in ("TFLite", "LiteRT"))
    return f"Or upgrade the runtime to {' or '.join(first.label for first in firsts if first)}."


def _lowered(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def explain_version(code: OperatorCode, target: Target, places: Places) -> tuple[str, str]:
    """Returns the problem and the fix for an operator version that the target lacks."""
    release, operator = release_of(target), f"{code.name} v{code.version}"
    if needed := needed_release(code, target):
        fix = remedy(code, places) if places else "Remove the unused code, which the runtime looks up all the same"
        return f"{operator} needs {needed}; your target is {release}", f"{fix}. {upgrade(code)}"
    newest = current_release()
    versions = registered_versions(newest, code)
    held = f"v{versions[0]}" + (f" to v{versions[-1]}" if len(versions) > 1 else "")
    return (
        f"no release has {operator}; {newest.label} has {held}",
        "Convert the model with a released converter; if that wrote this version, upgrade tflite-gate.",
    )


def remedy(code: OperatorCode, places: Places) -> str:
    """Says how to avoid this version. Operators share a code, with the highest version that any of them needs."""
    traits = traits_of(code)
    for key in (*(f"{code.name} {trait}" for trait in traits), *traits):
        if key in _REMEDIES:
            return _REMEDIES[key]
    tensors = [graph.tensors[n] for graph, operator in places for n in operator.inputs + operator.outputs if n >= 0]
    quantized = {tensor.type for tensor in tensors if tensor.quantization}
    if narrow := sorted(quantized & {"int2", "int4", "uint4"}):
        return f"It has {narrow[0]} operands: quantize to 8 bits"
    # Where one version brought both types, int8 in place of int16 would not help.
    if "int16" in quantized and code.version > 2 and not any(it.endswith("int8") for it in traits):
        return "It has int16 operands: quantize with OpsSet.TFLITE_BUILTINS_INT8 in place of the 16x8 mode"
    if quantized & {"int8", "uint8", "int16"}:
        return (
            f"It is quantized: keep it in float, with denylisted_ops=['{code.name}'] in the options of "
            "tf.lite.experimental.QuantizationDebugger"
        )
    if unusual := sorted({tensor.type for tensor in tensors} - {"float32", "int32"}):
        return f"It has {' and '.join(unusual)} operands: compute it in float32 or int32"
    return "Convert the model with the TensorFlow release that matches the runtime"
