"""The top of the page: each model against its old version, and the samples that changed most."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tflite_gate.core.measurements import AccuracyChange, ChangedSample, MetricChange, SampleAnswer
from tflite_gate.core.report import ModelReport
from tflite_gate.core.units import count
from tflite_gate.reports.comparison import (
    comparisons,
    describe_answer,
    describe_facts,
    describe_setting,
    describe_verdict,
    gravest,
    metric_table,
    not_compared,
    verdict_on,
)
from tflite_gate.reports.html.boxes import MOST_BOXES, drawn_boxes
from tflite_gate.reports.html.tags import (
    SECTION_ROOM,
    Content,
    Markup,
    badge,
    bounded,
    fitting,
    left_out,
    picture,
    table,
    tag,
)

_PICTURES_ROOM = 2_000_000
# The gravest models share the room, so that each shows a few samples.
_MOST_GALLERIES = 6
_LARGEST_PICTURE = 75_000
_TONES = {"worse": "error", "unsure": "warning", "no worse": "pass"}


def old_against_new(models: Sequence[ModelReport]) -> Iterator[Content]:
    yield bounded(comparisons(models), lambda pair: _comparison(*pair), "comparison", SECTION_ROOM)
    if gap := not_compared(models):
        yield tag("p", gap, class_="finding warning")


def _comparison(model: ModelReport, change: AccuracyChange) -> Markup:
    verdict = verdict_on(model, change)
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
        layout = "gallery pairs" if any(map(_has_overlays, change.most_changed)) else "gallery"
        yield tag(
            "div",
            tag(
                "div",
                tag("h2", "The samples that changed most"),
                tag("span", model.name, class_="quiet"),
                class_="title",
            ),
            tag("div", samples, class_="gallery rows" if any(map(_names, change.most_changed)) else layout),
            left_out(len(change.most_changed) - len(samples), "sample"),
            class_="card",
        )
    yield left_out(sum(len(change.most_changed) for _, change in shown[_MOST_GALLERIES:]), "more changed sample")


def _has_overlays(sample: ChangedSample) -> bool:
    return bool(_names(sample) or sample.old.mask_png or sample.new.mask_png)


def _names(sample: ChangedSample) -> list[str]:
    """Returns the classes of the boxes. A class has one colour on all pictures, by its place here."""
    return list(dict.fromkeys(box.name for box in (*sample.labelled_boxes, *sample.old.boxes, *sample.new.boxes)))


def _sample(sample: ChangedSample) -> Markup:
    """Shows one picture above all answers, or where they are boxes or masks, a picture for each."""
    image = picture(
        sample.picture_jpeg,
        "jpeg",
        f"The {sample.picture or 'picture'} of {sample.sample}",
        _LARGEST_PICTURE,
        sample.picture,
    )
    answers = {"Old": sample.old, "New": sample.new}
    if sample.expected is not None:
        answers["Label"] = SampleAnswer(sample.expected, boxes=sample.labelled_boxes)
    lines = {side: _answer(side, answer, len(sample.labelled_boxes)) for side, answer in answers.items()}
    views: Content = image
    if image and _has_overlays(sample):
        drawn = [side for side in answers if side != "Label" or sample.labelled_boxes]
        sides = [tag("div", _overlaid(image, answers[side], _names(sample)), lines.pop(side)) for side in drawn]
        views = tag("div", sides, class_="sides")
    lost = left_out(1, "picture") if sample.picture_jpeg and not image else None
    return tag("figure", views, list(lines.values()), lost, tag("figcaption", sample.sample), class_="sample")


def _answer(side: str, answer: SampleAnswer, labelled: int) -> Markup:
    mark, tone = {True: ("✓ ", "toned pass"), False: ("✗ ", "toned error"), None: ("", None)}[answer.is_right]
    remarks = []
    if labelled and answer.found is not None:
        remarks.append(f"It finds {answer.found:,} of {count(labelled, 'labelled box')}.")
    if len(answer.boxes) > MOST_BOXES:
        remarks.append(f"{MOST_BOXES} of {len(answer.boxes):,} boxes are drawn.")
    words = tag("span", mark + describe_answer(answer), (tag("small", it) for it in remarks), class_=tone)
    return tag("p", tag("span", side), words, class_="answer")


def _overlaid(image: Markup, answer: SampleAnswer, names: list[str]) -> Markup:
    mask = picture(answer.mask_png, "png", "The mask", _LARGEST_PICTURE, "mask")
    boxes = tag("div", drawn_boxes(answer.boxes, names), class_="boxes") if answer.boxes else None
    frame = tag("div", image, mask, boxes, class_="frame")
    return tag("div", frame, left_out(1, "mask") if answer.mask_png and not mask else None)
