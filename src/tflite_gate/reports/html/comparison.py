"""The top of the page: each model against its old version, and the samples that changed most."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tflite_gate.core.measurements import AccuracyChange, Box, ChangedSample, MetricChange, SampleAnswer
from tflite_gate.core.report import ModelReport
from tflite_gate.reports.comparison import (
    comparisons,
    describe_answer,
    describe_facts,
    describe_setting,
    describe_verdict,
    gravest,
    metric_table,
    not_compared,
    verdict_of,
)
from tflite_gate.reports.html.tags import (
    SECTION_ROOM,
    Content,
    Markup,
    badge,
    bounded,
    fitting,
    left_out,
    picture,
    shortened,
    table,
    tag,
)

_PICTURES_ROOM = 2_000_000
# The gravest models share the room, so that each shows a few samples.
_MOST_GALLERIES = 6
_LARGEST_PICTURE = 75_000
_MOST_BOXES = 10
_LONGEST_LABEL = 16
_HUES = (50, 190, 320, 110, 20, 260, 160, 0)
_TONES = {"worse": "error", "unsure": "warning", "no worse": "pass"}


def old_against_new(models: Sequence[ModelReport]) -> Iterator[Content]:
    yield bounded(comparisons(models), lambda pair: _comparison(*pair), "comparison", SECTION_ROOM)
    if gap := not_compared(models):
        yield tag("p", gap, class_="finding warning")


def _comparison(model: ModelReport, change: AccuracyChange) -> Markup:
    verdict = verdict_of(change)
    setting = tag("span", f"against {change.base}, on {describe_setting(change)}", class_="quiet")
    facts = [
        (tag("dt", heading.capitalize()), tag("dd", words)) for heading, words in describe_facts(change, has_names=True)
    ]
    has_no_samples = change.changed_answers and not change.most_changed
    return tag(
        "div",
        tag("div", badge(verdict.tone, verdict.label), tag("h2", model.name), setting, class_="title"),
        tag("p", describe_verdict(change), class_="reason"),
        tag("div", _metrics(change), tag("dl", facts), class_="beside") if change.metrics else None,
        tag("p", "The samples are left out of this report.", class_="left-out") if has_no_samples else None,
        class_=f"card comparison {verdict.tone}",
    )


def _metrics(change: AccuracyChange) -> Markup:
    def marked(metric: MetricChange, cells: list[str]) -> list[Content]:
        tone = _TONES.get(metric.verdict or "")
        return [
            tag("b", cell, class_=f"toned {tone}") if tone and heading in ("Change", "Verdict") else cell
            for heading, cell in zip(headings, cells, strict=True)
        ]

    headings, *rows = metric_table(change)
    return table(headings, map(marked, change.metrics, rows))


def changed_samples(models: Sequence[ModelReport]) -> Iterator[Content]:
    """Yields a gallery for each model, from its gravest comparison: other environments would repeat the pictures."""
    shown = [
        (model, change) for model, change in comparisons(models) if change is gravest(model) and change.most_changed
    ]
    for model, change in shown[:_MOST_GALLERIES]:
        samples = fitting(change.most_changed, _sample, _PICTURES_ROOM // min(len(shown), _MOST_GALLERIES))
        has_overlays = any(map(_has_overlays, change.most_changed))
        yield tag(
            "div",
            tag(
                "div",
                tag("h2", "The samples that changed most"),
                tag("span", model.name, class_="quiet"),
                class_="title",
            ),
            tag("div", samples, class_="gallery pairs" if has_overlays else "gallery"),
            left_out(len(change.most_changed) - len(samples), "sample"),
            class_="card",
        )
    yield left_out(sum(len(change.most_changed) for _, change in shown[_MOST_GALLERIES:]), "more changed sample")


def _has_overlays(sample: ChangedSample) -> bool:
    return any(answer.boxes or answer.mask_png for answer in (sample.old, sample.new))


def _sample(sample: ChangedSample) -> Markup:
    """Shows one picture above both answers, or where they are boxes or masks, a picture for each."""
    image = picture(
        sample.picture_jpeg,
        "jpeg",
        f"The {sample.picture or 'picture'} of {sample.sample}",
        _LARGEST_PICTURE,
        sample.picture,
    )
    answers = (("Old", sample.old), ("New", sample.new))
    views: Content
    if image and _has_overlays(sample):
        names = list(dict.fromkeys(box.name for _, answer in answers for box in _best_boxes(answer)))
        sides = (tag("div", _overlaid(image, answer, names), _answer(side, answer)) for side, answer in answers)
        views = tag("div", sides, class_="sides")
    else:
        views = image, (_answer(side, answer) for side, answer in answers)
    expected = (
        None
        if sample.expected is None
        else tag("p", tag("span", "Label"), tag("span", sample.expected), class_="answer")
    )
    caption = tag("figcaption", sample.sample)
    lost = left_out(1, "picture") if sample.picture_jpeg and not image else None
    return tag("figure", views, expected, lost, caption, class_="sample")


def _answer(side: str, answer: SampleAnswer) -> Markup:
    mark, tone = {True: ("✓ ", "toned pass"), False: ("✗ ", "toned error"), None: ("", None)}[answer.is_right]
    undrawn = len(answer.boxes) - _MOST_BOXES
    rest = tag("small", f"The best {_MOST_BOXES} of {len(answer.boxes):,} boxes are drawn.") if undrawn > 0 else None
    return tag("p", tag("span", side), tag("span", mark + describe_answer(answer), rest, class_=tone), class_="answer")


def _best_boxes(answer: SampleAnswer) -> list[Box]:
    return sorted(answer.boxes, key=lambda box: -(box.score or 0))[:_MOST_BOXES]


def _overlaid(image: Markup, answer: SampleAnswer, names: list[str]) -> Markup:
    """A class has one colour on both pictures, by its place among the `names`. The best box is drawn on top."""
    mask = picture(answer.mask_png, "png", "The mask", _LARGEST_PICTURE, "mask")
    boxes = (_box(box, _HUES[names.index(box.name) % len(_HUES)]) for box in reversed(_best_boxes(answer)))
    frame = tag("div", image, mask, boxes, class_="frame")
    return tag("div", frame, left_out(1, "mask") if answer.mask_png and not mask else None)


def _box(box: Box, hue: int) -> Markup:
    left, top, right, bottom = (min(max(side, 0), 1) for side in (box.left, box.top, box.right, box.bottom))
    label = shortened(box.name, _LONGEST_LABEL) + ("" if box.score is None else f" {box.score:.2f}")
    place = f"--left:{left:.1%};--top:{top:.1%};--right:{1 - right:.1%};--bottom:{1 - bottom:.1%};--hue:{hue}"
    return tag("div", tag("i"), tag("span", tag("b", label)), class_="box", style=place, title=box.name)
