"""Variations in which an operand does not fit the size of the input."""

from dataclasses import replace

from probe_kernels.variations.subject import vary

VALID = 1


def window(subject):
    """A window of 3 by 3 leaves an input of size 2 no output, and one of size 1 a negative number of them."""
    if weights := subject["weights"]:
        case = subject.change("weights", shape=(weights.shape[0], 3, 3, weights.shape[3]))
    else:
        case = subject.case.with_options(filter_width=3, filter_height=3)
    forms = {"negative": [(1, 4), (4, 1), (1, 1)], "empty": [(2, 4), (4, 2), (2, 2)], "mixed": [(1, 2), (2, 1)]}
    for form, images in forms.items():
        cases = (subject.change("input", case, shape=(1, *it, 4)).with_options(padding=VALID) for it in images)
        yield vary("shapes.window", *cases, argument=form)


def per_axis(subject):
    """Gives the operands that have an entry for each axis those of a case of another rank."""
    two, three, four = (subject.recipe.typed(subject.kind, subject.quantized, rank) for rank in (2, 3, 4))
    slots = [slot for slot in subject.recipe.layout.inputs if slot.role == "i"]
    for condition, other in (("bounds.too_few_entries", two), ("bounds.too_many_entries", four)):
        inputs = list(three.inputs)
        for slot in slots:
            inputs[slot.position] = other.inputs[slot.position]
        yield vary(condition, replace(three, inputs=tuple(inputs)), argument=slots[0].name)


def slice_bounds(subject):
    cases = subject.change("begin", values=(0, 1, 0, 0)), subject.change("size", values=(1, 4, 4, 5))
    yield vary("bounds.slice_end", *cases)


def split_sizes(subject):
    yield vary("bounds.split_sizes", *(subject.change("size_splits", values=it) for it in ((1, 2), (1, 0))))


def unpacked_size(subject):
    yield vary("bounds.unpacked_size", *(subject.change("input", shape=(it, 4, 4, 4)) for it in (1, 3)))


def broadcast_target(subject):
    yield vary("bounds.broadcast_target", subject.change("input", shape=(1, 3, 4, 4)))


def spatial_blocks(subject):
    yield vary("bounds.spatial_blocks", subject.change("input", shape=(1, 5, 4, 2)))


def batch_blocks(subject):
    yield vary("bounds.batch_blocks", *(subject.change("input", shape=(it, 2, 2, 2)) for it in (1, 3)))


def box_count(subject):
    yield vary("bounds.box_count", *(subject.change("scores", shape=(1, it, 3)) for it in (1, 3)))
    batched = subject.change("scores", subject.change("boxes", shape=(2, 2, 4)), shape=(2, 2, 3))
    yield vary("bounds.batched_boxes", batched)


def detection_room(subject):
    """The converter stores the outputs as scalars. Quantized boxes overlap here, which leaves rows unwritten."""
    if subject.kind[0] == "float32":
        scalars = subject.change_all(lambda _, slot: slot.is_output, shape=())
        yield vary("bounds.detection_room", scalars, expect="stays")


def empty_image(subject):
    yield vary("shapes.empty_image", *(subject.change("input", shape=it) for it in ((1, 0, 4, 4), (1, 4, 0, 4))))


def other_output(subject):
    """Makes each of the output's sizes in turn larger and smaller than what the operator yields."""
    shape = subject.output.shape
    bent = [(*shape[:n], size + step, *shape[n + 1 :]) for n, size in enumerate(shape) for step in (1, -1)]
    yield vary("bounds.other_output", *(subject.change_output(shape=it) for it in bent if 0 not in it))


def transposed_output(subject):
    def asking_for(*shape):
        return subject.change_output(subject.change("output_shape", values=shape), shape=shape)

    yield vary("bounds.transposed_batch", asking_for(2, 4, 4, 4), subject.change("input", shape=(2, 4, 4, 4)))
    yield vary("bounds.transposed_depth", asking_for(1, 4, 4, 3), asking_for(1, 4, 4, 5))
    yield vary("bounds.transposed_image", asking_for(1, 3, 4, 4), asking_for(1, 4, 5, 4))
