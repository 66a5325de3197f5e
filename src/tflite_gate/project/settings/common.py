"""The kinds of value that keys in several sections have."""

from __future__ import annotations

import os

from tflite_gate.core.records import Record
from tflite_gate.core.units import parse_number
from tflite_gate.project.keys import ANY_CHANGE, Fields, ListOf, Looser, Section, key
from tflite_gate.project.values import FILE, TEXT, Number, Value, problem, ratio, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.project.document import Node
    from tflite_gate.project.loader import Scope

_MULTIPLES = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}

SHARE = ratio(0, 1)
TEXTS = ListOf(TEXT)
FILES = ListOf(FILE)
_WIDER_TOLERANCE = Looser("higher tolerance", "tolerance")
OTHER_LIMIT = ANY_CHANGE.replace(listed_as="limit")


class Tolerance(Section):
    """A value that is None comes from the model's tolerance, and else from the default for that output."""

    atol: float | None = key(None, Number(0), _WIDER_TOLERANCE, "The absolute tolerance. Default: 1e-4, or one step.")
    rtol: float | None = key(None, ratio(0), _WIDER_TOLERANCE, "The tolerance relative to the golden. Default: 1e-3.")
    mismatch_ratio: float | None = key(None, SHARE, _WIDER_TOLERANCE, "The share that may mismatch. Default: 2%.")
    max_abs_error: float | None = key(
        None, Number(0), _WIDER_TOLERANCE, "The most that a mismatching element may be off. Default: 0.01, or one step."
    )

    def over(self, base: Tolerance) -> Tolerance:
        return base.replace(**{name: value for name, value in self.as_dict().items() if value is not None})


TOLERANCE = Fields(Tolerance)


class UserFunction(Record):
    """`module:function`, found from `root`. Only a run imports it, never `check`."""

    module: str
    function: str
    root: str

    @property
    def place(self) -> tuple[str, str]:
        """The folder to import from, and the dotted name."""
        if not self.module.endswith(".py") and "/" not in self.module:
            return self.root, self.module
        return os.path.split(os.path.normpath(os.path.join(self.root, self.module.removesuffix(".py"))))

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"


def parse_function(node: Node, scope: Scope) -> UserFunction:
    module, _, function = text(node).rpartition(":")
    if not module or not function.isidentifier():
        raise problem(node, f"'{node.value}' is not of the form module:function, such as features:mfcc")
    return UserFunction(module, function, scope.project.root)


FUNCTION = Value(parse_function, type="string", pattern="^.+:[^:]+$")


def parse_count(written: str) -> float:
    """Reads `250000`, `250k` or `0.25M`."""
    return parse_number(written[:-1]) * _MULTIPLES[written[-1]] if written[-1:] in _MULTIPLES else parse_number(written)


COUNT = Number(1, None, lambda written: round(parse_count(written)), "[kKMG]")
