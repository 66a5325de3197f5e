"""The metadata that apps and task libraries read from a model."""

from __future__ import annotations

from tflite_gate.core.findings import Rule
from tflite_gate.core.units import count, some
from tflite_gate.targets.runtimes import LITERT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from zipfile import ZipFile

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding
    from tflite_gate.model.graph import Model
    from tflite_gate.model.metadata import Metadata

METADATA_MISSING = Rule(
    "metadata-missing",
    "error",
    "The model lacks metadata that the config requires",
    """`metadata:` lists entries of the model's metadata, such as TFLITE_METADATA, and files of its appended zip, such
    as labels.txt. The converter writes neither, so they get lost when a model is converted again.""",
)
METADATA_INVALID = Rule(
    "metadata-invalid",
    "warning",
    "TFLITE_METADATA does not suit the model",
    """Libraries that read the metadata, such as the Task Library, refuse a model whose metadata is damaged,
    describes other inputs or outputs than it has, names a file that is not appended, gives a float image no
    normalization, or has another number of labels than classes. This is an error when the config requires
    TFLITE_METADATA.""",
)

_TASK_METADATA = "TFLITE_METADATA"
_WRITE_IT = "Run the metadata writer (MediaPipe's or tflite-support's) on the converted model, as the last step."


def check(subject: Subject) -> Iterator[Finding]:
    model, required = subject.model, subject.settings.metadata
    is_read = _TASK_METADATA in model.metadata and (subject.target.runtime is LITERT or _TASK_METADATA in required)
    if not (required or is_read):
        return
    from tflite_gate.model.metadata import attachments

    archive = attachments(model)
    present = [*model.metadata, *(archive.namelist() if archive else ())]
    for name in required:
        if name not in present:
            yield METADATA_MISSING.finding(
                f"the model lacks '{name}'; it has {some(present) or 'no metadata'}", _WRITE_IT
            )
    for problem in _problems(model, archive) if is_read else ():
        yield METADATA_INVALID.finding(problem, _WRITE_IT, severity="error" if _TASK_METADATA in required else None)


def _problems(model: Model, archive: ZipFile | None) -> Iterator[str]:
    from tflite_gate.model.metadata import DamagedMetadata, read_metadata

    try:
        metadata = read_metadata(model)
    except DamagedMetadata as damage:
        yield str(damage)
        return
    assert metadata
    if lost := [name for name in dict.fromkeys(metadata.files) if not archive or name not in archive.NameToInfo]:
        yield f"the metadata names {some(lost)}, which the file does not have appended"
    else:
        yield from _port_problems(model, metadata, archive)


def _port_problems(model: Model, metadata: Metadata, archive: ZipFile | None) -> Iterator[str]:
    from tflite_gate.model.metadata import read_attachment

    graph = model.subgraphs[0]
    for noun, described, actual in (
        ("input", metadata.inputs, graph.inputs),
        ("output", metadata.outputs, graph.outputs),
    ):
        if described and len(described) != len(actual):
            yield f"the metadata describes {count(len(described), noun)}, and the model has {len(actual)}"
            return
    for port, index in zip(metadata.inputs, graph.inputs, strict=False):
        if port.is_image and graph.tensors[index].type == "float32" and not port.std:
            yield f"the float image input, {graph.tensors[index]}, has no NormalizationOptions"
    # Some shipped models describe their outputs in another order, so any output may be the one that is meant.
    shapes = [graph.tensors[index].shape for index in graph.outputs]
    sizes = {size for shape in shapes for size in (*shape[1:], *shape[-1:])}
    if len(shapes) > 1 and 1 in {shape[-1] for shape in shapes if shape}:
        sizes.add(2)  # one score for two classes
    for port, index in zip(metadata.outputs, graph.outputs, strict=False):
        tensor = graph.tensors[index]
        if not (archive and tensor.shape):
            continue
        for name in dict.fromkeys(port.axis_label_files):
            if (content := read_attachment(archive, name)) is None:
                yield f"the appended file {name} is damaged or too large"
            elif (labels := len(content.rstrip().splitlines())) not in sizes:
                yield f"{name} has {count(labels, 'label')}, and output {tensor} has {tensor.shape[-1]} classes"
