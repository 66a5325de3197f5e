"""Replaces TILE with a resize where it upsamples an image, and otherwise with a broadcast or with concatenations."""

from __future__ import annotations

from math import prod
from struct import pack, unpack

from tflite_gate.core.records import Record
from tflite_gate.model.constants import is_read_alike
from tflite_gate.rewrite.forms import MOST_VALUES
from tflite_gate.rewrite.passes import NO_KERNEL, Pass
from tflite_gate.rewrite.runnable import has_kernel
from tflite_gate.targets.kernels.node import integers
from tflite_gate.targets.kernels.operands import MOST_CONCATENATED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tflite_gate.model.graph import Operator, Subgraph, Tensor
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.rewrite.passes import Site

_RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
# What every release of TFLite Micro takes.
_HIGHEST_JOINED_RANK, _HIGHEST_BROADCAST_RANK = 4, 5
# LiteRT's quantized resize steps in 16-bit fixed point, and misses a pixel once the error has added up.
_FIXED_POINT = 1 << 16


class _Upsampling(Record):
    """A TILE between two reshapes that repeats each pixel of `image`. `last` is the reshape that writes `result`."""

    image: Tensor
    result: Tensor
    last: Operator


def _multiples(graph: Subgraph, tile: Operator) -> Sequence[int]:
    """Returns the multiples of a TILE, or none if they are computed or the stored shapes do not bear them out."""
    source, counts = graph.input(tile, 0), graph.input(tile, 1)
    if tile.name != "TILE" or not (source and counts and len(tile.outputs) == 1):
        return ()
    multiples, result = integers(counts), graph.tensors[tile.outputs[0]]
    shape = tuple(size * count for size, count in zip(source.shape, multiples, strict=False))
    is_sound = len(multiples) == len(source.shape) and shape == result.shape and min(shape, default=0) > 0
    return multiples if is_sound and is_read_alike(source, result) else ()


def _only_reshape(graph: Subgraph, tensor: int) -> Operator | None:
    readers = [it for it in graph.operators if tensor in it.inputs]
    is_private = len(readers) == 1 and tensor not in graph.outputs
    return readers[0] if is_private and readers[0].name in _RESHAPES and readers[0].outputs else None


def _upsampling(graph: Subgraph, tile: Operator) -> _Upsampling | None:
    if not (multiples := _multiples(graph, tile)):
        return None
    first, last = graph.producers().get(tile.inputs[0]), _only_reshape(graph, tile.outputs[0])
    if not (first and last and first.name in _RESHAPES and (image := graph.input(first, 0))):
        return None
    result, spread = graph.tensors[last.outputs[0]], graph.tensors[tile.inputs[0]].shape
    if len(image.shape) != 4 or -1 in image.shape_signature[1:] or not is_read_alike(image, result):
        return None
    batch, height, width, depth = image.shape
    # An axis repeats runs of this many values: whole rows, or single pixels.
    runs = [(prod(spread[axis:]), count) for axis, count in enumerate(multiples) if count > 1]
    down = prod(count for run, count in runs if run == width * depth)
    across = prod(count for run, count in runs if run == depth)
    is_image = down * across == prod(multiples) and result.shape == (batch, height * down, width * across, depth)
    has_new_axes = all(size == 1 or count == 1 for size, count in zip(spread, multiples, strict=True))
    is_exact = is_image and has_new_axes and _resizes_exactly(height, down) and _resizes_exactly(width, across)
    return _Upsampling(image, result, last) if is_exact else None


def _resizes_exactly(size: int, factor: int) -> bool:
    """Tells whether a resize finds each source pixel. It multiplies by a rounded 1 / factor, and rounds down."""
    if size * factor * factor >= _FIXED_POINT:
        return False
    scale = _float32(1 / factor)
    return size <= MOST_VALUES and all(int(_float32(n * factor * scale)) == n for n in range(size))


def _float32(value: float) -> float:
    return float(unpack("f", pack("f", value))[0])


def _can_resize(site: Site) -> bool:
    found = site.operator and _upsampling(site.graph, site.operator)
    return bool(found and has_kernel(site.target, "RESIZE_NEAREST_NEIGHBOR", found.image.type))


def _resize(site: Site, cursor: Cursor) -> None:
    from ai_edge_litert import schema_py_generated as schema

    graph = site.graph
    assert site.operator
    found = _upsampling(graph, site.operator)
    assert found
    image = found.image
    # Keras repeats the rows and then the columns, which one resize does at once.
    for tile in (it for it in graph.operators if it.name == "TILE"):
        earlier = _upsampling(graph, tile)
        if earlier and earlier.result is found.image:
            sizes = zip(earlier.image.shape[1:3], found.result.shape[1:3], strict=True)
            if all(_resizes_exactly(old, new // old) for old, new in sizes):
                image = earlier.image
    inputs = [image.index, cursor.constant(found.result.shape[1:3], "int32")]
    cursor.add("RESIZE_NEAREST_NEIGHBOR", inputs, found.result.index, schema.ResizeNearestNeighborOptionsT())
    cursor.edit.at(graph, found.last).remove()
    cursor.remove()


def _can_broadcast(site: Site) -> bool:
    """A single concatenation is as cheap, and more targets have it."""
    multiples = _multiples(site.graph, site.operator) if site.operator else ()
    if not 0 < len(multiples) <= _HIGHEST_BROADCAST_RANK or -1 in site.outputs[0].shape_signature:
        return False
    source = site.inputs[0]
    is_one_step = max(multiples) == prod(multiples) <= MOST_CONCATENATED and len(multiples) <= _HIGHEST_JOINED_RANK
    return (
        all(1 in pair for pair in zip(source.shape, multiples, strict=True))
        and has_kernel(site.target, "BROADCAST_TO", source.type)
        and not (is_one_step and _can_join(site))
    )


def _broadcast(site: Site, cursor: Cursor) -> None:
    source, result = site.inputs[0], site.outputs[0]
    cursor.add("BROADCAST_TO", [source.index, cursor.constant(result.shape, "int32")], result.index)
    cursor.remove()


def _can_join(site: Site) -> bool:
    if not (site.operator and _multiples(site.graph, site.operator)):
        return False
    source = site.inputs[0]
    needs_sizes = len(source.shape) > _HIGHEST_JOINED_RANK and -1 in source.shape_signature
    return not needs_sizes and has_kernel(site.target, "CONCATENATION", source.type)


def waits_for_shapes(site: Site) -> bool:
    """Tells whether the site is a TILE that can be replaced once its shapes and multiples are fixed, and no sooner."""
    is_possible = site.is_at("TILE") and site.inputs and has_kernel(site.target, "CONCATENATION", site.inputs[0].type)
    return bool(is_possible) and not any(it.applies(site) for it in PASSES)


def _join(site: Site, cursor: Cursor) -> None:
    assert site.operator
    tensor, result, shape = site.inputs[0].index, site.outputs[0].index, list(site.inputs[0].shape)
    multiples = _multiples(site.graph, site.operator)
    steps = [(axis, count) for axis, count in enumerate(multiples) if count > 1][::-1] or [(0, 1)]
    if len(shape) <= _HIGHEST_JOINED_RANK:
        for axis, count in steps:
            tensor = _repeated(cursor, tensor, axis, count, result if axis == steps[-1][0] else None)
    else:
        for axis, count in steps:
            rows = [prod(shape[:axis]), prod(shape[axis:])]
            flat = cursor.add("RESHAPE", [tensor, cursor.constant(rows, "int32")], cursor.like(tensor, rows))
            tensor = _repeated(cursor, flat, 1, count)
            shape[axis] *= count
        cursor.add("RESHAPE", [tensor, cursor.constant(shape, "int32")], result)
    cursor.remove()


def _repeated(cursor: Cursor, tensor: int, axis: int, count: int, result: int | None = None) -> int:
    """Joins copies of a long part, and single ones for the remainder, so that each operator adds about a digit."""
    from ai_edge_litert import schema_py_generated as schema

    parts = [tensor] * min(count, MOST_CONCATENATED)
    if count > MOST_CONCATENATED:
        copies = max(
            n for n in range(2, MOST_CONCATENATED + 1) if n + count % n <= MOST_CONCATENATED and count // n > 1
        )
        parts = [_repeated(cursor, tensor, axis, count // copies)] * copies + [tensor] * (count % copies)
    if result is None:
        raw = cursor.graph.tensors[result := cursor.like(tensor)]
        raw.shape = _stretched(raw.shape, axis, count)
        raw.shapeSignature = None if raw.shapeSignature is None else _stretched(raw.shapeSignature, axis, count)
    return cursor.add("CONCATENATION", parts, result, schema.ConcatenationOptionsT(axis=axis))


def _stretched(shape: Sequence[int], axis: int, count: int) -> list[int]:
    return [int(size) * count if n == axis and size > 0 else int(size) for n, size in enumerate(shape)]


PASSES = (
    Pass(
        "upsampling",
        "safe",
        "replace an upsampling by TILE with RESIZE_NEAREST_NEIGHBOR",
        (*NO_KERNEL, "gpu-fallback"),
        _can_resize,
        _resize,
    ),
    Pass("tile-broadcast", "safe", "replace TILE with BROADCAST_TO", NO_KERNEL, _can_broadcast, _broadcast),
    Pass("tile", "safe", "replace TILE with CONCATENATION", NO_KERNEL, _can_join, _join),
)
