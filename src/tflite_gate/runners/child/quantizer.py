"""Google's quantizer, which calibrates a float model once and then quantizes it by any number of recipes."""

from __future__ import annotations

import importlib
import importlib.metadata
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tflite_gate.data.arrays import Array


def version(package: str) -> str:
    importlib.import_module(f"{package}.quantizer")
    return importlib.metadata.version(package)


class Interpreter:
    def __init__(self, package: str, model: bytes, options: dict[str, Any]) -> None:
        from litert_quantizer import calibrator
        from litert_quantizer.utils import qsv_utils

        warnings.simplefilter("ignore")  # they would be quoted with every error
        self._model = model
        # The default is a moving average, which forgets all but the last samples and clips half of those.
        self._calibrator = calibrator.Calibrator(model, num_threads=1, qsv_update_func=qsv_utils.min_max_update)

    def calibrate(self, request: dict[str, Any], arrays: list[Array]) -> None:
        """Widens the ranges by one sequence of samples, whose inputs follow each other in `arrays`."""
        names = request["inputs"]
        steps = [dict(zip(names, arrays[n:], strict=False)) for n in range(0, len(arrays), len(names))]
        self._calibrator.calibrate({request["signature"]: steps}, _recipe(request["recipe"]))

    def quantize(self, request: dict[str, Any], arrays: list[Array]) -> None:
        from litert_quantizer import quantizer

        # The quantizer widens some of the ranges in place, for operators whose tensors must share a scale.
        ranges = {name: dict(it) for name, it in self._calibrator.get_model_qsvs().items()}
        quantizer.Quantizer(self._model, _recipe(request["recipe"]).get_quantization_recipe()).quantize(
            ranges, serialize_to_path=request["path"], enable_progress_bar=False, enable_progress_report=False
        )


def _recipe(rules: list[tuple[str, str, str | None]]) -> Any:
    from litert_quantizer import qtyping, recipe_manager

    recipe = recipe_manager.RecipeManager()
    for scope, operator, granularity in rules:
        if granularity:
            recipe.add_static_config(
                scope, qtyping.TFLOperationName(operator), 8, 8, qtyping.QuantGranularity(granularity)
            )
        else:
            recipe.add_quantization_config(scope, qtyping.TFLOperationName(operator), algorithm_key="no_quantize")
    return recipe
