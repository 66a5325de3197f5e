"""The ways in which a run and its golden disagree."""

from tflite_gate.core.findings import Rule

GOLDEN_MISSING = Rule(
    "golden-missing",
    "error",
    "The model has no golden that can be read",
    """With nothing to compare against, nothing was checked. Goldens belong to a model's path and to an
    environment, and only `golden update` writes them. If an orphaned golden was made from the same bytes,
    the finding reports a rename. A damaged golden, or a Git LFS pointer in its place, is named as such.""",
    "simulation",
)
GOLDEN_CASES = Rule(
    "golden-cases",
    "error",
    "The cases are not those of the golden",
    """A sample was added, removed or edited, or a setting that makes the generated cases has changed. Those
    cases have no outputs to be held to. The others are still compared.""",
    "simulation",
)
GOLDEN_ORPHAN = Rule(
    "golden-orphan",
    "warning",
    "A golden's model is gone",
    """There is a golden for a path that holds no model. `golden update --prune` removes it.""",
    "simulation",
)
GOLDEN_SIZE = Rule(
    "golden-size",
    "warning",
    "A model's goldens are large for Git",
    """Git keeps every version of a golden, and this model's take over 10 MB. Large outputs are sampled to stay below
    that, unless `golden_sample` is set, there are thousands of cases, or the model has many environments.""",
    "simulation",
)
OUTPUT_DRIFT = Rule(
    "output-drift",
    "error",
    "An output differs from the golden by more than the tolerance",
    """An element matches when |value - golden| <= atol + rtol * |golden|. An output fails when more than
    `mismatch_ratio` of its elements mismatch, or when the error of one that does passes `max_abs_error`. Outputs are
    matched by name, or else by position. Of an arg-max's answers 0.1% may change, since logits can tie. A class whose
    peak score falls to a tenth has vanished, and no tolerance excuses that for a peak over 0.1. A detector's boxes are
    matched by class, and their scores and edges may be off by 0.01, or by `atol` up to 0.25. Boxes at the cut-off may
    come and go. The finding names the worst case and element, whether the top class changed, what has changed since the
    golden was made, and a tolerance that would have passed, if there is a sensible one.""",
    "simulation",
)
OUTPUT_SHAPE = Rule(
    "output-shape",
    "error",
    "The inputs or outputs have another shape or number than the golden's",
    """Values of different shapes cannot be compared, so no tolerance lets this pass.""",
    "simulation",
)
OUTPUT_NON_FINITE = Rule(
    "output-non-finite",
    "error",
    "An output holds NaN or infinity",
    """A NaN or an infinity that the golden does not have fails under any tolerance. With no golden, NaN is an
    error on your samples and a warning on generated cases, where a sound model may divide by zero.
    `golden update` stores NaN only with `--force`. But if your samples give none, NaN on constant generated cases
    alone is a note, and is stored.""",
    "simulation",
)
CASE_OUTCOME = Rule(
    "case-outcome",
    "error",
    "The runtime now rejects a case that it ran, or runs one that it rejected",
    """The golden records which generated cases the runtime rejected. A change either way means that the model
    accepts other inputs than it did.""",
    "simulation",
)
GOLDEN_OUTDATED = Rule(
    "golden-outdated",
    "note",
    "A new golden would notice more",
    """The golden is of format 1, or the model has been given class names since. It is still compared on all that it
    holds, and the finding says what recording it again would add.""",
    "simulation",
)
