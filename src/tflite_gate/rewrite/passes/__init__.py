"""The repairs that `fix` makes. `check` asks them what they could mend, so only a pass's `rewrite` may need numpy."""

from __future__ import annotations

from tflite_gate.core.findings import Finding
from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Literal

    from tflite_gate.model.graph import Model, Operator, Subgraph, Tensor
    from tflite_gate.project.job import Job
    from tflite_gate.rewrite.edit import Cursor
    from tflite_gate.targets.target import Target

    Kind = Literal["safe", "unsafe", "shrink"]

# The rules whose findings say that the target has no kernel for an operator.
NO_KERNEL = ("op-unsupported", "op-version", "kernel-type")
# Those about one limit of a kernel or of the GPU, which `Site.limit` names.
LIMITS = (
    "kernel-operand", "kernel-option", "kernel-quantization", "kernel-shape", "kernel-wrong-values",
    "per-channel-dense", "gpu-fallback", "gpu-refusal", "gpu-wrong-values",
)  # fmt: skip
# Those that go away with their operator.
REFUSALS = (*NO_KERNEL, "kernel-operand", "kernel-option", "kernel-quantization", "kernel-shape")
# Those that other types or scales may end.
NUMBERS = ("op-version", "kernel-type", "kernel-quantization", "kernel-wrong-values")

# Each module of passes, with the rules that they answer, so that `check` imports only those that it has a finding for.
# Where two passes answer one finding, the earlier is tried first, so the smaller a change is, the earlier it stands.
_MODULES = {
    # These change what the file says of its operators and tensors, and leave the graph.
    "codes": ("op-unsupported", "op-version", "op-custom"),
    "storage": ("op-version", "tensor-storage", "quant-channels", "kernel-operand", "kernel-wrong-values"),
    # These work out what is known before the model runs. An operator that goes this way needs no other repair.
    "composites": ("op-unsupported", "op-version", "gpu-fallback"),
    "constants": (*REFUSALS, "tensor-storage", "kernel-wrong-values", "gpu-refusal"),
    "shapes": (*REFUSALS, "placeholder-shape", "dynamic-shape", "gpu-fallback", "gpu-refusal"),
    # These put other operators in the place of one that the target lacks.
    "selections": ("op-unsupported", "kernel-type"),
    "powers": ("op-unsupported", "kernel-type"),
    "equals": ("op-unsupported", "kernel-type", "kernel-operand"),
    "tiles": (*NO_KERNEL, "gpu-fallback"),
    # These go around one limit: by an operator's parameters, by its operands, and last by the graph around it.
    "scales": LIMITS,
    "operands": LIMITS,
    "layers": (*LIMITS, "op-version"),
    "ranks": (*LIMITS, "op-unsupported", "kernel-type"),
    # The unsafe ones, which change values or ports. A float island costs the most time and memory.
    "weights": (*NUMBERS, "per-channel-dense"),
    "uint8": NUMBERS,
    "indices": ("op-version", "kernel-type", "kernel-wrong-values"),
    "ports": (*NO_KERNEL, "io-contract", "tensor-member", "arena-budget", "ram-overflow", "accelerator-fallback"),
    "gelu": NO_KERNEL,
    "islands": NUMBERS,
    # What --shrink does, for which no finding asks.
    "shrink": (),
}


class Site(Record):
    """One place that a finding is about, in the model that `job` holds. A pass that shrinks gets the main graph."""

    job: Job
    target: Target
    graph: Subgraph
    operator: Operator | None = None
    tensor: Tensor | None = None
    finding: Finding | None = None

    @property
    def model(self) -> Model:
        return self.job.model

    @property
    def limit(self) -> str:
        """The limit of a kernel or of the GPU that the finding is about, if any."""
        return str(self.finding.details.get("limit", "")) if self.finding else ""

    def is_at(self, *names: str) -> bool:
        """Tells whether the site is one of these builtin operators."""
        return self.operator is not None and not self.operator.code.is_custom and self.operator.name in names

    @property
    def inputs(self) -> list[Tensor]:
        """The operator's inputs, without those that are omitted."""
        return [self.graph.tensors[index] for index in self.operator.inputs if index >= 0] if self.operator else []

    @property
    def outputs(self) -> list[Tensor]:
        return [self.graph.tensors[index] for index in self.operator.outputs if index >= 0] if self.operator else []


class Pass(Record):
    """One kind of repair. `summary` says what it does, in the imperative, for `fix` to print and the manual to list.

    It `answers` the findings of these rules, at each site where it `applies`. That is a promise which `check` prints,
    so it holds only where `rewrite` does away with the finding. A safe pass keeps the contract, and the values up to
    rounding. One that shrinks keeps every bit of them. A pass that `is_global` is called for its first site alone.
    """

    name: str
    kind: Kind
    summary: str
    answers: tuple[str, ...]
    applies: Callable[[Site], object]
    rewrite: Callable[[Site, Cursor], None]
    is_global: bool = False

    def mends(self, site: Site) -> bool:
        if not (site.finding and site.finding.rule in self.answers and self.applies(site)):
            return False
        if site.target.runtime.has_dynamic_shapes:
            return True
        from tflite_gate.rewrite.known import awaits_input_shapes

        # Rewriting that arithmetic would hide the wrong placeholders that follow it.
        return not awaits_input_shapes(site.job, site.graph, site.outputs)

    def apply(self, sites: Sequence[Site]) -> Model:
        """Returns the sites' model, with each of them rewritten."""
        from tflite_gate.rewrite.edit import Edit

        edit = Edit(sites[0].model)
        for site in sites[:1] if self.is_global else sites:
            self.rewrite(site, edit.at(site.graph, site.operator))
        return edit.finish()


def all_passes() -> Iterator[Pass]:
    return (it for module in _MODULES for it in _passes_in(module))


def passes_for(rule: str) -> Iterator[Pass]:
    """Yields the passes that answer a rule, and imports each module only when its turn comes."""
    modules = (module for module, rules in _MODULES.items() if rule in rules)
    return (it for module in modules for it in _passes_in(module) if rule in it.answers)


def _passes_in(module: str) -> Iterator[Pass]:
    yield from __import__(f"{__name__}.{module}", fromlist=["PASSES"]).PASSES


def sites_of(finding: Finding, job: Job, target: Target) -> list[Site]:
    """Returns every place that a finding stands for. Its location is only the first of them."""
    model, location, details = job.model, finding.location, finding.details
    # Some rules list bare indices, which are those of the finding's own subgraph.
    listed = [[location.subgraph or 0, it] if isinstance(it, int) else it for it in details.get("operators", ())]
    if listed and isinstance(listed[0], list):
        places = [(model.subgraphs[g], model.subgraphs[g].operators[n]) for g, n in listed]
    elif "op" in details and "version" in details:
        code = (details["op"], details["version"])
        places = [(graph, it) for graph, it in model.operators() if (it.name, it.code.version) == code]
    else:
        places = []
    if places:
        return [Site(job, target, graph, operator, None, finding) for graph, operator in places]
    graph = model.subgraphs[location.subgraph or 0]
    operator = None if location.operator is None else graph.operators[location.operator]
    tensor = None if location.tensor is None else graph.tensors[location.tensor]
    return [Site(job, target, graph, operator, tensor, finding)]
