"""Whether the model still computes the same thing: the rules of a run on the host."""

from tflite_gate.core.findings import Rule

NO_REAL_INPUTS = Rule(
    "no-real-inputs",
    "note",
    "Only generated cases were run",
    """Zeros and noise show that a model changed, but not how much that matters on real data, and they miss
    faults that only real data reaches. Give 50 to 100 samples with `inputs:` or `--inputs`.""",
    "simulation",
)
INPUT_RANGE = Rule(
    "input-range",
    "warning",
    "A quantized input cannot hold the samples",
    """Clipping and rounding change the median sample by more than a tenth (root mean square), so the model sees
    other data than you gave it. The usual cause is pixels of 0 to 255 for a model that was calibrated on 0 to 1,
    or the reverse.""",
    "simulation",
)
OUTPUT_STUCK = Rule(
    "output-stuck",
    "error",
    "An output does not respond to the input",
    """Across all cases, the output is all zero, stuck at the limits of its type, or always the same. That is an
    error when it holds for every output and the cases include your samples. It is a warning on generated cases
    alone, which a sound model may well ignore, and for one output among several that do respond. An SSD's count
    of detections may be constant.""",
    "simulation",
)
NOT_REPEATABLE = Rule(
    "not-repeatable",
    "error",
    "The same input gives different outputs",
    """A few cases are run again, and then with `threads` threads (4; 1 switches that off). A difference beyond
    the tolerance means a random operator left in the graph, a kernel that reads memory it never wrote, or a
    sum that depends on its order. No golden can hold such a model.""",
    "simulation",
)
KERNELS_DISAGREE = Rule(
    "kernels-disagree",
    "error",
    "The kernels that ran compute other values than the reference kernels",
    """A few cases also run on LiteRT's reference kernels, and the outputs and logits must agree within a margin that
    allows for rounding. The built-in kernels stand in where those refuse the model or are too slow, and a recurrent
    model also runs on TFLite Micro. If they do not, the other installed kernels are asked. It is a note if that shows
    the reference to be at fault, and a warning if nothing shows which side is. On an error `golden update` records
    nothing. To accept a difference, set this rule to `warning` for the model; `ignore` also saves the second run.""",
    "simulation",
)
CHECKPOINT_DRIFT = Rule(
    "checkpoint-drift",
    "error",
    "An intermediate tensor differs from the golden",
    """Checkpoints are compared as outputs are. The finding names the first that moved, and the one before it,
    which did not: the cause lies between the two.""",
    "simulation",
)
CHECKPOINT_TRAINING = Rule(
    "checkpoint-training",
    "error",
    "An intermediate tensor differs from the values saved from training",
    """A checkpoint's `expected` file holds what the training framework computed for your samples. A difference at
    the first checkpoint points to preprocessing or layout, and a later one to the conversion. A quantized model
    needs a wider `tolerance` on the checkpoint than a float one.""",
    "simulation",
)
DIVERGES = Rule(
    "diverges",
    "error",
    "Two runtimes, or two versions of a model, compute different values",
    """`locate` runs both sides on the same cases with every tensor exposed, and names the first operator whose output
    differs: by any step where both sides are quantized alike, and else by more than the tolerance. Kernels round
    differently, so the finding also names the first operator that is beyond the tolerance. If none is, it is a warning,
    and if the sides agree, a note. On a GPU, a tensor must be off by 5% over all cases, or 25% in a quantized
    model.""",
    "simulation",
)
LOGIT_DRIFT = Rule(
    "logit-drift",
    "error",
    "The logits differ from the golden, though the outputs do not",
    """A softmax that is sure of one class, an arg-max and a detector's threshold all hide changes that other inputs
    would show. So a golden also holds the tensors that feed them, for the generated cases and the first 25 samples. An
    `atol` or `max_abs_error` in the config counts for them as a share of their span. A model whose logits are gone, or
    have other shapes, is compared on its outputs alone. `logits: false` switches this off.""",
    "simulation",
)
LOGITS_UNAVAILABLE = Rule(
    "logits-unavailable",
    "note",
    "The outputs were compared without the logits",
    """The model no longer has the logits that its golden holds, or the copy that shows them does not run.""",
    "simulation",
)
OUTPUTS_UNCHANGED = Rule(
    "outputs-unchanged",
    "note",
    "The model's bytes changed, and its outputs did not",
    """That is expected of new metadata or a newer converter. If the weights changed, the cases do not reach the
    change. With no real samples that is likely, and this is a warning.""",
    "simulation",
)
NO_SEQUENCES = Rule(
    "no-sequences",
    "note",
    "The model has state, but its samples are run one by one",
    """The state is reset before each sample, so only the generated sequence tests what the model remembers.
    `sequences:` says which samples are the steps of one recording.""",
    "simulation",
)
SENSITIVITY = Rule(
    "sensitivity",
    "note",
    "How many planted faults the cases notice",
    """`simulate --sensitivity` edits the weights of copies of the model, one fault in each: swapped colours, a dead
    or swapped channel, a lost bias, smaller weights. A model with state also loses it between steps. Each copy is held
    to the golden as the model is. The result never fails the gate.""",
    "simulation",
)
OTHER_PROCESSOR = Rule(
    "other-processor",
    "note",
    "The golden is from another processor, whose rounding was allowed for",
    """x86 and ARM kernels round differently, and a model that quantizes in mid-graph enlarges that. When the file, the
    runtime and the samples are the golden's, and no code of yours runs, nothing else can have moved the outputs. They
    may then be off by 10% of their peak, scores and boxes by 0.05, and 2% of an arg-max's answers may change. A changed
    file always gets the usual tolerance.""",
    "simulation",
)
