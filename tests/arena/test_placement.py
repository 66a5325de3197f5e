import random

import pytest

from tflite_gate.targets.arena.plan import UNPLACED, Buffer, place


def offsets_by_comparing_all(buffers):
    offsets = {n: it.offset for n, it in enumerate(buffers) if it.offset != UNPLACED}
    for n, buffer in sorted(enumerate(buffers), key=lambda it: (-it[1].size, -it[0])):
        rivals = [m for m in offsets if buffers[m].first <= buffer.last and buffer.first <= buffers[m].last]
        taken = [(offsets[m], offsets[m] + buffers[m].size) for m in rivals]
        starts = sorted([0, *(end for _, end in taken)])
        free = (at for at in starts if all(end <= at or at + buffer.size <= start for start, end in taken))
        offsets.setdefault(n, next(free))
    return [offsets[n] for n in range(len(buffers))]


@pytest.mark.parametrize("longest", [1, 7, 8, 30, 300])
@pytest.mark.parametrize("seed", range(8))
def test_the_tree_gives_the_offsets_of_the_plain_search(seed, longest):
    chance = random.Random(seed)
    steps = chance.choice([16, 63, 64, 65, 300])
    buffers = []
    for index in range(120):
        first = chance.randrange(steps)
        last = min(steps - 1, first + chance.randint(0, chance.choice([1, longest])))
        offset = 8 * chance.randrange(200) if chance.random() < 0.05 else UNPLACED
        buffers.append(Buffer(0, index, None, 16 * chance.randint(1, 9), first, last, offset))
    expected = offsets_by_comparing_all(buffers)

    top = place(buffers, steps)

    assert [buffer.offset for buffer in buffers] == expected
    assert top == max(buffer.offset + buffer.size for buffer in buffers)
