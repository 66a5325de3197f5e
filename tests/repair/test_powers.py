import pytest

from support.builder import ModelBuilder
from support.repairs import Repaired


def power(exponent=None, base=None, is_positive=True):
    """The operand that is not given is computed, and lies from 1 to 2 if it `is_positive`."""
    model = ModelBuilder()
    graph = model.main
    x = graph.input([2, 3])
    if is_positive:
        graph.operator("LOGISTIC", [x], [share := graph.tensor([2, 3])])
        graph.operator("ADD", [share, graph.tensor([], data=1)], [x := graph.tensor([2, 3])])
    operands = [x if it is None else graph.tensor([3], data=it) for it in (base, exponent)]
    graph.operator("POW", operands, [graph.output([2, 3])])
    return model


@pytest.mark.parametrize(
    ("operands", "operators"),
    [
        ({"exponent": 0.5}, "SQRT"),
        ({"exponent": -0.5}, "RSQRT"),
        ({"exponent": -1}, "DIV"),
        ({"exponent": -2.5}, "MUL SQRT MUL DIV"),
        ({"exponent": [0.3, -0.7, 1.5]}, "LOG MUL EXP"),
        ({"base": [0.5, 1, 2]}, "MUL EXP"),
    ],
)
def test_a_constant_power_is_written_out(operands, operators):
    repaired = Repaired(power(**operands))

    assert (repaired.steps, repaired.operators[2:], repaired.left) == (["power"], operators.split(), [])
    assert repaired.error() < 1e-5


def test_a_whole_power_keeps_the_sign_of_its_base():
    repaired = Repaired(power(3, is_positive=False))

    assert repaired.operators == ["MUL", "MUL"]
    assert repaired.error() < 1e-4


@pytest.mark.parametrize("operands", [{}, {"exponent": [2, 3, 0.5]}, {"exponent": 100}, {"base": -2}, {"base": 0}])
def test_a_power_without_an_equal_is_left(operands):
    repaired = Repaired(power(**operands))

    assert (repaired.steps, repaired.left) == ([], ["op-unsupported"])
