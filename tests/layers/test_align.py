import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.layers import find, listed_pairs
from tflite_gate.model.matching import UNRELATED, align, match_models
from tflite_gate.model.reader import parse
from tflite_gate.model.weights import read_weights


def aligned(left, right):
    (alignment,) = align(*(parse(it.build() if hasattr(it, "build") else it.read_bytes()) for it in (left, right)))
    return alignment


def indices(alignment):
    return [([it.index for it in match.left], [it.index for it in match.right]) for match in alignment.matches]


def distances(alignment):
    return [it for it in map(alignment.weight_distance, alignment.matches) if it is not None]


def add_dense(graph, source, seed, activation=0):
    weights = graph.tensor([8, 8], data=np.random.RandomState(seed).normal(size=(8, 8)))
    result = graph.tensor([1, 8])
    fused = options("FullyConnected", fusedActivationFunction=activation)
    graph.operator("FULLY_CONNECTED", [source, weights, -1], [result], fused)
    return result


def chain(*steps):
    """A number is a dense layer with that seed, and a name an operator with one operand."""
    model = ModelBuilder()
    last = model.main.input([1, 8])
    for step in steps:
        if isinstance(step, int):
            last = add_dense(model.main, last, step)
        else:
            source, last = last, model.main.tensor([1, 8])
            model.main.operator(step, [source], [last])
    model.main.raw.outputs.append(last)
    return model


def branches(*seeds):
    model = ModelBuilder()
    source = model.main.input([1, 8])
    results = [add_dense(model.main, source, seed) for seed in seeds]
    model.main.operator("ADD", results, [model.main.output([1, 8])], options("Add"))
    return model


def test_every_listed_pair_aligns_with_related_weights(corpus):
    pairs = listed_pairs(corpus)
    assert len(pairs) > 90
    for reference, model in pairs:
        alignment = aligned(model, reference)
        assert not alignment.unmatched, model
        assert all(distance < UNRELATED for distance in distances(alignment)), model


def test_the_false_pair_has_one_structure_and_unrelated_weights(corpus):
    alignment = aligned(find(corpus, "hello_world_int8"), find(corpus, "hello_world_float"))
    assert len(alignment.matches) == 3
    assert min(distances(alignment)) > UNRELATED


def test_weights_tell_apart_branches_in_another_order():
    alignment = aligned(branches(1, 2), branches(2, 1))
    assert indices(alignment) == [([0], [1]), ([1], [0]), ([2], [2])]
    assert all(alignment.tensors[ours] == theirs for ours, theirs in alignment.matches[2].operands)


def test_retrained_branches_keep_their_order():
    assert indices(aligned(branches(1, 2), branches(3, 4))) == [([0], [0]), ([1], [1]), ([2], [2])]


def test_layers_between_two_insertions_are_found():
    alignment = aligned(chain(1, "ABS", 2, 3, "NEG", 4), chain(1, 2, 3, 4))
    assert indices(alignment) == [([0], [0]), ([2], [1]), ([3], [2]), ([5], [3])]
    assert [operator.name for operator in alignment.unmatched] == ["ABS", "NEG"]


def test_an_activation_that_one_side_lacks_joins_its_layer():
    assert indices(aligned(chain(1, 2), chain(1, "RELU", 2))) == [([0], [0, 1]), ([1], [2])]
    assert indices(aligned(chain(1, "RELU", 2), chain(1, 2))) == [([0, 1], [0]), ([2], [1])]


@pytest.mark.parametrize(
    ("type", "data", "expected"),
    [("int4", b"\x8f\x07", [-1, -8, 7]), ("uint4", b"\x8f\x07", [15, 8, 7]), ("int2", b"\x1b", [-1, -2, 1])],
)
def test_packed_weights_are_read(type, data, expected):
    model = chain(1)
    index = model.main.tensor([3], type, data=data, scale=0.5)
    graph = parse(model.build()).subgraphs[0]
    assert (read_weights(graph, graph.tensors[index]).values * 2).tolist() == expected


def unpacked(order):
    """Applies one operator to each row of the input, in this order, and sums the results in one step."""
    model = ModelBuilder()
    rows, results = ([model.main.tensor([8]) for _ in order] for _ in range(2))
    model.main.operator("UNPACK", [model.main.input([len(order), 8])], rows, options("Unpack", num=len(order)))
    for n in order:
        model.main.operator("ABS", [rows[n]], [results[n]])
    model.main.operator("ADD_N", results, [model.main.output([8])])
    return model


def test_siblings_are_told_apart_by_the_output_that_they_read():
    assert indices(aligned(unpacked([0, 1, 2]), unpacked([2, 0, 1])))[1:4] == [([1], [2]), ([2], [3]), ([3], [1])]


def test_a_layer_inserted_among_its_likes_is_the_unmatched_one():
    alignment = aligned(chain(1, 9, 2, 3), chain(1, 2, 3))
    assert indices(alignment) == [([0], [0]), ([2], [1]), ([3], [2])]


def test_retrained_layers_match_across_activations_that_one_side_fused():
    alignment = aligned(chain(1, "RELU", 2, "RELU", 3), chain(4, 5, 6, 7))
    assert indices(alignment)[0] == ([0, 1], [0])
    assert not alignment.unmatched


def test_a_resized_layer_matches_for_a_diff_but_has_no_tensor_to_compare():
    old, new = (parse(dense(outputs=size).build()) for size in (4, 6))
    (ours,), (theirs,) = match_models(old, new)
    (alignment,) = align(old, new)
    assert (ours.match, alignment.matches, alignment.tensors) == (theirs, [], {0: 0})
