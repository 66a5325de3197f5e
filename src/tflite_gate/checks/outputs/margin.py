"""How far two sets of kernels may be apart on one model before one of them is wrong.

Kernels round differently, and some sound models enlarge a single step to half of their output. So the margin is the
model's own: a multiple of how far its outputs move when a little noise is added to its inputs. docs/simulation.md has
the measurements behind these figures.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from math import ceil, inf
from statistics import median_high, median_low

import numpy as np

from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Case
from tflite_gate.data.generated import noisy_case
from tflite_gate.goldens.tolerance import ONE_STEP, PROCESSOR_SCORE, element_errors
from tflite_gate.model.arithmetic import quantization_mode
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import Port
from tflite_gate.project.settings import ATOL, Settings

# One output in each case. It is None where the runtime rejected the case.
Series = Sequence[Array | None]

_FLOAT_MARGIN, _QUANTIZED_MARGIN = 0.01, 0.05
# Between two likely classes, a softmax turns one step of its logits into a fifth of its output.
_SCORE_MARGIN = 0.5
_FLOAT_NOISE, _QUANTIZED_NOISE = 0.0001, 0.01
_NOISE_FACTOR = 2
_NOISY_RUNS = 24
_FREE_STEPS = 2
_FEWEST_FOR_MEDIAN = 8
CONSTANT_CASES = ("zeros", "minimum", "maximum")


@dataclass(frozen=True)
class Difference:
    """An output that is beyond its margin. `margin` is None if the inputs take no noise."""

    output: str
    case: str
    distance: float
    margin: float | None

    def __str__(self) -> str:
        if self.distance == inf:
            return f"{self.output} has another size, or NaN or infinity on one side only, in case '{self.case}'"
        # A narrow miss needs decimals, or it reads as "off by 5%, and rounding explains 5%".
        decimals = 2 if self.margin and _percent(self.distance) == _percent(self.margin) else 0
        size = f"{_percent(self.distance, decimals)} of" if self.distance < 10 else f"{self.distance:.2g} times"
        explained = f", and rounding explains at most {_percent(self.margin, decimals)}" if self.margin else ""
        return f"{self.output} is off by {size} its size in case '{self.case}'{explained}"


@dataclass(frozen=True)
class Margin:
    """That of one output. An error of `atol` counts as none, and `least` is the margin before any noise."""

    output: str
    atol: float
    least: float

    @classmethod
    def of(cls, output: str, port: Port, model: Model, is_score: bool = False, atol: float | None = None) -> Margin:
        atol = max(_FREE_STEPS * ONE_STEP * (port.step or 0), PROCESSOR_SCORE if is_score else ATOL, atol or 0)
        least = _FLOAT_MARGIN if is_float(model) else _SCORE_MARGIN if is_score else _QUANTIZED_MARGIN
        return cls(output, atol, least)

    def difference(
        self, cases: Sequence[Case], ours: Series, theirs: Series, noisy: Iterable[Series]
    ) -> Difference | None:
        """`noisy` is their output under each draw of noise. Only as many are taken as it needs to explain ours."""
        found, margin, draws, has_noise = self._distances(ours, theirs), self.least, iter(noisy), False
        while found and found[worst := max(found, key=found.__getitem__)] > margin:
            if (draw := next(draws, None)) is None:
                return Difference(self.output, cases[worst].name, found[worst], margin if has_noise else None)
            movements, has_noise = self._distances(draw, theirs).values(), True
            margin = max([margin, *(_NOISE_FACTOR * it for it in movements if it < inf)])
            if inf in movements:  # NaN that comes and goes, as from a logarithm near zero, explains only NaN
                found = {case: it for case, it in found.items() if it < inf}
        return None

    def typical_difference(
        self,
        cases: Sequence[Case],
        ours: Series,
        theirs: Series,
        noisy: Iterable[Series],
        fewest: int = _FEWEST_FOR_MEDIAN,
    ) -> Difference | None:
        """Judges the median case. One case that enlarges noise widens the margin of `difference`, and not this one."""
        found, margin = self._distances(ours, theirs), self.least
        if len(found) < fewest or (distance := median_low(found.values())) <= margin:
            return None
        for draw in noisy:
            margin = max(margin, _NOISE_FACTOR * median_high(self._distances(draw, theirs).values() or [0]))
            if distance <= margin:
                return None
        return Difference(self.output, next(cases[n].name for n in found if found[n] == distance), distance, margin)

    def any_difference(
        self, cases: Sequence[Case], ours: Series, theirs: Series, noisy: Iterable[Series]
    ) -> Difference | None:
        """Judges the worst case and then the median, on the same draws of noise."""
        draws, again = tee(noisy)
        return self.difference(cases, ours, theirs, draws) or self.typical_difference(cases, ours, theirs, again)

    def _distances(self, ours: Series, theirs: Series) -> dict[int, float]:
        """Returns, for each case that both ran, the root mean square error as a share of their largest output's."""
        errors, size = {}, self.atol
        for case, (actual, expected) in enumerate(zip(ours, theirs, strict=True)):
            if actual is None or expected is None:
                continue
            if actual.size != expected.size:
                errors[case] = inf
                continue
            absolute, magnitudes = element_errors(actual.ravel(), expected.ravel())
            errors[case] = root_mean_square(np.maximum(absolute - self.atol, 0))
            size = max(size, root_mean_square(magnitudes))
        return {case: error / size for case, error in errors.items()}


def noisy_draws(cases: Sequence[Case], model: Model, settings: Settings, least: float = 0) -> Iterator[list[Case]]:
    return with_noise_of(max(rounding_noise(model), least), cases, settings)


def rounding_noise(model: Model) -> float:
    """Returns the noise that stands for the rounding of this model's kernels, as a share of an input's span."""
    return _FLOAT_NOISE if is_float(model) else _QUANTIZED_NOISE


def with_noise_of(noise: float, cases: Sequence[Case], settings: Settings) -> Iterator[list[Case]]:
    """Yields the cases under one draw of noise after another, and nothing if the inputs hold only indices or text."""
    for draw in range(ceil(_NOISY_RUNS / len(cases))):
        drawn = settings.replace(noise=noise, seed=settings.seed + draw)
        if noisy := [it for case in cases if (it := noisy_case(case._replace(pin=case.name), drawn))]:
            yield noisy


def case_groups(cases: Sequence[Case]) -> Iterator[list[int]]:
    """Errors count as shares of a group's largest output, which on a constant case can dwarf all the others."""
    real = [n for n, case in enumerate(cases) if case.is_real]
    generated = [n for n, case in enumerate(cases) if not case.is_real]
    varied = [n for n in generated if cases[n].name not in CONSTANT_CASES]
    return filter(None, (real, varied, generated if generated != varied else []))


def where_defined(ours: Series, theirs: Series) -> Series:
    """Where the CPU gives NaN or infinity, a shader may give anything."""
    return [
        mine
        if mine is None or it is None or mine.size != it.size
        else np.where(np.isfinite(it), mine.reshape(it.shape), it)
        for mine, it in zip(ours, theirs, strict=True)
    ]


def is_float(model: Model) -> bool:
    return quantization_mode(model) in ("float32", "float16")


def root_mean_square(values: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.square(values).mean())) if values.size else 0.0


def _percent(share: float, decimals: int = 0) -> str:
    return f"{share:.{decimals}%}" if share >= 0.01 else f"{100 * share:.{2 + decimals}g}%"
