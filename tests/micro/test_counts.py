"""The counts beside a golden: which operators account for a rise, and the stored file."""

import json
from pathlib import Path

import pytest

from support.dense_stack import dense_stack
from tflite_gate.checks.latency.counts import Counts, count_operators, dump_counts, find_growth, parse_counts
from tflite_gate.core.decoding import Malformed
from tflite_gate.core.errors import GateError
from tflite_gate.model.reader import parse

# Never write this sample anew: add a folder for each new format.
STORED = json.loads(Path(__file__).with_name("format-1").joinpath("counts.json").read_text())


def counted(model, each=None):
    graph = parse(model.build()).subgraphs[0]
    each = each or [1000] * len(graph.operators)
    return Counts("", "zeros", "instructions", None, sum(each), count_operators(graph, each))


def growth(old, new):
    return [(it.operator, it.before) for it in find_growth(old, new)]


@pytest.mark.parametrize("place", range(5))
def test_a_new_layer_is_told_from_its_like_by_its_weights(place):
    seeds = [1, 2, 3, 4]
    new = dense_stack(*seeds[:place], 9, *seeds[place:])
    assert growth(counted(dense_stack(*seeds)), counted(new)) == [(place, None)]


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("seeds", [[1] * 5, [5, 6, 7, 8, 9]], ids=["shared", "retrained"])
def test_where_weights_say_nothing_its_name_tells(place, seeds):
    names = ["a", "b", "c"]
    new = dense_stack(*seeds, names=[*names[:place], "extra", *names[place:]])
    assert growth(counted(dense_stack(1, 1, 1, 1, names=names)), counted(new)) == [(place, None)]


def test_wider_layers_have_grown_and_small_rises_are_left_out():
    old, new = counted(dense_stack(1, 2, 3)), counted(dense_stack(1, 2, 3, width=64), [1900, 1001, 4000])
    assert list(map(str, find_growth(old, new))) == [
        "operator 2 (FULLY_CONNECTED) grew from 1,000 to 4,000",
        "operator 0 (FULLY_CONNECTED) grew from 1,000 to 1,900",
    ]


def test_a_removed_layer_shifts_no_blame():
    old, new = counted(dense_stack(1, 2, 3), [10, 500, 1000]), counted(dense_stack(2, 3), [500, 3000])
    assert growth(old, new) == [(1, 1000)]


def test_with_no_profiler_then_no_operator_is_called_new():
    new = counted(dense_stack(1, 2))
    assert growth(new.replace(operators=[]), new) == []


def test_the_first_format_is_read_and_still_describes_its_model():
    stored = parse_counts(STORED, ".")
    assert dump_counts(stored) == STORED
    assert stored.operators == counted(dense_stack(1, 2), [it.count for it in stored.operators]).operators


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"total": 0}, "'total' is not above 0"),
        ({"clock_hz": -1}, "'clock_hz' is not above 0"),
        ({"operators": [{"op": "ADD"}]}, "'operators[0].count' is missing"),
    ],
)
def test_a_field_that_does_not_fit_is_named(change, cause):
    with pytest.raises(Malformed) as misfit:
        parse_counts(STORED | change, ".")
    assert str(misfit.value) == cause


def test_a_later_format_is_no_damage():
    with pytest.raises(GateError, match="has format 2, and this is 1: upgrade tflite-gate"):
        parse_counts({"tflite_gate_counts": 2}, ".")
