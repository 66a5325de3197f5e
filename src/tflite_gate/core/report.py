"""The report that the gate fills and every format reads."""

from __future__ import annotations

from tflite_gate.core.findings import Completed, Finding, Location, Result, Skipped
from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Literal

    from tflite_gate.core.findings import Status, Tier
    from tflite_gate.core.measurements import (
        AccuracyChange,
        AccuracyReport,
        Agreement,
        DeviceReport,
        LayerAnalysis,
        LayerReport,
        ModelChange,
        Relaxation,
        RunReport,
        Score,
        Shard,
    )

    Basis = Literal["exact", "estimated", "measured"]


class Timeline(Record):
    """The arena's head in use while each operator runs, in the order of execution. The lists are of one length.

    `tail_bytes` are in use throughout.
    """

    subgraphs: list[int]
    operators: list[int]
    ops: list[str]
    live_bytes: list[int]
    tail_bytes: int


class Memory(Record):
    """Bytes on one target; None where unknown. `basis` says how far each figure can be trusted.

    `flash_bytes` is the file's size. `weights_bytes` counts each constant buffer once. `tensor_sum_bytes` is all
    tensors, as if none shared space. `arena_bytes` is the arena to give TFLite Micro on the target, or LiteRT's
    activations, variables and unpacked weights. `ram_bytes` is that arena, on LiteRT with the weights.
    `arena_head_bytes` is the activations and scratch alone. `arena_host_bytes` is the arena in TFLite Micro's 64-bit
    wheel. `estimated_scratch_bytes` is the part of the arena that is estimated for `scratch_library`.
    `release_margin_bytes` is how much less an older TFLite Micro may need. `ram_limit_bytes` and `flash_limit_bytes`
    are the target's, less its reserves. `peak` is the operator with the most bytes alive, and `peak_tensors` are
    those tensors, largest first.
    `arena_limit_bytes` is the size that the user gave the arena, and `arena_limit_name` says where.
    """

    flash_bytes: int | None = None
    tensor_sum_bytes: int | None = None
    weights_bytes: int | None = None
    arena_head_bytes: int | None = None
    arena_host_bytes: int | None = None
    arena_bytes: int | None = None
    estimated_scratch_bytes: int | None = None
    scratch_library: str | None = None
    release_margin_bytes: int | None = None
    ram_bytes: int | None = None
    ram_limit_bytes: int | None = None
    flash_limit_bytes: int | None = None
    peak: Location | None = None
    peak_tensors: list[int] = []
    basis: dict[str, Basis] = {}
    timeline: Timeline | None = None
    arena_limit_bytes: int | None = None
    arena_limit_name: str | None = None

    @property
    def has_fixed_arena(self) -> bool:
        """Whether the figures are TFLite Micro's, the only runtime whose arena is also planned for the host."""
        return self.arena_host_bytes is not None


class TargetReport(Result):
    kept_in = "targets"

    name: str
    memory: Memory
    status: Status = "pass"


class Mode(Result):
    """How a model is quantized."""

    name: str | None


class ArenaLimit(Result):
    """The size that the user gave the arena on one target, with the name of that setting or constant."""

    target: str
    size: int
    name: str


class Repair(Result):
    """One pass of `fix`, with the rules whose findings called for it and the places that it rewrote."""

    kept_in = "repairs"

    name: str
    kind: Literal["safe", "unsafe", "shrink"]
    summary: str
    rules: list[str] = []
    places: list[str] = []


class Pruned(Result):
    """A golden that was removed because its model is gone."""

    folder: str


class ModelReport(Record):
    """`path` is as the user gave it, and `file` is relative to the repository. `member` names one of several arrays.

    `config` is set only for a model that several configs list, each of which judges it.
    """

    path: str
    member: str | None = None
    status: Status = "pass"
    error: str | None = None
    mode: str | None = None
    tiers: list[Tier] = []
    findings: list[Finding] = []
    skipped: list[Skipped] = []
    targets: list[TargetReport] = []
    runs: list[RunReport] = []
    accuracy: list[AccuracyReport] = []
    layer_analysis: LayerAnalysis | None = None
    layers: list[LayerReport] = []
    devices: list[DeviceReport] = []
    change: ModelChange | None = None
    score: Score | None = None
    file: str | None = None
    config: str | None = None
    accuracy_changes: list[AccuracyChange] = []
    repairs: list[Repair] = []
    agreements: list[Agreement] = []

    @property
    def name(self) -> str:
        name = f"{self.path}:{self.member}" if self.member else self.path
        return f"{name} under {self.config}" if self.config else name

    @property
    def memory(self) -> Memory:
        """The first target's."""
        return self.targets[0].memory if self.targets else Memory()

    def add(self, result: Result) -> None:
        if isinstance(result, Mode):
            self.mode = result.name
        elif isinstance(result, ArenaLimit):
            memory = next(target.memory for target in self.targets if target.name == result.target)
            memory.arena_limit_bytes, memory.arena_limit_name = result.size, result.name
        elif isinstance(result, Completed):
            self.skipped = [skipped for skipped in self.skipped if skipped.check != result.check]
        elif not isinstance(held := getattr(self, result.kept_in), list):
            setattr(self, result.kept_in, result)
        elif not (isinstance(result, Skipped) and result in held):
            held.append(result)

    def judge(self, ranks: Mapping[str, str], strict: bool) -> None:
        """Apply the config's `rules:` to the findings, then set the statuses."""
        for finding in self.findings:
            if ranks.get(finding.rule) == "ignore":
                self.add(Skipped(finding.rule, "it has findings, which the config ignores"))
        self.findings = rerank(self.findings, ranks)
        static = [finding for finding in self.findings if finding.tier == "static"]
        for target in self.targets:
            target.status = _verdict((it for it in static if it.target in (target.name, None)), strict)
        self.status = "error" if self.error else _verdict(self.findings, strict)


class TierReport(Record):
    name: Tier
    models: int
    seconds: float


class Report(Record):
    """The outcome of a command. `findings` holds those that belong to no model, such as orphans.

    `written` lists the files that `fix` wrote, and is None for the other commands.
    """

    models: list[ModelReport] = []
    tiers: list[TierReport] = []
    findings: list[Finding] = []
    pruned: list[str] = []
    base: str | None = None
    relaxations: list[Relaxation] = []
    shard: Shard | None = None
    strict: bool = False
    error: str | None = None
    written: list[str] | None = None

    def add(self, result: Result) -> None:
        if isinstance(result, Pruned):
            self.pruned.append(result.folder)
        else:
            getattr(self, result.kept_in).append(result)

    @property
    def status(self) -> Status:
        statuses = {_verdict(self.findings, self.strict), *(model.status for model in self.models)}
        if self.error or "error" in statuses:
            return "error"
        return "fail" if "fail" in statuses else "pass"

    @property
    def exit_code(self) -> int:
        return ("pass", "fail", "error").index(self.status)


def rerank(findings: Iterable[Finding], ranks: Mapping[str, str]) -> list[Finding]:
    return [
        finding.replace(severity=ranks[finding.rule]) if finding.rule in ranks else finding
        for finding in findings
        if ranks.get(finding.rule) != "ignore"
    ]


def _verdict(findings: Iterable[Finding], strict: bool) -> Status:
    return "fail" if any(finding.blocks(strict) for finding in findings) else "pass"
