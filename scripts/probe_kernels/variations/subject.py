"""A sound case, and the means to vary it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variation:
    """A kernel fails the condition only if it fails every one of `cases`.

    If they run, `expect` says how their output must compare with that of the sound case, or of `usual`:
    it `changes` or `stays`.
    """

    condition: str
    cases: tuple
    argument: str = ""
    expect: str = ""
    usual: object = None


def vary(condition, *cases, argument="", expect="", usual=None):
    return Variation(condition, cases, str(argument), expect, usual)


class Subject:
    def __init__(self, recipe, kind, quantized):
        self.recipe, self.kind, self.quantized = recipe, kind, quantized
        self.case = recipe.typed(kind, quantized)
        self.slots = recipe.slots(self.case)
        self.output = self.case.outputs[0] if self.case.outputs else None
        leader = recipe.layout.leaders.get("T")
        self.input_name = leader.name if leader else None

    def __getitem__(self, name):
        return next((it for it, slot in self.named() if slot.name == name), None)

    @property
    def input(self):
        return self[self.input_name]

    def named(self):
        """Lists each operand that is present, with its slot."""
        return [(it, slot) for it, slot in zip(self.case.operands, self.slots, strict=True) if it]

    def change(self, name, case=None, *, last=False, **fields):
        """Returns the case with one operand changed: the first of that name, or the last."""
        case = case or self.case
        position = [n for n, slot in enumerate(self.slots) if slot.name == name][-last]
        operands = list(case.operands)
        operands[position] = operands[position].but(**fields)
        return case.with_operands(operands)

    def change_all(self, applies, **fields):
        pairs = zip(self.case.operands, self.slots, strict=True)
        return self.case.with_operands([it.but(**fields) if it and applies(it, slot) else it for it, slot in pairs])

    def change_output(self, case=None, **fields):
        return self.change(self.recipe.layout.outputs[0].name, case, **fields)
