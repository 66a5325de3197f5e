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

# The modules that define passes. Where two passes answer one finding, the earlier is tried first.
_MODULES = (
    # Safe repairs of how a model is stored.
    "versions",
    "storage",
    # Safe repairs that fold what is known before the model runs.
    "composites",
    "constants",
    "shapes",
    # Safe repairs that put an equal in an operator's place.
    "selections",
    "powers",
    "equals",
    "tiles",
    # Safe repairs for one kernel library or accelerator.
    "operands",
    "layers",
    "ranks",
    # Unsafe repairs.
    "weights",
    "uint8",
    "indices",
    "ports",
    "gelu",
    "islands",
    # What --shrink does.
    "shrink",
)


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
        return site.finding is not None and site.finding.rule in self.answers and bool(self.applies(site))

    def apply(self, sites: Sequence[Site]) -> Model:
        """Returns the sites' model, with each of them rewritten."""
        from tflite_gate.rewrite.edit import Edit

        edit = Edit(sites[0].model)
        for site in sites[:1] if self.is_global else sites:
            self.rewrite(site, edit.at(site.graph, site.operator))
        return edit.finish()


def all_passes() -> Iterator[Pass]:
    for name in _MODULES:
        module = __import__(f"{__name__}.{name}", fromlist=["PASSES"])
        yield from module.PASSES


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
