"""Cases that need no data: constants, random values, patterns, sequences, and noise over a sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import ceil, floor, prod

import numpy as np

from tflite_gate.core.errors import GateError
from tflite_gate.core.units import format_shape
from tflite_gate.data import seeded
from tflite_gate.data.arrays import Array, dtype_of, real_limits
from tflite_gate.data.case import Case, Reading, Sample
from tflite_gate.data.patterns import pattern
from tflite_gate.model.graph import INTEGER_RANGES
from tflite_gate.model.ports import Entry, Port, setting_for
from tflite_gate.project.settings import Settings

MOST_ELEMENTS = 1 << 28

_STEPS_OF_A_KIND = 4
_DEFAULT_FLOAT_RANGE = (-1.0, 1.0)
_WORDS = np.array(["", "a", "the cat sat", "Hello, world!", "0 1 2 3", "naïve café".encode()], object).astype("S")


def value_range(port: Port, settings: Settings) -> tuple[float, float]:
    """Returns the range of real values that generated cases give an input."""
    configured = settings.input_range
    if isinstance(configured, dict) and (own := setting_for(port, configured)):
        return _within_type(port, *own)
    if port.type == "string":
        return 0, len(_WORDS) - 1
    if port.type not in INTEGER_RANGES and port.type != "bool":
        return _DEFAULT_FLOAT_RANGE if isinstance(configured, dict) else configured
    # Wide integers are mostly indices or loop counts, where a large value is invalid or never ends.
    return real_limits(port) if port.scale or port.type.endswith(("int8", "int16")) else (0, 1)


def _within_type(port: Port, low: float, high: float) -> tuple[float, float]:
    if port.type not in INTEGER_RANGES or port.scale:
        return low, high
    least, most = INTEGER_RANGES[port.type]
    if not least <= ceil(low) <= floor(high) <= most:
        raise GateError(f"input_range [{low:g}, {high:g}] does not suit '{port.name}', which is {port.type}")
    return ceil(low), floor(high)


def generated_cases(entry: Entry, settings: Settings) -> Iterator[Case]:
    """Yields the constant and the random cases."""
    inputs = _Inputs(entry, settings)

    def constant(name: str, pick: Callable[[float, float], float]) -> Case:
        return Case(name, entry, inputs.constant(pick), inputs.recipe)

    yield constant("zeros", lambda low, high: min(max(0, low), high))
    yield constant("minimum", min)
    yield constant("maximum", max)
    for number in range(settings.random_cases):
        yield Case(f"random-{number}", entry, inputs.random(f"{settings.seed} {number}"), inputs.seeded_recipe)


def pattern_cases(entry: Entry, settings: Settings) -> Iterator[Case]:
    inputs = _Inputs(entry, settings)
    for number in range(settings.pattern_cases if inputs.has_signal else 0):
        values = inputs.patterned(f"{settings.seed} pattern {number}", number)
        yield Case(f"pattern-{number}", entry, values, inputs.seeded_recipe)


def sequence_cases(entry: Entry, settings: Settings) -> Iterator[Case]:
    """Yields steps that keep the model's state. Much of a streaming model acts only once its buffers have filled."""
    inputs = _Inputs(entry, settings)
    for step in range(settings.sequence_steps):
        values = inputs.patterned(f"{settings.seed} step {step}", step // _STEPS_OF_A_KIND)
        yield Case(f"sequence-{step}", entry, values, inputs.seeded_recipe, continues=step > 0)


class _Inputs:
    """Makes values for all of an entry's inputs. The recipe says all that they depend on."""

    def __init__(self, entry: Entry, settings: Settings) -> None:
        self._ports = [(port, _shape(port, settings), *value_range(port, settings)) for port in entry.inputs]
        self.has_signal = any(_takes_pattern(port, shape) for port, shape, _, _ in self._ports)
        self.recipe = ", ".join(f"{format_shape(it)} from {low:.7g} to {high:.7g}" for _, it, low, high in self._ports)
        self.seeded_recipe = f"seed {settings.seed}, {self.recipe}"

    def constant(self, pick: Callable[[float, float], float]) -> list[Array]:
        return [_typed(np.full(shape, pick(low, high)), port) for port, shape, low, high in self._ports]

    def random(self, seed: str) -> list[Array]:
        return [_random(f"{seed} {position}", *port) for position, port in enumerate(self._ports)]

    def patterned(self, seed: str, number: int) -> list[Array]:
        return [_patterned(f"{seed} {position}", number, *port) for position, port in enumerate(self._ports)]


def is_signal(values: Array, port: Port) -> bool:
    """Tells whether noise makes sense for an input. Wide integers are mostly indices."""
    return values.size > 0 and (values.dtype.kind == "f" or port.type.endswith(("int8", "int16")))


def noisy_case(sample: Case, settings: Settings) -> Case | None:
    """Adds Gaussian noise, as a share of the sample's own span. Returns None if no input holds real values."""
    inputs = list(sample.inputs)
    for position, port in enumerate(sample.entry.inputs):
        values = inputs[position]
        if not is_signal(values, port):
            continue
        low, high = value_range(port, settings)
        least, most = float(values.min()), float(values.max())
        deviation = np.float32(settings.noise * ((most - least) or (high - low)))
        noise = seeded.gaussian_window(f"{settings.seed} {sample.pin} {position}", values.shape)
        # A sample may lie outside the range, and clipping it to that would leave nothing of it.
        noisy = np.clip(values.astype(np.float32) + noise * deviation, min(low, least), max(high, most))
        inputs[position] = _typed(noisy if values.dtype.kind == "f" else np.rint(noisy), port)
    if all(new is old for new, old in zip(inputs, sample.inputs, strict=True)):
        return None
    pin = f"seed {settings.seed}, {settings.noise * 100:g}% over {sample.pin}"
    return Case(f"{sample.name}+noise", sample.entry, inputs, pin, continues=sample.continues)


def _shape(port: Port, settings: Settings) -> tuple[int, ...]:
    shape = setting_for(port, settings.input_shapes) or port.shape
    if prod(shape) > MOST_ELEMENTS:
        raise GateError(f"input '{port.name}' {format_shape(shape)} has over {MOST_ELEMENTS:,} elements, the limit")
    return shape


def _random(seed: str, port: Port, shape: tuple[int, ...], low: float, high: float) -> Array:
    unit = seeded.uniform(seed, shape)
    is_whole = port.scale is None and dtype_of(port).kind not in "fc"
    return _typed(low + (np.floor(unit * (high - low + 1)) if is_whole else unit * (high - low)), port)


def _patterned(seed: str, number: int, port: Port, shape: tuple[int, ...], low: float, high: float) -> Array:
    if not _takes_pattern(port, shape):
        return _random(seed, port, shape, low, high)
    values = pattern(seed, number, shape, low, high)
    return _typed(np.rint(values) if port.scale is None and port.type in INTEGER_RANGES else values, port)


def _takes_pattern(port: Port, shape: tuple[int, ...]) -> bool:
    return 0 not in shape and bool(port.scale or port.type.startswith("float") or port.type.endswith(("int8", "int16")))


def _typed(values: Array, port: Port) -> Array:
    if port.type == "string":
        return np.asarray(_WORDS[np.asarray(values, int) % len(_WORDS)])
    return np.asarray(values, dtype_of(port) if port.scale is None else np.float32)


def with_noise(values: Array, snr_db: float, seed: str, noise: Array | None = None) -> Array:
    """The signal's power is its variance, so that an offset, as between two normalizations, changes nothing.

    The noise is white unless it is given, with a variance of 1.
    """
    noise = seeded.gaussian(seed, values.shape) if noise is None else noise
    power = float(values.var(dtype=np.float64)) if values.size > 1 else float(np.square(values, dtype=float).sum())
    noisy = values + noise * np.float32((power / 10 ** (snr_db / 10)) ** 0.5)
    if values.dtype.kind != "f":
        limits = np.iinfo(values.dtype)
        noisy = np.clip(np.rint(noisy), limits.min, limits.max)
    return np.asarray(noisy, values.dtype)


def with_noisy_inputs(sample: Sample, reading: Reading) -> Sample:
    """Adds the reading's noise to a sample, unless its reader has done that."""
    if reading.snr_db is None or sample.has_noise:
        return sample
    signals = [is_signal(values, port) for values, port in zip(sample.inputs, reading.ports, strict=True)]
    if not any(signals):
        raise GateError("`snr` adds noise to signals, but the model's inputs hold only indices or text")
    seed = f"{reading.settings.seed} {sample.pin}"
    inputs = [
        with_noise(values, reading.snr_db, f"{seed} {position}") if signals[position] else values
        for position, values in enumerate(sample.inputs)
    ]
    return sample._replace(inputs=inputs, has_noise=True)
