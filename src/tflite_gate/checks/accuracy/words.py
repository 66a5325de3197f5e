"""Word error rate."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby
from unicodedata import normalize

from tflite_gate.checks.accuracy.dataset import Answer
from tflite_gate.checks.accuracy.scorer import Scorer, Task, label_of
from tflite_gate.core.errors import GateError
from tflite_gate.core.measurements import Prediction
from tflite_gate.data.arrays import Array

_BLANKS = ("<blank>", "<blk>", "<pad>", "[pad]", "_")
_SPACES = ("<space>", "|", " ")
_WORD_START = "\u2581"
_SPECIAL = re.compile(r"<.*>|\[.*\]")


class WordErrorRate(Scorer):
    """The output is text, token numbers, or a score for each token at each step, which is decoded as CTC."""

    is_better_lower = True

    def __init__(self, task: Task, first: Answer) -> None:
        super().__init__(task)
        output = first.outputs[task.position]
        if output.dtype.kind == "S":
            return
        tokens, self._blank = task.names(None).names, task.options.blank
        if not tokens:
            raise GateError("wer needs the model's tokens, one a line, in `class_names`")
        if self._blank is None:
            self._blank = next((n for n, token in enumerate(tokens) if token.casefold() in _BLANKS), None)
        if output.dtype.kind == "f":
            tokens = self._with_blank(tokens, output.shape[-1] if output.ndim else 1)
        # Letters and pieces mark their own spaces; whole words have none.
        has_spaces = any(token in _SPACES or token.startswith(_WORD_START) for token in tokens)
        are_letters = all(len(token) <= 1 or _SPECIAL.fullmatch(token) for token in tokens)
        self._joint = "" if has_spaces or are_letters else " "
        self._pieces = [" " if it in _SPACES else _SPECIAL.sub("", it).replace(_WORD_START, " ") for it in tokens]

    def add(self, answer: Answer) -> Prediction:
        label = label_of(answer)
        if label.text is None:
            raise GateError(f"{label.origin}: wer needs a transcript, but the label is numbers")
        said, truth = _words(self._text(answer.outputs[self.task.position])), _words(label.text)
        edits = edit_distance(said, truth)
        rate = self.tally(edits, len(truth))
        return Prediction(answer.name, " ".join(said), " ".join(truth), rate, edits == 0)

    def _with_blank(self, tokens: list[str], width: int) -> list[str]:
        """A list that is one short leaves out the blank, which is the last token unless `blank` says otherwise."""
        if width == len(tokens) + 1:
            self._blank = len(tokens) if self.task.options.blank is None else self.task.options.blank
            return [*tokens[: self._blank], "", *tokens[self._blank :]]
        if width != len(tokens):
            raise GateError(f"output '{self.task.port.name}' scores {width:,} tokens, and {len(tokens):,} are named")
        if self._blank is None:
            raise GateError("wer cannot tell which token is the CTC blank: give its number as the metric's `blank`")
        return tokens

    def _text(self, output: Array) -> str:
        if output.dtype.kind == "S":
            return b" ".join(output.ravel().tolist()).decode(errors="replace")
        if output.dtype.kind == "f":
            numbers = [number for number, _ in groupby(output.argmax(axis=-1).ravel().tolist())]
        else:
            numbers = output.ravel().tolist()
        kept = [number for number in numbers if number != self._blank and number >= 0]
        if kept and max(kept) >= len(self._pieces):
            raise GateError(f"the model gave token {max(kept):,}, and {len(self._pieces):,} are named")
        return self._joint.join(self._pieces[number] for number in kept)


def _words(text: str) -> list[str]:
    """Case and the punctuation around words do not count."""
    words = (
        word.strip(".,;:!?\"'()\u201c\u201d")
        for word in normalize("NFKC", text).casefold().replace("\u2019", "'").split()
    )
    return [word for word in words if word]


def edit_distance(said: Sequence[str], truth: Sequence[str]) -> int:
    costs = list(range(len(truth) + 1))
    for row, word in enumerate(said, 1):
        before, costs = costs, [row]
        for column, right in enumerate(truth):
            costs.append(min(before[column] + (word != right), before[column + 1] + 1, costs[column] + 1))
    return costs[-1]
