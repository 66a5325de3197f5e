"""Samples that the user's `preprocess` function makes of any file."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from tflite_gate.core.paths import display_path
from tflite_gate.core.units import some
from tflite_gate.data.case import Misfit, Reading, Sample, pin_of, recipe_of
from tflite_gate.data.files import File
from tflite_gate.data.formats import Decoded, file_hash, format_of
from tflite_gate.data.formats.binary import Block, block_samples, label_array
from tflite_gate.data.user_code import load_function, running
from tflite_gate.model.ports import setting_for
from tflite_gate.project.settings.common import UserFunction

_END = object()
# A larger result is a whole dataset, which may be memory-mapped.
_MOST_COPIED_BYTES = 16 << 20


def samples(file: File, reading: Reading) -> Iterator[Sample]:
    """The pin holds the function's name, not its code: if that changes, the outputs show by how much."""
    named = reading.settings.preprocess
    assert named
    recipe = recipe_of(preprocess=named, values=reading.settings.input_values)
    function = load_function(named)
    has_noise = reading.snr_db is not None and file.suffix == ".wav" and not _reads_files_itself(function)
    if _reads_files_itself(function):
        pieces = iter([Decoded(None, file_hash(file.path))])
    else:
        pieces = format_of(file, reading.settings).decode(file, reading.settings)
    for data, pin, label in pieces:
        if has_noise:
            from tflite_gate.data.formats.audio import noisy_sound, sample_rate

            # Noise is in the sound, not in its features.
            data = noisy_sound(data, sample_rate(file), pin, reading)
        made = (sample for result in _results(named, data, file) for sample in _samples(named, result, reading))
        for number, sample in enumerate(made):
            yield Sample(
                sample.inputs, pin_of(recipe=f"{pin} {number} {recipe}"), sample.label or label, has_noise=has_noise
            )


def _results(named: UserFunction, data: Any, file: File) -> Iterator[Any]:
    function, when = load_function(named), f"on {display_path(file.path)}"
    extras: dict[str, object] = {"path": file.path} if "path" in _parameters(function) else {}
    if file.suffix == ".wav" and "sample_rate" in _parameters(function):
        from tflite_gate.data.formats.audio import sample_rate

        extras["sample_rate"] = sample_rate(file)
    arguments = () if _reads_files_itself(function) else (data,)
    with running(named, when):
        result = _copied(function(*arguments, **extras))
    if not isinstance(result, Iterator):
        yield result
        return
    while True:
        with running(named, when):
            item = _copied(next(result, _END))
        if item is _END:
            return
        yield item


def _copied(result: Any) -> Any:
    """The function may fill one buffer again on its next call, which another model's thread may make at once."""
    if isinstance(result, Mapping):
        return {name: _copied(value) for name, value in result.items()}
    if isinstance(result, list):
        return list(map(_copied, result))
    return result.copy() if isinstance(result, np.ndarray) and result.nbytes <= _MOST_COPIED_BYTES else result


def _reads_files_itself(function: Callable[..., Any]) -> bool:
    return _parameters(function)[:1] == ["path"]


@cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # a function written in C
        return []


def _samples(named: UserFunction, result: Any, reading: Reading) -> Iterator[Sample]:
    labels = None
    try:
        if isinstance(result, Mapping):
            arrays = [setting_for(port, result) for port in reading.ports]
            if any(array is None for array in arrays):
                raise Misfit(f"it holds {some(result)}, but the inputs are {some(it.name for it in reading.ports)}")
            if name := label_array(result, reading):
                labels = Block.of(np.asarray(result[name]))
        elif result is None or len(reading.ports) != 1:
            names = some(port.name for port in reading.ports)
            raise Misfit(f"it is {type(result).__name__}; return an array, or a dict with one for each of {names}")
        else:
            arrays = [result]
        blocks = [Block.of(np.asarray(array)) for array in arrays]
        yield from block_samples(blocks, reading, labels)
    except Misfit as misfit:
        raise Misfit(f"the result of {named} does not fit: {misfit}") from None
