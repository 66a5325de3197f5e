from pathlib import Path

import pytest

from support.layers import PUBLIC_PAIRS, find
from support.planting import TINY_MODELS, plant, seeded_places


@pytest.mark.parametrize("has_reference", [False, True])
def test_a_planted_scale_is_blamed_first(gate, corpus, undrawn, has_reference, stride):
    places = seeded_places([find(corpus, name) for name in TINY_MODELS], seed=0, number=20)[::stride]
    misses = []
    for path, operator, factor in places:
        Path("m.tflite").write_bytes(plant(path, operator, factor))
        flags = ["--reference", find(corpus, PUBLIC_PAIRS[path.stem])] if has_reference else []
        layers = gate("simulate", "m.tflite", "--layers", *flags).model["layers"]
        if [layer["operator"] for layer in layers if layer["rank"] == 1] != [operator]:
            misses.append((path.stem, operator, factor))
    assert len(misses) <= len(places) // 10, misses


@pytest.mark.parametrize("name", TINY_MODELS)
def test_the_sound_models_have_no_outlier(gate, corpus, undrawn, name):
    outcome = gate("simulate", find(corpus, name), "--layers", "--reference", find(corpus, PUBLIC_PAIRS[name]))
    assert outcome.model["layers"]
    assert not outcome.findings("layer-outlier")
    assert not outcome.findings("reference-mismatch")
