"""Variations in the number, constness and storage of operands."""

from dataclasses import replace

from probe_kernels.case import FED_TYPES
from probe_kernels.variations.subject import vary


def count(subject):
    case, slots = subject.case, subject.recipe.layout.inputs
    for slot in slots:
        if slot.is_optional and not slot.repeats:
            before, after = case.inputs[: slot.position], case.inputs[slot.position + 1 :]
            yield vary("operands.left_off", replace(case, inputs=before), argument=slot.name)
            if case.inputs[slot.position]:
                yield vary("operands.omitted", replace(case, inputs=(*before, None, *after)), argument=slot.name)
    if slots and not slots[-1].repeats and case.inputs[-1]:
        yield vary("operands.surplus", replace(case, inputs=(*case.inputs, case.inputs[-1])))


def non_constant(subject):
    for operand, slot in subject.named():
        if operand.constant and operand.type in FED_TYPES and not slot.repeats:
            yield vary("operands.non_constant", subject.change(slot.name, constant=False), argument=slot.name)


def mixed_types(subject):
    layout = subject.recipe.layout
    for slot in layout.slots.values():
        operand = subject[slot.name]
        if operand and slot.role != "_" and (slot.repeats or slot is not layout.leaders[slot.role]):
            others = [name for name in ("float32", "int8", "int16", "int32") if name != operand.type]
            cases = (subject.change(slot.name, last=True, type=name) for name in others)
            yield vary("operands.mixed_types", *cases, argument=slot.name)


def storage(subject):
    """Varies how tensors are stored. That concerns only the loader, so one operator stands for all."""
    if subject.recipe.name == "FULLY_CONNECTED" and subject.kind == ("float32",) * 3:
        for way in ("long", "outside"):
            yield vary(f"storage.{way}_buffer", subject.change("weights", storage=way), expect="stays")
        yield vary("storage.variable_buffer", subject.change("weights", storage="variable"))
        yield vary("storage.no_data", subject.change("weights", storage="empty"), expect="stays")
    if subject.recipe.name == "ADD" and subject.kind == ("float32",):
        yield vary("storage.in_place", replace(subject.case, scaffold=_write_to_input))
        # Values of its own, so that no earlier case can have left the right answer in memory.
        usual = subject.change("x", values=(101, 57, 33))
        yield vary("storage.early_read", replace(usual, scaffold=_read_first), expect="stays", usual=usual)


def _read_first(case, model, inputs, outputs):
    graph = model.main
    graph.raw.outputs[0] = graph.tensor(case.outputs[0].shape)
    graph.operator("ABS", outputs, graph.raw.outputs[:1])


def _write_to_input(case, model, inputs, outputs):
    outputs[0] = model.main.raw.outputs[0] = inputs[0]
