"""Boxes over a picture, with captions that do not cover each other. All lengths are shares of the picture's sides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_gate.core.measurements import Box
from tflite_gate.reports.html.tags import Markup, shortened, tag

MOST_BOXES = 30

_MOST_CAPTIONS, _LONGEST_NAME = 10, 16
_HUES = (50, 190, 320, 110, 20, 260, 160, 0)
# The style sheet scales a caption's letters with the picture, so that they fit these.
_LETTER_WIDTH, _LINE_HEIGHT = 0.02, 0.06


class _Caption(NamedTuple):
    left: float
    top: float
    width: float

    def covers(self, other: _Caption) -> bool:
        is_beside = self.left >= other.left + other.width or other.left >= self.left + self.width
        return not is_beside and abs(self.top - other.top) < _LINE_HEIGHT


def drawn_boxes(boxes: Sequence[Box], names: list[str]) -> Iterator[Markup]:
    """The best boxes choose their captions' places first. One that finds no room has only its colour and a tooltip."""
    taken: list[_Caption] = []
    for box in sorted(boxes, key=lambda it: (-(it.score or 0), -_area(it)))[:MOST_BOXES]:
        left, top, right, bottom = (min(max(side, 0), 1) for side in (box.left, box.top, box.right, box.bottom))
        words = shortened(box.name, _LONGEST_NAME) + ("" if box.score is None else f" {box.score:.2f}")
        width = (len(words) + 1) * _LETTER_WIDTH
        places = (
            _Caption(min(left, 1 - width), min(max(line, 0), 1 - _LINE_HEIGHT), width)
            for line in (top - _LINE_HEIGHT, top, bottom - _LINE_HEIGHT, bottom)
        )
        caption = None
        free = next((it for it in places if not any(map(it.covers, taken))), None)
        if free and len(taken) < _MOST_CAPTIONS:
            taken.append(free)
            caption = tag("b", words, style=f"left:{free.left:.2%};top:{free.top:.2%};width:{width:.0%}")
        outline = tag("i", style=f"inset:{top:.1%} {1 - right:.1%} {1 - bottom:.1%} {left:.1%}", title=words)
        yield tag("div", outline, caption, class_="box", style=f"--hue:{_HUES[names.index(box.name) % len(_HUES)]}")


def _area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)
