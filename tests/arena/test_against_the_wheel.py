import pytest

from arena.models import MODELS
from arena.wheel import ROOMY, measure
from support.needs import corpus_rows, need_module
from tflite_gate.model.reader import parse
from tflite_gate.targets.arena import plan_arena
from tflite_gate.targets.runtimes import MICRO
from tflite_gate.targets.target import Target

WHEEL = Target("wheel", MICRO, pointer_bytes=8)
# In a little less, these kernels' own data lands unchecked on the descriptions of their operands, still in use.
OVERWRITE_THEIR_OPERANDS = ("cumsum", "decode", "fully_connected", "log_softmax", "softmax")


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """By name: the model, and what the wheel does in a roomy arena, in the planned one and in a step less."""
    need_module("tflite_micro")
    folder = tmp_path_factory.mktemp("models")
    paths = [make().save(folder / f"{name}.tflite") for name, make in MODELS.items()]
    planned = {path: plan_arena(parse(path.read_bytes()), WHEEL).arena_bytes for path in paths}
    results = measure({path: [ROOMY, size, size - 16] for path, size in planned.items()})
    return {path.stem: (path, *result) for path, result in results.items()}


@pytest.mark.parametrize("name", MODELS)
def test_head_and_total_are_the_wheels(name, measured, gate):
    path, real, _, _ = measured[name]
    memory = gate("check", path, "--target", "tflm").model["memory"]
    assert {"head": memory["arena_head_bytes"], "total": memory["arena_host_bytes"]} == real
    assert memory["basis"]["arena_host_bytes"] == "exact"


@pytest.mark.parametrize("name", MODELS)
def test_the_planned_arena_is_the_smallest_that_loads(name, measured):
    _, real, planned, smaller = measured[name]
    assert real is not None
    assert planned == real
    assert smaller is None or name.startswith(OVERWRITE_THEIR_OPERANDS)


def test_head_and_total_match_the_corpus_verdicts(corpus, gate):
    rows = [row for row in corpus_rows() if "arena_head" in row.get("tflm", {}) and "must_fail_on" not in row]
    models = gate("check", "--target", "tflm", *(corpus / row["file"] for row in rows)).json["models"]
    planned = {it["path"]: (it["memory"]["arena_head_bytes"], it["memory"]["arena_host_bytes"]) for it in models}
    assert len(rows) > 100
    assert planned == {str(corpus / it["file"]): (it["tflm"]["arena_head"], it["tflm"]["arena_total"]) for it in rows}
